"""One value at one site: record it, or look it up and perhaps put the donor's in its place."""

from __future__ import annotations

import collections
import contextlib
import marshal
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from isoarch.session.probes import callees, contrast, mending, trees
from isoarch.session.probes.plan import ALLOWANCE, ORIGIN, SPENT, Origin, Plan, Site, append, note
from isoarch.session.probes.table import Table
from isoarch.session.probes.trees import Encoder, Tree, tag

_ADDRESS_BITS = (1 << 47) - 16
_LOADS = re.compile("load|read|from_?file|memmap")
_ASTRAY, _listdir = "astray", os.listdir


class Event(NamedTuple):
    site: Site
    what: Any
    """The function that is called, or a word."""
    inputs: tuple[Tree, ...]
    hides: bool
    given: tuple[Any, ...]


class Events:
    def __init__(self, plan: Plan, folder: str, is_own: Callable[[str], bool]) -> None:
        self._plan, self._folder, self._is_own = plan, folder, is_own
        self._table = Table(folder, plan.donor)
        self._left: dict[Site, int] = {}
        self._told: set[tuple[Site, bool]] = set()
        self._astray = False
        """Whether a difference was let through, or may have been."""
        self.quiet = _Quiet(plan)
        self.live = _Live(plan, self._spent)

    def begin(self, site: Site, what: Any, given: tuple[Any, ...]) -> Event | None:
        """Before the call, which may change its inputs."""
        encoder = self._encoder(given=True)
        try:
            inputs = tuple(map(encoder.tree, given))
        except Exception:
            return None
        finally:
            self._charge(site, encoder.work + 4)
        return Event(site, what, inputs, encoder.hides, given)

    def settle(self, event: Event | None, value: Any, in_place: bool = False) -> Any:
        """The value that the program continues with. An error in a probe leaves it unchanged."""
        if event is None:
            return value
        encoder = self._encoder(given=False)
        try:
            return self._settle(event, value, encoder.tree(value), in_place)
        except Exception:
            return value
        finally:
            self._charge(event.site, encoder.work)

    def order(self, site: Site, items: Any) -> list[Any] | None:
        """The order in which to go through a set, if not its own."""
        if len(items) < 2:
            return None
        own = trees.members(items)
        if not (event := self.begin(site, callees.SET, (items,))):
            return None
        event = event._replace(hides=False)
        if self._plan.addresses and self._plan.chosen is None:
            self._compare_hashes(event, own)
        found = self.settle(event, list(own))
        return None if all(a is b for a, b in zip(own, found, strict=False)) else found

    def _compare_hashes(self, event: Event, items: list[Any]) -> None:
        """A set whose hashes follow addresses may have the donor's order by chance."""
        with contextlib.suppress(Exception):
            key = trees.digest(marshal.dumps((event.site, event.inputs), 2))
            hashes = sum(map(hash, items))
            if not self._plan.donor:
                self._table.record(key, hashes, self._plan.allowance)
            elif (found := self._table.look_up(key, hashes)) and found[0] != hashes:
                self._tell(event, None, None, put=True)

    def _encoder(self, *, given: bool) -> Encoder:
        return Encoder(self._is_own, self._plan.between_targets, given)

    def _charge(self, site: Site, work: int) -> None:
        left = self._left[site] = self._left.get(site, self._plan.allowance) - work
        if left < 0 or self._table.is_full:
            self._spent(site)

    def _spent(self, site: Site) -> None:
        self.quiet[site] = True
        self._stray()
        note(self._folder, SPENT, site)

    def _stray(self) -> None:
        if not self._astray:
            self._astray = True
            append(f"{self._folder}/{_ASTRAY}{os.getpid()}", b"")

    def _is_doubtful(self, event: Event) -> bool:
        """Whether an earlier difference may have reached it other than through its inputs."""
        if event.what is id or event.what is hash or self._plan.chosen is not None:
            return False
        if self._astray and (event.hides or _LOADS.search(callees.names(event.what)[0])):
            return True
        strays = {name for name in _listdir(self._folder) if name.startswith(_ASTRAY)}
        return bool(strays - {f"{_ASTRAY}{os.getpid()}"})

    def _settle(self, event: Event, value: Any, mine: Tree, in_place: bool) -> Any:
        plan, site, line = self._plan, event.site, event.site[:2]
        stage = ""
        if plan.test:
            test, _, stage = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")
            if test not in ("", plan.test):
                return value
        key = trees.digest(marshal.dumps((site, stage, event.what is callees.SET, event.inputs), 2))
        if not plan.donor:
            if not self._table.record(key, mine, plan.allowance):
                self._charge(site, plan.allowance)
            return value
        if not (found := self._table.look_up(key, mine)):
            self._stray()
            return value
        if line in plan.contrary:
            return self._mended(event, value, mine, _opposite(event, found[0]), in_place)
        if (theirs := found[0]) is mine:
            if plan.addresses and plan.chosen is None and any(each is id for each in event.given):
                self._tell(event, mine, mine, put=True)
            return value
        put = plan.chosen is not None or self._is_safe(event, mine, theirs)
        try:
            value = self._mended(event, value, mine, theirs, in_place) if put else value
        except Exception:
            put = False
        self._tell(event, mine, theirs, put)
        if not put:
            self._stray()
        return value

    def _mended(self, event: Event, value: Any, mine: Tree, theirs: Tree, in_place: bool) -> Any:
        if event.what in (min, max) and tag(theirs) == "object":
            items = trees.members(event.given[1]) if len(event.given) == 3 else []
            return items[
                [each[:3] for each in self._encoder(given=False).items(items)].index(theirs)
            ]
        return mending.mended(value, mine, theirs, in_place)

    def _is_safe(self, event: Event, mine: Tree, theirs: Tree) -> bool:
        """An id may key a table that other lines fill, and the donor's file may be gone."""
        if event.what is id or event.what is hash or self._is_doubtful(event):
            return False
        paths = [mending.spelled(t) if tag(t) == "spelled" else t for t in (mine, theirs)]
        if not all(isinstance(each, str | os.PathLike) and "/" in str(each) for each in paths):
            return True
        return os.path.exists(paths[1]) or not os.path.exists(paths[0])

    def _tell(self, event: Event, mine: Tree, theirs: Tree, put: bool) -> None:
        if (told := (event.site, mine is theirs)) in self._told:
            return
        self._told.add(told)
        name, inside = (event.what, "") if type(event.what) is str else callees.names(event.what)
        factor = ""
        if self._plan.between_targets:
            factor = contrast.factor_of(name, inside.partition(".")[0], event.inputs, mine, theirs)
        texts = ("", "") if mine is theirs else contrast.contrast(mine, theirs)
        doubtful = not put and self._is_doubtful(event)
        note(self._folder, ORIGIN, *Origin(event.site, name, inside, *texts, factor, put, doubtful))


class _Quiet(dict[Site, bool]):
    """The sites that are left alone."""

    def __init__(self, plan: Plan) -> None:
        lines = plan.watched if plan.chosen is None else (*plan.chosen, *plan.contrary)
        self._watched = None if lines is None else set(lines)

    def __missing__(self, site: Site) -> bool:
        quiet = self[site] = self._watched is not None and site[:2] not in self._watched
        return quiet


class _Live(dict[str, bool]):
    """Whether a statement is still to run with its probes."""

    def __init__(self, plan: Plan, spent: Callable[[Site], None]) -> None:
        self._plan, self._spent = plan, spent
        self._counts = collections.Counter[str]()

    def __missing__(self, span: str) -> bool:
        self._counts[span] += 1
        if (count := self._counts[span]) in (ALLOWANCE, self._plan.allowance):
            first, last, file = span.split(" ", 2)
            lines = [(file, number) for number in range(int(first), int(last) + 1)]
            watched = self._plan.watched
            lines = [line for line in lines if watched is None or line in watched]
            if not lines or count >= self._plan.allowance:
                self[span] = False
                for line in lines:
                    self._spent((*line, "", 0))
        return True


def _opposite(event: Event, tree: Tree) -> Tree:
    if tag(tree) == "list":
        return ("list", tree[1][::-1])
    if type(tree) is int:
        return tree ^ _ADDRESS_BITS
    if event.what in (min, max) and tag(event.inputs[1]) in ("list", "tuple", "set"):
        return next(each[:3] for each in event.inputs[1][1] if each[:3] != tree)
    raise mending.Unknown
