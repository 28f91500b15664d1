"""The terminal report: the table, then each failure with its answer first."""

from __future__ import annotations

import os
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from isoarch.judge.results import Exit, Report, Result
from isoarch.record.recording import Outcome, Recording, Status
from isoarch.report import words
from isoarch.report.words import plain

FOLD_ABOVE = 40
"""With more rows than this, those that simply passed are folded."""
MAX_ROWS = 200
MAX_FAILURES = 40
MAX_LISTED = 20
_STYLES = {Outcome.PASSED: "green", Outcome.ACCEPTED: "cyan", Outcome.SKIPPED: "dim"}


def make_console(*, stderr: bool = False) -> Console:
    """Nothing that is printed through it is taken for markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_report(report: Report, console: Console, prefix: str = "") -> None:
    """`prefix` leads from the working folder to the project's root, for commands to paste."""
    if report.results:
        _print_table(report, console)
        _print_failures(report, console, prefix)
        console.print()
    width = max(len(target.target) for target in report.targets)
    for target in report.targets:
        first, *rest = words.target_state(target).splitlines()
        style = {Status.RAN: "", Status.UNAVAILABLE: "yellow", Status.FAILED: "red"}[target.status]
        console.print(f"{target.target:{width}}  {plain(first)}", style=style)
        print_indented(console, map(plain, rest), width + 2)
    _print_list(console, "Versions differ:", words.skew(report.targets))
    warned = (f"{r.test}: {w}" for r in report.results if r.outcome.ok for w in r.warnings)
    _print_list(console, "Warnings:", list(dict.fromkeys(warned)))
    _print_list(console, "Unused goldens, which --accept --prune removes:", list(report.unused))
    for line in words.changes(report):
        console.print(line)
    if any(r.name and r.outcome in (Outcome.NEW, Outcome.FAILED) for r in report.results):
        console.print("To accept or skip each difference in turn: isoarch review")
    passed = report.exit_code() is Exit.OK
    console.print(words.conclusion(report), style="bold green" if passed else "bold red")


def print_indented(console: Console, lines: Iterable[str], indent: int = 2) -> None:
    for line in lines:
        style = {"- ": "red", "+ ": "green"}.get(line[:2], "")
        console.print(" " * indent + line, style=style)


def _print_list(console: Console, title: str, items: list[str]) -> None:
    if items:
        console.print(title)
        more = [f"and {len(items) - MAX_LISTED:,} more"] * (len(items) > MAX_LISTED)
        print_indented(console, [*map(plain, items[:MAX_LISTED]), *more])


def _cell(row: dict[str, list[Result]], target: Recording) -> Text:
    word, outcome = words.cell(row, target)
    return Text(word, style=_STYLES.get(outcome, "bold red") if outcome else "dim")


def _print_table(report: Report, console: Console) -> None:
    rows = words.by_test(report)
    folder = os.path.commonpath([os.path.dirname(t.partition("::")[0]).lstrip("/") for t in rows])
    lines = [
        (
            plain(test.removeprefix(f"{folder}/")),
            [_cell(row, t) for t in report.targets],
            words.all_ok(row),
        )
        for test, row in rows.items()
    ]
    if len(lines) > FOLD_ABOVE:
        lines = _folded(lines)
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(Text(plain(f"{folder}/") if folder else "test"), overflow="fold", min_width=16)
    for target in report.targets:
        table.add_column(target.target, no_wrap=True)
    for name, cells, _ in lines[:MAX_ROWS]:
        table.add_row(Text(name), *cells)
    # With many targets the table runs past the edge, since a cut-off word could mislead.
    needed = 16 + sum(2 + max(len(t.target), 12) for t in report.targets)
    console.print(table, width=max(console.width, needed), soft_wrap=False, crop=False)
    if len(lines) > MAX_ROWS:
        console.print(f"and {len(lines) - MAX_ROWS:,} more rows")


def _folded(lines: list[tuple[str, list[Text], bool]]) -> list[tuple[str, list[Text], bool]]:
    """Failing rows stay. Passing rows of one file that read alike become one."""
    groups: dict[tuple[str, ...], list[tuple[str, list[Text], bool]]] = {}
    for line in lines:
        name, cells, ok = line
        key = (name.partition("::")[0], *(cell.plain for cell in cells)) if ok else (name,)
        groups.setdefault(key, []).append(line)
    rows = [
        group[0] if len(group) == 1 else (f"{key[0]} ({len(group):,} tests)", *group[0][1:])
        for key, group in groups.items()
    ]
    return sorted(rows, key=lambda row: row[2])


def _print_failures(report: Report, console: Console, prefix: str) -> None:
    groups: dict[object, list[Result]] = {}
    broken = {t.target for t in report.targets if t.status is Status.FAILED}
    for result in report.results:
        # A failed target has one message of its own, in place of one for each test.
        if not result.outcome.ok and (result.name or result.target not in broken):
            groups.setdefault(_likeness(result), []).append(result)
    for group in list(groups.values())[:MAX_FAILURES]:
        first = group[0]
        targets = list(dict.fromkeys(result.target for result in group))
        subjects = list(dict.fromkeys(f"{r.test} {r.name or ''}".strip() for r in group))
        others = f" and {len(subjects) - 1:,} more" if len(subjects) > 1 else ""
        console.print()
        console.print(f"{plain(subjects[0])}{others}   {', '.join(targets)}", style="bold")
        console.print(f"  {words.headline(first)}", style="bold red")
        print_indented(console, words.body(first))
        command = words.reproduce(prefix + first.test, targets)
        console.print(f"  {command}{' --accept' * (first.outcome is Outcome.NEW)}", style="dim")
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
