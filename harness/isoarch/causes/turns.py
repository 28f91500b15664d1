"""Which differences get their line first, and which may share one search."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from isoarch.causes.between_targets.sides import Difference
from isoarch.judge.margins import with_margins
from isoarch.judge.ranking import IN_FULL, by_line
from isoarch.judge.results import Report

_MOST_TESTS, _MOST_SECONDS = 200, 3.0
"""For a session that tests share, which should cost little more than starting one does."""


class Turns(NamedTuple):
    """Indices into a report's results."""

    leading: list[int]
    """Each has a search of its own, since the report shows its line's values."""
    following: list[int]


def turns_in(report: Report) -> Turns:
    """In the order in which the report shows them."""
    results = with_margins(report).results
    failing_first = sorted(range(len(results)), key=lambda index: results[index].outcome.ok)
    if not report.work.by_line:
        return Turns(failing_first, [])
    index_of = {id(result): index for index, result in enumerate(results)}
    groups = [[index_of[id(result)] for result in group] for group in by_line(results)]
    firsts = [group[0] for group in groups]
    whole_tests = [i for i in failing_first if not (results[i].name or results[i].outcome.ok)]
    order = dict.fromkeys(
        [*firsts[:IN_FULL], *whole_tests, *firsts, *itertools.chain(*groups), *failing_first]
    )
    count = len(firsts[:IN_FULL]) + len(whole_tests)
    return Turns([*order][:count], [*order][count:])


def sharing(differences: Iterable[Difference]) -> dict[Difference, tuple[str, ...]]:
    """For those whose tests are quick, the tests that run together on that pair of targets."""
    pairs: dict[tuple[str, str], list[Difference]] = {}
    for each in differences:
        pairs.setdefault((each.home.name, each.away.name), []).append(each)
    found: dict[Difference, tuple[str, ...]] = {}
    for group in pairs.values():
        runs, chosen, seconds = group[0].home.runs, set[str](), 0.0
        for test in dict.fromkeys(each.subject.test for each in group):
            if len(chosen) < _MOST_TESTS and seconds + runs[test].seconds <= _MOST_SECONDS:
                chosen.add(test)
                seconds += runs[test].seconds
        tests = tuple(test for test in runs if test in chosen)
        found |= {each: tests for each in group if each.subject.test in chosen}
    return found
