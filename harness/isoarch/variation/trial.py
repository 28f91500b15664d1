"""Running something again: the conditions that go in, and the observations that come out.

`Recorder.again` carries a trial out. Repeats, shakes and experiments all go through it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from isoarch.provision.languages.base import Switch
from isoarch.record.probes import TraceProbe
from isoarch.record.recording import NotVaried, Run
from isoarch.record.variation import Observed, Variation
from isoarch.targets.profile import Profile
from isoarch.targets.target import Conditions
from isoarch.variation.factors import FACTORS, IN_A_HELD_BUILD
from isoarch.variation.factors.base import Context, Factor
from isoarch.variation.factors.memory import ADDRESSES
from isoarch.variation.preload import Preloader
from isoarch.wording import listed

Runs = Mapping[str, Run]


@dataclass(frozen=True)
class Alteration:
    """A change to the target itself."""

    words: str = ""
    """What was done, as in "x86_64, built with -mfma"."""
    cflags: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    compiler: str = ""
    libraries: tuple[tuple[str, ...], ...] | None = None
    """A profile's packages, requirements and pins."""
    command_cpu: str = ""
    switches: tuple[Switch, ...] = ()
    build_env: tuple[tuple[str, str], ...] = ()
    """Unlike `env`, these reach the build too, so each new set of them means a new build."""
    shims: tuple[str, ...] = ()
    """Libraries to preload, before those that vary the factors."""

    def __add__(self, other: Alteration) -> Alteration:
        return Alteration(
            " and ".join(filter(None, [self.words, other.words])),
            self.cflags + other.cflags,
            self.env + other.env,
            other.compiler or self.compiler,
            other.libraries or self.libraries,
            other.command_cpu or self.command_cpu,
            self.switches + other.switches,
            self.build_env + other.build_env,
            self.shims + other.shims,
        )

    def applied_to(self, profile: Profile) -> Profile:
        packages, requirements, pins = self.libraries or profile.libraries
        return dataclasses.replace(
            profile,
            cflags=profile.cflags + self.cflags,
            env=profile.env | {each.variable: "1" for each in self.switches} | dict(self.build_env),
            compiler=self.compiler or profile.compiler,
            command_cpu=self.command_cpu or profile.command_cpu,
            packages=packages,
            requirements=requirements,
            pins=pins,
        )


@dataclass(frozen=True)
class Trial:
    """One session."""

    steps: tuple[str, ...]
    """The tests, in order. A file among them is only imported."""
    levels: Mapping[Factor, int] = field(default_factory=dict)
    held: bool = False
    """Hold still what would change by itself, so that only `levels` can make a difference."""
    alone: float = 0.0
    """Seconds to spend on running each test with none before it."""
    light: bool = False
    """Leave Python its own allocator, and scatter its objects from inside the session."""
    ordered: bool = True
    """One process runs the tests. Otherwise workers and hosts may share them out."""
    alteration: Alteration = Alteration()
    probes: Mapping[str, dict[str, TraceProbe]] = field(default_factory=dict)
    timeout: float = 0.0
    """The seconds that each step may take, in place of the request's."""

    def built_with(self, switches: Iterable[Switch]) -> Trial:
        both = (*self.alteration.switches, *switches)
        return dataclasses.replace(
            self, alteration=dataclasses.replace(self.alteration, switches=both)
        )

    def conditions(self, preloader: Preloader) -> Conditions:
        env = dict(self.alteration.env)
        if not (self.levels or self.held):
            return Conditions(env, probes=self.probes, ordered=self.ordered)
        context = Context(preloader.target, preloader.has, self.held, self.light)
        settings = [factor.vary(self.levels.get(factor, 0), context) for factor in FACTORS]
        env = {name: value for setting in settings for name, value in setting.env.items()} | env
        shims = (setting.shim for setting in settings if setting.shim)
        env |= preloader.variables([*self.alteration.shims, *shims])
        moved, heap = any(s.moved for s in settings), max(s.heap for s in settings)
        still = self.held and not self.levels.get(ADDRESSES)
        variation = Variation(self.held, moved, heap, self.alone)
        return Conditions(env, variation, self.probes, moved, still, self.ordered)


@dataclass(frozen=True)
class Observation:
    runs: Runs
    """One that did not run is `not-run`, or with `alone` is left out."""
    seen: Observed


def not_varied(
    factors: Iterable[Factor], seen: Observed, obstacles: Mapping[str, str]
) -> list[NotVaried]:
    """Each that was not varied in full. `obstacles` says why a shim could not be built."""
    found = []
    for factor in (factor for factor in factors if factor.checks):
        lacking = obstacles.get(factor.shim, "the library that varies it had no effect")
        whys = (each.otherwise.format(lacking) for each in factor.checks if not each.passes(seen))
        if why := next(whys, out_of_reach(factor, seen)):
            found.append(NotVaried(factor.name, why))
    return found


def out_of_reach(factor: Factor, seen: Observed) -> str:
    """Which programs it could not be varied in, if any."""
    static = {*seen.static, *seen.held}
    if factor in IN_A_HELD_BUILD:
        static -= {*seen.held}
    whys = {
        "is linked statically, or is not the target's": static if factor.shim else (),
        "has an allocator of its own": seen.own_allocator if factor.in_the_heap else [],
    }
    return "; ".join(f"not in {listed(sorted({*n}))}, which {why}" for why, n in whys.items() if n)
