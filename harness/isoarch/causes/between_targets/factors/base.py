"""What makes up a factor's row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from isoarch.causes.between_targets.look import Look, Setup
from isoarch.provision.languages.base import Build, Language, Undefined
from isoarch.provision.languages.c import C
from isoarch.variation.trial import Alteration


class Weight(Enum):
    """How much a sign says. None makes a factor more than suspected."""

    PLAIN = auto()
    """Few other causes would leave it."""
    FAINT = auto()
    """The same, unless another factor's sign is plain."""
    USED = auto()
    """The test did something that the factor acts on."""
    ROUNDING = auto()
    ALWAYS = auto()
    """It follows from the choice of targets, and stands beside any other."""
    OTHERWISE = auto()
    """The same, but only if the difference itself suggests nothing."""
    LAST = auto()
    """The same, and only if the sanitizer is silent too."""


Signs = Iterator[tuple[Weight, str]]
Alter = Callable[[Setup, Setup, Language], Alteration | None]
"""Takes the side to alter, then the other. None where the two don't differ in that respect."""


@dataclass(frozen=True)
class Experiment:
    turn: int
    """Experiments are tried in this order, so a narrow one must come before a wider one."""
    alter: Alter
    gate: Alter | None = None
    """Tried first. If it leaves the value as it is, the factor plays no part."""
    costly: bool = False
    broad: bool = False
    """It changes more than its factor, so closing the gap is not proof by itself."""
    spreads: bool = False
    """It gives one side what the other has, so it shows the factor but is no cure."""


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    meaning: str
    """A phrase that can stand as a golden's reason."""
    cure: str | Build
    """The remedy, or the build under which each language has its own."""
    suspected_from: str
    """For the manual, as is `confirmed_by`."""
    signs: Callable[[Look], Signs] = lambda look: iter(())
    confirmed_by: str = ""
    experiments: tuple[Experiment, ...] = ()
    reported: Callable[[Undefined], bool] | None = None
    """Whether a sanitizer's report is of this factor."""
    is_possible: Callable[[Look], bool] = lambda look: True
    """False where the two targets are alike in this respect. No sign or line then counts."""
    fitted: Callable[[str, Look], str] | None = None
    """Extends the remedy for one value, by its kind and by what its test used."""
    implies: tuple[Factor, ...] = ()
    """What its experiment confirms as well."""
    worth_any_experiment: bool = False
    """Run the costly experiments even if a sign of this factor is plain."""
    is_a_bug: bool = False
    """A golden of the target's own would only make it look intended."""

    def remedy_in(self, languages: Iterable[Language]) -> str:
        if isinstance(self.cure, str):
            return self.cure
        return " ".join(filter(None, (each.remedies.get(self.cure) for each in languages)))

    @property
    def remedy(self) -> str:
        return self.remedy_in([C])


def built(language: Language, *builds: Build | None) -> Alteration | None:
    flags = tuple(flag for each in builds if each for flag in language.flags.get(each, ()))
    switches = tuple(switch for each, switch in language.switches.items() if each in builds)
    if switches:
        return Alteration(f"built {' and '.join(s.words for s in switches)}", switches=switches)
    return Alteration(f"built with {' '.join(flags)}", flags) if flags else None


def when_built_apart(build: Build) -> Alter:
    return lambda side, other, language: (
        built(language, build) if side.builds_unlike(other) else None
    )


def others_char(side: Setup, other: Setup, language: Language) -> Build | None:
    ours, theirs = (each.built(language).signed_char for each in (side, other))
    return None if ours == theirs else Build.SIGNED_CHAR if theirs else Build.UNSIGNED_CHAR


def all_flags(side: Setup, other: Setup, language: Language) -> Alteration | None:
    return built(language, others_char(side, other, language), Build.UNFUSED, Build.SUMS_IN_ORDER)


def among(names: Iterable[str], pattern: str) -> str:
    """The first of the functions whose name, or whose type's and its own, matches. Or empty."""
    return min((name for name in names if re.fullmatch(rf"(\w+\.)?({pattern})", name)), default="")
