"""Errors that the user can mend. The command prints them as one message, with no traceback."""

from __future__ import annotations


class IsoarchError(Exception):
    """Bad usage or bad input. The message says where, what, and what to do."""


class InputError(IsoarchError, ValueError):
    """A file that can't be read."""

    def __init__(self, cause: str, file: str, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.cause}"


class NewerFormat(InputError):
    """A file that a later release wrote. It may be sound, so it is never replaced."""


class NoGraph(InputError):
    """Text that holds no graph at all, as against a graph that is damaged."""
