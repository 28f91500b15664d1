"""Seeded, deliberate variation of the conditions that a test runs under."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.targets.target import Conditions
from isoarch.variation.preload import Preloader
from isoarch.variation.settings import SETTINGS, Context, Setting

STABILITY_FACTORS = ("hash-seed", "address-order")


def combine(settings: Sequence[Setting], preloader: Preloader) -> Conditions:
    env = {name: value for setting in settings for name, value in setting.env.items()}
    inside = {name: value for setting in settings for name, value in setting.inside.items()}
    env |= preloader.variables(setting.shim for setting in settings if setting.shim)
    return Conditions(", ".join(setting.words for setting in settings), env, inside)


def stability_conditions(preloader: Preloader, count: int) -> list[Conditions]:
    """The conditions of the repeats that come before an accept."""
    context = Context(preloader.target, can_preload=preloader.has)
    return [
        combine([SETTINGS[factor](level, context) for factor in STABILITY_FACTORS], preloader)
        for level in range(1, count + 1)
    ]
