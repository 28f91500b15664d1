"""Seeded, deliberate variation of the conditions that a test runs under."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.record.recording import NotVaried
from isoarch.targets.target import Conditions
from isoarch.variation.preload import Preloader
from isoarch.variation.settings import SETTINGS, Context, Setting

STABILITY_FACTORS = ("hash-seed", "address-order", "alignment", "uninitialised")


def combine(settings: Sequence[Setting], preloader: Preloader) -> Conditions:
    env = {name: value for setting in settings for name, value in setting.env.items()}
    inside = {name: value for setting in settings for name, value in setting.inside.items()}
    env |= preloader.variables(setting.shim for setting in settings if setting.shim)
    return Conditions(", ".join(setting.words for setting in settings), env, inside)


def stability_conditions(preloader: Preloader, count: int) -> list[Conditions]:
    """The conditions of the repeats that come before an accept."""
    context = Context(preloader.target, can_preload=preloader.has)
    conditions = []
    for level in range(1, count + 1):
        settings = [SETTINGS[factor](level, context) for factor in STABILITY_FACTORS]
        made = combine(settings, preloader)
        words = f"{settings[0].words}, heap {level}"
        # With any condition at all, the session does its own part of them.
        conditions.append(Conditions(words, made.env, {**made.inside, "repeat": "yes"}))
    return conditions


def unvaried_in_repeats(preloader: Preloader) -> list[NotVaried]:
    found = []
    if obstacle := preloader.obstacles.get("scatter"):
        found.append(NotVaried("address-order", f"only in the test process, as {obstacle}"))
        found.append(NotVaried("alignment", obstacle))
    if obstacle := preloader.obstacles.get("fill"):
        found.append(NotVaried("uninitialised", obstacle))
    return found
