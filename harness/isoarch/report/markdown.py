"""For CI: a Markdown summary, and annotations in GitHub Actions' syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator

from isoarch.judge.ranking import largest_first
from isoarch.judge.results import Report, Result
from isoarch.record.recording import Status
from isoarch.report import agreement, places, surroundings, words
from isoarch.report.lines import near_their_tolerance
from isoarch.wording import plain

MAX_ROWS = 100
MAX_FAILURES = 30
MAX_ANNOTATIONS = 10
"""GitHub shows this many errors of a step, and silently drops the rest."""


def markdown_summary(report: Report) -> str:
    lines = [f"## isoarch: {_text(words.conclusion(report))}", ""]
    for target in report.targets:
        state = "; ".join(surroundings.target_state(target).splitlines())
        lines.append(f"- **{_text(target.target)}** {_text(state)}")
    lines += [f"- Targets that agree: {_text(line)}" for line in agreement.lines(report)]
    lines += [f"- Skipped: {_text(line)}" for line in words.skips(report)[:MAX_FAILURES]]
    lines += [f"- Unexamined {_text(line)}" for line in words.unexamined(report)[:MAX_FAILURES]]
    near = near_their_tolerance(report.results)[:MAX_FAILURES]
    lines += [f"- Near its tolerance: {_text(line)}" for line in near]
    lines += [f"- Versions differ: {_text(line)}" for line in surroundings.skew(report.targets)]
    lines += [f"- CPUs differ: {_text(line)}" for line in surroundings.processors(report.targets)]
    lines += [f"- {_text(line)}" for line in words.changes(report)]
    lines += [f"- {_text(line)}" for line in [words.next_step(report)] if line]
    lines += [f"- Unused: {_text(path)}" for path in report.unused[:MAX_FAILURES]]
    lines += [f"- Not used here, but kept: {_text(path)}" for path in report.kept[:MAX_FAILURES]]
    lines += ["", *_table(report)]
    failures = _failures(report)
    for result in failures[:MAX_FAILURES]:
        block = [*words.describe(result), words.reproduce(report, result.test, [result.target])]
        # An indented block can't be closed by anything inside it, as a fenced one can.
        lines += ["", f"### {_text(result.test)} on {_text(result.target)}", ""]
        lines += [f"    {line}" for line in block]
    if len(failures) > MAX_FAILURES:
        lines += ["", f"And {len(failures) - MAX_FAILURES:,} more failures."]
    return "\n".join(lines) + "\n"


def github_annotations(report: Report, prefix: str) -> Iterator[str]:
    """`prefix` leads from the checkout's root to the project's."""
    shortfalls, errors = report.shortfalls(), []
    for target in report.targets:
        title = f"title={_property(target.target)}"
        if target.target in shortfalls:
            errors.append(f"::error {title}::{_message(shortfalls[target.target].splitlines())}")
        elif target.status is not Status.RAN:
            yield f"::warning {title}::{_message(surroundings.target_state(target).splitlines())}"
    failures = _failures(report)
    for result in failures[:MAX_ANNOTATIONS]:
        source = report.home_of(result.test)[0].work.file_of(result.test)
        file = f"file={_property(prefix + source)}," if source else ""
        if place := places.first_location(result):
            file = f"file={_property(prefix + place.file)},line={place.line},"
        title = _property(f"{result.test} on {result.target}")
        errors.append(f"::error {file}title={title}::{_message(words.describe(result))}")
    total = len(shortfalls) + len(failures)
    if total > MAX_ANNOTATIONS:
        rest = total - MAX_ANNOTATIONS + 1
        errors[MAX_ANNOTATIONS - 1 :] = [
            f"::error title=isoarch::And {rest:,} more; see the summary."
        ]
    yield from errors


def _failures(report: Report) -> list[Result]:
    failures = [result for result in report.results if not result.outcome.ok]
    return largest_first(failures) if report.work.by_line else failures


def _table(report: Report) -> Iterator[str]:
    rows = sorted(words.by_test(report).items(), key=lambda row: words.all_ok(row[1]))
    groups = agreement.groups(report)
    yield "| test | " + " | ".join(_text(agreement.names(group)) for group in groups) + " |"
    yield "|---" * (len(groups) + 1) + "|"
    for test, row in rows[:MAX_ROWS]:
        cells = (words.cell(row, group[0]) for group in groups)
        yield (
            f"| {_text(test)} | "
            + " | ".join(word if o and o.ok else f"**{word}**" for word, o in cells)
            + " |"
        )
    if len(rows) > MAX_ROWS:
        yield f"\nAnd {len(rows) - MAX_ROWS:,} more tests."


def _text(text: str) -> str:
    """As character references, punctuation starts no markup, tag, link or table cell."""
    return re.sub(
        r"[\\`*\[\]<>&|~#!$@]|(?<![^\W_])_|_(?![^\W_])",
        lambda found: f"&#{ord(found[0])};",
        plain(text),
    )


def _message(lines: list[str]) -> str:
    return "%0A".join(plain(line).replace("%", "%25") for line in lines)


def _property(text: str) -> str:
    return _message([text]).replace(":", "%3A").replace(",", "%2C")
