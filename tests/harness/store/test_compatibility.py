"""What each released format stored still opens, whole."""

import json
import shutil
from pathlib import Path

import pytest

from isoarch.matrix import archive
from isoarch.report import surroundings
from tests.harness.support import SAMPLES, needs_x86_64

each_sample = pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("format-*")), ids=lambda p: p.name
)


@each_sample
def test_stored_recordings_pass_against_stored_goldens(workspace, sample):
    shutil.copytree(sample, workspace.root, dirs_exist_ok=True)
    ran = workspace.matrix("recording", command="judge")
    assert (ran.code, [r["verdict"] for r in ran.report["results"]]) == (0, ["identical"] * 10)


@each_sample
@needs_x86_64
def test_stored_goldens_and_profiles_serve_values_recorded_today(workspace, sample):
    shutil.copytree(sample, workspace.root, dirs_exist_ok=True)
    ran = workspace.matrix("stored_values.py")
    assert (ran.code, [r["verdict"] for r in ran.report["results"]]) == (0, ["identical"] * 10)


def test_a_recording_of_format_1_keeps_all_that_it_said_of_its_target(tmp_path):
    old = SAMPLES / "format-1/recording/x86_64"
    path = Path(shutil.copytree(old, tmp_path / "old"), archive.MANIFEST)
    manifest = json.loads(path.read_text())
    said = manifest["recording"]["environment"]
    said |= {
        "deb python3-numpy": "1",
        "wheel regex": "2",
        "lost b": "gone",
        "not varied clock": "no",
    }
    manifest["recording"]["runs"][0]["marks"] = ["shake", "skipped in part"]
    path.write_text(json.dumps(manifest))
    recording = archive.load(path.parent)
    assert surroundings.facts(recording) == said
    assert (recording.runs[0].marks, recording.runs[0].skipped_in_part) == (("shake",), True)


def test_stored_sheets_and_a_commands_goldens_serve_values_recorded_today(workspace):
    """The second target is a last bit off, so the operands and the sketches are read too."""
    (workspace.root / "pyproject.toml").unlink()
    shutil.copytree(SAMPLES / "shelves-3", workspace.root, dirs_exist_ok=True)
    ran = workspace.matrix("--arch", "two", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    lines = ["close", "close", "identical", "identical", "identical"]
    assert ran.code == 0
    assert [r["verdict"] for r in ran.report["results"]] == lines * 2 + ["identical"] * 5
