"""The terminal's table of tests by targets."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from isoarch.judge.results import Report, Result
from isoarch.record.recording import Outcome, Recording
from isoarch.report import agreement, words
from isoarch.wording import plain

FOLD_ABOVE = 40
"""With more rows than this, those that simply passed are folded."""
MAX_ROWS = 200
MAX_SUITE_ROWS = 12
"""Under --asserts, where the lines that differ say more than the tests do."""
STYLES = {Outcome.PASSED: "green", Outcome.ACCEPTED: "cyan", Outcome.SKIPPED: "dim"}


class _Row(NamedTuple):
    file: str
    name: str
    cells: list[Text]
    ok: bool


def print_table(report: Report, console: Console) -> None:
    rows, groups = [], agreement.groups(report)
    for test, results in words.by_test(report).items():
        file, _, function = test.partition("::")
        cells = [_cell(results, group[0]) for group in groups]
        rows.append(
            _Row(plain(file), plain(function) or "(the file)", cells, words.all_ok(results))
        )
    most = MAX_SUITE_ROWS if report.work.by_line else MAX_ROWS
    if len(rows) > min(FOLD_ABOVE, most):
        rows = _folded(rows, failing_too=report.work.by_line)
    # What fails is the last to be left out.
    shown = sorted(rows, key=lambda row: row.ok)[:most] if len(rows) > most else rows
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("test", overflow="fold", min_width=16)
    for alike in groups:
        table.add_column(agreement.names(alike, "\n"), no_wrap=True)
    for file, group in itertools.groupby(shown, key=lambda row: row.file):
        table.add_row(Text(file, style="bold"))
        for row in group:
            table.add_row(Text(f"  {row.name}"), *row.cells)
    # With many targets the table runs past the edge, since a cut-off word could mislead.
    widths = (
        max([*(len(t.target) for t in alike), 11, *(len(r.cells[i]) for r in shown)])
        for i, alike in enumerate(groups)
    )
    needed = 40 + sum(2 + width for width in widths)
    size = console.size
    console.width = max(size.width, needed)
    console.print(table, soft_wrap=False)
    console.size = size
    if len(rows) > most:
        console.print(f"and {len(rows) - most:,} more rows")


def _cell(row: dict[str, list[Result]], target: Recording) -> Text:
    word, outcome = words.cell(row, target)
    return Text(word, style=STYLES.get(outcome, "bold red") if outcome else "dim")


def _folded(rows: list[_Row], *, failing_too: bool) -> list[_Row]:
    """Passing rows of one file that read alike become one."""
    groups: dict[tuple[str, ...], list[_Row]] = {}
    for row in rows:
        likeness = [cell.plain for cell in row.cells] if row.ok or failing_too else ["", row.name]
        groups.setdefault((row.file, *likeness), []).append(row)
    return [
        first._replace(name=f"{len(others) + 1:,} tests") if others else first
        for first, *others in groups.values()
    ]
