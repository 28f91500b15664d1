"""Running tests on one target under chosen conditions."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.matrix.ledger import Ledger
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.sessions import Request, run_tests
from isoarch.record.ids import is_test
from isoarch.record.recording import Run
from isoarch.runners.local import LocalTarget
from isoarch.runners.remote import RemoteTarget
from isoarch.targets.target import Conditions, PreparedTarget, Unavailable, Unfit
from isoarch.variation import combine
from isoarch.variation.personality import fixed_addresses
from isoarch.variation.preload import Preloader
from isoarch.variation.settings import SETTINGS, Context, Setting

Runs = Mapping[str, Run]
INITIALISING = "-ftrivial-auto-var-init=pattern"


@dataclass(frozen=True)
class Trial:
    """One session."""

    steps: tuple[str, ...]
    """The tests, in order. A file among them is only imported."""
    levels: Mapping[str, int] = field(default_factory=dict)
    held: bool = False
    """Hold still what would change by itself, so that only `levels` can make a difference."""
    alone: float = 0.0
    """Seconds to spend on running each test with none before it."""
    light: bool = False
    """Leave Python its own allocator, and scatter its objects from inside the session."""
    initialising: bool = False
    """Have the compiler set every local variable, in what the session builds."""


class Laboratory:
    def __init__(self, recorder: Recorder, request: Request, scratch: Path) -> None:
        self.recorder, self.request, self._scratch = recorder, request, scratch
        self.target = copy.copy(recorder.target())
        if isinstance(self.target, RemoteTarget):
            self.target.keep_order()
        self._initialising = _with_flag(self.target, INITIALISING)
        self.preloader = Preloader(self.target)
        self.observed: list[dict[str, str]] = []
        """What each session saw of its conditions."""

    def setting(self, factor: str, level: int) -> Setting:
        return SETTINGS[factor](level, self._context(held=True))

    def words(self, factor: str, level: int) -> str:
        return self.setting(factor, level).words

    def run(self, trial: Trial, doing: str) -> Runs:
        """Each test's run. With `alone`, those that there was no time for are left out."""
        context = self._context(trial.held)
        settings = [make(trial.levels.get(name, 0), context) for name, make in SETTINGS.items()]
        conditions = self._with_session_part(combine(settings, self.preloader), trial)
        target, request = (
            copy.copy(self._initialising if trial.initialising else self.target),
            self.request,
        )
        moved = bool(trial.levels.get("path"))
        still = trial.held and not trial.levels.get("address-order")
        scratch = self._scratch
        if isinstance(target, RemoteTarget):
            target.moved, target.fixed_addresses = moved, still
            scratch = Path(target.staging.folder)
        if root := next((setting.root for setting in settings if setting.root), None):
            target.project = dataclasses.replace(target.project, root=root)
        if trial.held:
            # pytest would number its temporary folder anew in each session.
            folder = Path(conditions.env.get("TMPDIR", scratch), "pytest")
            arguments = (*request.pytest_args, f"--basetemp={folder}")
            request = dataclasses.replace(request, pytest_args=arguments)

        def progress(message: str, fraction: float | None, /, *, slow: bool = False) -> None:
            self.recorder.progress(f"{doing}: {message}", fraction)

        try:
            with fixed_addresses() if still else contextlib.nullcontext():
                blobs = self.recorder.blobs
                ledger = run_tests(target, request, blobs, progress, trial.steps, conditions)
        except (Unavailable, Unfit, OSError) as error:
            ledger = Ledger(failure=str(error))
        self.observed.append(ledger.observed)
        tests = [t for t in trial.steps if is_test(t) and (t in ledger.runs or not trial.alone)]
        return {test: ledger.repeated(test) for test in tests}

    def _context(self, held: bool) -> Context:
        return Context(
            self.target, held, self._scratch, self.preloader.has, bool(self.request.mode.command)
        )

    def _with_session_part(self, conditions: Conditions, trial: Trial) -> Conditions:
        inside = {**conditions.inside, "held" if trial.held else "observe": "yes"}
        if trial.alone:
            # The emulator has a thread of its own.
            inside |= {
                "alone": str(trial.alone),
                "threads": "2" if self.target.facts.emulated else "1",
            }
        env = dict(conditions.env)
        if trial.light and "PYTHONMALLOC" in env and not self.request.mode.command:
            del env["PYTHONMALLOC"]
            inside["heap"] = env["ISOARCH_HEAP"]
        return Conditions(conditions.description, env, inside)


def _with_flag(target: PreparedTarget, flag: str) -> PreparedTarget:
    facts = dataclasses.replace(target.facts, cflags=(*target.facts.cflags, flag))
    if isinstance(target, LocalTarget):
        return dataclasses.replace(target, facts=facts, _places=[])
    return dataclasses.replace(target, facts=facts)


@contextlib.contextmanager
def laboratory(recorder: Recorder, request: Request) -> Iterator[Laboratory]:
    """Its sessions have no workers, since the order of the tests is one of the conditions."""
    with tempfile.TemporaryDirectory(prefix="isoarch-", ignore_cleanup_errors=True) as scratch:
        yield Laboratory(recorder, dataclasses.replace(request, workers=0), Path(scratch))
