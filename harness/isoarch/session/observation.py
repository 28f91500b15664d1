"""What a varied session sees of its own conditions, whether it runs pytest or a command."""

from __future__ import annotations

import contextlib
import locale
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

WITNESS = "ISOARCH_WITNESS"
"""Names a folder in which the preloaded libraries make a file for each thing that they did."""
UNREACHED = "unreached "
FOR_COMMAND = "env "
"""Marks a condition that is a variable for the command, and not for the session around it."""


def surroundings() -> dict[str, str]:
    """What follows from the environment alone."""
    time.tzset()
    before = locale.setlocale(locale.LC_ALL)
    try:
        # As a program does: it gets no category unless it can have them all.
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_ALL, "")
        comma, dictionary = (
            locale.localeconv()["decimal_point"] == ",",
            locale.strcoll("a", "B") < 0,
        )
    finally:
        locale.setlocale(locale.LC_ALL, before)
    seen = {
        "threads": os.environ.get("OMP_NUM_THREADS", "1") != "1",
        "time zone": time.localtime().tm_gmtoff,
        "decimal comma": comma,
        "collation": dictionary,
    }
    return noted(seen) | {"random": os.urandom(8).hex()}


def unreached(programs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each way in which a program was out of our libraries' reach, and that program."""
    return {f"{UNREACHED}{kind} {name}": name for kind, name in programs}


def noted(seen: Mapping[str, object]) -> dict[str, str]:
    return {name: "yes" for name, found in seen.items() if found}


@contextlib.contextmanager
def varied_command(
    conditions: Mapping[str, str], test: str, witness: Path, observed: dict[str, str]
) -> Iterator[None]:
    """Put a command's variables in the environment, and note afterwards which reached it."""
    marked = (name for name in conditions if name.startswith(FOR_COMMAND))
    env = {name.removeprefix(FOR_COMMAND): conditions[name] for name in marked}
    if not env:
        yield
        return
    witness.mkdir(parents=True)
    os.environ.update(env | {WITNESS: str(witness)})
    try:
        yield
    finally:
        events = set(os.listdir(witness))
        seen = dict.fromkeys(events, True) | {
            "hash-seed": env.get("PYTHONHASHSEED", "0") != "0",
            "address-order": "allocator" in events,
            "path": "moved" in conditions,
            f"threads in {test}": "threaded" in events,
        }
        observed |= surroundings() | noted(seen)
