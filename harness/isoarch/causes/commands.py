"""The commands that a report gives, to show a difference again."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from isoarch.causes.changes import Comparer
from isoarch.causes.laboratory import Laboratory
from isoarch.matrix.sessions import Request
from isoarch.project import Project
from isoarch.record.ids import as_argument


def from_here(project: Project, test: str) -> str:
    """A test's id as a command in the working folder must give it."""
    return as_argument(project.from_here() + test)


def command_line(words: Sequence[str], request: Request) -> str:
    passed_on = ["--", *request.pytest_args] if request.pytest_args else []
    return shlex.join(["isoarch", *words, *passed_on])


def replay_command(
    lab: Laboratory, comparer: Comparer, test: str, variation: str, after: Sequence[str] = ()
) -> str:
    project = lab.recorder.project
    words = ["shake", from_here(project, test), f"--arch={lab.target.profile.name}"]
    words += [f"--replay={variation}", *(f"--after={from_here(project, step)}" for step in after)]
    if comparer.level not in (None, "identical"):
        words.append(f"--level={comparer.level}")
    return command_line(words, lab.request)
