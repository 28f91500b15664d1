"""The project that a test belongs to, and the target that this host stands for."""

from __future__ import annotations

import functools
from pathlib import Path

from isoarch.project import Project, find_project
from isoarch.record.wire import TargetFacts
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import Profile, load_profile, profile_names


def project_of(file: Path, rootdir: Path) -> Project:
    return find_project(file.parent, rootdir if file.is_relative_to(rootdir) else None)


def test_id(project: Project, file: Path, nodeid: str) -> str:
    """The id that `run-matrix` gives this test, wherever pytest takes its own root to be."""
    _, separator, rest = nodeid.partition("::")
    return f"{_relative(file, project.root)}{separator}{rest}"


@functools.lru_cache(maxsize=8)
def _relative(file: Path, root: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def host_profile(project: Project) -> Profile:
    """The profile named after this machine, less all that only `run-matrix` can apply."""
    name = host_machine()
    known = name in profile_names(project)
    return Profile(
        name, runner="native", cflags=load_profile(project, name).cflags if known else ()
    )


def host_facts(project: Project) -> TargetFacts:
    profile = host_profile(project)
    return TargetFacts(profile.name, cflags=profile.cflags)
