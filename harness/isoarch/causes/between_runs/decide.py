"""From the evidence about one value that changes between runs to its causes. Nothing runs here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from isoarch.record.ids import is_test
from isoarch.record.recording import CONFIRMED, SUSPECTED, UNKNOWN, Cause
from isoarch.variation.factors.base import Factor
from isoarch.variation.factors.memory import ADDRESSES, UNSET
from isoarch.variation.factors.surroundings import HISTORY
from isoarch.variation.factors.threads import RACE

ANY = "any"
"""What a replay calls every factor at once."""
INITIALISING = "-ftrivial-auto-var-init=pattern"
LUCK = 0.01
"""The most likely that a confirmed experiment may be, for a value that changes by itself."""
Replay = Callable[[str, Sequence[str]], str]
"""The command for `--replay` with this argument, and with these steps before the test."""


def by_luck(controls: int, tries: int, changes: int) -> float:
    """The chance that all the changes fall among the tries, if the factor plays no part."""
    return math.comb(tries, changes) / math.comb(controls + tries, changes)


class Tally(NamedTuple):
    changes: int
    tries: int
    controls: int

    @property
    def convinces(self) -> bool:
        return by_luck(self.controls, self.tries, self.changes) <= LUCK


class Shown(NamedTuple):
    """An experiment in which one factor moved, and that luck can't account for."""

    factor: Factor
    level: int
    tally: Tally
    before: str = ""
    after: str = ""


@dataclass
class Evidence:
    level: int
    """One at which the change was seen, with every factor varied."""
    shown: list[Shown] = field(default_factory=list)
    with_all_memory: int = 0
    """A level at which it changes with all of memory moved, though with no one part of that."""
    initialised: Shown | None = None
    """Setting every local variable ended the changes, which had this level of addresses."""
    after: tuple[str, ...] = ()
    """The steps that change it by running first."""
    restless: bool = False
    """It changes with everything held still, so no experiment on a factor tells."""
    threaded: bool = False
    obstacle: str = ""
    """Why memory, threads, entropy or the clock could not be held still."""

    @property
    def is_open(self) -> bool:
        """Whether a further experiment is called for."""
        found = self.shown or self.with_all_memory or self.initialised or self.after
        return not (found or self.restless)


def decide(evidence: Evidence, replay: Replay) -> list[Cause]:
    anyhow = replay(f"{ANY}={evidence.level}", ())
    if found := evidence.initialised:
        changes, tries, controls = found.tally
        why = (
            f"It changed in {changes} of {tries} runs, and is the same in {controls} when built "
            f"with {INITIALISING}, which sets each local variable."
        )
        layout = replay(f"{ADDRESSES.name}={found.level}", ()) if found.level else anyhow
        return [UNSET.cause(CONFIRMED, why, layout)]
    if not evidence.restless and (causes := _from_experiments(evidence, replay)):
        return causes
    why = "No one factor brings the change back."
    if evidence.obstacle:
        why = f"Memory, threads, entropy and the clock can't be held still: {evidence.obstacle}."
    elif evidence.restless and evidence.threaded:
        why = (
            "It starts threads, and changes even when they take turns and all else is held still. "
            "Threads that sleep or spin can't be kept in order."
        )
        return [RACE.cause(SUSPECTED, why, anyhow)]
    elif evidence.restless:
        why = (
            "It changes even with memory, threads, entropy and the clock held still. Look for a "
            "process id, a duration, a race between processes, or a file that a run leaves."
        )
    return [Cause(UNKNOWN, SUSPECTED, why, anyhow)]


def _from_experiments(evidence: Evidence, replay: Replay) -> list[Cause]:
    causes = []
    for factor, level, tally, before, after in evidence.shown:
        why = (
            f"With all else held still, going from {before} to {after} changed it in "
            f"{tally.changes} of {tally.tries} runs, and {tally.controls} controls agree."
        )
        causes.append(factor.cause(CONFIRMED, why, replay(f"{factor.name}={level}", ())))
    if level := evidence.with_all_memory:
        why = "It changes when the heap's order, alignment and contents all do."
        causes.append(ADDRESSES.cause(SUSPECTED, why, replay(f"{ANY}={level}", ())))
    if steps := evidence.after:
        what = steps[-1] if is_test(steps[-1]) else f"importing {steps[-1]}"
        others = f" and {len(steps) - 1:,} steps before it" if len(steps) > 1 else ""
        why = f"It has one value alone, and another after {what}{others}."
        causes.append(HISTORY.cause(CONFIRMED, why, replay(HISTORY.name, steps)))
    return causes
