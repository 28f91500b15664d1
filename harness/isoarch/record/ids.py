"""The parts of a pytest test id, such as `tests/test_a.py::TestA::test_b[1-x]`."""

from __future__ import annotations

from collections.abc import Iterator

WHOLE = "(files and other output)"
"""With a test runner, the name of the result for all that belongs to no one test."""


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
