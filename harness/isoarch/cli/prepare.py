"""`isoarch prepare`."""

from __future__ import annotations

from pathlib import Path

import typer

from isoarch.cli import options
from isoarch.cli.selection import select_profiles
from isoarch.judge.results import Exit
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.project import Project, find_project
from isoarch.record.wire import Command, Mode
from isoarch.report.progress import live_progress
from isoarch.runners.without_python import lacks_python
from isoarch.targets.profile import Profile
from isoarch.targets.target import Unavailable, Unfit
from isoarch.wording import plain
from isoarch.work import Request


def command(names: options.TargetNames) -> None:
    """Provision targets ahead of a run."""
    project = find_project(Path.cwd())
    profiles, _ = select_profiles(project, names)
    with live_progress() as progress_of:
        recorders = [
            Recorder(project, p, _widest(project, p), progress_of(p.name)) for p in profiles
        ]
        obstacles = side_by_side(_prepare, recorders)
    for profile, obstacle in zip(profiles, obstacles, strict=True):
        print(f"{profile.name}: " + "\n  ".join(map(plain, (obstacle or "ready").splitlines())))
    raise typer.Exit(Exit.INCOMPLETE if any(obstacles) else Exit.OK)


def _widest(project: Project, profile: Profile) -> Request:
    """A request that the target can serve, and that leaves nothing for later."""
    for_commands = profile.command_cpu or lacks_python(profile)
    mode = Mode(command=Command(("true",))) if for_commands else Mode()
    return Request(mode=mode, no_goldens=not (project.root / project.golden).is_dir())


def _prepare(recorder: Recorder) -> str | None:
    try:
        recorder.target()
    except Unavailable as error:
        return f"unavailable: {error}"
    except Unfit as error:
        return f"failed: {error}"
    return None
