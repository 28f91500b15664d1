"""Refusing what the engine lacks, or in a survey noting it and letting PyTorch stand in."""

from __future__ import annotations

import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch.callers import users_line

# It names the file to which each process of a survey adds what it lacked.
SURVEY = "ISOARCH_SURVEY"
NO_RULE = "the engine has no rule for it"
ADVICE = (
    "Write it with other operators, or compute it beforehand and load the result. "
    "`python -m isoarch_kernels.torch --survey SCRIPT` lists all that a script lacks."
)
_PROMISE = "PyTorch's own kernels stand in, so this run's results promise nothing."


def is_surveyed() -> bool:
    return bool(os.environ.get(SURVEY))


def refuse(name: object, cause: object, theirs: Callable[[], Any], advice: str = ADVICE) -> Any:
    """`theirs` makes the call with PyTorch's own kernel."""
    if is_surveyed():
        _note(f"{name}: {cause}", users_line())
        return theirs()
    error = UnsupportedError(f"{users_line()}: {name}: {str(cause).rstrip('.')}. {advice}")
    # An operator that is made of this one puts its own name before the cause.
    error.cause = cause  # type: ignore[attr-defined]
    raise error from None


@functools.cache
def _note(lack: str, line: str) -> None:
    print(f"survey: {line}: {lack}", file=sys.stderr)
    with open(os.environ[SURVEY], "a", encoding="utf-8") as file:
        file.write(json.dumps([lack, line]) + "\n")


def _report(notes: Sequence[Sequence[str]], status: int) -> str:
    lines: dict[str, dict[str, None]] = {}
    for lack, line in notes:
        lines.setdefault(lack, {})[line] = None
    found = [f"survey: the engine lacks {len(lines)}. {_PROMISE}"]
    if not lines:
        found = [
            "survey: the engine lacked nothing. A survey's results promise nothing, and it always "
            "exits 1, so run the script again without --survey."
        ]
    for lack, places in lines.items():
        found += [f"  {lack}", *(f"    at {place}" for place in places)]
    if status:
        found.append(f"The script failed with status {status}, so it may lack more.")
    return "\n".join(found)


def survey(python_args: Sequence[str]) -> int:
    """Run the launcher again in a child, so that the list is whole however the script ends."""
    print(f"survey: where the engine lacks something, {_PROMISE}", file=sys.stderr)
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", prefix="isoarch-survey-") as file:
        child = subprocess.Popen(
            [sys.executable, *python_args], env=os.environ | {SURVEY: file.name}, close_fds=False
        )
        # A terminal interrupts the child too.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status, notes = child.wait(), [json.loads(line) for line in file]
    print(_report(notes, status), file=sys.stderr)
    return 1
