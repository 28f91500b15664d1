"""Which targets agree with each other, so that a report of many can show each group once."""

from __future__ import annotations

from collections.abc import Hashable

from isoarch.judge import peers
from isoarch.judge.results import Report
from isoarch.record.recording import Recording, Status
from isoarch.report import words

GROUP_FROM = 4
"""Fewer targets are read as easily one by one."""


def groups(report: Report) -> list[list[Recording]]:
    """Two that both differ from the reference agree only if they gave the same bytes."""
    if len(report.targets) < GROUP_FROM:
        return [[target] for target in report.targets]
    digests = {
        (target.target, run.test, value.name): (value.leaves, value.sha256)
        for target in report.targets
        for run in target.runs
        for value in run.values
    }
    answers: dict[str, set[Hashable]] = {target.target: set() for target in report.targets}
    for each in report.results:
        own = digests.get((each.target, each.test, each.name or ""), each.summary)
        answer = each.golden if each.name and each.outcome.ok else own
        answers[each.target].add((each.test, each.name, words.label(each), answer))
    found: dict[Hashable, list[Recording]] = {}
    shortfalls = report.shortfalls()
    # Passing against a stand-in says nothing of agreeing with the reference.
    among = {r.target: n for n, group in enumerate(peers.groups(report.targets)) for r in group}
    for target in report.targets:
        told = target.status is Status.RAN and target.target not in shortfalls
        key = (among[target.target], frozenset(answers[target.target])) if told else target.target
        found.setdefault(key, []).append(target)
    return list(found.values())


def names(group: list[Recording], separator: str = ", ") -> str:
    return separator.join(target.target for target in group)


def lines(report: Report) -> list[str]:
    return [names(group) for group in groups(report) if len(group) > 1]
