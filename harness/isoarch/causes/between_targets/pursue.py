"""From a difference's evidence to all of its causes, their lines, and the settings that cure it."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from isoarch.causes.between_targets import decide
from isoarch.causes.between_targets.decide import Evidence, Finding
from isoarch.causes.between_targets.factors import FACTORS
from isoarch.causes.between_targets.factors.base import Factor
from isoarch.causes.between_targets.factors.tools import LIBRARY_VERSION
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.causes.locate.case import End, Found
from isoarch.causes.locate.lines import Lines, with_lines
from isoarch.record.recording import CONFIRMED, SUSPECTED, UNKNOWN, Cause, Cure
from isoarch.variation.trial import Alteration, Trial

_NAMED = {factor.name: factor for factor in FACTORS}


class Lever(NamedTuple):
    """The settings, for each side, that remove one factor from a difference."""

    finding: Finding
    settings: Mapping[Side, Alteration]


def pursue(
    difference: Difference,
    evidence: Evidence,
    lines: Lines,
    replay: str,
    shared: tuple[str, ...] = (),
) -> tuple[list[Cause], Cure | None]:
    """With `shared`, the lines of earlier differences are tried first, on all those tests."""
    return _Pursuit(difference, evidence, lines, replay, shared).result()


class _Pursuit:
    def __init__(
        self,
        difference: Difference,
        evidence: Evidence,
        lines: Lines,
        replay: str,
        shared: tuple[str, ...],
    ) -> None:
        self._difference, self._evidence = difference, evidence
        self._lines, self._replay, self._shared = lines, replay, shared
        self._of_factor: dict[str, Found] = {}

    def result(self) -> tuple[list[Cause], Cure | None]:
        evidence = self._evidence
        causes = decide.decide(evidence, self._replay)
        closing = [each for each in evidence.tried if each.effect.closes]
        # A broad experiment changes more than its factor, so it counts only if a line is proved.
        for tried in sorted(closing, key=lambda each: each.broad)[:1]:
            assert tried.side
            name = tried.finding.factor.name
            found = self._around(tried.finding.factor, tried.side, tried.how)
            if tried.how.switches and found.factor not in ("", name):
                # Go before 1.20 stops fusing only with software floats, whose casts differ too.
                evidence.tried = [each for each in evidence.tried if not each.how.switches]
                return self.result()
            is_confirmed = (causes[0].factor, causes[0].confidence) == (name, CONFIRMED)
            if is_confirmed or found.locations:
                first, *rest = causes if is_confirmed else [self._cause(tried.finding)]
                ways = self._ways(tried.finding) if self._lines.budget.seconds else ()
                cure = next(filter(None, (self._cure([way]) for way in ways)), None)
                return [with_lines(first, found), *rest], cure
        levers = self._levers()
        if len(levers) > 1 and self._agree(levers):
            for lever in list(levers):
                if self._agree(fewer := [each for each in levers if each is not lever]):
                    levers = fewer
            return [self._of_several(each, levers) for each in levers], self._cure(levers)
        narrow = [each for each in levers if not any(a.compiler for a in each.settings.values())]
        causes, is_proved = self._of_the_rest(causes, narrow)
        if is_proved:
            own = [self._of_several(each, ()) for each in narrow]
            causes = [*causes, *(each for each in own if each.locations)]
        return causes, None

    def _of_several(self, lever: Lever, together: Sequence[Lever]) -> Cause:
        subject, same = self._difference.subject, self._difference.same
        side, how = next(
            (side, how)
            for side, how in lever.settings.items()
            if not same(side.altered(how, subject), side.value(subject))
        )
        why = f"{side.name}, {how.words}, gives another value."
        if others := [each.finding.factor.name for each in together if each is not lever]:
            why = f"The two agree once {side.name} is {how.words}, and {' and '.join(others)} "
            why += f"{'is' if len(others) == 1 else 'are'} cured too. Each of these is needed."
        elif together:
            why = f"The two agree once {side.name} is {how.words}."
        cause = self._cause(lever.finding._replace(why=why))
        return with_lines(cause, self._around(lever.finding.factor, side, how))

    def _of_the_rest(
        self, causes: list[Cause], levers: Sequence[Lever]
    ) -> tuple[list[Cause], bool]:
        """The causes that remain with `levers` applied, and whether a line was proved for them."""
        difference = self._difference
        if self._agree(levers):
            return causes, False
        cured = {each.finding.factor.name for each in levers}
        left = [each for each in causes if each.factor not in cured]
        home, away = (self._end(s, _sum(levers, s)) for s in (difference.home, difference.away))
        is_plain = left and (left[0].confidence == CONFIRMED or decide.is_telling(self._evidence))
        if (factor := left[0].factor if is_plain else UNKNOWN) not in self._of_factor:
            self._of_factor[factor] = self._find(factor, home, away, for_the_factor=True)
        if not (found := self._of_factor[factor]).locations:
            return [with_lines(causes[0], found), *causes[1:]], False
        first, named = left[0] if is_plain else None, _NAMED.get(found.factor)
        named = named if named and named.is_possible(self._evidence.look) else None
        revised = decide.revised(self._evidence, found.locations)
        if revised and (revised.reported or not named):
            self._evidence = revised
            return self._of_the_rest(decide.decide(revised, self._replay), levers)
        if named and not (first and (first.factor, first.confidence) == (named.name, CONFIRMED)):
            first = self._cause(Finding(named, "The line and its two values show it."))
        elif not first:
            # A library's version can't be why the project's own arithmetic differs.
            fitting = [
                c for c in left if c.factor != LIBRARY_VERSION.name or found.locations[0].inside
            ]
            first = next((c for c in fitting if c.factor != UNKNOWN and not levers), None)
            first = first or Cause(UNKNOWN, SUSPECTED, "No known factor fits.", self._replay)
        return [with_lines(first, found)], True

    def _around(self, factor: Factor, side: Side, how: Alteration) -> Found:
        """Search between a side and the same side under `how`, so that nothing else differs."""
        other = self._difference.other(side)
        altered = dataclasses.replace(
            self._end(side, how), name=other.name, described=f"{side.name} {how.words}"
        )
        ends = [self._end(side, Alteration()), altered]
        home, away = ends if side is self._difference.home else ends[::-1]
        return self._find(factor.name, home, away)

    def _find(self, factor: str, home: End, away: End, *, for_the_factor: bool = False) -> Found:
        subject, agree = self._difference.subject, self._difference.agree
        if self._shared:
            a, b = (
                dataclasses.replace(end, trial=dataclasses.replace(end.trial, steps=self._shared))
                for end in (home, away)
            )
            found = self._lines.borrow(subject, factor, (a, b), agree)
            # Another test's values can't confirm this one's factor.
            if found and not (for_the_factor and found.factor):
                return found
        return self._lines.find(subject, factor, (home, away), agree)

    def _end(self, side: Side, how: Alteration) -> End:
        test = self._difference.subject.test
        trial = Trial((test,), held=side.held, alteration=how)
        return End(side.name, side.recorder, trial, side.under(how, test))

    def _cause(self, finding: Finding) -> Cause:
        return decide.cause(finding, CONFIRMED, self._evidence.look, self._replay)

    def _levers(self) -> list[Lever]:
        """One for each factor whose experiment moved the value."""
        moved = (each for each in self._evidence.tried if each.effect is decide.Effect.MOVED)
        findings = {each.finding.factor: each.finding for each in moved}
        return [way for each in findings.values() for way in list(self._ways(each))[:1]]

    def _ways(self, finding: Finding) -> Iterator[Lever]:
        """The experiments that remove the factor, and not those that add it to the other side."""
        difference = self._difference
        subject, languages = difference.subject, difference.home.setup.sources.languages
        for experiment in (each for each in finding.factor.experiments if not each.spreads):
            for language in finding.languages or languages:
                settings = {
                    side: how
                    for side in difference.sides
                    if (how := experiment.alter(side.setup, difference.other(side).setup, language))
                }
                # Each side given the other's sign of char would only swap them.
                if len(set(settings.values())) > 1:
                    settings = dict([next(iter(settings.items()))])
                if any(
                    (after := side.altered(how, subject))
                    and not difference.same(after, side.value(subject))
                    for side, how in settings.items()
                ):
                    yield Lever(finding, settings)
                    break

    def _agree(self, levers: Sequence[Lever]) -> bool:
        difference = self._difference
        values = (s.altered(_sum(levers, s), difference.subject) for s in difference.sides)
        return difference.same(*values)

    def _cure(self, levers: Sequence[Lever]) -> Cure | None:
        settings = [how for lever in levers for how in lever.settings.values()]
        if any(how != Alteration(how.words, how.cflags, how.env) for how in settings):
            return None
        flags = dict.fromkeys(flag for how in settings for flag in how.cflags)
        env = {name: value for how in settings for name, value in how.env}
        return Cure(tuple(flags), env) if self._agree(levers) else None


def _sum(levers: Sequence[Lever], side: Side) -> Alteration:
    own = (lever.settings[side] for lever in levers if side in lever.settings)
    return functools.reduce(operator.add, own, Alteration())
