"""What each released format stored still opens, whole."""

import shutil
from pathlib import Path

import pytest

from .support import needs_x86_64

each_sample = pytest.mark.parametrize(
    "sample", sorted(Path(__file__).with_name("samples").glob("format-*")), ids=lambda p: p.name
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
