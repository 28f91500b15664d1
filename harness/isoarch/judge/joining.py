"""One report of several pieces of work."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from isoarch.judge.results import Report
from isoarch.record.recording import Recording, Status

T = TypeVar("T")


def joined(parts: Sequence[Report]) -> Report:
    """Where two have a test of one id, as two builds do, each id gains its work's name."""
    if len(parts) == 1:
        return parts[0]
    tests = [
        {r.test for r in part.results} | {run.test for t in part.targets for run in t.runs}
        for part in parts
    ]
    counts = Counter(test for own in tests for test in own)
    homes: dict[str, tuple[Report, str]] = {}
    results, targets = [], dict[str, list[Recording]]()
    for part, own in zip(parts, tests, strict=True):
        ids = {test: f"{part.work.heading}/{test}" if counts[test] > 1 else test for test in own}
        homes |= {new: (part, old) for old, new in ids.items()}
        results += [
            r if r.test == ids[r.test] else replace(r, test=ids[r.test]) for r in part.results
        ]
        for target in part.targets:
            runs = tuple(replace(run, test=ids[run.test]) for run in target.runs)
            targets.setdefault(target.target, []).append(replace(target, runs=runs, repeats=()))
    return Report(
        tuple(functools.reduce(_both, each) for each in targets.values()),
        tuple(results),
        frozenset(name for part in parts for name in part.required),
        unused=_each_once(part.unused for part in parts),
        written=_each_once(part.written for part in parts),
        removed=_each_once(part.removed for part in parts),
        needs_run=_each_once(part.needs_run for part in parts),
        refusal=" ".join(f"{part.work.heading}: {part.refusal}" for part in parts if part.refusal),
        kept=_each_once(part.kept for part in parts),
        reference=parts[0].reference if all(part.reference for part in parts) else None,
        earlier=tuple(each for part in parts for each in part.earlier),
        parts=tuple(parts),
        homes=homes,
    )


def _both(a: Recording, b: Recording) -> Recording:
    return replace(
        max(a, b, key=lambda each: list(Status).index(each.status)),
        environment=a.environment | b.environment,
        runs=a.runs + b.runs,
        lost_hosts=_each_once([a.lost_hosts, b.lost_hosts]),
        not_varied=_each_once([a.not_varied, b.not_varied]),
        notes=_each_once([a.notes, b.notes]),
    )


def _each_once(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))
