"""Finds the first pass whose output differs between two runs of a compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from isoarch.comparison.graphs import compare_documents, gravest
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.result import Change, Comparison, FirstPass, Operation
from isoarch.errors import NoGraph
from isoarch.readers import read
from isoarch.readers.passes import INPUT, PassDump, dumps_in_folder, dumps_in_log
from isoarch.verdict import Verdict

Dumps = bytes | Mapping[str, bytes]
"""A log, or a folder's files by their names."""

# Equal dumps are read only if they might hide something.
_MAY_HIDE = re.compile(rb"\.\.\.[}>]|dense_resource|elided|metadata\[|callback")


def first_pass(
    a: Dumps, b: Dumps, *, level: str = "reordered", origins: tuple[str, str] = ("a", "b")
) -> FirstPass | None:
    """The first pass whose outputs visibly differ by more than `level`.

    None if there is none, which includes input that holds no dumps of passes. A damaged dump
    raises `InputError`.
    """
    name, comparison = compare_passes(a, b, level=level, origins=origins, ignore_hidden=True)
    return None if name is None else FirstPass(name, comparison)


def compare_passes(
    a: Dumps, b: Dumps, *, level: str, origins: tuple[str, str], ignore_hidden: bool
) -> tuple[str | None, Comparison]:
    """The first pass that differs, and how; or None, and the gravest of the milder comparisons."""
    ours, theirs = _dumps(a, origins[0]), _dumps(b, origins[1])
    milder: list[tuple[PassDump, Comparison]] = []
    for index, (old, new) in enumerate(zip_longest(ours, theirs)):
        # Two lone dumps are compared whichever passes they came after.
        lone = len(ours) == len(theirs) == 1
        if old is None or new is None or (old.name != new.name and not lone):
            return _other_passes(ours[index:], theirs[index:])
        # Only the last dump can be cut short.
        if old.text == new.text and index + 1 < len(ours) and not _MAY_HIDE.search(old.text):
            continue
        found = _compare(old, new, ignore_hidden)
        if found.verdict is Verdict.UNDECIDED and not ignore_hidden:
            visible = _compare(old, new, True)
            found = found if visible.verdict.within(level) else visible
        if found.verdict is not Verdict.UNDECIDED and not found.verdict.within(level):
            lines = [_blame(old), f"dump {index + 1:,} of {len(ours):,}: {old.heading}"]
            moved = [dump for dump, each in milder if each.verdict is Verdict.REORDERED]
            lines += [f"the order of operations already differs after {d.name}" for d in moved[:1]]
            return old.name, replace(found, explanation=(*lines, *found.explanation))
        milder.append((old, found))
    if not milder:
        return None, Comparison(Verdict.IDENTICAL)
    verdict = gravest(each.verdict for _, each in milder)
    dump, found = next(pair for pair in milder if pair[1].verdict is verdict)
    where = () if verdict is Verdict.IDENTICAL else (f"first in the dump {dump.heading}",)
    return None, replace(found, explanation=(*where, *found.explanation))


def _dumps(dumps: Dumps, origin: str) -> list[PassDump]:
    return (
        dumps_in_log(dumps, origin) if isinstance(dumps, bytes) else dumps_in_folder(dumps, origin)
    )


def _blame(dump: PassDump) -> str:
    if dump.name == INPUT:
        return "the input differs, before any pass"
    return f"the first pass whose output differs is {dump.name}"


def _compare(old: PassDump, new: PassDump, ignore_hidden: bool) -> Comparison:
    try:
        a, b = (read(dump.data(), dump.origin, external_files=False) for dump in (old, new))
    except NoGraph:
        # Such as machine code. Both get the same blank lines above, which must not differ.
        return compare_lines(old.data(), replace(new, lines_above=old.lines_above).data())
    return compare_documents(a, b, ignore_hidden=ignore_hidden)


def _other_passes(ours: Sequence[PassDump], theirs: Sequence[PassDump]) -> tuple[str, Comparison]:
    """One run has a dump that the other lacks: a pass ran, or changed something, only there."""
    is_ours = not theirs or (bool(ours) and [d.name for d in theirs[1:2]] != [ours[0].name])
    extra = ours[0] if is_ours else theirs[0]
    side = Operation(extra.lines_above + 1, extra.heading, None)
    lines = (_blame(extra), f"only {extra.origin} has the dump {extra.heading}")
    change = Change(side, None) if is_ours else Change(None, side)
    return extra.name, Comparison(Verdict.DIFFERENT, (change,), (), lines)
