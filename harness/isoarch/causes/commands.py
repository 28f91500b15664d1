"""The commands that a report gives, to show a difference again."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from isoarch.causes.changes import Comparer
from isoarch.matrix.recorder import Recorder
from isoarch.record.ids import as_argument, file_of, without_parameters


def command_line(verb: str, recorder: Recorder, test: str, *options: str) -> str:
    """The command that runs one test again, from the working folder."""
    passed_on = ["--", *recorder.request.pytest_args] if recorder.request.pytest_args else []
    selection = recorder.work.selecting(recorder.project.from_here() + test)
    return shlex.join(["isoarch", verb, *selection, *options, *passed_on])


def replay_command(
    recorder: Recorder, comparer: Comparer, test: str, variation: str, after: Sequence[str]
) -> str:
    options = [f"--arch={recorder.profile.name}", f"--replay={variation}"]
    options += [f"--after={as_argument(recorder.project.from_here() + step)}" for step in after]
    if comparer.level not in (None, "identical"):
        options.append(f"--level={comparer.level}")
    return command_line("shake", recorder, test, *options)


def selecting(tests: Sequence[str]) -> tuple[str, ...]:
    """Arguments for pytest that select these tests, and perhaps others."""
    # A parameter's id may hold what pytest can't read back from a command line.
    functions = tuple(dict.fromkeys(map(without_parameters, tests)))
    return functions if len(functions) < 100 else tuple(dict.fromkeys(map(file_of, tests)))
