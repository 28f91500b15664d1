"""Running the revision with some of the working tree's changes, until one is shown to matter."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from isoarch.causes.between_revisions.decide import Culprits, Seen, culprits
from isoarch.causes.between_revisions.edits import Edit, Edits, lines_of, only_renamed
from isoarch.causes.commands import selecting
from isoarch.causes.locate.case import Budget, OutOfTime
from isoarch.causes.locate.search import MOST
from isoarch.judge.results import Report, Result
from isoarch.matrix.against.comparing import Compared, for_the_revision, record
from isoarch.matrix.against.pairing import Paired, Sources, in_the_words_of, pair
from isoarch.matrix.against.sides import Sides
from isoarch.record.ids import is_test
from isoarch.record.recording import (
    CONFIRMED,
    SUSPECTED,
    UNKNOWN,
    Cause,
    Location,
    Outcome,
    Recording,
    Run,
)
from isoarch.record.values import Check, Value
from isoarch.verdict import Verdict
from isoarch.wording import counted, listed
from isoarch.work import work_of

FACTOR = "source-change"
_AROUND = 2
_HEADING = re.compile(
    rb"\b(?i:def|fn|func|function|subroutine) +(?:\([^)]*\) *)?(\w+)"
    rb"|^(?:\w[^(=;#]*?\b)?(\w+) *\([^;]*(?:\{.*)?$"
)
_Tried = tuple[dict[str, Run], Paired]


def explain(sides: Sides, compared: Compared) -> Report:
    report = compared.report
    passed = {
        (t, run.test)
        for t, old in compared.old.items()
        for run in old.runs
        if run.outcome is Outcome.PASSED
    }
    asked = [r for r in report.results if _has_moved(r) and (r.target, r.test) in passed]
    if not asked:
        return report
    edits, budget = Edits(sides, compared.changed), Budget(sides.request.budget)
    found: dict[tuple[str, str, str | None], Cause] = {}
    hints: list[Sequence[Edit]] = []
    for new in sorted(report.targets, key=lambda each: each.emulated):
        own = [result for result in asked if result.target == new.target]
        bench = _Bench(sides, compared, edits, new, [result.test for result in own], budget)
        for result in own:
            try:
                guilty = culprits(edits.hunks, bench.trying(result), hints, only_renamed)
                cause = _cause(guilty, sides, edits)
            except OutOfTime:
                guilty, why = None, "The search for the changed line needs a larger --budget."
                cause = Cause(UNKNOWN, SUSPECTED, why)
            hints += [guilty.enough] if guilty and guilty.enough not in hints else []
            found[result.target, result.test, result.name] = cause

    def told(result: Result) -> Result:
        cause = found.get((result.target, result.test, result.name))
        return replace(result, causes=(cause,)) if cause else result

    return replace(report, results=tuple(map(told, report.results)))


def _has_moved(result: Result) -> bool:
    if result.name is None:
        return result.outcome in (Outcome.FAILED, Outcome.CRASHED) and is_test(result.test)
    return result.outcome is Outcome.FAILED and result.verdict is not Verdict.UNDECIDED


class _Bench:
    """One target's experiments. Each runs all the tests in question, so the searches share them."""

    def __init__(
        self,
        sides: Sides,
        compared: Compared,
        edits: Edits,
        new: Recording,
        tests: Sequence[str],
        budget: Budget,
    ) -> None:
        self._sides, self._matrix, self._edits, self._new = sides, compared.matrix, edits, new
        self._budget, self._known = budget, dict[frozenset[Edit], _Tried]()
        self._old, self._runs = compared.old[new.target], {run.test: run for run in new.runs}
        self._request = for_the_revision(sides, sides.request)
        if work_of(new.mode).in_process:
            self._request = replace(self._request, tests=selecting(tests), workers=0)
        # A change that is applied without the others may make an endless loop.
        longest = max((run.seconds for run in (*new.runs, *self._old.runs)), default=0)
        self._request = replace(
            self._request, timeout=min(self._request.timeout, 30 + 10 * longest)
        )

    def trying(self, result: Result) -> Callable[[frozenset[Edit]], Seen]:
        run = self._runs[result.test]
        value = run.value(result.name)

        def seen(chosen: frozenset[Edit]) -> Seen:
            runs, paired = self._tried(chosen)
            again = runs.get(run.test)
            if value is None:
                same = again and (again.outcome, again.raised) == (run.outcome, run.raised)
                passed = again and again.outcome is Outcome.PASSED
                return Seen.NEW if same else Seen.OTHER if passed else Seen.NOTHING
            if again is None or again.outcome not in (Outcome.PASSED, run.outcome):
                return Seen.NOTHING
            held = paired.earlier.get((run.test, value.name))
            if held is None:
                return Seen.OTHER if again.outcome is Outcome.PASSED else Seen.NOTHING
            return Seen.NEW if self._same(held.value, value) else Seen.OTHER

        return seen

    def _same(self, tried: Value, new: Value) -> bool:
        check = Check(new.check.level, ignore_hidden=True, titles=new.check.titles)
        strict = replace(new, check=check)
        return self._matrix.judge.against(in_the_words_of(new, tried), strict).passed

    def _tried(self, chosen: frozenset[Edit]) -> _Tried:
        if chosen not in self._known:
            self._budget.spend()
            sides, target = self._sides, self._new.target
            self._edits.apply(chosen)
            doing = f"trying {counted(len(chosen), 'changed line')}, run {len(self._known) + 1}"
            self._matrix.progress_of(target)(doing, None)
            runs = record(sides.matrix(sides.old, self._request).recorders[target]).runs
            sources = Sources(sides.root(sides.old), sides.root(sides.new))
            wanted = [self._runs[run.test] for run in runs if run.test in self._runs]
            self._known[chosen] = {run.test: run for run in runs}, pair(runs, wanted, sources)
        return self._known[chosen]


def _cause(guilty: Culprits[Edit] | None, sides: Sides, edits: Edits) -> Cause:
    revision = sides.revision.name
    if guilty is None:
        evidence = (
            f"The changes since {revision} don't account for it. It may depend on a file that git "
            "ignores, on the project's folder, or on the tests that run before it."
        )
        return Cause(UNKNOWN, SUSPECTED, evidence)
    shown = guilty.moving or (guilty.enough if len(guilty.enough) <= MOST else ())
    locations = [
        _location(edit, sides, edits) for edit in sorted(shown, key=lambda e: e.adds is None)
    ]
    places = [_location(edit, sides, edits) for edit in guilty.enough]
    names = list(dict.fromkeys(f"{each.file}:{each.line}" for each in places))
    what = "change at" if len(names) == 1 else "changes at"
    evidence = f"With only the {what} {listed(names)}, {revision} gives the working tree's result."
    if len(guilty.enough) == 1 and (removed := guilty.enough[0].removes) is not None:
        was = "It replaces" if guilty.enough[0].adds else "It removes"
        evidence += f" {was}: {removed.decode(errors='replace').strip()[:160]}"
    elif not shown:
        evidence += " Without any one of them it does not run, so no one line stands out."
    distinct = list({(each.file, each.line): each for each in locations}.values())
    return Cause(FACTOR, CONFIRMED, evidence, locations=tuple(distinct[:MOST]))


def _location(edit: Edit, sides: Sides, edits: Edits) -> Location:
    file = os.path.relpath(sides.new.tree / edit.file, sides.root(sides.new))
    data = edits.new[edit.file] or b""
    lines = [] if b"\0" in data else lines_of(data)
    index = max(min(edit.new, len(lines) - 1), 0)
    start = max(index - _AROUND, 0)
    near = (
        line.decode(errors="replace").rstrip()[:200] for line in lines[start : index + _AROUND + 1]
    )
    return Location(
        file, index + 1, _function(lines[: index + 1]), excerpt=tuple(near), excerpt_from=start + 1
    )


def _function(above: Sequence[bytes]) -> str:
    """That of the last of these lines, by the nearest heading that is indented less."""
    depth = None
    for line in filter(bytes.strip, reversed(above)):
        own = len(line) - len(line.lstrip())
        if depth is not None and (own >= depth or line.lstrip().startswith((b"{", b"#", b")"))):
            continue
        found = _HEADING.search(line.rstrip())
        if found and (found[1] or depth is not None or b"{" in line):
            return (found[1] or found[2]).decode()
        depth = own
    return ""
