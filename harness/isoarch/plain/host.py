"""The target that this host stands for."""

from __future__ import annotations

from isoarch.project import Project
from isoarch.provision.languages import DRIVERS
from isoarch.record.wire import TargetFacts
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import Profile, load_profile, profile_names


def host_profile(project: Project) -> Profile:
    """The profile named after this machine, less all that only `run-matrix` can apply."""
    name = host_machine()
    known = name in profile_names(project)
    return Profile(
        name, runner="native", cflags=load_profile(project, name).cflags if known else ()
    )


def host_facts(project: Project) -> TargetFacts:
    profile = host_profile(project)
    return TargetFacts(profile.name, cflags=profile.cflags, drivers=DRIVERS)
