"""Compares two files of assembly or PTX, in which source locations don't count."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from isoarch.comparison.diff.explanation import function_lines, shown_name
from isoarch.comparison.lines import MAX_CHANGES
from isoarch.comparison.listings import Entry, Hunk, changes_in, hunk_lines, hunks
from isoarch.comparison.result import Comparison, Operation
from isoarch.readers.assembly import Line, read_assembly
from isoarch.readers.assembly_symbols import data_used
from isoarch.readers.symbols import NoSuchFunction, is_called
from isoarch.verdict import Verdict
from isoarch.wording import counted

_NUMBERED = re.compile(
    r"(?:\.L|\$L__)(?:[A-Za-z_]*+)\d[\d_]*+\b|\bBB\d++_\d++|\bGCC_except_table\d++"
    r"|\.L\.str(?:\.\d++)?\b"
)
_REMARK = re.compile(r": (?:#|//|@) @[\w.]++$")
_LOCATIONS = "only source locations, debug information or white space differ"


def compare_assembly(a: bytes, b: bytes, function: str = "") -> Comparison:
    """`identical` or `different`."""
    if a == b and not function:
        return Comparison(Verdict.IDENTICAL)
    ours, theirs = read_assembly(a), read_assembly(b)
    if function:
        symbols = {line.symbol for line in (*ours, *theirs)}
        if not (wanted := {symbol for symbol in symbols if is_called(symbol, function)}):
            raise NoSuchFunction(function, symbols)
        ours, theirs = _with_their_data(ours, wanted), _with_their_data(theirs, wanted)
    if [line.key for line in ours] == [line.key for line in theirs]:
        return Comparison(Verdict.IDENTICAL, explanation=() if function else (_LOCATIONS,))
    old, new = _by_symbol(ours), _by_symbol(theirs)
    summaries: dict[str, str] = {}
    found: list[Hunk] = []
    for symbol in sorted({**new, **old}, key=lambda s: (not s, s not in old or s not in new)):
        where = f"in {shown_name(symbol)}" if symbol else ""
        own = hunks(where, *(_entries(_numbered_afresh(s.get(symbol, []))) for s in (old, new)))
        found += own
        if own and symbol:
            lone = "added" if symbol not in old else "removed" if symbol not in new else ""
            summaries[symbol] = lone or f"differs in {counted(len(changes_in(own)), 'line')}"
    # If no symbol differs by itself, their order or their labels' numbers do.
    found = found or hunks("", _entries(ours), _entries(theirs))
    lines = (*function_lines(summaries), *hunk_lines(found))
    return Comparison(Verdict.DIFFERENT, tuple(changes_in(found)[:MAX_CHANGES]), (), lines)


def _with_their_data(lines: Sequence[Line], symbols: set[str]) -> list[Line]:
    own = [at for at, line in enumerate(lines) if line.symbol in symbols]
    data = [lines[at] for at in data_used([line.key for line in lines], own)]
    owner = lines[own[0]].symbol if own else ""
    # The comment beside a label repeats its number.
    data = [line._replace(symbol=owner, key=_REMARK.sub(":", line.key)) for line in data]
    return _numbered_afresh([*(lines[at] for at in own), *data])


def _by_symbol(lines: Sequence[Line]) -> dict[str, list[Line]]:
    grouped = defaultdict(list)
    for line in lines:
        grouped[line.symbol].append(line)
    return dict(grouped)


def _numbered_afresh(lines: Sequence[Line]) -> list[Line]:
    """Renumber the labels that these lines define, since compilers count across the file."""
    own = (line.key.partition(":")[0] for line in lines if ":" in line.key)
    numbers = {label: f"label {n}" for n, label in enumerate(filter(_NUMBERED.fullmatch, own))}

    def renamed(match: re.Match[str]) -> str:
        return numbers.get(match[0]) or numbers.get(f".L{match[0]}") or match[0]

    return [line._replace(key=_NUMBERED.sub(renamed, line.key)) for line in lines]


def _entries(lines: Sequence[Line]) -> list[Entry]:
    return [
        Entry(key, Operation(number, text, None, symbol or None), f"line {number}")
        for number, text, symbol, key in lines
    ]
