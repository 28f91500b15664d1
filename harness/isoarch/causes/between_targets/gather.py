"""Gathering the evidence about differences between two targets, each steady by itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from isoarch.causes.between_targets import decide, failures, inspections, numbers
from isoarch.causes.between_targets.decide import Effect, Evidence, Finding, Reported, Tried
from isoarch.causes.between_targets.factors import FACTORS
from isoarch.causes.between_targets.factors.base import Experiment, Factor, built
from isoarch.causes.between_targets.look import Look, look_at, look_at_failure
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.provision.languages import LANGUAGES
from isoarch.provision.languages.base import Build, Language
from isoarch.record.values import Value
from isoarch.variation.trial import Alteration

_EXPERIMENTS = sorted(
    ((f, each, language) for f in FACTORS for each in f.experiments for language in LANGUAGES),
    key=lambda row: row[1].turn,
)


def gather(differences: Sequence[Difference], sides: Sequence[Side]) -> dict[Difference, Evidence]:
    """All native experiments come first, so that an emulator runs only the tests still in doubt."""

    def narrowed_to(wanted: Iterable[Difference]) -> list[Difference]:
        wanted = list(wanted)
        for side in sides:
            tests = {each.subject.test for each in wanted if side in each.sides}
            side.tests = tuple(test for test in side.runs if test in tests)
        return wanted

    narrowed_to(each for each in differences if each.subject.name is None)
    found = {each: Evidence(_look(each, sides)) for each in differences}
    for each in narrowed_to(differences):
        _experiment(each, found[each], costly=False)
    doubtful = [
        d for d, e in found.items() if not (decide.confirmed(e) or decide.plain_factors(e.look))
    ]
    for each in narrowed_to(doubtful):
        _experiment(each, found[each], costly=True)
    for each in narrowed_to(d for d, evidence in found.items() if _wants_usage(evidence)):
        if side := next(filter(inspections.is_local, each.sides), None):
            usage = inspections.usage(side, each.subject.test)
            found[each].look = dataclasses.replace(found[each].look, usage=usage)
    return found


def _look(difference: Difference, everywhere: Sequence[Side]) -> Look:
    home, away, subject = difference.home, difference.away, difference.subject
    if subject.name is None:
        look = look_at_failure(home.setup, away.setup, failures.operands(difference))
    else:
        pairs = numbers.differing(*difference.values, difference.check.nan_bits)
        look = look_at(home.setup, away.setup, difference.values, difference.finding, pairs)
    bystanders = {
        side.name: (side.setup.arch, difference.same(side.value(subject), difference.values[0]))
        for side in everywhere
        if side not in difference.sides
    }
    return dataclasses.replace(look, bystanders=bystanders)


def _wants_usage(evidence: Evidence) -> bool:
    found = decide.confirmed(evidence)
    return bool(found.factor.fitted) if found else not decide.signature(evidence.look)


def _experiment(difference: Difference, evidence: Evidence, costly: bool) -> None:
    for factor, experiment, language in _EXPERIMENTS:
        if language not in difference.home.setup.sources.languages:
            continue
        altered: dict[Alteration, Value] = {}
        for side in difference.sides:
            if costly or not (experiment.costly or side.setup.emulated):
                tried = _try(difference, evidence.look, side, factor, experiment, language, altered)
                evidence.tried += [tried] if tried else []
                if tried and tried.effect.closes and decide.confirmed(evidence):
                    return
    if costly or decide.unproven(evidence) or decide.plain_factors(evidence.look):
        evidence.sanitized, evidence.reported = True, _sanitize(difference, evidence.look)


def _try(
    difference: Difference,
    look: Look,
    side: Side,
    factor: Factor,
    experiment: Experiment,
    language: Language,
    altered: dict[Alteration, Value],
) -> Tried | None:
    """`altered` holds what the same experiment made of the other side, if that was tried."""
    other, subject, same = difference.other(side), difference.subject, difference.same
    how, before = experiment.alter(side.setup, other.setup, language), side.value(subject)
    gate = experiment.gate and experiment.gate(side.setup, other.setup, language)
    if not how or (gate and same(side.altered(gate, subject), before)):
        return None
    if (after := side.altered(how, subject)) is None:
        return None
    operation = None
    if same(after, before):
        effect = Effect.NONE
    elif same(after, other.value(subject)):
        effect = Effect.MATCHED
    elif same(after, altered.get(how)):
        effect = Effect.MET
    elif operation := difference.start_mended(side, after):
        effect = Effect.MENDED
    else:
        altered[how] = after
        effect = Effect.MOVED if difference.start_moved(side, after) else Effect.NONE
    why = effect.value.format(side=side.name, other=other.name, how=how.words, operation=operation)
    # C and Fortran share their flags, so either may be the one that took them.
    alike = [
        e
        for e in look.home.sources.languages
        if experiment.alter(side.setup, other.setup, e) == how
    ]
    tried = Tried(Finding(factor, why, alike), effect, experiment.broad, side=side, how=how)
    in_doubt = (
        experiment.broad and effect.closes and not (look.rearranged or decide.signature(look))
    )
    # The order of evaluation is the front end's choice, so it owes nothing to the optimiser.
    if in_doubt and (plain := built(language, Build.UNOPTIMISED)):
        both = dataclasses.replace(how, cflags=how.cflags + plain.cflags)
        survives = same(side.altered(both, subject), other.value(subject))
        return tried._replace(
            unoptimised_too=survives and same(side.altered(plain, subject), before)
        )
    return tried


def _sanitize(difference: Difference, look: Look) -> Reported | None:
    able = [s for s in difference.sides if inspections.is_local(s) and s.recorder.takes_flags]
    elsewhere = look.is_rounding or not all(each.reported for each in decide.plain_factors(look))
    if not able or elsewhere or not look.home.builds_unlike(look.away):
        return None
    for language in look.home.sources.languages:
        if reports := inspections.undefined(able[0], language, difference.subject.test):
            report = max(reports, key=lambda each: each.follows_the_cpu)
            confirm = _by_saturating if report.is_cast else _by_wrapping
            return Reported(report, language, confirm(difference, language), tuple(reports))
    return None


def _by_wrapping(difference: Difference, language: Language) -> str:
    """Says so if the two agree once the optimiser makes nothing of what is undefined."""
    if not (how := built(language, Build.WRAPPING)):
        return ""
    agree = difference.same(*(side.altered(how, difference.subject) for side in difference.sides))
    return Effect.MET.value.format(how=how.words) if agree else ""


def _by_saturating(difference: Difference, language: Language) -> str:
    """Says so if the native side gives the other's value only once its casts saturate."""
    side, subject = difference.sides[0], difference.subject
    flags, other = built(language, Build.SATURATING), difference.other(side)
    if not (flags and language.sanitizer) or side.setup.runner != "native":
        return ""
    compiler = language.sanitizer.saturates
    control = Alteration(f"built with {compiler}", compiler=compiler)
    how = control + flags
    if not difference.same(side.altered(how, subject), other.value(subject)):
        return ""
    if not difference.same(side.altered(control, subject), side.value(subject)):
        return ""
    words = f"built with {compiler} {' '.join(flags.cflags)}"
    return Effect.MATCHED.value.format(side=side.name, other=other.name, how=words)
