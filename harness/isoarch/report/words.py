"""The sentences that all reports share."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from isoarch.judge.peers import to_name
from isoarch.judge.results import Exit, Report, Result
from isoarch.record.ids import is_test, without_parameters
from isoarch.record.recording import Cause, Outcome, Recording, Status, Unexamined
from isoarch.report import operations, places
from isoarch.verdict import Verdict
from isoarch.wording import counted, listed, plain

_WORST_FIRST = (
    Outcome.CRASHED,
    Outcome.TIMEOUT,
    Outcome.UNSTABLE,
    Outcome.ERROR,
    Outcome.FAILED,
    Outcome.NOT_RUN,
    Outcome.NEW,
    Outcome.ACCEPTED,
    Outcome.PASSED,
    Outcome.SKIPPED,
)


def label(result: Result) -> str:
    """A word for a table: the verdict where there is one to tell, or else the outcome."""
    if result.idle:
        return "no value"
    if result.outcome is Outcome.PASSED and result.override:
        return "override"
    if result.outcome is Outcome.NEW and result.against not in (None, result.target):
        return f"new, {result.verdict}"
    told = result.verdict not in (None, Verdict.IDENTICAL)
    return str(
        result.verdict
        if told and result.outcome in (Outcome.PASSED, Outcome.FAILED)
        else result.outcome
    )


def _worst(results: Iterable[Result]) -> Result:
    order = list(Verdict)
    return min(
        results,
        key=lambda r: (
            _WORST_FIRST.index(r.outcome),
            -order.index(r.verdict or order[0]),
            not r.override,
        ),
    )


def summary(result: Result) -> str:
    if result.outcome is Outcome.NEW and result.against == result.target:
        return "there is no golden yet"
    if result.outcome is Outcome.NEW and result.agrees:
        return f"there is no golden yet, and it agrees with {result.against}"
    return result.summary


def headline(result: Result) -> str:
    first = summary(result).partition("\n")[0]
    return plain(f"{label(result)}: {first}" if first else label(result))


def differs(result: Result) -> bool:
    """Whether a new value is other than the reference's."""
    return result.against is not None and not result.agrees


def body(result: Result, reason_option: str = "--reason", above: Result | None = None) -> list[str]:
    """All that there is to say under the headline. `above` was shown just before it."""
    lines = []
    said = {remedy(cause) for cause in above.causes} if above else set()
    for cause in result.causes:
        lines.append(f"cause: {cause.factor} ({cause.confidence}). {cause.evidence}")
        if text := remedy(cause):
            lines.append(f"remedy: {places.AS_ABOVE if text in said else text}")
    lines += (
        [places.cure(result, above)] if result.cure and not places.first_location(result) else []
    )
    lines += [f"replay: {command}" for command in replays(result)]
    return [*findings(result), *map(plain, lines), *sequel(result, reason_option)]


def remedy(cause: Cause) -> str:
    """The general advice, unless there is some for the very line."""
    return "" if cause.locations and cause.locations[0].change else cause.remedy


def replays(result: Result) -> list[str]:
    return list(dict.fromkeys(cause.replay for cause in result.causes if cause.replay))


def findings(result: Result) -> list[str]:
    lines = [*result.summary.splitlines()[1:], *result.detail]
    lines += [f"warning: {warning}" for warning in result.warnings]
    lines += operations.lines(result.operations) if result.operations else []
    return [plain(line) for line in lines]


def sequel(result: Result, reason_option: str = "--reason") -> list[str]:
    lines = []
    if result.golden and not result.unreadable:
        lines.append(f"golden: {result.golden}" + (f" ({result.reason})" if result.reason else ""))
    elif result.against not in (None, result.target) and differs(result):
        lines.append(f"expected: what {result.against} gave")
    return [plain(line) for line in (*lines, *advice(result, reason_option))]


def advice(result: Result, reason_option: str = "--reason") -> list[str]:
    lines = [
        f"The golden was made with {each.library} {each.golden}; {result.target} has {each.target}."
        for each in result.skew
    ]
    if result.proposal:
        lines.append(f"Every target would have room to spare with {result.proposal}.")
    if result.needs_reason:
        own = f"a golden of {result.target}'s own"
        lines.append(f"Not accepted: {own} needs a reason; give {reason_option}.")
    if result.outcome is Outcome.UNSTABLE and not (result.causes or result.advice):
        lines.append("An unstable value never passes. `isoarch shake` finds the cause.")
    return lines + ([result.advice] if result.advice else [])


def describe(result: Result, reason_option: str = "--reason") -> list[str]:
    name = f"{plain(result.name)}: " if result.name else ""
    lines = [*places.lead(result), headline(result), *body(result, reason_option)]
    return [name + lines[0], *(f"  {line}" for line in lines[1:])]


def reproduce(report: Report, test: str, targets: Sequence[str], prefix: str = "") -> str:
    """A command for the project's root, or for the folder that `prefix` leads there from."""
    report, test = report.home_of(test)
    prefix = prefix if report.work.file_of(test) else ""
    # An id that can't be shown as it is can't be pasted either, so run its whole function.
    test = test if plain(test) == test else without_parameters(test)
    words = ["isoarch", "run-matrix", *report.work.selecting(prefix + test)]
    if report.mode.against:
        words.append(f"--against={report.mode.against}")
    elif report.reference:
        others = [t.target for t in report.targets if t.status is Status.RAN][:2]
        targets = list(dict.fromkeys([report.reference, *to_name(report.targets, targets)]))
        targets = targets if len(targets) > 1 else others
        words += ["--no-goldens"] if report.work.has_goldens else []
    elif not report.work.has_goldens:
        words[1] = "shake"
    owners = {each.target: each.owner for each in report.targets}
    if any(each.profile for each in report.targets):
        # No one machine can run them all.
        return "; ".join(
            f"on {name}: {plain(shlex.join(words))} --arch={owners[name]} --record=DIR --as={name}"
            for name in targets
        )
    return plain(shlex.join([*words, *(f"--arch={target}" for target in targets)]))


def next_step(report: Report) -> str:
    """For a run whose tests ran, and gave nothing to judge."""
    ran = any(run.outcome is Outcome.PASSED for target in report.targets for run in target.runs)
    if not ran or any(run.values for target in report.targets for run in target.runs):
        return ""
    return report.work.without_values


def skips(report: Report) -> list[str]:
    """A line for each reason that a target gave for skipping tests."""
    groups: dict[tuple[str, str], list[str]] = {}
    for result in report.results:
        if result.outcome is Outcome.SKIPPED:
            groups.setdefault((result.target, result.summary), []).append(result.test)
    lines = []
    for (target, reason), skipped in groups.items():
        tests = [test for test in skipped if is_test(test)] or skipped
        lines.append(plain(f"{listed(tests, 1)} on {target}: {reason}"))
    return lines


def warnings(report: Report) -> list[str]:
    """A line for each warning about results that passed. A failure shows its own."""
    tests: dict[str, dict[str, None]] = {}
    for result in (result for result in report.results if result.outcome.ok):
        for warning in result.warnings:
            tests.setdefault(warning, {})[result.test] = None
    return [f"{listed(list(each), 1)}: {warning}" for warning, each in tests.items()]


def unexamined(report: Report) -> list[str]:
    """A line for each thing that was not compared. Unvaried factors stand under their targets."""
    targets: dict[Unexamined, list[str]] = {}
    for target in report.targets:
        of_runs = {each for run in target.runs for each in run.unexamined}
        for each in target.unexamined():
            if each in of_runs:
                targets.setdefault(each, []).append(target.target)
    return [
        plain(f"{each.kind}: {each.what} ({each.where}) on {', '.join(targets[each])}")
        for each in sorted(targets, key=lambda each: not each.fails)
    ]


def changes(report: Report) -> list[str]:
    """What an accept did, and what it leaves to be done."""
    lines = []
    if report.written or report.removed:
        lines.append(
            f"Wrote {counted(len(report.written), 'golden')}, removed {len(report.removed)}."
        )
    if report.needs_run:
        lines.append(needs_run(report.needs_run))
    if report.refusal:
        lines.append(report.refusal)
    return lines


def needs_run(targets: Sequence[str]) -> str:
    return f"Shared goldens changed, so each of these now needs a run: {', '.join(targets)}."


def conclusion(report: Report) -> str:
    counts = Counter(result.outcome for result in report.results)
    parts = [f"{counts[outcome]:,} {outcome}" for outcome in _WORST_FIRST if counts[outcome]]
    text = ", ".join(parts) or "no results"
    compared = [
        r for r in report.results if r.outcome is Outcome.NEW and r.against not in (None, r.target)
    ]
    if unlike := list(dict.fromkeys(result.target for result in compared if differs(result))):
        text += f"; {', '.join(unlike)} and {compared[0].against} differ"
    elif compared:
        text += "; the targets agree on every new value"
    if idle := {result.test for result in report.results if result.idle}:
        text += f"; {counted(len(idle), 'test')} gave no value to compare"
    short = report.shortfalls()
    for target in report.targets:
        if target.status is not Status.RAN:
            text += (
                f"; {target.target} {'failed' if target.status is Status.FAILED else 'did not run'}"
            )
        elif target.target in short:
            text += f"; {target.target} judged no value"
        elif target.not_varied:
            text += f"; {target.target} could not vary every factor"
    if report.refusal:
        text += "; nothing was pruned"
    text += f"; {sum(len(target.unexamined()) for target in report.targets):,} unexamined"
    word = {Exit.OK: "OK", Exit.INCOMPLETE: "INCOMPLETE"}.get(report.exit_code(), "FAILED")
    return f"{word}: {text}"


def by_test(report: Report) -> dict[str, dict[str, list[Result]]]:
    """Each test's results on each target."""
    table: dict[str, dict[str, list[Result]]] = {}
    for result in report.results:
        table.setdefault(result.test, {}).setdefault(result.target, []).append(result)
    return table


def all_ok(row: dict[str, list[Result]]) -> bool:
    return all(result.outcome.ok for results in row.values() for result in results)


def cell(row: dict[str, list[Result]], target: Recording) -> tuple[str, Outcome | None]:
    """The word for a test on a target, and the outcome behind it if there is one."""
    if target.target not in row:
        return "-" if target.status is Status.RAN else str(target.status), None
    result = _worst(row[target.target])
    return label(result), result.outcome
