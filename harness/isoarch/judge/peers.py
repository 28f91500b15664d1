"""Judging targets against each other: the reference's value stands in for the golden."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from isoarch.judge.results import Report, Result
from isoarch.judge.roster import in_order, runs_of, tests_of
from isoarch.judge.shared import at_home, homes_in
from isoarch.judge.stability import Stability, shaken_result
from isoarch.judge.unexamined import with_unexamined
from isoarch.judge.values import Judge, own_result, result_of, unchosen_skip
from isoarch.record.ids import enclosing
from isoarch.record.recording import Outcome, Recording, Run, Status
from isoarch.record.values import Value
from isoarch.store.kinds import shown_kind
from isoarch.work import work_of


@dataclass(frozen=True)
class Baseline:
    """The value that the others are held to."""

    target: str
    run: Run
    value: Value
    unstable: Result | None


class Peers:
    """Each value's baseline: the reference's, or else that of the first target to record it."""

    def __init__(self, judge: Judge, recordings: Sequence[Recording], reference: str = "") -> None:
        self.judge = judge
        self.reference = reference or reference_among(judge, recordings)
        self.baselines: dict[str, dict[str, Baseline]] = {}
        self.shared: set[tuple[str, str]] = set()
        """The values that more than one target recorded."""
        self._passed: dict[str, list[tuple[Recording, Run]]] = {}
        leading = sorted(recordings, key=lambda r: r.target != self.reference)
        homes = homes_in(run for recording in leading for run in recording.runs)
        self.recordings = [dataclasses.replace(r, runs=at_home(r.runs, homes)) for r in recordings]
        skips = {
            recording.target: {run.test for run in recording.runs if run.outcome is Outcome.SKIPPED}
            for recording in recordings
            if recording.status is Status.RAN
        }
        self.skipping = {t for t in skips if any(skips[t] - other for other in skips.values())}
        """The targets that skipped a test that another did not, and so perhaps its fixtures."""
        for recording in sorted(self.recordings, key=lambda r: r.target != self.reference):
            stability = Stability(recording, judge)
            for run in recording.runs:
                if run.outcome is Outcome.PASSED:
                    self._passed.setdefault(run.test, []).append((recording, run))
                for value in () if _command_failed(recording, run, self.reference) else run.values:
                    known = self.baselines.setdefault(run.test, {})
                    if value.name in known:
                        self.shared.add((run.test, value.name))
                    else:
                        fault = stability.fault(run, value)
                        known[value.name] = Baseline(recording.target, run, value, fault)

    def compare(self, target: str, run: Run, value: Value) -> Result:
        baseline = self.baselines[run.test][value.name]
        if baseline.unstable and baseline.target == target:
            return baseline.unstable
        about = Result(run.test, target, Outcome.UNSTABLE, value.name, shown_kind(value))
        if baseline.unstable:
            summary = f"it changes between runs of {baseline.target}, so no target is to blame"
            return dataclasses.replace(about, summary=summary)
        if (run.test, value.name) not in self.shared:
            summary = "no other target recorded this value, so it was compared with nothing"
            return dataclasses.replace(about, outcome=Outcome.SKIPPED, summary=summary)
        result = result_of(target, run, value, self.judge.against(baseline.value, value), None)
        return dataclasses.replace(result, against=baseline.target, agrees=result.outcome.ok)

    def unequal_skip(self, target: str, run: Run) -> Result | None:
        """For a test that skips or xfails here, and passes on another target."""
        if run.outcome is not Outcome.SKIPPED or not run.must_run:
            return None
        for other, there in self._passed.get(run.test, ()):
            if run.xfailed:
                summary = f"it fails here, as its xfail expects, but passes on {other.target}"
                return Result(run.test, target, Outcome.FAILED, summary=summary)
            # A test may be meant for a GPU alone.
            if there.own_names() and not other.environment.gpu:
                way_out = (
                    f"--ignore {shlex.quote(run.test)}" if work_of(other.mode).by_line else "-k"
                )
                return Result(
                    run.test,
                    target,
                    Outcome.NOT_RUN,
                    summary=f"it has values on {other.target}, and was skipped: {run.message}",
                    advice=f"If {target} is meant to lack a module, list that under `without` "
                    f"in its profile. Otherwise leave the test out, with {way_out}",
                )
        return None

    def may_lack(self, target: str, value: Value) -> bool:
        return value.shared and target in self.skipping


def reference_among(judge: Judge, recordings: Sequence[Recording]) -> str:
    """The project's reference if it takes part, and otherwise the first target that ran.

    Among machines that `--as` named, it is the first by name.
    """
    names = [r.target for r in recordings if r.status is Status.RAN] or [recordings[0].target]
    if any(recording.profile for recording in recordings):
        return min(names)
    return judge.store.project.reference if judge.store.project.reference in names else names[0]


def groups(recordings: Sequence[Recording]) -> list[list[Recording]]:
    """The targets that are compared with the reference; then each stand-in, and its targets."""
    twins = [each for each in recordings if each.stands_for]
    names = {twin.target for twin in twins}
    served = ([twin, *(r for r in recordings if r.stand_in == twin.target)] for twin in twins)
    return [[each for each in recordings if each.stand_in not in names], *served]


def to_name(recordings: Sequence[Recording], targets: Sequence[str]) -> list[str]:
    """What `--arch` must name for `targets` to run. A stand-in comes with those that it serves."""
    served = {
        twin.target: (twin.stands_for, own.target) for twin, own, *_ in groups(recordings)[1:]
    }
    return list(dict.fromkeys(name for each in targets for name in served.get(each, (each,))))


def _peers(judge: Judge, recordings: Sequence[Recording]) -> list[Peers]:
    first, *others = groups(recordings)
    return [Peers(judge, first), *(Peers(judge, group, group[0].target) for group in others)]


def compare_targets(
    judge: Judge, recordings: Sequence[Recording], required: Collection[str]
) -> Report:
    tests, (main, *others) = tests_of(recordings), _peers(judge, recordings)
    results = _results(main, tests)
    for peers in others:
        results = _with_stand_in(results, _results(peers, tests), main.reference, peers.reference)
    placed = {each.target: each for peers in (main, *others) for each in peers.recordings}
    recordings = [placed[each.target] for each in recordings]
    place = {each.target: index for index, each in enumerate(recordings)}
    results.sort(key=lambda result: place[result.target])
    ordered = in_order(with_unexamined(results, recordings), tests)
    return Report(tuple(recordings), ordered, frozenset(required), reference=main.reference)


def _with_stand_in(
    results: Sequence[Result], own: Sequence[Result], reference: str, twin: str
) -> list[Result]:
    """A difference between the stand-in and the reference is due to versions, and only warns.

    A test that does not run with those versions has still gone unexamined.
    """
    unlike = [r for r in results if r.target == twin and not r.outcome.ok]
    moved = {(r.test, r.name) for r in unlike if r.name and r.outcome is not Outcome.UNSTABLE}
    unrun = {r.test: r for r in unlike if not r.name}
    warning = f"a value depends on the versions: {twin} gives another than {reference}"
    return [
        *(
            dataclasses.replace(r, warnings=(*r.warnings, warning))
            if r.target == reference and (r.test, r.name) in moved
            else r
            for r in results
            if r.target != twin
        ),
        *unrun.values(),
        *(r for r in own if r.target != twin or r.name or r.test not in unrun),
    ]


def _results(peers: Peers, tests: dict[str, int]) -> list[Result]:
    judge, recordings = peers.judge, peers.recordings
    having = (run.test for recording in recordings for run in recording.runs if run.own_names())
    holders = {parent for test in having for parent in (test, ".", *enclosing(test))}
    (reference,) = (r for r in recordings if r.target == peers.reference)
    on_reference = {run.test: run for run in reference.runs}
    results = []
    for recording in recordings:
        results += [shaken_result(recording.target, s) for s in recording.shaken if s.name is None]
        stability = Stability(recording, judge)
        for run in runs_of(recording, tests):
            home = on_reference.get(run.test)
            if home and _command_failed(reference, home, peers.reference):
                results.append(_without_a_baseline(recording.target, run, peers.reference))
            else:
                found = list(_values(peers, stability, recording.target, run, home))
                if run.missing_module and run.test in holders:
                    found.insert(0, unchosen_skip(recording.target, run))
                elif unequal := peers.unequal_skip(recording.target, run):
                    found.insert(0, unequal)
                elif run.outcome is not Outcome.PASSED or not found:
                    own = own_result(recording.target, run)
                    found.insert(0, dataclasses.replace(own, idle=own.outcome is Outcome.PASSED))
                results += found
    return results


def unrepeated(judge: Judge, recordings: Sequence[Recording]) -> dict[str, set[str]]:
    """The tests that each target must repeat, before a difference can be blamed on another."""
    among = {r.target: peers for peers in _peers(judge, recordings) for r in peers.recordings}
    stabilities = {r.target: Stability(r, judge) for r in recordings}
    pending: dict[str, set[str]] = {}
    for result in compare_targets(judge, recordings, ()).results:
        peers = among[result.target]
        baseline = peers.baselines.get(result.test, {}).get(result.name or "")
        if baseline and result.outcome in (Outcome.FAILED, Outcome.NOT_RUN):
            holder = baseline.target
            # A value that the reference lacks may come and go there.
            home = peers.reference if holder == result.target else holder
            if not stabilities[home].checked(result.test):
                pending.setdefault(home, set()).add(result.test)
    return pending


def _command_failed(recording: Recording, run: Run, reference: str) -> bool:
    failed_there = recording.target == reference and not run.outcome.ok
    return failed_there and work_of(recording.mode).failure_is_an_answer


def _values(
    peers: Peers, stability: Stability, target: str, run: Run, home: Run | None
) -> Iterator[Result]:
    for value in run.values:
        lacking = home and _is_whole(home) and not home.value(value.name)
        if lacking and not peers.may_lack(peers.reference, value):
            summary = f"{peers.reference} passed this test without recording this value"
            result = Result(run.test, target, Outcome.FAILED, value.name, shown_kind(value))
            yield stability.fault(run, value) or dataclasses.replace(result, summary=summary)
        else:
            yield stability.fault(run, value) or peers.compare(target, run, value)
    if _is_whole(run) and target != peers.reference:
        recorded = {value.name for value in run.values} | {e.where for e in run.unexamined}
        for name, baseline in peers.baselines.get(run.test, {}).items():
            excused = baseline.unstable or peers.may_lack(target, baseline.value)
            if name not in recorded and not excused:
                summary = (
                    f"the test passed without recording this value, which {baseline.target} has"
                )
                yield Result(run.test, target, Outcome.NOT_RUN, name, summary=summary)


def _is_whole(run: Run) -> bool:
    return run.outcome is Outcome.PASSED and (run.must_run or not run.skipped_in_part)


def _without_a_baseline(target: str, run: Run, reference: str) -> Result:
    """A command that fails on the reference is an error, even if it fails alike everywhere."""
    if run.outcome.ok:
        summary = f"the command fails on {reference}, so there is nothing to compare"
        return Result(run.test, target, Outcome.NOT_RUN, summary=summary)
    outcome = Outcome.ERROR if run.outcome is Outcome.FAILED else run.outcome
    return own_result(target, dataclasses.replace(run, outcome=outcome))
