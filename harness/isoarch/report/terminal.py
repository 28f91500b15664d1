"""The terminal report: the table, then each failure with its answer first."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from rich.console import Console

from isoarch.judge.ranking import IN_FULL, by_line
from isoarch.judge.results import Exit, Report, Result
from isoarch.record.recording import Outcome, Status
from isoarch.report import agreement, places, surroundings, words
from isoarch.report.lines import brief, near_their_tolerance
from isoarch.report.table import STYLES, print_table
from isoarch.wording import line_colour, listed, plain

MAX_FAILURES = 40
MAX_LISTED = 20
_FEW = 4
"""How many of each thing are told in full under --asserts, where there may be thousands."""


def make_console(*, stderr: bool = False) -> Console:
    """Nothing that is printed through it is taken for markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_report(report: Report, console: Console, prefix: str = "") -> None:
    """`prefix` leads from the working folder to the project's root, for commands to paste."""
    for part in report.parts:
        console.print(f"== {plain(part.work.heading)} ==", style="bold")
        _print_part(part, console, prefix)
        console.print()
    if not report.parts:
        _print_part(report, console, prefix)
    passed = report.exit_code() is Exit.OK
    console.print(words.conclusion(report), style="bold green" if passed else "bold red")


def _print_part(report: Report, console: Console, prefix: str) -> None:
    if report.results:
        print_table(report, console)
        if report.work.by_line:
            _print_lines(report, console, prefix)
        _print_failures(report, console, prefix)
        console.print()
    width = max(len(target.target) for target in report.targets)
    for target in report.targets:
        first, *rest = surroundings.target_state(target).splitlines()
        style = {Status.RAN: "", Status.UNAVAILABLE: "yellow", Status.FAILED: "red"}[target.status]
        console.print(f"{target.target:{width}}  {plain(first)}", style=style)
        print_indented(console, map(plain, rest), width + 2)
    _print_list(console, "Targets that agree:", agreement.lines(report))
    _print_list(
        console, "Skipped:", words.skips(report), _FEW if report.work.by_line else MAX_LISTED
    )
    _print_list(console, "Near their tolerance:", near_their_tolerance(report.results))
    _print_list(console, "Unexamined:", words.unexamined(report))
    if libraries := surroundings.libraries(report.targets):
        console.print(f"Libraries: {libraries}")
    _print_list(console, "Versions differ:", surroundings.skew(report.targets))
    _print_list(console, "CPUs differ:", surroundings.processors(report.targets))
    _print_list(console, "Warnings:", words.warnings(report))
    _print_list(console, "Unused goldens, which --accept --prune removes:", list(report.unused))
    kept = "Not used here, but kept, as another machine or project may use them; delete by name:"
    _print_list(console, kept, list(report.kept))
    _print_list(console, "Removed:", list(report.removed))
    for line in words.changes(report):
        console.print(line)
    if step := words.next_step(report):
        console.print(step)
    if report.reference is None and any(result.acceptable for result in report.results):
        console.print("To accept or skip each difference in turn: isoarch review")


def print_indented(console: Console, lines: Iterable[str], indent: int = 2) -> None:
    for line in lines:
        console.print(" " * indent + line, style=line_colour(line))


def _print_list(console: Console, title: str, items: list[str], most: int = MAX_LISTED) -> None:
    if items:
        console.print(title)
        print_indented(console, map(plain, items[:most]))
    if len(items) > most:
        print_indented(console, [f"and {len(items) - most:,} more"])


def _print_lines(report: Report, console: Console, prefix: str) -> None:
    groups = by_line(report.results)
    above = None
    for group in groups[:IN_FULL]:
        tests = [test.partition("::")[2] for test in dict.fromkeys(r.test for r in group)]
        _print_group(
            report, console, prefix, f"{group[0].name} in {listed(tests, 1)}", group, above
        )
        above = group[0]
        others = [
            f"{r.target}, {r.test.partition('::')[2]}: {words.headline(r)}" for r in _varied(group)
        ]
        print_indented(console, (plain(f"also on {line}") for line in others))
    if len(groups) > IN_FULL:
        console.print()
    rest = [
        f"{group[0].name} on {', '.join(_targets(group))}: {brief(group[0])}"
        + "".join(f" ({cause.factor}, {cause.confidence})" for cause in group[0].causes[:1])
        + (f", from {places.where(place)}" if (place := places.first_location(group[0])) else "")
        for group in groups[IN_FULL:]
    ]
    _print_list(console, "Other lines; --html shows each in full:", rest, 12)


def _varied(group: list[Result]) -> list[Result]:
    """After the first, the largest of each other target."""
    largest = {result.target: result for result in reversed(group)}
    return [result for result in largest.values() if words.body(result) != words.body(group[0])]


def _print_failures(report: Report, console: Console, prefix: str) -> None:
    groups: dict[object, list[Result]] = {}
    broken = {t.target for t in report.targets if t.status is Status.FAILED}
    for result in report.results:
        # A failed target has one message of its own, in place of one for each test.
        told = not report.work.by_line if result.name else result.target not in broken
        if told and (result.causes or not result.outcome.ok):
            groups.setdefault(_likeness(result), []).append(result)
    most = _FEW if report.work.by_line else MAX_FAILURES
    # An error comes before the tests that it kept from running.
    turns = sorted(groups.values(), key=lambda g: g[0].outcome is Outcome.NOT_RUN)
    above = None
    for group in sorted(turns, key=lambda g: not places.first_location(g[0]))[:most]:
        subjects = list(dict.fromkeys(report.work.title(r.test, r.name) for r in group))
        _print_group(report, console, prefix, listed(subjects, 1), group, above)
        above = group[0]
    if len(groups) > most:
        console.print(f"\nand {len(groups) - most:,} more failures; --html shows them all")


def _targets(group: list[Result]) -> list[str]:
    return list(dict.fromkeys(result.target for result in group))


def _print_group(
    report: Report,
    console: Console,
    prefix: str,
    title: str,
    group: list[Result],
    above: Result | None,
) -> None:
    first = group[0]
    console.print()
    console.print(f"{plain(title)}   {', '.join(_targets(group))}", style="bold")
    for line in places.lead(first, above):
        console.print(f"  {line}", style="" if line.startswith(" ") else "bold cyan")
    console.print(f"  {words.headline(first)}", style=STYLES.get(first.outcome, "bold red"))
    body = words.body(first, above=above)
    if report.work.by_line and len(first.detail) > 2 * _FEW:
        # An array's largest difference comes first, and a traceback's cause last.
        kept = (*first.detail[:5], "…") if first.name else ("…", *first.detail[-2 * _FEW :])
        body = words.body(dataclasses.replace(first, detail=kept), above=above)
    print_indented(console, body)
    command = words.reproduce(report, first.test, _targets(group), prefix)
    if first.outcome is Outcome.NEW and not words.differs(first):
        command = "To store new values, add --accept to the command that you ran."
    # A plain run would seldom show an unstable value again. Its replay, above, does.
    if not any(c.replay for c in first.causes) or (
        first.outcome is not Outcome.UNSTABLE and report.reference is None
    ):
        console.print(f"  {command}", style="dim")


def _likeness(result: Result) -> object:
    """Results that are alike in this are told once."""
    if result.name and (result.outcome is not Outcome.NEW or words.differs(result)):
        return result.test, result.name, *words.describe(result)
    # The same error in many tests has one cause, but a bare assertion says too little to tell.
    vague = result.asserted or result.outcome in (Outcome.CRASHED, Outcome.TIMEOUT)
    return result.outcome, words.summary(result), result.advice, result.test if vague else None
