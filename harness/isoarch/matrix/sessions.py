"""Running tests on one target, in as many sessions as it takes for each to have a result."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from isoarch.errors import IsoarchError
from isoarch.matrix.transcript import Transcript
from isoarch.matrix.watch import Ended, run_session
from isoarch.record.blobs import BlobFile
from isoarch.record.recording import Coverage, Outcome, Run
from isoarch.record.wire import Order
from isoarch.targets.arches import machine_named
from isoarch.targets.target import Conditions, Progress, Target, Unavailable

DEFAULT_TIMEOUT = 300.0
_INTERNAL_ERROR, _USAGE_ERROR, _NO_TESTS = 3, 4, 5


@dataclass(frozen=True)
class Request:
    """What to run. Tests are given relative to the project's root."""

    tests: tuple[str, ...] = ()
    keyword: str = ""
    workers: int = 0
    timeout: float = DEFAULT_TIMEOUT
    pytest_args: tuple[str, ...] = ()
    folder: str = ""
    """Set when `pytest_args` is a whole command line, tests included, that was given there."""

    @property
    def unfiltered(self) -> bool:
        return not (self.tests or self.keyword or self.pytest_args or os.getenv("PYTEST_ADDOPTS"))


class BadUsage(IsoarchError):
    """pytest refused its arguments."""


@dataclass
class Ledger:
    """The sum of a target's sessions."""

    runs: dict[str, Run] = field(default_factory=dict)
    collected: dict[str, None] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    coverage: Coverage | None = None
    failure: str = ""
    """Why the target, rather than any test, failed."""

    def in_order(self) -> tuple[Run, ...]:
        """As collected, so that nothing depends on how the workers shared the tests out."""
        message = "the session ended before it"
        tests = (
            self.runs.get(test) or Run(test, Outcome.NOT_RUN, message) for test in self.collected
        )
        return (*(run for test, run in self.runs.items() if test not in self.collected), *tests)

    def complete(self) -> bool:
        return self.collected.keys() <= self.runs.keys()


def run_tests(
    target: Target,
    request: Request,
    blobs: BlobFile,
    progress: Progress,
    only: Sequence[str] | None = None,
    conditions: Conditions = Conditions(),  # noqa: B008
) -> Ledger:
    """Run what `request` selects, or just the tests in `only`, in that order.

    Raises Unavailable, or BadUsage.
    """
    ledger = Ledger(collected=dict.fromkeys(only or ()))
    order = Order(
        target.facts,
        _arguments(target, request, only),
        request.timeout,
        None if only is None else tuple(only),
        workers=request.workers,
        folder=request.folder,
        conditions=dict(conditions.inside),
    )

    def on_progress(transcript: Transcript) -> None:
        total = len(ledger.collected) or len(transcript.collected)
        done = len(ledger.runs) + len(transcript.runs)
        progress(
            f"{done} of {total} tests" if total else "collecting", done / total if total else None
        )

    while True:
        order = dataclasses.replace(order, done=tuple(ledger.runs))
        try:
            ended = run_session(target, order, conditions.env, blobs, on_progress)
        except Unavailable as error:
            if not ledger.collected or only is not None:
                raise
            ledger.failure = str(error)
            return ledger
        if not _enter(ledger, ended, target, request.timeout) or ledger.complete():
            return ledger


def _arguments(target: Target, request: Request, only: Sequence[str] | None) -> tuple[str, ...]:
    tests = request.tests or target.project.tests
    if only is not None:
        tests = tuple(dict.fromkeys(test.partition("::")[0] for test in only))
    return (
        *("-p", "isoarch", "-p", "xdist", "--continue-on-collection-errors"),
        *("--quiet", "--no-summary", "--tb=short", "--color=no"),
        *([f"-k={request.keyword}"] if request.keyword else []),
        *request.pytest_args,
        f"--rootdir={target.project.root if request.folder else '.'}",
        # We restart a session ourselves: xdist would respawn for ever a worker that can't boot.
        "--max-worker-restart=0",
        *(
            f"./{test}" if test.startswith(("-", "@")) else test
            for test in tests
            if not request.folder
        ),
    )


def _enter(ledger: Ledger, ended: Ended, target: Target, timeout: float) -> bool:
    """Add a session to the ledger. True if it was cut short, and another would get further."""
    said = ended.transcript
    if said.unavailable:
        raise Unavailable(said.unavailable)
    if said.exit_code == _USAGE_ERROR and (
        usage := re.search(r"^ERROR: (.*)", ended.log, re.M | re.S)
    ):
        lines = usage[1].strip().splitlines()
        raise BadUsage(next((x.partition("error: ")[2] for x in lines if "error: " in x), lines[0]))
    ledger.environment |= said.environment
    if mismatch := machine_mismatch(target, said):
        ledger.runs, ledger.collected, ledger.failure = {}, {}, mismatch
        return False
    ledger.collected |= said.collected
    ledger.coverage = ledger.coverage or said.coverage
    ledger.runs |= said.runs
    lost = {worker for worker in said.workers_down if target.lost(worker)}
    deaths = [death for death in said.deaths if death.worker not in lost]
    ledger.runs |= {death.test: ended.casualty(death, timeout) for death in deaths}
    if said.fault or (said.missing_tool and not ledger.failure):
        ledger.failure = said.fault or said.missing_tool
    broke = said.exit_code in (None, _INTERNAL_ERROR, _USAGE_ERROR) or bool(said.workers_down)
    advanced = bool(deaths or lost or said.runs.keys() & said.collected.keys())
    if broke and not advanced and not ledger.failure:
        ledger.failure = _failure(ended)
    failed = not all(run.outcome.ok for run in said.runs.values())
    explained = deaths or lost or (failed and said.exit_code is not None and not ended.status)
    clean = said.exit_code in (0, _NO_TESTS) and not ended.status and not said.workers_down
    if ledger.complete() and not (clean or explained or ledger.failure):
        how = ended.why() if ended.status else f"pytest ended with status {said.exit_code}"
        ledger.failure = f"its session failed outside any test: {how}\n{ended.last_words()}"
    return advanced and (broke or bool(deaths)) and not said.fault


def machine_mismatch(target: Target, said: Transcript) -> str:
    wrong = sorted(name for name in said.machines if machine_named(name) != target.profile.arch)
    return f"it reports the machine type {wrong[0]}, not {target.profile.arch}" if wrong else ""


def _failure(ended: Ended) -> str:
    said = ended.transcript
    errors = [said.internal_error, *said.workers_down.values()]
    own = next((e for e in errors if e.strip() and "Not properly terminated" not in e), "")
    if own or said.workers_down:
        lines = [
            line
            for line in own.splitlines()
            if line.startswith("E ") and "assert False" not in line
        ]
        cause = (
            (lines or own.strip().splitlines() or [ended.last_words()])[-1]
            .removeprefix("E ")
            .strip()
        )
        return (
            f"{'a worker died' if said.workers_down else 'pytest failed'} outside any test: {cause}"
        )
    how = "pytest could not run" if said.exit_code else f"its session died: {ended.why()}"
    return f"{how}\n{ended.last_words()}".strip()
