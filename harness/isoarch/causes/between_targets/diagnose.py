"""Naming the cause of differences between two targets, each of which is steady by itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from isoarch.causes.between_targets import signatures
from isoarch.causes.between_targets.experiments import (
    EXPERIMENTS,
    Experiment,
    built_apart,
    other_compiler,
    skew,
)
from isoarch.causes.between_targets.factors import cause
from isoarch.causes.between_targets.remedies import fitted
from isoarch.causes.between_targets.sanitizer import WRAPPING, Sanitizer
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.causes.between_targets.signatures import Suspicion
from isoarch.causes.commands import command_line
from isoarch.record.recording import CONFIRMED, SUSPECTED, UNKNOWN, Cause
from isoarch.record.values import Value
from isoarch.variation.trial import Alteration


def diagnose(
    differences: Sequence[Difference], sides: Sequence[Side]
) -> dict[Difference, list[Cause]]:
    """All native experiments come first, so that an emulator runs only the tests still in doubt."""
    sanitizers = {side: Sanitizer(side) for side in sides if Sanitizer.can_serve(side)}
    cases = [_Case(difference, sanitizers) for difference in differences]
    for costly in (False, True):
        # A costly experiment would add nothing to a signature that is this plain.
        open_cases = [c for c in cases if not c.confirmed and not (costly and c.is_plain())]
        for side in sides:
            tests = {c.difference.subject.test for c in open_cases if side in c.sides}
            side.tests = tuple(test for test in side.runs if test in tests)
        for case in open_cases:
            case.experiment(costly)
    return {c.difference: [fitted(each, c.difference) for each in c.causes(sides)] for c in cases}


class _Case:
    def __init__(self, difference: Difference, sanitizers: Mapping[Side, Sanitizer]) -> None:
        self._sanitizers = sanitizers
        self._undefined: list[Suspicion] = []
        self.difference, self.sides = difference, (difference.home, difference.away)
        self.confirmed: Suspicion | None = None
        self._specific = signatures.specific(difference)
        self._moved: list[Suspicion] = []
        self._order: Suspicion | None = None
        """The other compiler accounts for it, even unoptimised."""
        self._tested: set[str] = set()

    def is_plain(self) -> bool:
        return any(factor != "char-sign" for factor, _ in self._specific)

    def experiment(self, costly: bool) -> None:
        for experiment in EXPERIMENTS:
            altered: list[Value] = []
            for side in sorted(self.sides, key=lambda side: side.recording.emulated):
                dear = experiment.costly or side.recording.emulated
                if not self.confirmed and (costly or not dear):
                    self._try(experiment, side, altered)
        self._settle_order()
        # Last, since a program may do something undefined that is not why the targets differ.
        if not self.confirmed and (costly or self.is_plain()):
            self._sanitize()

    def _sanitize(self) -> None:
        difference, subject = self.difference, self.difference.subject
        plain = {factor for factor, _ in self._specific} - {"char-sign"}
        able = sorted(
            (s for s in self.sides if s in self._sanitizers), key=lambda s: s.recording.emulated
        )
        if (
            not able
            or plain - {"float-to-int"}
            or not built_apart(*self.sides)
            or signatures.is_rounding(difference)
        ):
            return
        self._undefined = []
        for found in sorted(
            self._sanitizers[able[0]].reports(subject.test), key=lambda u: not u.follows_the_cpu
        ):
            factor = "float-to-int" if found.is_cast else "undefined-behaviour"
            evidence = f"The sanitizer reports {found.place}: {found.what}."
            if found.follows_the_cpu:
                self.confirmed = factor, evidence
            elif all(
                wrapped := [side.altered(WRAPPING, subject) for side in self.sides]
            ) and difference.same(*wrapped):
                self.confirmed = factor, f"{evidence} The two agree when both are {WRAPPING.words}."
            else:
                self._undefined.append((factor, f"{evidence} That may not be why they differ."))
            break

    def _try(self, experiment: Experiment, side: Side, altered: list[Value]) -> None:
        """`altered` holds what the same experiment made of the other side, if that was tried."""
        difference, other = self.difference, self.difference.other(side)
        subject, before = difference.subject, side.value(difference.subject)
        alteration = experiment.alter(side, other)
        gate = experiment.gate and experiment.gate(side, other)
        if not alteration or (gate and difference.same(side.altered(gate, subject), before)):
            return
        after = side.altered(alteration, subject)
        if after is None:
            return
        self._tested.add(experiment.factor)
        if difference.same(after, before):
            return
        done = f"{side.name}, {alteration.words},"
        if difference.same(after, other.value(subject)):
            self._closed(experiment, side, alteration, f"{done} gives {other.name}'s value.")
        elif (
            altered
            and experiment.alter(other, side) == alteration
            and difference.same(after, altered[0])
        ):
            self._closed(
                experiment, side, alteration, f"The two agree when both are {alteration.words}."
            )
        elif start := difference.start_mended(side, after):
            evidence = f"{done} gives {other.name}'s value for {start}, but the two part later on."
            self._closed(experiment, side, alteration, evidence)
        else:
            altered.append(after)
            telling = experiment.alter is not other_compiler or signatures.is_rearranged(difference)
            if telling and difference.start_moved(side, after):
                evidence = f"{done} gives another value, though not {other.name}'s."
                self._moved.append((experiment.factor, evidence))

    def _closed(self, experiment: Experiment, side: Side, how: Alteration, evidence: str) -> None:
        is_order = signatures.is_rearranged(self.difference) and not self._specific
        if experiment.alter is not other_compiler or is_order:
            self.confirmed = experiment.factor, evidence
        elif not self._specific and self._survives_unoptimised(side, how):
            self._order = experiment.factor, f"{evidence} Neither value moves at -O0."

    def _survives_unoptimised(self, side: Side, swap: Alteration) -> bool:
        """The order of evaluation is the front end's choice, so it owes nothing to -O2."""
        difference, other = self.difference, self.difference.other(side)
        subject, plain = difference.subject, ("-O0", "-fno-builtin")
        swapped = side.altered(dataclasses.replace(swap, cflags=(*swap.cflags, *plain)), subject)
        own = side.altered(Alteration("built with -O0", plain), subject)
        return difference.same(swapped, other.value(subject)) and difference.same(
            own, side.value(subject)
        )

    def _settle_order(self) -> None:
        """Another compiler also has other macros, and treats what is undefined in its own way."""
        if self._order and not self.confirmed:
            self._sanitize()
            home, away = self.sides
            if home.profile.compiler == away.profile.compiler and not self._undefined:
                self.confirmed = self.confirmed or self._order

    def causes(self, everywhere: Sequence[Side]) -> list[Cause]:
        home, away = self.sides
        options = [f"--arch={home.name}", f"--arch={away.name}", "--explain"]
        options += (
            ["--no-goldens"]
            if home.recorder.request.no_goldens and home.recorder.work.has_goldens
            else []
        )
        test = self.difference.subject.test
        replay = command_line("run-matrix", home.recorder, test, *options)
        if self.confirmed:
            factor, why = self.confirmed
            # What the experiment on libm switches off is its dispatch, so that is both at once.
            factors = [factor, "simd"] if factor == "libm" else [factor]
            return [cause(each, CONFIRMED, why, replay) for each in factors]
        order = (
            [(self._order[0], f"{self._order[1]} Compilers differ in more, too.")]
            if self._order
            else []
        )
        suspects = self._specific or [
            *order,
            *signatures.hinted(self.difference),
            *self._moved,
            *signatures.rounding(self.difference),
        ]
        suspects = [*suspects, *self._circumstances(everywhere, bool(suspects))]
        suspects += self._undefined
        evidence: dict[str, str] = {}
        for factor, why in suspects or [(UNKNOWN, self._nothing_fits())]:
            evidence.setdefault(factor, why)
        return [cause(factor, SUSPECTED, why, replay) for factor, why in evidence.items()]

    def _circumstances(self, everywhere: Sequence[Side], suspected: bool) -> Iterator[Suspicion]:
        """What the choice of targets suggests."""
        home, away = self.sides
        subject, ours = self.difference.subject, self.difference.values[0]
        if home.arch == away.arch and home.recording.emulated != away.recording.emulated:
            yield "emulator", f"Both are {home.arch}, and only one is emulated."
        if suspected:
            return
        witnesses = [
            side
            for side in everywhere
            if side.arch not in (home.arch, *signatures.BIG_ENDIAN)
            and self.difference.same(side.value(subject), ours)
        ]
        if witnesses and away.arch in signatures.BIG_ENDIAN:
            evidence = (
                f"{away.name} is big-endian, and {witnesses[0].name} agrees with {home.name}."
            )
            yield "byte-order", evidence
        elif away.arch in signatures.BIG_ENDIAN and len(everywhere) == 2 and not self._undefined:
            yield (
                "byte-order",
                f"{away.name} is big-endian, and nothing else fits. Add ppc64le to tell.",
            )
        if "library-version" not in self._tested and (versions := skew(home, away)):
            yield (
                "library-version",
                f"Versions differ, and can't be made alike: {'; '.join(versions)}.",
            )

    def _nothing_fits(self) -> str:
        home, away = self.sides
        return (
            f"It is steady on {home.name} and on {away.name}, no experiment brought the two "
            "together, and the difference has no known signature."
        )
