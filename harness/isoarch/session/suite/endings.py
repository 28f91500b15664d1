"""Why a test or a file failed or was skipped. It is worded on the target, to mask its secrets."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from typing import Any

import pytest

from isoarch.record.printed import absent_module, error_lines
from isoarch.record.secrets import Secrets

MAX_DETAIL = 8000
_MARGIN = 4000
"""Masked along with what is kept, so that no cut leaves the end of a secret."""


def describe(
    report: pytest.TestReport | pytest.CollectReport, error: BaseException | None = None
) -> dict[str, Any]:
    """The fields of its `Run`, but for the outcome."""
    masked = Secrets(os.environ).masked
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "an expected failure"
        message = masked(reason.removeprefix("Skipped: "))
        module = _wanted_module(error) if error else ""
        flags: dict[str, Any] = {"must_run": not module, "xfailed": hasattr(report, "wasxfail")}
        flags["absent_module"] = _absent(error, reason)
        return {"message": message, "missing_module": module, **flags}
    text = report.longreprtext
    errors = error_lines(text)
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    message = import_failure(error) or crash or (errors[-1] if errors else text)
    if report.capstderr.strip():
        printed = masked(report.capstderr[-MAX_DETAIL // 4 - _MARGIN :])[-MAX_DETAIL // 4 :]
        text += f"\nits standard error:\n{printed}"
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    file = f"/{os.path.basename(report.fspath)}"
    return {
        "message": masked(message.strip().partition("\n")[0][:_MARGIN])[:500],
        "detail": masked(text[-MAX_DETAIL - _MARGIN :])[-MAX_DETAIL:],
        "raised": type(error).__name__ if error else "",
        "raised_at": next((n for at, n in frames if at.f_code.co_filename.endswith(file)), 0),
        "asserted": isinstance(error, AssertionError | pytest.fail.Exception),
        "absent_module": _absent(error, f"{message}\n{text}"),
    }


def outside_tests(printed: object, error: BaseException | None = None) -> dict[str, str]:
    """The fields of an event for an error of pytest's, or of a worker's that xdist passes on."""
    text = Secrets(os.environ).masked(str(printed))[-MAX_DETAIL:]
    # xdist raises a worker's error by "assert False", and has one phrase for a worker that is mute.
    marked = [line for line in error_lines(text) if "assert False" not in line]
    lines = [] if "Not properly terminated" in text else marked or text.strip().splitlines()
    cause = lines[-1].strip() if lines else ""
    return {"cause": cause, "absent_module": _absent(error, cause)}


def _absent(error: BaseException | None, printed: str) -> str:
    """A child process, a worker and `importorskip` keep no exception, and only print it."""
    names = [e.name for e in chain(error) if isinstance(e, ModuleNotFoundError) and e.name]
    module = names[-1].partition(".")[0] if names else absent_module(printed)
    return Secrets(os.environ).masked(module) if module else ""


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, then each exception that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def import_failure(error: BaseException | None) -> str:
    """Packages wrap the loader's own complaint in pages of advice, which hide it."""
    errors = [each for each in chain(error) if not isinstance(each, pytest.Collector.CollectError)]
    if not errors or not isinstance(errors[0], ImportError):
        return ""
    # A module that is merely absent may have been optional, and its fallback the real fault.
    faults = [each for each in errors if not isinstance(each, ModuleNotFoundError)]
    first = errors[-1] if isinstance(errors[-1], ImportError) and errors[0] in faults else None
    cause = first or (faults or errors)[-1]
    return f"{type(cause).__name__}: {str(cause).strip()}"


def _wanted_module(skip: BaseException) -> str:
    """The module whose failed import caused the skip, if one did."""
    for frame, _ in traceback.walk_tb(skip.__traceback__):
        if frame.f_code is pytest.importorskip.__code__:
            return str(frame.f_locals["modname"])
    failed: Any = next((each for each in chain(skip) if isinstance(each, ImportError)), None)
    return str(failed.name or "") if failed else ""
