"""Finds the first pass whose output differs between two runs of a compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from isoarch.comparison.around import compare_around, compare_text_lines, joined
from isoarch.comparison.graphs import compare_documents, gravest
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.result import Change, Comparison, Operation
from isoarch.comparison.selection import only_function
from isoarch.errors import InputError, NoGraph
from isoarch.ir.document import TextLine
from isoarch.readers import read
from isoarch.readers.around import without_graphs
from isoarch.readers.llvm.debugging import debug_level, without_debug_information
from isoarch.readers.passes import INPUT, PassDump, dumps_in_folder, functions_in, split_log
from isoarch.readers.symbols import NoSuchFunction, is_called
from isoarch.record.values import Check
from isoarch.verdict import Verdict

Dumps = bytes | Mapping[str, bytes]
"""A log, or a folder's files by their names."""

# Equal dumps are read only if they might hide something.
_MAY_HIDE = re.compile(rb"\.\.\.[}>]|dense_resource|elided|metadata\[|callback")
_SAME = Comparison(Verdict.IDENTICAL)


class _Found(NamedTuple):
    graphs: Comparison
    text: Comparison


class _Pair(NamedTuple):
    """The two runs' dumps after one pass."""

    old: PassDump
    new: PassDump
    rules: Check

    def quickly(self) -> _Found:
        """Lines are counted from the dump's own start, or a long log would take quadratic time."""
        try:
            return self._compare(self.old.text, self.new.text)
        except InputError:
            return self.for_a_report()

    def for_a_report(self) -> _Found:
        return self._compare(self.old.data(), self.new.data())

    def _compare(self, ours: bytes, theirs: bytes) -> _Found:
        old, new, rules = self
        try:
            a = read(ours, old.origin, external_files=False)
            b = read(theirs, new.origin, external_files=False)
        except NoGraph:
            if not old.in_log:
                return _Found(compare_lines(ours, theirs), _SAME)
            # Such as machine code.
            lines = without_graphs(ours), without_graphs(theirs)
            return _Found(compare_text_lines(*lines, (old.origin, new.origin), titles=False), _SAME)
        if rules.function:
            # A loop is printed without its function.
            with suppress(NoSuchFunction):
                a, b = only_function(a, b, rules.function)
        with_text = not rules.graphs_only
        graphs = compare_documents(a, b, ignore_hidden=rules.ignore_hidden, with_text=with_text)
        titles = rules.titles and not old.in_log
        return _Found(graphs, compare_around(a, b, titles=titles) if with_text else _SAME)


def first_pass(
    a: Dumps, b: Dumps, *, level: str = "reordered", origins: tuple[str, str] = ("a", "b")
) -> Comparison | None:
    """The first pass whose outputs visibly differ by more than `level`.

    None if there is none, which includes input that holds no dumps of passes. A damaged dump
    raises `InputError`.
    """
    found = compare_passes(a, b, Check(level, ignore_hidden=True, graphs_only=True), origins)
    return None if found.first_pass is None else found


def compare_passes(a: Dumps, b: Dumps, rules: Check, origins: tuple[str, str]) -> Comparison:
    """The first pass that differs, and how; or else the gravest of all else that differs.

    Other text is blamed on no pass, or a line of timings would hide the pass that matters.
    """
    (our_head, ours), (their_head, theirs) = _dumps(a, origins[0]), _dumps(b, origins[1])
    if rules.function:
        ours, theirs = _of_function(ours, theirs, rules.function)
        rules = replace(rules, graphs_only=True)
    if any(levels := {debug_level([dump.text for dump in side]) for side in (ours, theirs)}):
        bare = partial(without_debug_information, on_both_sides=len(levels) == 1)
        ours, theirs = ([replace(d, text=bare(d.text)) for d in side] for side in (ours, theirs))
    text = _SAME
    if our_head != their_head and not rules.graphs_only:
        heads = without_graphs(our_head), without_graphs(their_head)
        text = compare_text_lines(*heads, origins, titles=rules.titles)
    # If each side has one dump, they are compared even if they follow different passes.
    lone = len(ours) == len(theirs) == 1
    firsts: dict[Verdict, _Pair] = {}
    for index, (old, new) in enumerate(zip_longest(ours, theirs)):
        if old is None or new is None or (old.step != new.step and not lone):
            return _other_passes(ours[index:], theirs[index:])
        if text.verdict is Verdict.IDENTICAL and old.options != new.options and not lone:
            text = text if rules.graphs_only else _other_options(old, new)
        # Only the last dump can be cut short.
        equal = old.heading == new.heading and _filled(old.text) == _filled(new.text)
        if equal and index + 1 < len(ours) and not _MAY_HIDE.search(old.text):
            continue
        pair = _Pair(old, new, rules)
        found = pair.quickly()
        if found.graphs.verdict is Verdict.UNDECIDED and not rules.ignore_hidden:
            visible = pair._replace(rules=replace(rules, ignore_hidden=True))
            if not (seen := visible.quickly()).graphs.verdict.within(rules.level):
                pair, found = visible, seen
        verdict = found.graphs.verdict
        if verdict is Verdict.IDENTICAL and old.heading != new.heading and not lone:
            verdict = Verdict.RENAMED
        if verdict is not Verdict.UNDECIDED and not verdict.within(rules.level):
            lines = [_blame(old.name), f"dump {index + 1:,} of {len(ours):,}: {old.heading}"]
            if moved := firsts.get(Verdict.REORDERED):
                lines.append(f"the order of operations already differs after {moved.old.name}")
            return replace(_reported(pair, verdict, lines), first_pass=old.name)
        firsts.setdefault(verdict, pair)
        if text.verdict is Verdict.IDENTICAL and found.text.verdict is Verdict.DIFFERENT:
            text = pair.for_a_report().text
        elif found.text.warnings and not text.warnings:
            text = replace(text, warnings=found.text.warnings)
    if not firsts:
        return joined(_SAME, text)
    pair = firsts[verdict := gravest(firsts)]
    lines = [] if verdict is Verdict.IDENTICAL else [f"first in the dump {pair.old.heading}"]
    return joined(_reported(pair, verdict, lines), text)


def _reported(pair: _Pair, verdict: Verdict, lines: Sequence[str]) -> Comparison:
    found = pair.for_a_report().graphs
    return replace(found, verdict=verdict, explanation=(*lines, *found.explanation))


def _dumps(dumps: Dumps, origin: str) -> tuple[bytes, list[PassDump]]:
    if isinstance(dumps, bytes):
        return split_log(dumps, origin)
    return b"", dumps_in_folder(dumps, origin)


def _filled(text: bytes) -> list[bytes]:
    return [line for line in text.split(b"\n") if line]


def _of_function(
    ours: list[PassDump], theirs: list[PassDump], name: str
) -> tuple[list[PassDump], list[PassDump]]:
    sides = [list(zip(side, functions_in(side), strict=True)) for side in (ours, theirs)]
    symbols = {symbol for side in sides for _, defined in side for symbol in defined}
    if not (wanted := {symbol for symbol in symbols if is_called(symbol, name)}):
        raise NoSuchFunction(name, symbols)
    old, new = ([dump for dump, defined in side if defined & wanted] for side in sides)
    return old, new


def _blame(name: str) -> str:
    if name == INPUT:
        return "the input differs, before any pass"
    return f"the first pass whose output differs is {name}"


def _other_options(old: PassDump, new: PassDump) -> Comparison:
    ours, theirs = ([TextLine(dump.lines_above + 1, 0, dump.heading)] for dump in (old, new))
    return compare_text_lines(ours, theirs, (old.origin, new.origin), titles=False)


def _other_passes(ours: Sequence[PassDump], theirs: Sequence[PassDump]) -> Comparison:
    """One run has a dump that the other lacks: a pass ran, or changed something, only there."""
    is_ours = not theirs or (bool(ours) and [d.step for d in theirs[1:2]] != [ours[0].step])
    extra = ours[0] if is_ours else theirs[0]
    side = Operation(extra.lines_above + 1, extra.heading, None)
    name = extra.before or extra.name
    lines = (_blame(name), f"only {extra.origin} has the dump {extra.heading}")
    change = Change(side, None) if is_ours else Change(None, side)
    return Comparison(Verdict.DIFFERENT, (change,), (), lines, name)
