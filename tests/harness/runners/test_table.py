"""Which runner a profile gets."""

import pytest

from isoarch.runners import table as runners
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import Profile


def test_auto_picks_native_then_qemu_then_docker(monkeypatch):
    foreign = Profile("p", "s390x" if host_machine() != "s390x" else "ppc64le")
    monkeypatch.setattr("isoarch.provision.debian.obstacle", lambda: None)
    assert runners.choose(Profile("p")).runner == "native"
    assert runners.choose(foreign).runner == "qemu"
    monkeypatch.setattr("isoarch.runners.docker.missing", lambda profile: [])
    monkeypatch.setattr("isoarch.runners.qemu.sys.platform", "darwin")
    assert runners.choose(foreign).runner == "docker"


@pytest.mark.parametrize(
    ("profile", "key"),
    [
        (Profile("p", hosts=("a",), cpu="Nehalem"), "`cpu`"),
        (Profile("p", hosts=("a",), packages=("gcc",)), "`packages`"),
        (Profile("p", runner="native", cpu="Nehalem"), "`cpu`"),
    ],
)
def test_a_key_that_the_runner_would_ignore_makes_the_target_unavailable(profile, key):
    assert runners.choose(profile).obstacle.startswith(key)
