"""Between runs, finding the call by which a factor reaches the output of a compiled program.

The libraries that vary a factor can see who calls them. So it is varied as before, but held still
for the calls from chosen lines, until the output is that of a run in which nothing is varied.
"""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from isoarch.causes.locate.calls import CALLS, Calls
from isoarch.causes.locate.case import Case, Disturbed, Effect, End, Found
from isoarch.causes.locate.search import Needed, needed
from isoarch.causes.locate.sites import Line
from isoarch.causes.locate.stacks import Caller, Log, Symbols
from isoarch.matrix.discretion import discreet
from isoarch.matrix.recorder import Recorder
from isoarch.provision.languages.c import C
from isoarch.provision.languages.fortran import FORTRAN
from isoarch.provision.languages.rust import RUST
from isoarch.record.recording import Location
from isoarch.variation.factors.surroundings import PATH
from isoarch.variation.trial import Alteration, Runs
from isoarch.wording import counted, listed

Name = Line | str
_STILL = "ISOARCH_STILL_"
_LONGEST_VALUE = 70
_WITH_LINES = ("-g1", "-fno-optimize-sibling-calls", "-fasynchronous-unwind-tables")
_UNMERGED = ("-fno-crossjumping", "-fno-tree-tail-merge", "-fno-ipa-icf")
"""gcc would otherwise make one call of two that are alike, and give it the line of either."""
_CARGO = tuple(
    (f"CARGO_PROFILE_{profile}_{key}", value)
    for profile in ("DEV", "RELEASE")
    for key, value in (("DEBUG", "1"), ("STRIP", "false"))
)


def by_caller(case: Case) -> Found | None:
    """The project's own line."""
    answer, recorder = None, case.ends[0].recorder
    if {C, FORTRAN, RUST}.isdisjoint(recorder.sources.languages):
        return None
    for calls in _calls_of(case):
        hidden = None
        for build in _builds(recorder, calls):
            try:
                answer, hidden = _Search(case, calls, build).own_lines() or answer, None
                break
            except Disturbed as disturbed:
                hidden = hidden or Found(str(disturbed))
        if answer and answer.locations:
            break
        answer = answer or hidden
    return answer


def _builds(recorder: Recorder, calls: Calls) -> Iterator[Alteration]:
    """The best first. A program that is not built here may have line tables of its own."""
    if recorder.compiles:
        if recorder.profile.compiler == "gcc":
            yield Alteration(cflags=(*_WITH_LINES, *_UNMERGED, *calls.gcc_flags), build_env=_CARGO)
        yield Alteration(cflags=_WITH_LINES, build_env=_CARGO)
    elif RUST in recorder.sources.languages:
        yield Alteration(build_env=_CARGO)
    elif not recorder.sources.python:
        yield Alteration()


def by_library(case: Case) -> Found | None:
    """Where there is no line, the program or the library, and the function in it."""
    for calls in _calls_of(case) if not case.best else ():
        try:
            search = _Search(case, calls, Alteration(env=(("ISOARCH_STRIPPED", "1"),)))
            if found := search.libraries():
                return found
        except Disturbed:
            break
    return None


def _calls_of(case: Case) -> list[Calls]:
    still, moved = case.ends
    if not case.between_runs or case.out_of_reach():
        return []
    levels = moved.trial.levels
    return [c for c in CALLS if levels.get(c.factor) != still.trial.levels.get(c.factor)]


class _Search:
    """Raises Disturbed, or OutOfTime."""

    def __init__(self, case: Case, calls: Calls, build: Alteration) -> None:
        self._case, self._calls, self._build = case, calls, build
        self._still, self._moved = case.ends
        self._folder = case.folder / "callers"
        self._folder.mkdir(exist_ok=True)
        self._symbols = Symbols(self._folder, self._still.recorder.project.root)
        self._usual = dict(self._usual_variables())
        self._logs: dict[End, Log] = {}
        self._callers: dict[str, Caller] = {}
        self._cured: dict[frozenset[Name], Runs] = {}

    def own_lines(self) -> Found | None:
        wrapper = self._calls.wrapper
        stacks = self._stacks().items()
        found = ((key, self._symbols.own_caller(stack, wrapper)) for key, stack in stacks)
        self._callers = {key: caller for key, caller in found if caller}
        if not (shown := self._needed()):
            return None
        firsts = [self._first_at(name) for name in shown.shown]
        if not all(self._calls.only_within.search(first.inside) for first in firsts):
            return Found(f"No line is named. {self._evidence(shown, 'at', named=True)}")
        proof = self._moved, self._cured[frozenset(shown.enough)]
        return Found(self._evidence(shown, "at"), tuple(map(self._location, firsts)), proof)

    def libraries(self) -> Found | None:
        found = ((key, self._symbols.any_caller(stack)) for key, stack in self._stacks().items())
        self._callers = {key: caller for key, caller in found if caller}
        shown = self._needed()
        return shown and Found(self._evidence(shown, "in", named=True))

    def _stacks(self) -> dict[str, tuple[int, ...]]:
        for end in (self._still, self._moved):
            runs, folder = self._run(end, f"noting the callers under {end.name}")
            self._case.require_unchanged(end, runs)
            self._logs[end] = Log.read(folder / "log")
            (folder / "log").unlink(missing_ok=True)
            if not self._logs[end].stacks:
                return {}
        stacks = self._logs[self._moved].stacks | self._logs[self._still].stacks
        self._symbols.learn(stacks.values())
        return stacks

    def _needed(self) -> Needed[Name] | None:
        callers, last = self._callers.values(), self._calls.last
        names = list(dict.fromkeys(each.name for each in callers))
        likely = list(dict.fromkeys(each.name for each in callers if not last.search(each.inside)))
        if names and self._calls.factor is PATH:
            self._usual[f"{_STILL}PATHS"] = "".join(sorted(self._moved_paths(), key=len)[::-1])
        found = needed(likely, self._hold)
        return found or (needed(names, self._hold) if len(names) > len(likely) else None)

    def _hold(self, names: Sequence[Name]) -> Effect:
        held = frozenset(names)
        rows = {each.place: "-+"[each.name in held] for each in self._callers.values()}
        files = {"table": "".join(f"{place:016x}{rows[place]}\n" for place in sorted(rows))}
        orders = defaultdict(list)
        for stack, process, thread in self._logs[self._still].turns:
            if stack in self._callers and self._callers[stack].name in held:
                orders[f"{process}.order"].append(f"{thread:04x}")
        files |= {name: "".join(threads) for name, threads in orders.items()}
        where = listed([str(name) for name in names], 1)
        doing = f"holding {self._case.factor} still at {where}"
        runs, _ = self._run(self._moved, doing, files)
        if (effect := self._case.effect(self._moved, runs)) is not Effect.CURED:
            return effect
        if self._calls.by_chance:
            again, _ = self._run(self._at_another_level(), doing, files)
            if not self._case.agree(again, self._still.runs):
                return Effect.MOVED
        self._cured[held] = runs
        if len(held) <= min(map(len, self._cured)):
            self._case.best = f"It ends when {self._case.factor} is held still at {where}."
        return effect

    def _at_another_level(self) -> End:
        factor, (trial, recorder) = self._calls.factor, (self._moved.trial, self._moved.recorder)
        level = trial.levels[factor] + 1
        level += not recorder.setting(factor, level).shim
        trial = dataclasses.replace(trial, levels={**trial.levels, factor: level})
        return dataclasses.replace(self._moved, trial=trial)

    def _run(self, end: End, doing: str, files: Mapping[str, str] = {}) -> tuple[Runs, Path]:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for name, text in files.items():
            (folder / name).write_text(text)
        of = self._calls.asked_as or self._calls.factor.name
        env = {"ISOARCH_CALLERS": str(folder), "ISOARCH_CALLERS_OF": of, **self._usual}
        probes = Alteration(env=tuple(env.items()), shims=("callers", *self._calls.shims))
        return self._case.run(end, doing, self._build + probes), folder

    def _usual_variables(self) -> Iterator[tuple[str, str]]:
        """What the end that is held still has for each variable that the other end sets."""
        recorder = self._still.recorder
        usual, moved = (end.trial.conditions(recorder.preloader).env for end in self._case.ends)
        usual = {**os.environ, **recorder.target().variables(usual)}
        names = (name for name in moved if name in usual and usual[name] != moved[name])
        yield from ((_STILL + name, usual[name]) for name in names)
        yield f"{_STILL}LOCALE", usual.get("LC_ALL") or usual.get("LANG") or "C"

    def _moved_paths(self) -> set[str]:
        """Two lines for each: how some path starts at the moved end, and at the other."""
        pairs = set()
        for name in {caller.name for caller in self._callers.values()}:
            moved, usual = (self._values(end, name) for end in (self._moved, self._still))
            for a, b in zip(map(Path, moved), map(Path, usual), strict=False):
                while a != b and a.name == b.name and a.name:
                    a, b = a.parent, b.parent
                if a != b:
                    pairs.add(f"{a}\n{b}\n")
        return pairs

    def _values(self, end: End, name: Name) -> list[str]:
        log = self._logs[end]
        events = log.gave or ((stack, str(thread)) for stack, _, thread in log.turns)
        stacks = {stack for stack, caller in self._callers.items() if caller.name == name}
        return [text for stack, text in events if stack in stacks]

    def _first_at(self, name: Name) -> Caller:
        there = (caller for caller in self._callers.values() if caller.name == name)
        return min(there, key=lambda caller: bool(self._calls.last.search(caller.inside)))

    def _location(self, caller: Caller) -> Location:
        assert isinstance(caller.name, Line)
        given = {end: self._values(end, caller.name) for end in self._case.ends}
        values = {}
        if all(given.values()):
            for end, own in given.items():
                text = discreet(self._calls.describe(own, given[self._case.other(end)]))
                values[end.name] = text if len(text) <= _LONGEST_VALUE else _shortened(text)
        values = values if all(values.values()) else {}
        inside = caller.inside or None
        return Location(*caller.name, caller.function, values, inside, self._calls.change)

    def _evidence(self, found: Needed[Name], at: str, named: bool = False) -> str:
        count = len(found.enough)
        where = "that line alone" if count == 1 else counted(count, "line")
        if named:
            where = listed([str(name) for name in found.enough], 3)
        each = " Each that is named must be among them." if count > 1 and not named else ""
        return (
            f"With {self._calls.what} held still {at} {where}, and varied everywhere else, the "
            f"change goes away.{each}"
        )


def _shortened(text: str) -> str:
    """A path differs as often at its end as at its start."""
    return f"{text[: _LONGEST_VALUE // 3]}...{text[-_LONGEST_VALUE * 2 // 3 :]}"
