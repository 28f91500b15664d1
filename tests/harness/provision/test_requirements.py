"""What pip is asked, against an index in a folder."""

import pytest
from packaging.requirements import Requirement

from isoarch.provision import requirements
from tests.harness.provision.sites import wheels

S390X = requirements.Platform("s390x", "3.11", "2.36")


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return tmp_path


def test_only_the_targets_wheels_are_listed(index):
    wheels(index, "frame 1.0", tag="cp311-cp311-manylinux2014_s390x")
    wheels(index, "frame 2.0", tag="cp311-cp311-manylinux2014_x86_64")
    (index / "frame-3.0.tar.gz").touch()
    assert requirements.wheel_versions("frame", S390X) == ["1.0"]


def test_a_pure_package_goes_back_only_as_far_as_it_must(index):
    wheels(index, "labels 9.0 frame>=2", "labels 8.0 frame>=1.5", "labels 7.0", "top 2.0")
    known = {"frame": ("1.5.3", []), "top": ("1.0", [Requirement("labels")])}
    limits = ["frame==1.5.3", "labels<=9.0", "top<=1.0"]
    found = requirements.resolve(["top"], limits, known, S390X)
    assert found == {"top": "1.0", "labels": "8.0", "frame": "1.5.3"}
