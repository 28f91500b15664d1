"""Where each dependency comes from."""

import pytest
from packaging.requirements import Requirement

from isoarch.provision import sources
from tests.harness.provision.sites import site

HOST = (
    "array* 2.4",
    "frame* 3.0 array>=2 speedup",
    "speedup* 1.0",
    "codec* 5.0",
    "labels 9.0 frame>=2",
    'tuned 1.0 codec;platform_machine=="x86_64"',
)
DEBIAN = {"python3-frame": "1:1.5.3+dfsg-2", "python3-codec": "4.0-1"}


@pytest.fixture
def plan(tmp_path):
    host = site(tmp_path, *HOST)

    def make(*roots, **wheels):
        markers, base = {"platform_machine": "s390x"}, {"array": "1.24"}
        supply = sources.Supply(host, markers, lambda n: wheels.get(n, ()), lambda: DEBIAN, base)
        found = sources.plan([*map(Requirement, roots)], supply, {})
        return found, found.misfits("3.11", host)

    return make


def test_wheels_at_the_hosts_versions_come_first(plan):
    found, misfits = plan("labels", array=["2.4", "2.5"], frame=["3.0"], speedup=["1.0"])
    assert found.versions == {"labels": "9.0", "frame": "3.0", "array": "2.4", "speedup": "1.0"}
    assert (found.debian, misfits) == ({}, set())


def test_the_hosts_pure_package_is_not_laid_over_an_older_one_of_debians(plan):
    found, misfits = plan("labels")
    assert (found.debian, found.versions["frame"]) == ({"frame": "python3-frame"}, "1.5.3")
    assert misfits == {"labels"}


@pytest.mark.parametrize("wheels", [{"array": ["2.4"]}, {"frame": ["3.0"], "speedup": ["1.0"]}])
def test_packages_that_are_built_against_each_other_come_from_debian_together(plan, wheels):
    found, _ = plan("array", "frame", "codec", codec=["5.0"], **wheels)
    assert (set(found.debian), found.wheels) == ({"array", "frame"}, {"codec"})


def test_another_wheel_serves_where_debians_is_older_than_declared(plan):
    found, _ = plan("codec>=4.5", codec=["4.7"])
    assert (found.wheels, found.debian) == ({"codec"}, {})


def test_all_that_cant_be_had_is_found_at_once(plan):
    found, _ = plan("speedup", "unheard", "codec")
    assert found.lacking == {"speedup", "unheard"}


def test_markers_are_the_targets(plan):
    assert list(plan("tuned")[0].versions) == ["tuned"]
