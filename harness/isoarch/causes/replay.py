"""The command that shows two differing runs again, and carrying it out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isoarch.causes.changes import Comparer
from isoarch.causes.laboratory import Laboratory, Trial, command_line, from_here
from isoarch.errors import IsoarchError
from isoarch.tomlfile import did_you_mean
from isoarch.variation.settings import SETTINGS

ANY, HISTORY = "any", "history"
SPARE_LEVELS = 11
"""Addresses and entropy also follow the machine, so a replay may have to try further levels."""


def replay_command(
    lab: Laboratory, comparer: Comparer, test: str, variation: str, after: Sequence[str] = ()
) -> str:
    project = lab.recorder.project
    words = ["shake", from_here(project, test), f"--arch={lab.target.profile.name}"]
    words += [f"--replay={variation}", *(f"--after={from_here(project, step)}" for step in after)]
    words += [f"--level={comparer.level}"] * (comparer.level not in (None, "identical"))
    return command_line(words, lab.request)


@dataclass(frozen=True)
class Replay:
    factor: str
    level: int = 0
    after: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, after: tuple[str, ...]) -> Replay:
        factor, _, level = text.lower().partition("=")
        names = [*SETTINGS, HISTORY, ANY]
        if factor not in names:
            raise IsoarchError(
                f'--replay: unknown factor "{factor}". {did_you_mean(factor, names)}'
            )
        if (factor == HISTORY) != bool(after):
            raise IsoarchError("--replay=history and --after go together")
        if factor == HISTORY:
            return cls(factor, after=after)
        if not (level.isascii() and level.isdecimal() and len(level) < 13 and int(level)):
            raise IsoarchError(f"--replay takes a factor and a level from 1 up, as in {factor}=2")
        return cls(factor, int(level))

    def base(self, tests: tuple[str, ...]) -> Trial:
        return Trial(tests, held=self.factor != ANY)

    def trials(self, lab: Laboratory, tests: tuple[str, ...]) -> Iterator[tuple[str, Trial]]:
        """Each run to hold against the base, with how the two differ, until one shows a change."""
        if self.factor == HISTORY:
            yield f"alone, and after {self.after[-1]}", Trial((*self.after, *tests), held=True)
            return
        spare = SPARE_LEVELS if self.factor in (ANY, "address-order", "random") else 0
        for level in range(self.level, self.level + 1 + spare):
            if self.factor == ANY:
                yield "unvaried, and varied", Trial(tests, dict.fromkeys(SETTINGS, level))
            else:
                words = f"{lab.words(self.factor, 0)}, and {lab.words(self.factor, level)}"
                yield words, Trial(tests, {self.factor: level}, held=True)
