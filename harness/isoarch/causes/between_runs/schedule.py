"""The sessions of a shake. Nothing here runs a test."""

from __future__ import annotations

import random
from collections.abc import Sequence

from isoarch.record.ids import file_of, without_parameters
from isoarch.variation.factors import FACTORS
from isoarch.variation.factors.threads import THREADS
from isoarch.variation.trial import Trial

SESSIONS = 8
"""The default number of varied sessions. With the control, they cost under 12 plain runs."""
MAX_RUNS = 500
_LEVELS_A_SEED = 600
_THOROUGH = 3
"""How many runs in eight send Python's objects through malloc, which can double their time."""


def first_level(seed: int) -> int:
    # It is even, since directory orders come in pairs that are each other's reverse.
    return seed * _LEVELS_A_SEED + 2


def plan(tests: Sequence[str], runs: int | None, seed: int, alone: float) -> list[Trial]:
    """Each run varies every factor at once, and has every test in it.

    The first is in reverse. Some are split by file into two sessions, so that a file is also seen
    without another's imports. In the last, each test runs alone for as long as `alone` lasts.
    """
    chance = random.Random(seed)
    files = list(dict.fromkeys(map(file_of, tests)))
    chance.shuffle(files)
    splits = min((len(files) - 1).bit_length(), (runs or SESSIONS) // 3)
    runs = runs or SESSIONS - splits
    trials = []
    for number in range(runs):
        levels = dict.fromkeys(FACTORS, first_level(seed) + number)
        light = number % SESSIONS >= _THOROUGH
        order = _shuffled(tests, chance) if number else tuple(reversed(tests))
        if 0 < number <= splits:
            half = {file for index, file in enumerate(files) if index >> (number - 1) & 1}
            for side in (True, False):
                steps = tuple(test for test in order if (file_of(test) in half) is side)
                trials.append(Trial(steps, levels, light=light))
        elif number == runs - 1 and number > 2 and len(tests) > 1:
            # A process with threads can't fork.
            trials.append(Trial(order, levels | {THREADS: 0}, alone=alone, light=light))
        else:
            trials.append(Trial(order, levels, light=light))
    return trials


def _shuffled(tests: Sequence[str], chance: random.Random) -> tuple[str, ...]:
    """A file's tests stay together, and a class's, so that their fixtures are set up once."""
    ranks: dict[tuple[str, ...], float] = {}

    def rank(test: str) -> list[float]:
        parts = [*without_parameters(test).split("::")[:-1], test]
        groups = (tuple(parts[: depth + 1]) for depth in range(len(parts)))
        return [ranks.setdefault(group, chance.random()) for group in groups]

    return tuple(sorted(tests, key=rank))
