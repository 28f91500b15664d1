"""The kinds of work that can be run and compared. Adding one is a module and a row here."""

from __future__ import annotations

from isoarch.record.wire import Mode
from isoarch.work.base import Request, Work
from isoarch.work.command import OneCommand
from isoarch.work.runner import RunnersSuite
from isoarch.work.suite import AssertedSuite, Suite

__all__ = ["Request", "Work", "work_of"]
KINDS: tuple[type[Work], ...] = (RunnersSuite, OneCommand, AssertedSuite, Suite)


def work_of(mode: Mode) -> Work:
    return next(kind for kind in KINDS if kind.serves(mode))(mode)
