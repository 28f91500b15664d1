"""The table of runners, and choosing one for a profile."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from isoarch.project import Project
from isoarch.provision import debian
from isoarch.runners.without_python import lacks_python
from isoarch.targets.arches import ARCHES, host_machine
from isoarch.targets.process import CommandFailed
from isoarch.targets.profile import Profile
from isoarch.targets.target import PreparedTarget, Progress, Unavailable


class Runner(Protocol):
    """The module `isoarch.runners.NAME`, for each name in `profile.RUNNERS`."""

    def missing(self, profile: Profile) -> list[Path]:
        """What is yet to be provisioned. Raises Unavailable if the target can't run here."""

    def prepare(self, project: Project, profile: Profile, progress: Progress) -> PreparedTarget: ...


@dataclass(frozen=True)
class Choice:
    runner: str
    obstacle: str | None = None
    """Why the target can't run here."""
    provisioned: bool = False


def choose(profile: Profile, *, for_python: bool = False) -> Choice:
    """The first runner that can serve `profile`, or else why its first choice can't."""
    if for_python and not profile.is_the_users and (why := lacks_python(profile)):
        advice = "so it runs only commands. Use --run, or a profile with `image` or `hosts`"
        return Choice(_candidates(profile)[0], f"{why}, {advice}")
    choices = []
    for name in _candidates(profile):
        try:
            pending = _runner(name).missing(profile)
            choices.append(Choice(name, debian.obstacle() if pending else None, not pending))
        except Unavailable as error:
            choices.append(Choice(name, str(error)))
        if choices[-1].obstacle is None:
            return choices[-1]
    return choices[0]


def prepare(
    project: Project, profile: Profile, choice: Choice, progress: Progress
) -> PreparedTarget:
    """Provision what the target needs. Raises Unavailable."""
    if choice.obstacle:
        raise Unavailable(choice.obstacle)
    try:
        return _runner(choice.runner).prepare(project, profile, progress)
    except (OSError, CommandFailed) as error:
        raise Unavailable(f"can't provision it: {error}") from None


def in_sysroot(profile: Profile) -> bool:
    """Whether its Python is Debian's, which we provide."""
    if profile.is_the_users or profile.arch not in ARCHES or lacks_python(profile):
        return False
    return bool(profile.packages) or _candidates(profile) != ("native",)


def _candidates(profile: Profile) -> tuple[str, ...]:
    if profile.runner != "auto":
        return (profile.runner,)
    if profile.hosts:
        return ("ssh",)
    if profile.image:
        return ("docker",)
    # Only an emulator can be another CPU model.
    return ("native",) if profile.arch == host_machine() and not profile.cpu else ("qemu", "docker")


def _runner(name: str) -> Runner:
    # Imported on demand: the docker SDK alone would add a tenth of a second to every run.
    return cast(Runner, import_module(f"isoarch.runners.{name}"))
