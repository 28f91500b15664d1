"""`run-matrix --explain`: the cause of each difference in a report."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from isoarch.causes.between_runs.isolate import isolate
from isoarch.causes.between_runs.pursue import Explained
from isoarch.causes.between_runs.survey import repeats, survey
from isoarch.causes.between_targets.decide import reason_for
from isoarch.causes.between_targets.gather import gather
from isoarch.causes.between_targets.one_sided import with_the_targets_cause
from isoarch.causes.between_targets.pursue import pursue
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.causes.commands import command_line, selecting
from isoarch.causes.locate.lines import Lines
from isoarch.causes.traces.operations import examine
from isoarch.causes.traces.reproducer import with_reproducer
from isoarch.causes.turns import sharing, turns_in
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.trace import Divergence
from isoarch.judge.peers import groups
from isoarch.judge.results import Report, Result, TraceFindings
from isoarch.judge.stability import RUNS, Stability
from isoarch.judge.values import Judge
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import is_test
from isoarch.record.recording import SAME_EVERYWHERE, Cause, Outcome, Status
from isoarch.record.values import Check
from isoarch.store.goldens import SHARED, Store
from isoarch.targets.profile import load_profile
from isoarch.variation.trial import Trial
from isoarch.verdict import Verdict

FEW_REPEATS = 2
"""On an emulator, and for values that were steady on another target."""
_STRICT = Check(level=Verdict.IDENTICAL)
_ACTUAL = Check(actual_only=True)
_MOVED_ALIKE = (
    "It is steady, and no target gives this golden's value any more, so the code itself has "
    "changed, or its libraries. If that is meant, run again with --accept; if not, --against REV "
    "--explain finds the line."
)


_OVERRIDE_OUTGROWN = "It matches the shared golden again, so --accept would remove this override."


def explain(
    matrix: Matrix, report: Report, *, drift: bool = False, reproducers: Path | None = None
) -> Report:
    """The report, with causes for each value that differs from its golden or between targets.

    `drift` also measures how a trace's differences add up. `reproducers` is a folder for them.
    """
    sides = {
        recording.target: Side(matrix.recorders[recording.target], recording)
        for recording in report.targets
        if recording.status is Status.RAN
    }
    asked = {
        i: r for i, r in enumerate(report.results) if r.target in sides and _is_notable(r, report)
    }
    if not asked:
        return report
    everywhere = sorted(sides.values(), key=lambda side: side.name != report.reference)
    if report.reference is None:
        everywhere = _with_reference(matrix, everywhere, [r.test for r in asked.values()])
    # Not the matrix's own judge, since an accept may have changed the goldens.
    judge = Judge(Store(matrix.project), [side.recording for side in everywhere])
    comparer = Comparer(judge, None)
    # A target that has a stand-in for the reference is explained against that.
    apart = [[sides[each.target] for each in group] for group in groups(report.targets)[1:]]
    others = [side for side in everywhere if not any(side in group for group in apart)]
    among = {side.name: group for group in (others, *apart) for side in group}
    differences = {
        index: difference
        for index, result in asked.items()
        if (difference := _difference(result, sides[result.target], among[result.target], comparer))
    }
    failing = (Outcome.FAILED, Outcome.UNSTABLE)
    asked = {
        i: r for i, r in asked.items() if i in differences or (r.name and r.outcome in failing)
    }
    with Lines(matrix.project.root, matrix.request.budget) as lines:
        # Unstable values must be sorted out first, though the report leads with the others.
        shaky = {_subject(r) for r in asked.values() if r.outcome is Outcome.UNSTABLE}
        waits = any(not (asked[i].outcome.ok or d.subject in shaky) for i, d in differences.items())
        with lines.budget.keeping(0.5 if waits else 0):
            unsteady = _between_runs(asked, differences, everywhere, judge, lines)
        leading, following = (
            [
                differences[i]
                for i in turns
                if i in differences and _subject(asked[i]) not in unsteady
            ]
            for turns in turns_in(report)
        )
        steady, shared = [*leading, *following], sharing(following)
        with lines.budget.paused():
            evidence = {
                difference: found
                for group in (others, *apart)
                for difference, found in gather(
                    [d for d in steady if d.home in group], group
                ).items()
            }
        pursued = {
            each: pursue(each, evidence[each], lines, _replay(each), shared.get(each, ()))
            for each in steady
        }
    results = list(report.results)
    for index, result in asked.items():
        if _subject(result) in unsteady:
            causes, cure = unsteady[_subject(result)]
            if result.verdict is Verdict.CLOSE:
                # A shake allows what the test allows, so it would not show this change.
                causes = tuple(dataclasses.replace(each, replay="") for each in causes)
            results[index] = dataclasses.replace(result, causes=causes, cure=cure)
        elif index in differences:
            found, cure = pursued[differences[index]]
            result = results[index] = dataclasses.replace(result, causes=tuple(found), cure=cure)
            if report.reference is None and result.name:
                results[index] = _with_causes(result, differences[index], found, judge)
            if (
                isinstance(differences[index].finding.evidence, Divergence)
                and not result.outcome.ok
            ):
                findings = _operations(differences[index], drift, reproducers)
                results[index] = dataclasses.replace(results[index], operations=findings)
        elif result.outcome is Outcome.FAILED and report.reference is None:
            outgrown = _matches_shared(result, sides[result.target], judge)
            results[index] = _advised(result, _OVERRIDE_OUTGROWN if outgrown else _MOVED_ALIKE)
    return dataclasses.replace(report, results=tuple(results))


def _replay(difference: Difference) -> str:
    recorder = difference.home.recorder
    sides = (difference.home, difference.away)
    names = [side.recording.stands_for or side.name for side in sides]
    options = [f"--arch={name}" for name in names] + ["--explain"]
    options += ["--no-goldens"] if recorder.request.no_goldens and recorder.work.has_goldens else []
    return command_line("run-matrix", recorder, difference.subject.test, *options)


def _operations(difference: Difference, drift: bool, folder: Path | None) -> TraceFindings | None:
    examined = examine(difference, drift=drift)
    if examined is None:
        return None
    return with_reproducer(difference, examined, folder) if folder else examined.findings


def _subject(result: Result) -> Subject:
    return Subject(result.test, result.name)


def _is_notable(result: Result, report: Report) -> bool:
    whole_test = result.name is None and is_test(result.test)
    if whole_test and not (result.causes or report.work.failure_is_an_answer):
        return result.outcome in (Outcome.FAILED, Outcome.CRASHED)
    if result.name is None or result.kind is None or result.causes:
        return False
    if result.outcome is Outcome.PASSED:
        return result.verdict is not Verdict.IDENTICAL
    if result.outcome is Outcome.ACCEPTED:
        return result.override
    failed = result.outcome is Outcome.FAILED and result.verdict is not Verdict.UNDECIDED
    return failed or result.outcome in (Outcome.NEW, Outcome.UNSTABLE)


def _with_reference(matrix: Matrix, sides: list[Side], tests: Sequence[str]) -> list[Side]:
    """The reference comes first. If it was not asked for, it runs these tests now."""
    project, first = matrix.project, sides[0]
    if project.reference not in matrix.recorders:
        profile = load_profile(project, project.reference)
        request = dataclasses.replace(matrix.request, tests=selecting(tests), workers=0)
        recorder = Recorder(project, profile, request, first.recorder.progress)
        recording = recorder.record()
        if recording.status is Status.RAN:
            sides = [Side(recorder, recording), *sides]
    return sorted(sides, key=lambda side: side.name != project.reference)


def _difference(
    result: Result, side: Side, everywhere: Sequence[Side], comparer: Comparer
) -> Difference | None:
    """The result's value against the reference's, or the reference's against one that passes."""
    subject = _subject(result)
    having = [each for each in everywhere if each.value(subject)]

    def passes(each: Side) -> bool:
        run, value = each.runs[subject.test], each.value(subject)
        if subject.name is None:
            return run.outcome is Outcome.PASSED
        if result.against:
            return each is having[0]
        return value is not None and comparer.judge.value(each.name, run, value).outcome.ok

    if subject.name is None:
        having = sorted(having, key=lambda each: not passes(each))
        if side not in having or not passes(having[0]):
            return None
    if not having or (result.against and side is having[0]):
        return None
    home = having[0]
    away = side if side is not home else next(filter(passes, having[1:]), home)
    a, b = home.value(subject), away.value(subject)
    if a is None or b is None or (side is home and result.outcome is not Outcome.FAILED):
        return None
    # If both sides miss the golden, a difference within their tolerance is not worth explaining.
    both_left = result.outcome is Outcome.FAILED and not (passes(home) or passes(away))
    checks = (b.check,) if both_left else (b.check, _STRICT)
    for check in (
        (_ACTUAL, *checks) if b.kind == "assertion" and not b.check.short_words else checks
    ):
        difference = Difference(subject, home, away, (a, b), check, comparer)
        if not difference.same(a, b):
            return difference
    return None


def _between_runs(
    asked: Mapping[int, Result],
    differences: Mapping[int, Difference],
    everywhere: Sequence[Side],
    judge: Judge,
    lines: Lines,
) -> dict[Subject, Explained]:
    """The causes of the values that change from run to run, each found on the quickest target."""
    # What differs only within its test's check could also vary within it.
    strict = {
        d.subject: d.check for d in differences.values() if d.check == _STRICT != d.values[1].check
    }
    comparer = Comparer(judge, None, strict)
    found: dict[Subject, Explained] = {}
    surveyed: set[Subject] = set()
    for side in sorted(everywhere, key=lambda side: side.recording.emulated):
        own = [result for result in asked.values() if result.target == side.name]
        known = {_subject(result) for result in own if result.outcome is Outcome.UNSTABLE}
        compared = [d.subject for d in differences.values() if side in (d.home, d.away)]
        stability = Stability(side.recording, judge)
        doubtful = [
            subject
            for subject in dict.fromkeys([*map(_subject, own), *compared])
            if subject not in found and subject not in known
            if subject in strict or not stability.checked(subject.test)
        ]
        count = FEW_REPEATS if side.recording.emulated or surveyed >= {*doubtful} else RUNS - 1
        surveyed.update(doubtful)
        if doubtful or known - found.keys():
            unstable = sorted(known - found.keys())
            for subject, why in _on_one_target(
                side, doubtful, count, unstable, comparer, lines
            ).items():
                found[subject] = why
                for each in differences.values():
                    if each.subject == subject and side in each.sides and found[subject] is why:
                        found[subject] = with_the_targets_cause(
                            each, side, why, lines, _replay(each)
                        )
    return found


def _on_one_target(
    side: Side,
    doubtful: Sequence[Subject],
    count: int,
    unstable: Sequence[Subject],
    comparer: Comparer,
    lines: Lines,
) -> dict[Subject, Explained]:
    wanted = {subject.test for subject in doubtful}
    tests = tuple(test for test in side.runs if test in wanted)
    seen = survey(side.recorder, comparer, side.runs, doubtful, repeats(tests, count)).seen
    for subject in unstable:
        seen[subject] = SeenChange(Finding(Verdict.DIFFERENT, False), Trial((subject.test,)))
    order = [test for test in side.runs if is_test(test)]
    return isolate(side.recorder, comparer, order, seen, lines)


def _matches_shared(result: Result, side: Side, judge: Judge) -> bool:
    value = side.value(_subject(result))
    if value is None or not result.override:
        return False
    shared = judge.place(SHARED, side.name, side.runs[result.test], value)
    return judge.against(shared, value).passed


def _with_causes(
    result: Result, difference: Difference, causes: Sequence[Cause], judge: Judge
) -> Result:
    home, away = difference.home, difference.away
    at_home = judge.value(home.name, home.runs[result.test], difference.values[0])
    if result.target == away.name and result.outcome is at_home.outcome is Outcome.FAILED:
        # An override would record a change in the code as a difference between machines.
        scope = f"This is only why {away.name} differs from {home.name}."
        scoped = (dataclasses.replace(c, evidence=f"{scope} {c.evidence}") for c in causes)
        return _advised(
            dataclasses.replace(result, causes=tuple(scoped)),
            f"{home.name} misses its golden too, so the code itself has changed, or its "
            "libraries. Settle that first.",
        )
    result = dataclasses.replace(result, causes=tuple(causes))
    marks = difference.away.runs[result.test].marks
    may_override = result.target == difference.away.name and SAME_EVERYWHERE not in marks
    if result.outcome.ok or not may_override or not (reason := reason_for(causes)):
        return result
    return _advised(
        result, f"To give {result.target} a golden of its own: --accept --reason {reason}"
    )


def _advised(result: Result, advice: str) -> Result:
    return dataclasses.replace(result, advice=f"{result.advice} {advice}".strip())
