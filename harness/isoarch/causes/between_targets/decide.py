"""From the evidence about one difference between two targets to its causes. Nothing runs here."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from typing import NamedTuple

from isoarch.causes.between_targets.factors import FACTORS
from isoarch.causes.between_targets.factors.base import Factor, Weight
from isoarch.causes.between_targets.look import Look
from isoarch.causes.between_targets.sides import Side
from isoarch.provision.languages.base import Language, Undefined
from isoarch.record.recording import CONFIRMED, SUSPECTED, UNKNOWN, Cause, Location
from isoarch.variation.trial import Alteration


class Effect(Enum):
    """What an experiment did to a value, and how a report says so."""

    NONE = ""
    MOVED = "{side}, {how}, gives another value, though not {other}'s."
    MATCHED = "{side}, {how}, gives {other}'s value."
    MET = "The two agree when both are {how}."
    MENDED = "{side}, {how}, gives {other}'s value for {operation}, but the two part later on."

    @property
    def closes(self) -> bool:
        return self not in (Effect.NONE, Effect.MOVED)


class Finding(NamedTuple):
    factor: Factor
    why: str
    languages: Sequence[Language] = ()
    """Those that it was shown in, if not any of the work's."""


class Tried(NamedTuple):
    finding: Finding
    effect: Effect
    broad: bool = False
    unoptimised_too: bool = False
    """For a broad one that closed the gap: both values stay the same at -O0."""
    side: Side | None = None
    how: Alteration = Alteration()


class Reported(NamedTuple):
    report: Undefined
    language: Language
    confirmation: str = ""
    """What an experiment showed. Without one, the report may have nothing to do with the value."""
    others: tuple[Undefined, ...] = ()
    """All of that run's reports."""


@dataclass
class Evidence:
    look: Look
    tried: list[Tried] = field(default_factory=list)
    sanitized: bool = False
    """The sanitizer was tried, or does not apply."""
    reported: Reported | None = None


def signs(look: Look, weight: Weight) -> list[Finding]:
    possible = (factor for factor in FACTORS if factor.is_possible(look))
    return [Finding(f, why) for f in possible for each, why in f.signs(look) if each is weight]


def signature(look: Look) -> list[Finding]:
    return signs(look, Weight.PLAIN) or signs(look, Weight.FAINT)


def plain_factors(look: Look) -> list[Factor]:
    """Those whose signature is so plain that a costly experiment would add nothing."""
    return [each.factor for each in signature(look) if not each.factor.worth_any_experiment]


def is_telling(evidence: Evidence) -> bool:
    """Whether the first suspect is likely enough to guide the search for the line."""
    reported = evidence.reported
    return bool(signature(evidence.look) or (reported and reported.report.follows_the_cpu))


def unproven(evidence: Evidence) -> Finding | None:
    """What a broad experiment suggests. It is no proof, as compilers' macros differ too."""
    return next((each.finding for each in evidence.tried if each.unoptimised_too), None)


def confirmed(evidence: Evidence) -> Finding | None:
    look, reported = evidence.look, evidence.reported
    for each in evidence.tried:
        if each.effect.closes and (not each.broad or (look.rearranged and not signature(look))):
            return each.finding
    if reported and reported.confirmation:
        return _of_report(reported, reported.confirmation)
    same_compiler = look.home.profile.compiler == look.away.profile.compiler
    if (found := unproven(evidence)) and evidence.sanitized and same_compiler and not reported:
        return found._replace(why=f"{found.why} Neither value moves unoptimised.")
    return None


def revised(evidence: Evidence, lines: Sequence[Location]) -> Evidence | None:
    """The evidence once the proved lines have confirmed a sanitizer's report, or cleared it.

    The report that counts is the one at one of the lines, if any is. None for no change.
    """
    reported = evidence.reported
    if not (reported and reported.report.follows_the_cpu):
        return None
    proved = {f"{PurePath(each.file).name}:{each.line}" for each in lines}
    reports = (reported.report, *reported.others)
    matching = next((each for each in reports if PurePath(each.place).name in proved), None)
    if matching is reported.report and reported.confirmation:
        return None
    confirmation = (
        "The value depends on that line." if matching and matching.follows_the_cpu else ""
    )
    instead = matching and Reported(matching, reported.language, confirmation)
    # Only a silent sanitizer may count towards another factor.
    return dataclasses.replace(evidence, reported=instead, sanitized=False)


def decide(evidence: Evidence, replay: str = "") -> list[Cause]:
    look = evidence.look
    if found := confirmed(evidence):
        findings = [found._replace(factor=each) for each in (found.factor, *found.factor.implies)]
    else:
        findings = _suspects(evidence)
    causes: dict[Factor, Cause] = {}
    for each in findings:
        causes.setdefault(each.factor, cause(each, CONFIRMED if found else SUSPECTED, look, replay))
    nothing = (
        f"It is steady on {look.home.name} and on {look.away.name}, no experiment brought the two "
        "together, and the difference has no known signature."
    )
    return [*causes.values()] or [Cause(UNKNOWN, SUSPECTED, nothing, replay)]


def cause(finding: Finding, confidence: str, look: Look, replay: str) -> Cause:
    (factor, why, languages), sources = finding, look.home.sources
    remedy = factor.remedy_in(languages or sources.languages)
    remedy = sources.remedy(factor.name, factor.fitted(remedy, look) if factor.fitted else remedy)
    return Cause(factor.name, confidence, why, replay, remedy)


def reason_for(causes: Sequence[Cause]) -> str | None:
    """For an override, quoted for a shell. None unless the evidence points to this cause alone."""
    first = causes[0]
    factor = next((each for each in FACTORS if each.name == first.factor), None)
    if not factor or factor.is_a_bug or (first.confidence != CONFIRMED and len(causes) > 1):
        return None
    doubt = "" if first.confidence == CONFIRMED else " (suspected)"
    return shlex.quote(f"{factor.name}{doubt}: {factor.meaning}".replace("'", "’"))


def _suspects(evidence: Evidence) -> list[Finding]:
    look, tried, broad = evidence.look, evidence.tried, unproven(evidence)
    found = signature(look) or [
        *([broad._replace(why=f"{broad.why} Compilers differ in more, too.")] if broad else []),
        *signs(look, Weight.USED),
        *(
            t.finding
            for t in tried
            if t.effect is Effect.MOVED and (look.rearranged or not t.broad)
        ),
        *signs(look, Weight.ROUNDING),
    ]
    guesses = signs(look, Weight.OTHERWISE)
    guesses = guesses if evidence.reported else [*signs(look, Weight.LAST), *guesses]
    tested = {each.finding.factor for each in tried}
    guesses = [each for each in guesses if each.factor not in tested and not found]
    found += [*signs(look, Weight.ALWAYS), *guesses]
    if reported := evidence.reported:
        # An overflow comes last, since it usually wraps alike on every target.
        place = 0 if reported.report.follows_the_cpu else len(found)
        found.insert(place, _of_report(reported, "That may not be why they differ."))
    return found


def _of_report(reported: Reported, more: str) -> Finding:
    report = reported.report
    factor = next(each for each in FACTORS if each.reported and each.reported(report))
    why = f"The sanitizer reports {report.place}: {report.what}. {more}"
    return Finding(factor, why, [reported.language])
