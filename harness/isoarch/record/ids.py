"""The parts of a pytest test id, such as `tests/test_a.py::TestA::test_b[1-x]`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from isoarch.record.wire import Mode


def enclosing(test: str) -> Iterator[str]:
    """The ids of the classes, the file and the folders around a test, innermost first."""
    test = without_parameters(test)
    for separator in ("::", "/"):
        while separator in test:
            test = test.rpartition(separator)[0]
            yield test


def file_of(test: str) -> str:
    return test.partition("::")[0]


def without_parameters(test: str) -> str:
    return test.partition("[")[0]


def function_name(test: str) -> str:
    return without_parameters(test).rpartition("::")[2]


def is_test(step: str) -> bool:
    """False for a file or a folder, which has a result only if it was skipped or is broken."""
    return "::" in step


def as_argument(test: str) -> str:
    """The id as a command line must give it, so that it is no option and no file of arguments."""
    return f"./{test}" if test.startswith(("-", "@")) else test


def selecting(mode: Mode, test: str) -> list[str]:
    """The words of a command line that ask for this test's values."""
    ignored = [f"--ignore={each}" for each in mode.ignored]
    if mode.command is None:
        return [as_argument(test), *(["--asserts"] if mode.asserts else []), *ignored]
    words = [word for build in mode.command.builds for word in ("--build", shlex.join(build))]
    words += ["--run", shlex.join(mode.command.words), *ignored]
    words += ["--ignore-hidden"] if mode.command.ignore_hidden else []
    words += [f"--scrub={pattern}" for pattern in mode.command.scrubs]
    return words + [word for output in mode.command.outputs for word in ("--output", output)]
