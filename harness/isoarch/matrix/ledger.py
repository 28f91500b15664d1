"""What a target's sessions add up to, and whether a session or a test is to blame for a failure."""

from __future__ import annotations

from dataclasses import dataclass, field

from isoarch.errors import IsoarchError
from isoarch.matrix.ending import Ended
from isoarch.matrix.transcript import Transcript
from isoarch.record.recording import Coverage, Environment, Outcome, Run
from isoarch.record.variation import Observed
from isoarch.targets.arches import machine_named
from isoarch.targets.target import PreparedTarget, Unavailable

# pytest's exit codes. Importing it for them would slow every start.
_INTERNAL_ERROR, _USAGE_ERROR, _NO_TESTS = 3, 4, 5


@dataclass
class Ledger:
    """The sum of a target's sessions."""

    runs: dict[str, Run] = field(default_factory=dict)
    collected: dict[str, None] = field(default_factory=dict)
    environment: Environment = field(default_factory=Environment)
    machine: str | None = None
    observed: Observed = field(default_factory=Observed)
    no_device: str = ""
    compiles: bool = False
    coverage: Coverage | None = None
    failure: str = ""
    """Why the target, rather than any test, failed."""
    absent_module: str = ""
    """One whose failed import is a part of that."""

    def in_order(self) -> tuple[Run, ...]:
        """As collected, so that nothing depends on how the workers shared the tests out."""
        message = "the session ended before it"
        tests = (
            self.runs.get(test) or Run(test, Outcome.NOT_RUN, message) for test in self.collected
        )
        return (*(run for test, run in self.runs.items() if test not in self.collected), *tests)

    def complete(self) -> bool:
        return self.collected.keys() <= self.runs.keys()

    def repeated(self, test: str) -> Run:
        """The run of a test that was asked for by its id."""
        why = self.failure or "it was not collected again"
        return self.runs.get(test) or Run(test, Outcome.NOT_RUN, why)

    def enter(self, ended: Ended, target: PreparedTarget, timeout: float) -> bool:
        """Add a session. True if it was cut short, and another would get further."""
        said = ended.transcript
        if said.unavailable:
            raise Unavailable(said.unavailable)
        if said.bad_usage and said.exit_code == _USAGE_ERROR:
            raise IsoarchError(said.bad_usage)
        self.environment |= said.environment
        self.observed.add(said.observed)
        self.compiles |= said.compiles
        self.machine = min(said.machines, default=self.machine)
        self.no_device = said.no_device or self.no_device
        if mismatch := machine_mismatch(target, said):
            self.runs, self.collected, self.failure = {}, {}, mismatch
            return False

        # A test that went down with its host is not to blame, and runs again.
        lost = {worker for worker in said.workers_down if target.lost(worker)}
        deaths = [death for death in said.deaths if death.worker not in lost]
        self.collected |= said.collected
        self.coverage = self.coverage or said.coverage
        self.runs |= said.runs
        self.runs |= {death.test: ended.casualty(death, timeout) for death in deaths}

        broke = said.exit_code in (None, _INTERNAL_ERROR, _USAGE_ERROR) or bool(said.workers_down)
        advanced = bool(deaths or lost or said.runs.keys() & said.collected.keys())
        self.failure = said.fault or self.failure or said.missing_tool
        if not self.failure:
            self.absent_module = said.absent_module or ended.log.absent_module
            if broke and not advanced:
                self.failure = _breakdown(ended)
            elif self.complete() and not deaths and not lost:
                self.failure = _unexplained_ending(ended)
        return advanced and (broke or bool(deaths)) and not said.fault


def machine_mismatch(target: PreparedTarget, said: Transcript) -> str:
    wrong = sorted(name for name in said.machines if machine_named(name) != target.profile.arch)
    return f"it reports the machine type {wrong[0]}, not {target.profile.arch}" if wrong else ""


def _unexplained_ending(ended: Ended) -> str:
    """Empty if the session ended well, or badly only because a test failed."""
    said = ended.transcript
    a_test_failed = not all(run.outcome.ok for run in said.runs.values())
    clean = said.exit_code in (0, _NO_TESTS) and not said.workers_down
    if not ended.status and (clean or (a_test_failed and said.exit_code is not None)):
        return ""
    how = ended.why() if ended.status else f"pytest ended with status {said.exit_code}"
    return f"its session failed outside any test: {how}\n{ended.log.last_words}"


def _breakdown(ended: Ended) -> str:
    """Why a session ran no test at all."""
    said = ended.transcript
    if said.failed_import:
        return f"a conftest can't be imported: {said.failed_import}\n{ended.log.last_words}".strip()
    own = next(filter(None, [said.internal_error, *said.workers_down.values()]), "")
    if not own and not said.workers_down:
        how = "pytest could not run" if said.exit_code else f"its session died: {ended.why()}"
        return f"{how}\n{ended.log.last_words}".strip()
    what = "a worker died" if said.workers_down else "pytest failed"
    return f"{what} outside any test: {own or ended.log.last_words.strip()}"
