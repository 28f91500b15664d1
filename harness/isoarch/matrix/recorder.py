"""One target's part of a run: provision it, prove it, and record its tests."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time

from isoarch.judge.shared import Homes, at_home, homes_in
from isoarch.matrix.ledger import Ledger, machine_mismatch
from isoarch.matrix.leeway import with_leeway
from isoarch.matrix.sessions import run_tests
from isoarch.matrix.watch import run_session
from isoarch.project import Project
from isoarch.provision import cache, dependencies, equipment, extensions, resolution
from isoarch.provision.resolution import Prefer
from isoarch.record.blobs import BlobFile
from isoarch.record.ids import is_test
from isoarch.record.recording import Coverage, Environment, Outcome, Recording, Run, Status
from isoarch.record.wire import SessionSpec, TargetFacts
from isoarch.runners import table as runners
from isoarch.runners.bundle import held_back_hint
from isoarch.runners.local import LocalTarget
from isoarch.targets.profile import Profile, load_profile
from isoarch.targets.target import Conditions, PreparedTarget, Progress, Unavailable, Unfit
from isoarch.variation.factors.base import Context, Factor, Setting
from isoarch.variation.preload import Preloader
from isoarch.variation.trial import Alteration, Observation, Trial
from isoarch.work import Request, work_of

_PROBE = "isoarch.record.probe:session"
_SILENT = (Outcome.PASSED, Outcome.SKIPPED, Outcome.NOT_RUN)


class Recorder:
    def __init__(
        self,
        project: Project,
        profile: Profile,
        request: Request,
        progress: Progress,
        reference: Profile | None = None,
    ) -> None:
        """`reference` is what it will be compared with, if not the project's."""
        self.project, self.profile = project, profile
        self.request, self.progress = request, progress
        self.work = work_of(request.mode)
        if self.work.in_process:
            self.profile = dataclasses.replace(profile, command_cpu="")
        self.choice = runners.choose(self.profile, for_python=self.work.in_process)
        self.overhead = 0.0
        """The seconds that its last run spent outside any test, as in importing PyTorch."""
        self.takes_flags = True
        """Whether its last run built anything that a profile's `cflags` would reach."""
        self.compiles = False
        """Whether that run was seen to call a compiler, or has a build."""
        self._reference = reference
        self._notes: tuple[str, ...] = ()
        self._target: PreparedTarget | None = None
        self._altered: dict[Alteration, Recorder] = {}
        self._homes: Homes = {}

    @functools.cached_property
    def blobs(self) -> BlobFile:
        return BlobFile.temporary()

    @functools.cached_property
    def preloader(self) -> Preloader:
        return Preloader(self.target())

    @functools.cached_property
    def sources(self) -> equipment.Sources:
        if command := self.request.mode.command:
            return equipment.of_command(self.project.root, (command.words, *command.builds))
        return extensions.sources(self.project)

    @property
    def has_a_held_build(self) -> bool:
        """Whether some factors reach its programs only in a build of their own, as with Go."""
        return any(each.held for each in self.sources.languages)

    def target(self) -> PreparedTarget:
        """Provisioned and proven on first use. Raises Unavailable or Unfit."""
        if self._target is None:
            self._resolve()
            target = runners.prepare(self.project, self.profile, self.choice, self.progress)
            if side := self.project.side:
                target.inherited = side.environment(target.inherited)
            if target.facts.emulated or target.facts.probe:
                self._prove(target)
            if isinstance(target, LocalTarget) and not self.work.in_process:
                target.facts = self._equipped(target)
            self._target = target
            if side or not self.work.in_process:
                self.preloader.follow()
            if target.facts.plain_cpu and not target.facts.follower:
                self._target = None
                raise Unavailable("with no C compiler, it can't hide the CPU from a program")
        return self._target

    @property
    def in_sysroot(self) -> bool:
        return runners.in_sysroot(self.profile)

    def _resolve(self) -> None:
        """Add the project's declared dependencies to the profile."""
        needed = self.in_sysroot and self.project.runs_python and not self.choice.obstacle
        if needed and not self.profile.resolved:
            prefer = Prefer.HOST
            if runners.in_sysroot(
                self._reference or load_profile(self.project, self.project.reference)
            ):
                prefer = Prefer.DEBIAN
            elif self.work.has_goldens and not self.request.no_goldens:
                prefer = Prefer.SYSROOT
            try:
                fitted = resolution.fit(self.project, self.profile, prefer, self.progress)
            except OSError as error:
                raise Unavailable(f"can't provision it: {error}") from None
            self.profile, self._notes = fitted
        self.profile = dataclasses.replace(self.profile, resolved=True)

    def record(self) -> Recording:
        request = self.request
        blank = Recording(self.profile.name, self.choice.runner, Status.FAILED, mode=request.mode)
        try:
            target = self.target()
            started = time.monotonic()
            ledger = run_tests(target, request, self.blobs, self.progress)
        except Unavailable as error:
            return dataclasses.replace(blank, status=Status.UNAVAILABLE, reason=str(error))
        except (Unfit, OSError) as error:
            return dataclasses.replace(blank, reason=str(error))
        # Unless something else ran there, whose differences that would hide.
        told = (run.values or run.outcome not in _SILENT for run in ledger.runs.values())
        if ledger.no_device and not any(told):
            return dataclasses.replace(blank, status=Status.UNAVAILABLE, reason=ledger.no_device)
        command = request.mode.command
        builds = bool(command.builds) if command else extensions.are_declared(self.project)
        self.compiles = ledger.compiles or builds
        self.takes_flags = self.compiles or not self.work.in_process
        in_tests = sum(run.seconds for run in ledger.runs.values())
        self.overhead = max(time.monotonic() - started - in_tests, 0.0)
        self._homes = homes_in(ledger.in_order()) | self._homes
        runs = at_home(ledger.in_order(), self._homes)
        return dataclasses.replace(
            blank,
            status=Status.FAILED if ledger.failure else Status.RAN,
            reason=self._with_hint(ledger.failure, ledger.absent_module) or None,
            machine=ledger.machine,
            emulated=target.facts.emulated,
            environment=self._environment(ledger.environment | target.environment),
            runs=with_leeway(map(self._explained, runs), request.mode),
            coverage=_coverage(ledger, request),
            lost_hosts=tuple(target.lost_hosts),
            sent=target.sent,
            notes=self._notes,
        )

    def _environment(self, found: Environment) -> Environment:
        if not (self.work.in_process or self.sources.python):
            # Python only started the command, so its version explains nothing.
            versions = {name: text for name, text in found.versions.items() if name != "python"}
            found = dataclasses.replace(found, versions=versions)
        return found | Environment(variables=self.profile.env, cflags=self.profile.cflags)

    def again(self, trial: Trial, doing: str) -> Observation:
        """The one way to run something again, once `record` has shown what there is."""

        def progress(message: str, fraction: float | None, /, *, slow: bool = False) -> None:
            self.progress(f"{doing}: {message}", fraction)

        # Starting workers costs more than a few tests do.
        shared = not trial.ordered and len(trial.steps) >= 8 * self.request.workers
        request = self.request if shared else dataclasses.replace(self.request, workers=0)
        request = dataclasses.replace(request, timeout=trial.timeout or request.timeout)
        trial = dataclasses.replace(trial, light=trial.light and self.work.in_process)
        if trial.held:
            trial = trial.built_with(each.held for each in self.sources.languages if each.held)
        try:
            preloader = self._for(trial.alteration).preloader
            conditions = trial.conditions(preloader)
            ledger = run_tests(
                preloader.target, request, self.blobs, progress, trial.steps, conditions
            )
        except (Unavailable, Unfit, OSError) as error:
            ledger = Ledger(failure=str(error))
        tests = [t for t in trial.steps if is_test(t) and (t in ledger.runs or not trial.alone)]
        runs = with_leeway(at_home([*map(ledger.repeated, tests)], self._homes), request.mode)
        return Observation({run.test: run for run in runs}, ledger.observed)

    def setting(self, factor: Factor, level: int) -> Setting:
        """What an experiment does, where all else is held still."""
        return factor.vary(
            level, Context(self.target(), self.preloader.has, held=True, python=self.sources.python)
        )

    def _for(self, alteration: Alteration) -> Recorder:
        profile = alteration.applied_to(self.profile)
        key = dataclasses.replace(alteration, env=(), words="", shims=())
        if profile != self.profile and key not in self._altered:
            self._altered[key] = Recorder(self.project, profile, self.request, self.progress)
        return self._altered.get(key, self)

    def _equipped(self, target: LocalTarget) -> TargetFacts:
        site = equipment.site_of(
            self.project, self.profile, target.facts, target.inherited, self.progress
        )
        facts = equipment.equipped(target.facts, site, self.sources.languages)
        versions = {each.language: each.version for each in facts.toolchains if each.version}
        target.environment |= Environment(versions=versions)
        return facts

    def _prove(self, target: PreparedTarget) -> None:
        proof = cache.entry("probe", target.identity)
        if target.identity and proof.exists():
            return
        self.progress("checking the emulator's arithmetic", None)
        ended = run_session(target, SessionSpec(target.facts, _PROBE), Conditions(), self.blobs)
        said = ended.transcript
        if said.unavailable:
            raise Unavailable(said.unavailable)
        if mismatch := machine_mismatch(target, said):
            raise Unfit(mismatch)
        if said.wrong_answers:
            raise Unfit(f"its emulator gets a known answer wrong: {said.wrong_answers[0]}")
        if said.exit_code is None:
            why = f"its emulator failed the known-answer probe: {ended.why()}"
            raise Unfit(f"{why}\n{ended.log.last_words}".strip())
        with contextlib.suppress(OSError):
            proof.touch()

    def _explained(self, run: Run) -> Run:
        if any(f"{run.missing_module}.".startswith(f"{name}.") for name in self.profile.without):
            return dataclasses.replace(run, missing_module="")
        if run.outcome not in (Outcome.ERROR, Outcome.FAILED, Outcome.SKIPPED):
            return run
        return dataclasses.replace(run, message=self._with_hint(run.message, run.absent_module))

    def _with_hint(self, message: str, module: str) -> str:
        """Name a dependency that the target lacks because the host's copy is compiled."""
        if not (message and module):
            return message
        if self._target and self._target.sent and (hint := held_back_hint(module)):
            return f"{message.rstrip('.')}. {hint}"
        uses_our_python = self.choice.runner == "native" and not self.profile.packages
        name = None if uses_our_python else dependencies.compiled_distribution(module)
        if name is None:
            return message
        return f"{message.rstrip('.')}. {self._how_to_add(name, module)}"

    def _how_to_add(self, name: str, module: str) -> str:
        edit = resolution.how_to_edit(self.project, self.profile)
        wheel = f'requirements = ["{name}"]'
        if self.profile.is_the_users:
            return f"{name} is compiled. {edit} {wheel}, or install it on the target itself."
        package = f'packages = ["python3-{module.lower().replace("_", "-")}"]'
        return (
            f"{name} is compiled, so this machine's copy can't serve. {edit} {package} or {wheel}; "
            "or declare it among the project's dependencies."
        )


def _coverage(ledger: Ledger, request: Request) -> Coverage:
    # Only pytest says what it looked at. A command leaves nothing out unless it is asked to.
    seen = ledger.coverage or Coverage(whole=request.mode.command is not None)
    if request.mode.command and not all(run.outcome.ok for run in ledger.runs.values()):
        return Coverage()
    uncollected = any(
        run.outcome is Outcome.ERROR and test not in ledger.collected
        for test, run in ledger.runs.items()
    )
    whole = seen.whole and request.unfiltered and ledger.complete() and not uncollected
    return dataclasses.replace(seen, whole=whole)
