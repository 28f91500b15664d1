"""The sentences that all reports share."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from isoarch.judge.results import Exit, Report, Result
from isoarch.record.ids import as_argument, is_test, without_parameters
from isoarch.record.recording import LOST, NOT_VARIED, Outcome, Recording, Status
from isoarch.verdict import Verdict
from isoarch.wording import counted, plain

_VERSIONED_APART = ("cpu", "emulator", "gpu")
_NOTES = (LOST, NOT_VARIED)
"""Entries of an environment that are events, not versions."""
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
    if result.outcome is Outcome.PASSED and result.override:
        return "override"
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


def headline(result: Result) -> str:
    summary = result.summary.partition("\n")[0]
    return plain(f"{label(result)}: {summary}" if summary else label(result))


def body(result: Result) -> list[str]:
    """All that there is to say under the headline."""
    lines = [*result.summary.splitlines()[1:], *result.detail]
    lines += [f"warning: {warning}" for warning in result.warnings]
    for cause in result.causes:
        lines.append(f"cause: {cause.factor} ({cause.confidence}). {cause.evidence}")
        if cause.remedy:
            lines.append(f"remedy: {cause.remedy}")
        if cause.replay:
            lines.append(f"replay: {cause.replay}")
    if result.golden and not result.unreadable:
        lines.append(f"golden: {result.golden}" + (f" ({result.reason})" if result.reason else ""))
    if result.advice:
        lines.append(result.advice)
    return [plain(line) for line in lines]


def describe(result: Result) -> list[str]:
    name = f"{plain(result.name)}: " if result.name else ""
    return [name + headline(result), *(f"  {line}" for line in body(result))]


def reproduce(test: str, targets: Sequence[str]) -> str:
    """A command for the project's root."""
    # An id that can't be shown as it is can't be pasted either, so run its whole function.
    test = test if plain(test) == test else without_parameters(test)
    arches = [f"--arch={target}" for target in targets]
    return plain(shlex.join(["isoarch", "run-matrix", as_argument(test), *arches]))


def target_state(target: Recording) -> str:
    if target.status is not Status.RAN:
        state = "unavailable, did not run" if target.status is Status.UNAVAILABLE else "failed"
        return f"{state}: {target.reason}"
    notes = [f"{key}: {text}" for key, text in target.environment.items() if key.startswith(_NOTES)]
    how = target.environment.get("emulator") or target.environment.get("gpu") or target.runner
    if target.coverage.deselected:
        notes.append(f"{counted(len(target.coverage.deselected), 'test')} deselected")
    return "\n".join([f"ran as {target.machine} ({how})", *notes])


def skew(targets: Sequence[Recording]) -> list[str]:
    """A line for each library whose version is not the same on all targets that report one."""
    versions: dict[str, dict[str, list[str]]] = {}
    for target in targets:
        for name, text in target.environment.items():
            if name not in _VERSIONED_APART and not name.startswith(_NOTES):
                version = _compiler_version(text) if name == "compiler" else text
                versions.setdefault(name, {}).setdefault(version, []).append(target.target)
    return [
        plain(f"{name} " + "; ".join(f"{v} on {', '.join(names)}" for v, names in found.items()))
        for name, found in versions.items()
        if len(found) > 1
    ]


def _compiler_version(line: str) -> str:
    numbers = re.findall(r"\d+\.\d+\.\d+", line)
    return f"{'clang' if 'clang' in line else 'gcc'} {numbers[-1]}" if numbers else line


def skips(report: Report) -> list[str]:
    """A line for each reason that a target gave for skipping tests."""
    groups: dict[tuple[str, str], list[str]] = {}
    for result in report.results:
        if result.outcome is Outcome.SKIPPED:
            groups.setdefault((result.target, result.summary), []).append(result.test)
    lines = []
    for (target, reason), skipped in groups.items():
        tests = [test for test in skipped if is_test(test)] or skipped
        others = f" and {len(tests) - 1:,} more" if len(tests) > 1 else ""
        lines.append(plain(f"{tests[0]}{others} on {target}: {reason}"))
    return lines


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
    short = report.shortfalls()
    for target in report.targets:
        if target.status is not Status.RAN:
            text += (
                f"; {target.target} {'failed' if target.status is Status.FAILED else 'did not run'}"
            )
        elif target.target in short:
            text += f"; {target.target} judged no value"
        elif any(key.startswith(NOT_VARIED) for key in target.environment):
            text += f"; {target.target} could not vary every factor"
    if report.refusal:
        text += "; nothing was pruned"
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
