"""What is asked of a test runner, and what it answers."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from isoarch.session.command.programs import MAX_DETAIL, Fault, Finished


class Ending(StrEnum):
    PASSED = "passed"
    XFAILED = "failed as expected"
    SKIPPED = "skipped"
    NOT_RUN = "did not run"
    CUT = "printed more than its runner keeps"
    GARBLED = "printed bytes that are not UTF-8, which its runner does not keep"
    FAILED = "failed"
    TIMEOUT = "timed out"
    CRASHED = "never ended, as its program died"


@dataclass(frozen=True)
class Case:
    name: str
    ending: Ending
    output: bytes = b""
    errors: bytes = b""
    """Where the runner keeps the streams apart."""
    why: str = ""
    status: int = 0
    """Its program's exit status, where the runner gives that."""
    unseen: str = ""
    """What its runner keeps from us."""


@dataclass
class Told:
    done: Finished
    cases: list[Case] = field(default_factory=list)
    rest: bytes = b""
    """What the tests' programs printed that the runner gives to no test."""
    fault: str = ""
    """Why these may not be all of the tests."""
    detail: str = ""
    """What to show with a fault, if not the end of all that it printed."""


@dataclass
class TestRunner(ABC):
    """Its methods may raise ValueError, LookupError or TypeError at what they can't read."""

    arguments: list[str]
    """The user's, after the program."""
    call: Callable[[Sequence[str]], Finished]
    """Runs the program with these arguments."""
    folder: Path
    report: Path
    """A path for its machine-readable output."""

    name: ClassVar[str]
    program: ClassVar[str]
    """A pattern for the program's name."""
    verbs: ClassVar[tuple[str, ...]] = ()
    other_jobs: ClassVar[str] = "-h|--?help|--version"
    """A pattern for the options with which it runs no suite, and is a command like any other."""
    variables: ClassVar[dict[str, str]] = {}
    compiles: ClassVar[bool] = False
    two_streams: ClassVar[bool] = False
    """It keeps a test's standard error apart."""
    verbatim: ClassVar[bool] = False
    """A line that looks like a runner's timing is the test's own."""
    one_stream: ClassVar[bool] = False
    """Its standard error is needed among its standard output, in order."""

    @classmethod
    def serves(cls, words: Sequence[str]) -> bool:
        if not re.fullmatch(cls.program, os.path.basename(words[0])):
            return False
        verb = next((word for word in words[1:] if not word.startswith(("-", "+"))), "")
        other = any(re.fullmatch(f"({cls.other_jobs})(=.*)?", word) for word in words[1:])
        return (not cls.verbs or verb in cls.verbs) and not other

    @staticmethod
    def building(arguments: Sequence[str]) -> list[str] | None:
        """The arguments that only build what it would otherwise build in each run."""
        return None

    def spreading(self, cores: int) -> list[str]:
        """The arguments that put it on every core, if by itself it would use one."""
        return []

    @abstractmethod
    def listed(self) -> list[str]:
        """The names of the tests that the user's arguments select."""

    @abstractmethod
    def run(self, names: Sequence[str] | None) -> Told:
        """At least these tests, or else all."""

    def _answer(self, arguments: Sequence[str]) -> str:
        done = self.call(arguments)
        if done.status:
            raise Fault(f"{self.name} could not list its tests", last_words(done))
        return done.output.decode(errors="replace")


def last_words(done: Finished) -> str:
    return (done.output[-MAX_DETAIL:] + done.errors[-MAX_DETAIL:]).decode(errors="replace")


def option(arguments: Sequence[str], *names: str) -> str:
    """The last value that is given for an option, or an empty one."""
    value = ""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        for name in names:
            if word == name:
                value = following
            elif word.startswith(f"{name}="):
                value = word[len(name) + 1 :]
            elif len(name) == 2 and word.startswith(name):
                value = word[2:]
    return value


def any_of(names: Sequence[str]) -> str:
    """A pattern for just these, in the syntax that CMake, Go and Python share."""
    escaped = (re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"^({'|'.join(escaped)})$"


def raw(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
