"""The commands that a report gives, to show a difference again."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from isoarch.causes.changes import Comparer
from isoarch.causes.laboratory import Laboratory
from isoarch.matrix.sessions import Request
from isoarch.project import Project
from isoarch.record.ids import as_argument, selecting


def command_line(verb: str, project: Project, request: Request, test: str, *options: str) -> str:
    """The command that runs one test again, from the working folder."""
    passed_on = ["--", *request.pytest_args] if request.pytest_args else []
    selection = selecting(request.shown_mode, project.from_here() + test)
    return shlex.join(["isoarch", verb, *selection, *options, *passed_on])


def replay_command(
    lab: Laboratory, comparer: Comparer, test: str, variation: str, after: Sequence[str] = ()
) -> str:
    project = lab.recorder.project
    options = [f"--arch={lab.target.profile.name}", f"--replay={variation}"]
    options += [f"--after={as_argument(project.from_here() + step)}" for step in after]
    if comparer.level not in (None, "identical"):
        options.append(f"--level={comparer.level}")
    return command_line("shake", project, lab.request, test, *options)
