"""What the controller asks of the probes in one run, and what they tell it."""

from __future__ import annotations

import contextlib
import marshal
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

VARIABLE = "ISOARCH_PYTHON_PROBES"
"""The folder of one run. It holds the plan, and takes all that the probes write."""
COPY = "ISOARCH_PROBED_COPY"
"""The copy of the project that the work runs in, which may be the project itself."""
PLAN, TABLE, VALUES, NOTES = "plan", "table", "values", "notes"
STARTED, SPENT, ORIGIN, TURN, IDENTITY = range(5)
"""The kinds of note."""
BY_VALUE, BY_TURN, BY_LIFETIME = range(3)
ALLOWANCE = 20_000
_open, _write, _close = os.open, os.write, os.close

Site = tuple[str, int, str, int]
"""A file, a line, the function around it, and a number that tells a line's sites apart."""
Line = tuple[str, int]


class Plan(NamedTuple):
    root: str
    cache: str
    """A folder for the probed code, which all the runs share."""
    way: int = BY_VALUE
    wide: bool = False
    """Operators and attributes are sites too, and not only calls, loops and formatting."""
    skims: bool = False
    """A statement that has run often goes on without probes, which is quicker in a long run."""
    between_targets: bool = False
    reads: bool = False
    """What is read from a file may be an origin."""
    addresses: bool = False
    """An order that follows addresses is an origin, even if it is the donor's by chance."""
    test: str = ""
    """Only this test is watched, and its loads of global state are sites."""
    allowance: int = ALLOWANCE
    """The work that a site may cost, in parts of values. Then it is left alone."""
    watched: tuple[Line, ...] | None = None
    """All, unless given."""
    donor: str = ""
    """The folder of the run whose values are put in. Without one, this run's are recorded."""
    chosen: tuple[Line, ...] | None = None
    """Where they are put in. With None it is wherever that is safe, so the run keeps in step."""
    contrary: tuple[Line, ...] = ()
    """Where the opposite of the donor's order is put in, or threads keep to their own."""
    own: str = ""
    """The folder of the run that recorded this end."""


class Origin(NamedTuple):
    """The first time that a site gave another value than the donor's, from the same inputs."""

    site: Site
    what: str
    """A function's name, or one of the words in `callees`."""
    inside: str
    own: str
    donors: str
    factor: str
    put: bool
    """Whether the donor's value was put in."""
    doubtful: bool
    """Its inputs have hidden state, which an earlier difference may have reached."""


def append(path: str, data: bytes) -> int:
    """Gives the end of the file. It is opened each time, since a program may close any file."""
    file = _open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        _write(file, data)
        return os.lseek(file, 0, os.SEEK_CUR)
    finally:
        _close(file)


def note(folder: str, *record: Any) -> None:
    append(f"{folder}/{NOTES}", marshal.dumps(record))


def records(path: str) -> Iterator[Any]:
    """Those that are whole. A process may have been killed as it wrote."""
    with contextlib.suppress(OSError, EOFError, ValueError), open(path, "rb") as file:
        while True:
            yield marshal.load(file)


def notes(folder: str, kind: int) -> list[Any]:
    return [record[1:] for record in records(f"{folder}/{NOTES}") if record[0] == kind]
