"""A test that passes on one target and fails on another, as a value that experiments can move."""

from __future__ import annotations

import dataclasses
import hashlib
import re

from isoarch.record.recording import Outcome, Run
from isoarch.record.values import Value

_FRAME = re.compile(r"^(\S+:\d+): in \w+$", re.MULTILINE)
# What is found, and then what is expected, as pytest, numpy and unittest print them.
_OPERANDS = (
    re.compile(r"^E +Obtained: (.*)\nE +Expected: (\S*)", re.MULTILINE),
    re.compile(
        r"^E +(?:x|ACTUAL): ((?:.|\nE {8})*)\nE +(?:y|DESIRED): ((?:.|\nE {8})*)", re.MULTILINE
    ),
    re.compile(r"^E +(?:\w+Error: )?(?:assert )?(.+) [=!]= (.+)", re.MULTILINE),
)


def outcome_value(run: Run) -> Value | None:
    """Two failures are the same if they are of one type, at one line. None if nothing ran."""
    if run.xfailed:
        run = dataclasses.replace(run, outcome=Outcome.FAILED)
    if run.outcome not in (Outcome.PASSED, Outcome.FAILED, Outcome.CRASHED):
        return None
    error = re.match(r"\w+(?:Error|Exception)\b", run.message)
    name = error[0] if error else "AssertionError" if run.outcome is Outcome.FAILED else ""
    if name in ("ImportError", "ModuleNotFoundError"):
        return None
    data = " ".join([run.outcome, name, *_FRAME.findall(run.detail)[:1]]).encode(errors="replace")
    return Value("outcome", "text", sha256=hashlib.sha256(data).hexdigest(), data=data)


def operands(run: Run) -> tuple[bytes, bytes]:
    """What the failed assertion expected, and what it found."""
    found = next(filter(None, (pattern.search(run.detail) for pattern in _OPERANDS)), None)
    if not found:
        return b"", b""
    expected, actual = (
        re.sub(r",? *dtype=\w+|\nE|np\.\w+|array|[()\[\],']", " ", found[n]) for n in (2, 1)
    )
    return expected.encode(errors="replace"), actual.encode(errors="replace")
