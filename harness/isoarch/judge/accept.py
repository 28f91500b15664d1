"""Deciding what to accept. This changes no file: `store.writing` carries the plan out."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from isoarch.judge.results import Result
from isoarch.judge.seating import ASSERTION
from isoarch.judge.stability import RUNS, Stability
from isoarch.judge.values import Judge, result_of
from isoarch.record.environment import LIBRARIES
from isoarch.record.ids import enclosing
from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Recording, Run, Status
from isoarch.record.secrets import known_secrets
from isoarch.record.values import Value
from isoarch.store.goldens import SHARED, Place, RowPlace, file_at
from isoarch.store.names import Key
from isoarch.store.sheet_edits import RowWrite
from isoarch.store.writing import Write
from isoarch.verdict import Verdict


@dataclass
class Plan:
    writes: list[Write | RowWrite] = field(default_factory=list)
    removals: list[Place] = field(default_factory=list)
    results: dict[tuple[str, Key], Result] = field(default_factory=dict)
    """Each target's result for each value, once the plan is carried out."""
    unchecked: dict[str, set[str]] = field(default_factory=dict)
    """For each target, the tests that would be accepted if they had been repeated."""
    needs_run: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Candidate:
    target: str
    run: Run
    value: Value
    before: Result
    stability: Stability

    @property
    def key(self) -> Key:
        return Key(self.run.test, self.value.name)

    @property
    def changed(self) -> bool:
        return self.before.outcome is not Outcome.PASSED


def plan_accept(
    judge: Judge,
    recordings: Sequence[Recording],
    reason: str | None,
    *,
    assume_stable: bool = False,
    only: Collection[tuple[str, Key]] | None = None,
) -> Plan:
    """To find the tests to repeat, `assume_stable` plans as if every value were stable.

    `only` limits what is accepted to those targets' values.
    """
    planner = _Planner(judge, recordings, reason, assume_stable, only)
    reference = judge.store.project.reference
    keys = None if only is None else {key for _, key in only}
    by_place: dict[Place, list[_Candidate]] = {}
    for recording in sorted(recordings, key=lambda recording: recording.target != reference):
        if recording.status is not Status.RAN:
            continue
        stability = Stability(recording, judge)
        for run in recording.runs:
            for value in run.values:
                if keys is None or Key(run.test, value.name) in keys:
                    before = judge.value(recording.target, run, value)
                    found = _Candidate(recording.target, run, value, before, stability)
                    place = judge.place(SHARED, recording.target, run, value)
                    by_place.setdefault(place, []).append(found)
    for place, candidates in by_place.items():
        planner.settle(place, candidates)
    return planner.plan


class _Planner:
    def __init__(
        self,
        judge: Judge,
        recordings: Sequence[Recording],
        reason: str | None,
        assume_stable: bool,
        only: Collection[tuple[str, Key]] | None,
    ) -> None:
        self.plan = Plan()
        self._judge, self._store = judge, judge.store
        self._reason = reason and known_secrets().masked(reason)
        self._assume_stable, self._only = assume_stable, only
        self._reference = self._store.project.reference
        self._owners = set(self._store.owners())
        self._versions = {
            r.target: {n: v for n, v in r.environment.versions.items() if n in LIBRARIES}
            for r in recordings
        }
        self._ran = {r.target for r in recordings if r.status is Status.RAN}
        self._filtered = {r.target for r in recordings if not r.coverage.whole}
        self._reference_faults = {
            run.test
            for recording in recordings
            if recording.target == self._reference
            for run in recording.runs
            if not run.outcome.ok
        }
        self._reference_steps = {
            run.test for r in recordings if r.target == self._reference for run in r.runs
        }

    def settle(self, path: Place, candidates: list[_Candidate]) -> None:
        first = candidates[0]
        shared: Place | Value | None = path if self._store.exists(path) else None
        steps = [first.run.test, *enclosing(first.run.test)]
        # Others are measured against the reference, so they wait while it has no answer.
        waiting = not self._reference_faults.isdisjoint(steps)
        # A line or a file that the reference lacks needs an override: a shared one would fail it.
        unsought = bool(self._store.command) or first.value.kind == ASSERTION
        lacking = unsought and not self._reference_steps.isdisjoint(steps)
        for candidate in candidates:
            is_reference = candidate.target == self._reference
            if self._covers(shared, candidate):
                result = self._follow_shared(candidate, shared, path)
            elif not candidate.changed and (candidate.before.override or is_reference):
                result = candidate.before
            elif is_reference or (shared is None and not (waiting or lacking)):
                result = self._write(candidate, path, None)
                if result.outcome is Outcome.ACCEPTED:
                    shared = candidate.value
                    self._drop_override(candidate)
                    self._note_absent(candidate)
                elif is_reference and self._wanted(candidate):
                    waiting = True
            else:
                result = self._override(candidate, shared, path, waiting)
            unstable = candidate.stability.fault(candidate.run, candidate.value)
            self.plan.results[candidate.target, candidate.key] = unstable or result

    def _place(self, owner: str, candidate: _Candidate) -> Place:
        return self._judge.place(owner, candidate.target, candidate.run, candidate.value)

    def _wanted(self, candidate: _Candidate) -> bool:
        return self._only is None or (candidate.target, candidate.key) in self._only

    def _covers(self, shared: Place | Value | None, candidate: _Candidate) -> bool:
        return shared is not None and self._judge.against(shared, candidate.value).passed

    def _against_shared(
        self, candidate: _Candidate, shared: Place | Value | None, path: Place
    ) -> Result:
        if shared is None:
            return candidate.before
        judged = self._judge.against(shared, candidate.value)
        return result_of(candidate.target, candidate.run, candidate.value, judged, path)

    def _follow_shared(
        self, candidate: _Candidate, shared: Place | Value | None, path: Place
    ) -> Result:
        result = self._against_shared(candidate, shared, path)
        if not self._store.exists(self._place(candidate.target, candidate)):
            return result
        if refused := self._refusal(candidate):
            return refused
        self._drop_override(candidate)
        return (
            dataclasses.replace(result, outcome=Outcome.ACCEPTED) if candidate.changed else result
        )

    def _override(
        self, candidate: _Candidate, shared: Place | Value | None, path: Place, waiting: bool
    ) -> Result:
        before = candidate.before
        now = before if before.override else self._against_shared(candidate, shared, path)
        if waiting:
            obstacle = f"{self._reference}, the reference, must be accepted first"
        elif now.unreadable and not now.override:
            obstacle = f"only {self._reference}, the reference, can replace the shared golden"
        elif SAME_EVERYWHERE in candidate.run.marks:
            obstacle = f"the test is marked {SAME_EVERYWHERE}, which forbids an override"
        elif not self._reason:
            return dataclasses.replace(now, needs_reason=not now.outcome.ok)
        else:
            own = self._place(candidate.target, candidate)
            return self._write(
                dataclasses.replace(candidate, before=now), own, self._reason, before
            )
        return _refused(now, obstacle)

    def _write(
        self, candidate: _Candidate, path: Place, reason: str | None, before: Result | None = None
    ) -> Result:
        # A value that still passes its old golden has been stable since that was written.
        proven = before is not None and before.outcome is Outcome.PASSED
        if refused := self._refusal(candidate, proven):
            return refused
        file, value = file_at(path), candidate.value
        if self._store.exists(path) and not self._judge.against(path, value).replaceable:
            return _refused(candidate.before, f"{file} is never overwritten unread")
        if neighbour := self._store.neighbour(path):
            why = f"{file} belongs to the project in {neighbour}; give each its own golden folder"
            return _refused(candidate.before, why)
        versions = self._versions[candidate.target]
        if isinstance(path, RowPlace):
            own = self._judge.seating.section(candidate.target, candidate.run, value.name)
            self.plan.writes.append(RowWrite(path, own.source, value, own.slots, reason, versions))
        else:
            self.plan.writes.append(Write(path, candidate.key, value, reason, versions))
        verdict = candidate.before.verdict
        return dataclasses.replace(
            candidate.before,
            outcome=Outcome.ACCEPTED,
            verdict=None if verdict is Verdict.UNDECIDED else verdict,
            golden=file,
            override=reason is not None,
            reason=reason,
            unreadable=False,
        )

    def _refusal(self, candidate: _Candidate, proven: bool = False) -> Result | None:
        """The candidate's result, if nothing may be changed on its word."""
        run, value = candidate.run, candidate.value
        if not self._wanted(candidate):
            return candidate.before
        if not run.outcome.ok:
            return _refused(candidate.before, "the test did not pass")
        if unstable := candidate.stability.fault(run, value):
            return unstable
        if not candidate.changed:
            return None
        in_a_damaged_sheet = value.kind == ASSERTION and candidate.before.unreadable
        if in_a_damaged_sheet and candidate.target in self._filtered:
            why = "replacing this file would lose other tests' rows. Run all tests, or delete it"
            return _refused(candidate.before, why)
        if not (itself := self._judge.against(value, value)).passed:
            result = result_of(candidate.target, run, value, itself, candidate.before.golden)
            return _refused(result, "it can't pass its own check")
        if not proven and not candidate.stability.checked(run.test):
            self.plan.unchecked.setdefault(candidate.target, set()).add(run.test)
            if not self._assume_stable:
                return _refused(
                    candidate.before,
                    f"it was not run {RUNS} times, as `run-matrix --accept` or `--record` would",
                )
        return None

    def _drop_override(self, candidate: _Candidate) -> None:
        own = self._place(candidate.target, candidate)
        if self._store.exists(own) and not self._store.neighbour(own):
            self.plan.removals.append(own)

    def _note_absent(self, candidate: _Candidate) -> None:
        absent = self._owners - {SHARED, *self._ran}
        overriding = {o for o in absent if self._store.exists(self._place(o, candidate))}
        self.plan.needs_run |= {*self._store.project.targets, *overriding} - {SHARED, *self._ran}


def _refused(result: Result, why: str) -> Result:
    return (
        result if result.outcome.ok else dataclasses.replace(result, advice=f"Not accepted: {why}.")
    )
