"""A hash is a cache key, so every machine must give the same."""

import json
import subprocess
import sys

from tests.harness.support.samples import PINNED

TEST = f"""
import sys
import isoarch

def test_hashes():
    assert sys.byteorder == "big"
    pinned = {PINNED!r}
    assert [isoarch.graph_hash(text) for text in pinned] == list(pinned.values())
"""


def test_a_big_endian_target_gives_the_pinned_hashes(tmp_path, emulation):
    (tmp_path / "pyproject.toml").write_text('[tool.isoarch]\ntargets = ["s390x"]\n')
    (tmp_path / "test_hashes.py").write_text(TEST)
    command = [sys.executable, "-c", "from isoarch.cli import main; main()", "run-matrix"]
    done = subprocess.run([*command, "--json", "-"], cwd=tmp_path, text=True, capture_output=True)
    (result,) = json.loads(done.stdout)["results"]
    assert (result["target"], result["outcome"]) == ("s390x", "passed"), result
