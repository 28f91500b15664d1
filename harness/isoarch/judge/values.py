"""Judging the values of one test against the goldens."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.errors import InputError
from isoarch.judge.matching import compare
from isoarch.judge.results import Result, Skew
from isoarch.judge.seating import ASSERTION, Seating
from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Recording, Run
from isoarch.record.values import Value
from isoarch.store import rows
from isoarch.store.envelope import Damaged
from isoarch.store.goldens import SHARED, Place, RowPlace, Store, StoredGolden, file_at
from isoarch.store.kinds import kind_named, shown_kind
from isoarch.store.names import Key


class Judged(NamedTuple):
    """A value against one golden, or against another value."""

    finding: Finding | None = None
    error: InputError | None = None
    reason: str | None = None
    made_with: Mapping[str, str] = {}

    @property
    def passed(self) -> bool:
        return self.finding is not None and self.finding.passed

    @property
    def replaceable(self) -> bool:
        """False for a golden that may hold something which this release can't see."""
        return self.error is None or isinstance(self.error, Damaged)


def as_golden(value: Value) -> StoredGolden:
    kind = kind_named(value.kind, value.name)
    return StoredGolden(value.kind, kind.as_stored(kind.open(value)))


def _same_by_digest(a: Value, b: Value) -> bool:
    same = bool(a.sha256) and (a.kind, a.sha256) == (b.kind, b.sha256)
    return same and kind_named(a.kind, a.name).by_digest


class Judge:
    """Most targets record the same bytes, so each distinct comparison is made only once."""

    def __init__(self, store: Store, recordings: Iterable[Recording] = ()) -> None:
        """Those of `recordings` that `--as` named are held to their profiles' goldens."""
        self.store = store
        self.seating = Seating(store)
        self._recordings = list(recordings)
        self._owners = {recording.target: recording.owner for recording in self._recordings}
        self._known: dict[tuple[Place | Value, Value], Judged] = {}

    @cached_property
    def _assertions(self) -> dict[str, Value]:
        """By digest. A match supplies the operands of a golden that has only its digest."""
        values = (v for each in self._recordings for run in each.runs for v in run.values)
        return {rows.digest_of(value): value for value in values if value.kind == ASSERTION}

    def against(self, expected: Place | Value, value: Value) -> Judged:
        """Compare `value` with the golden at a place, or with one made of another value."""
        if not value.sha256:
            return self._compare(expected, value)
        if (expected, value) not in self._known:
            self._known[expected, value] = self._compare(expected, value)
        return self._known[expected, value]

    def _compare(self, expected: Place | Value, value: Value) -> Judged:
        if isinstance(expected, Value) and expected.check.short_words:
            check = dataclasses.replace(value.check, short_words=True)
            value = dataclasses.replace(value, check=check)
        if isinstance(expected, Value) and (own := value.check.gauge) and expected.check.gauge:
            # Each side's margin counts.
            gauge = own._replace(margin=max(own.margin, expected.check.gauge.margin))
            value = dataclasses.replace(value, check=dataclasses.replace(value.check, gauge=gauge))
        try:
            if isinstance(expected, Value) and _same_by_digest(expected, value):
                return Judged(IDENTICAL)
            golden = (
                as_golden(expected) if isinstance(expected, Value) else self.store.load(expected)
            )
            if isinstance(expected, RowPlace):
                row = golden.content
                found = rows.compare(
                    row, value, expected.file, lambda: self._assertions.get(row.digest)
                )
            else:
                found = compare(golden, value)
            return Judged(found, None, golden.reason, golden.versions)
        except InputError as error:
            return Judged(error=error.with_traceback(None))

    def _owner(self, target: str) -> str:
        return self._owners.get(target, target)

    def place(self, owner: str, target: str, run: Run, value: Value) -> Place:
        """Where `owner` would keep the golden of a value that `target` recorded."""
        if value.kind != ASSERTION:
            return self.store.path(owner, Key(run.test, value.name))
        section = self.seating.section(self._owner(target), run, value.name)
        return self.seating.place(owner, section, section.slots[value.name])

    def golden_for(self, target: str, run: Run, value: Value) -> tuple[Place, bool]:
        """The place that `target` is held to, existing or not, and whether it is an override."""
        key, owner = Key(run.test, value.name), self._owner(target)
        if value.kind == ASSERTION:
            row = self.place(owner, target, run, value)
            if self.store.exists(row) and SAME_EVERYWHERE not in run.marks:
                return row, True
            return self.place(SHARED, target, run, value), False
        if SAME_EVERYWHERE not in run.marks and self.store.files(self.store.stem(owner, run.test)):
            own = self.store.path(owner, key)
            if self.store.exists(own):
                return own, True
        return self.store.path(SHARED, key), False

    def value(self, target: str, run: Run, value: Value) -> Result:
        if value.kind == ASSERTION:
            # A suite may have 200,000 of these, and nearly all pass.
            section = self.seating.section(self._owner(target), run, value.name)
            if value.name in section.same:
                about = run.test, target, Outcome.PASSED, value.name, shown_kind(value)
                return Result(*about, IDENTICAL.verdict, section.path)
        path, override = self.golden_for(target, run, value)
        if self.store.exists(path):
            return result_of(target, run, value, self.against(path, value), path, override)
        # A value that fails against itself could never be accepted, so say that now.
        itself = self.against(value, value)
        if not itself.passed:
            return result_of(target, run, value, itself, None)
        summary, kind = "there is no golden yet", shown_kind(value)
        return Result(run.test, target, Outcome.NEW, value.name, kind, summary=summary)

    def test(self, target: str, run: Run) -> list[Result]:
        results = [self.value(target, run, value) for value in run.values]
        must_run = run.must_run and bool(self.store.project.shelf)
        if run.outcome is Outcome.PASSED and (must_run or not run.skipped_in_part):
            results += self.unrecorded(target, run)
        if run.missing_module and self._has_goldens(target, run):
            return [unchosen_skip(target, run), *results]
        if run.outcome is Outcome.SKIPPED and must_run and self._has_goldens(target, run):
            return [self._skipped(target, run), *results]
        if run.outcome is not Outcome.PASSED or not results:
            results.insert(0, own_result(target, run))
        return results

    def _has_goldens(self, target: str, run: Run) -> bool:
        owners, store = (self._owner(target), SHARED), self.store
        if store.command:
            return any(store.files(store.stem(owner, run.test)) for owner in owners)
        if store.has_sheets and self.seating.sheet_below(owners[0], run.test):
            return True
        return store.has_any_below(run.test, owners)

    def _skipped(self, target: str, run: Run) -> Result:
        how = "it failed, as its xfail expects" if run.xfailed else "it was skipped"
        advice = "If that is meant, have the command leave the test out, and --accept --prune."
        if self.store.has_sheets:
            advice = f"If that is meant, leave it out: --ignore {shlex.quote(run.test)}"
        summary = f"it has goldens, but {how}: {run.message}"
        return Result(run.test, target, Outcome.NOT_RUN, summary=summary, advice=advice)

    def unrecorded(self, target: str, run: Run) -> Iterator[Result]:
        """Nothing passes by absence."""
        absent = partial(Result, run.test, target, Outcome.NOT_RUN)
        unreached = self.seating.unreached(self._owner(target), run)
        for row in unreached if self.store.has_sheets else ():
            if not self.store.neighbour(row):
                remark = self.store.rows(row.file, row.test)[row.slot].remark
                yield absent(
                    f"assertion {row.slot}",
                    golden=row.file,
                    gone=row,
                    summary="the test passed without reaching an assertion that has a golden",
                    detail=(f"it was handed{remark}",) if remark else (),
                    advice="If it is gone for good, use --accept --prune.",
                )
        seen = set()
        for owner in () if self.store.has_only_sheets else (self._owner(target), SHARED):
            paths = self.store.files(self.store.stem(owner, run.test))
            recorded = {self.store.path(owner, Key(run.test, v.name)) for v in run.values if paths}
            for path in (path for path in paths if path not in recorded):
                key = self.store.key(path)
                name = key.name if key else path.rsplit(".", 2)[1]
                if name not in seen and not self.store.neighbour(path):
                    seen.add(name)
                    subject = "it" if self.store.command else "the test"
                    yield absent(
                        name,
                        golden=path,
                        gone=path,
                        summary=f"{subject} passed without recording this value",
                        advice="If it is gone for good, delete its golden, or --accept --prune.",
                    )


def result_of(
    target: str,
    run: Run,
    value: Value,
    judged: Judged,
    golden: Place | None,
    override: bool = False,
) -> Result:
    about = partial(
        Result,
        run.test,
        target,
        name=value.name,
        kind=shown_kind(value),
        golden=file_at(golden) if golden else None,
        override=override,
    )
    found = judged.finding
    if found is None:
        return about(Outcome.ERROR, summary=str(judged.error), unreadable=True)
    return about(
        Outcome.PASSED if found.passed else Outcome.FAILED,
        verdict=found.verdict,
        reason=judged.reason,
        summary=found.summary,
        detail=found.detail,
        warnings=found.warnings,
        evidence=found.evidence,
        made_with=judged.made_with,
    )


def own_result(target: str, run: Run) -> Result:
    """What became of the test itself, apart from its values."""
    detail = tuple(run.detail.splitlines())
    return Result(
        run.test, target, run.outcome, summary=run.message, detail=detail, asserted=run.asserted
    )


def unchosen_skip(target: str, run: Run) -> Result:
    """A test that has values to check, and was skipped only because a module is missing."""
    module = run.missing_module.partition(".")[0]
    advice = f'Install it on {target}, or add without = ["{module}"] to that profile.'
    summary = f"it was skipped for want of {run.missing_module}: {run.message}"
    return Result(run.test, target, Outcome.NOT_RUN, summary=summary, advice=advice)


def with_skew(result: Result, versions: Mapping[str, str]) -> Result:
    """Tell a failure of the libraries that have changed since its golden was made."""
    if result.outcome.ok or not result.made_with:
        return result
    then = result.made_with
    skew = (Skew(n, then[n], versions[n]) for n in then if versions.get(n, then[n]) != then[n])
    return dataclasses.replace(result, skew=tuple(skew))
