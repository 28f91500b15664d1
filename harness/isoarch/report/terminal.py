"""The terminal report: the table, then each failure with its answer first."""

from __future__ import annotations

from collections.abc import Iterable

from rich.console import Console

from isoarch.judge.results import Exit, Report, Result
from isoarch.record.recording import Outcome, Status
from isoarch.report import words
from isoarch.report.table import STYLES, print_table
from isoarch.wording import line_colour, plain

MAX_FAILURES = 40
MAX_LISTED = 20


def make_console(*, stderr: bool = False) -> Console:
    """Nothing that is printed through it is taken for markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_report(report: Report, console: Console, prefix: str = "") -> None:
    """`prefix` leads from the working folder to the project's root, for commands to paste."""
    if report.results:
        print_table(report, console)
        _print_failures(report, console, prefix)
        console.print()
    width = max(len(target.target) for target in report.targets)
    for target in report.targets:
        first, *rest = words.target_state(target).splitlines()
        style = {Status.RAN: "", Status.UNAVAILABLE: "yellow", Status.FAILED: "red"}[target.status]
        console.print(f"{target.target:{width}}  {plain(first)}", style=style)
        print_indented(console, map(plain, rest), width + 2)
    _print_list(console, "Skipped:", words.skips(report))
    _print_list(console, "Versions differ:", words.skew(report.targets))
    warned = (f"{r.test}: {w}" for r in report.results if r.outcome.ok for w in r.warnings)
    _print_list(console, "Warnings:", list(dict.fromkeys(warned)))
    _print_list(console, "Unused goldens, which --accept --prune removes:", list(report.unused))
    _print_list(console, "Removed:", list(report.removed))
    for line in words.changes(report):
        console.print(line)
    if any(result.acceptable for result in report.results):
        console.print("To accept or skip each difference in turn: isoarch review")
    passed = report.exit_code() is Exit.OK
    console.print(words.conclusion(report), style="bold green" if passed else "bold red")


def print_indented(console: Console, lines: Iterable[str], indent: int = 2) -> None:
    for line in lines:
        console.print(" " * indent + line, style=line_colour(line))


def _print_list(console: Console, title: str, items: list[str]) -> None:
    if items:
        console.print(title)
        print_indented(console, map(plain, items[:MAX_LISTED]))
    if len(items) > MAX_LISTED:
        print_indented(console, [f"and {len(items) - MAX_LISTED:,} more"])


def _print_failures(report: Report, console: Console, prefix: str) -> None:
    groups: dict[object, list[Result]] = {}
    broken = {t.target for t in report.targets if t.status is Status.FAILED}
    for result in report.results:
        # A failed target has one message of its own, in place of one for each test.
        if (result.causes or not result.outcome.ok) and (
            result.name or result.target not in broken
        ):
            groups.setdefault(_likeness(result), []).append(result)
    for group in list(groups.values())[:MAX_FAILURES]:
        first = group[0]
        targets = list(dict.fromkeys(result.target for result in group))
        subjects = list(dict.fromkeys(f"{r.test} {r.name or ''}".strip() for r in group))
        others = f" and {len(subjects) - 1:,} more" if len(subjects) > 1 else ""
        console.print()
        console.print(f"{plain(subjects[0])}{others}   {', '.join(targets)}", style="bold")
        console.print(f"  {words.headline(first)}", style=STYLES.get(first.outcome, "bold red"))
        print_indented(console, words.body(first))
        command = words.reproduce(prefix + first.test, targets)
        if first.outcome is Outcome.NEW:
            command = "To store new values, add --accept to the command that you ran."
        # A plain run would seldom show an unstable value again. Its replay, above, does.
        if first.outcome is not Outcome.UNSTABLE or not any(c.replay for c in first.causes):
            console.print(f"  {command}", style="dim")
    if len(groups) > MAX_FAILURES:
        console.print(f"\nand {len(groups) - MAX_FAILURES:,} more failures; --html shows them all")


def _likeness(result: Result) -> object:
    """Results that are alike in this are told once."""
    if result.name and result.outcome is not Outcome.NEW:
        return result.test, result.name, words.headline(result), tuple(words.body(result))
    # The same error in many tests has one cause, but a bare assertion says too little to tell.
    vague = result.summary.startswith(("assert", "AssertionError", "Failed")) or result.outcome in (
        Outcome.CRASHED,
        Outcome.TIMEOUT,
    )
    return result.outcome, result.summary, result.advice, result.test if vague else None
