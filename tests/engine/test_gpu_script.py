"""How `ci/gpu` runs and reports its stages, with stand-ins for what each stage runs."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.engine.support import ROOT

STAGES = {
    "bin/python": f'#!/bin/sh\n[ "$1" = -c ] || exec {sys.executable} "$@"',
    "bin/isoarch": "#!/bin/sh\nexit 1",
    "ci/setup.sh": 'need_environment() { mkdir -p $1; ln -sfn "$PWD/bin" $1/bin; }\n'
    "cuda_extra() { :; }",
    "tests/engine/runtime/test_gpu.py": "def test_a(): pass",
    "tests/engine/torch/test_gpu.py": "import pytest\ndef test_a(): pytest.skip()",
    "tests/engine/torch/test_digests.py": "import pytest\npytest.skip(allow_module_level=True)",
    "benchmarks/engine_gpu.py": "import time\ntime.sleep(600)",
    "tests/__init__.py": "",
}


@pytest.fixture
def gpu(tmp_path):
    for name, text in STAGES.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    for name in ("ci/gpu", "tests/engine/plugins/no_skips.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def run(*stages, **env):
        env = os.environ | {"PYTEST_XDIST_AUTO_NUM_WORKERS": "1", **env}
        ran = subprocess.run(
            ["ci/gpu", *stages], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        return ran.returncode, dict(
            re.findall(r"^(\w+) +\d+ s  (passed|failed|timed out)", ran.stdout, re.M)
        )

    return run


def test_a_stage_runs_after_one_that_failed_and_one_that_skipped_does_not_pass(gpu):
    outcomes = {"suite": "failed", "pytorch": "failed", "rules": "failed", "kernels": "passed"}
    assert gpu(*outcomes) == (1, outcomes)


def test_a_stage_runs_alone(gpu):
    assert gpu("kernels") == (0, {"kernels": "passed"})
    assert gpu("kernel") == (2, {})


def test_a_stage_that_hangs_is_stopped(gpu):
    assert gpu("benchmarks", GPU_STAGE_SECONDS="0.5") == (1, {"benchmarks": "timed out"})
