"""Says where two objects, executables, archives or files of bitcode differ.

Their bytes decide the verdict: all of them, or those of one function and of what it may use.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from isoarch.comparison.diff.explanation import MAX_FUNCTIONS, clipped, shown_name
from isoarch.comparison.graphs import compare_documents, gravest
from isoarch.comparison.lines import MAX_CHANGES
from isoarch.comparison.listings import Entry, Hunk, changes_in, hunk_lines, hunks
from isoarch.comparison.result import Change, Comparison, Operation
from isoarch.comparison.selection import only_function
from isoarch.comparison.values.binary import compare_bytes
from isoarch.comparison.values.text import first_difference
from isoarch.readers import read
from isoarch.readers.symbols import NoSuchFunction, demangled, is_called, is_rust
from isoarch.verdict import Verdict
from isoarch.wording import counted

if TYPE_CHECKING:
    from isoarch.readers.binaries.elf import Elf, Key, Piece
    from isoarch.readers.binaries.instructions import Row

    _Pair = tuple[Key, Piece | None, Piece | None]

MAX_LISTED = 1 << 20
"""How many bytes of a file are turned into instructions and strings. The rest is only named."""
_WINDOW = 1 << 16
"""A longer piece is listed only from just before its first difference."""
_BEFORE = 256
_HASH = re.compile(r"(?<![a-z0-9])(?=[a-z]*+\d)[a-z0-9]{13,}+")
_HANDLERS, _ADDRESSES = (".gcc_except", ".ARM.extab"), (".toc", ".got")
_FACTS = 5
"""The rank of headers and tables of symbols, after every `Role`."""


@dataclass
class _Account:
    function: str
    heads: list[tuple[int, str]] = field(default_factory=list)
    """A line for each thing that differs, with its rank."""
    hunks: list[tuple[int, Hunk]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    """Those of bitcode, which `notes` explain."""
    moved: int = 0
    tables: dict[str, None] = field(default_factory=dict)
    symbols: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    budget: int = MAX_LISTED
    verdicts: list[Verdict] = field(default_factory=list)
    """Under `--function`, one for each member that defines it, or can't be read."""


def is_binary(data: bytes) -> bool:
    """Whether it starts as an object, an executable, an archive or bitcode does."""
    return _explainer(data) is not None


def compare_binaries(a: bytes, b: bytes, function: str = "") -> Comparison:
    account = _Account(function)
    if a != b or function:
        _explain(a, b, "", account)
    if function and not any(is_called(symbol, function) for symbol in account.symbols):
        raise NoSuchFunction(function, account.symbols)
    if a == b:
        return Comparison(Verdict.IDENTICAL)
    if function and (verdict := gravest(account.verdicts)).within(Verdict.RENAMED):
        return Comparison(verdict)
    lines = [clipped(line) for _, line in sorted(account.heads, key=lambda head: head[0])]
    if len(lines) > MAX_FUNCTIONS:
        lines[MAX_FUNCTIONS:] = [f"… and {len(lines) - MAX_FUNCTIONS:,} more"]
    if account.moved:
        lines.append(f"only addresses or padding differ in {counted(account.moved, 'place')}")
    if account.tables:
        lines.append(clipped(f"these tables differ: {', '.join(account.tables)}"))
    found = [hunk for _, hunk in sorted(account.hunks, key=lambda pair: pair[0])]
    lines += [*account.notes, *hunk_lines(found)]
    changes = (*account.changes, *changes_in(found))[:MAX_CHANGES]
    if function and not changes:
        lines.append(
            f"no instruction of {clipped(function)} differs, but its addresses or data may"
        )
    elif not changes:
        plain = compare_bytes(a, b)
        lines += [plain.summary, *plain.detail]
    return Comparison(
        Verdict.DIFFERENT, changes, tuple(dict.fromkeys(account.warnings)), tuple(lines)
    )


def _explainer(data: bytes) -> Callable[[bytes, bytes, str, _Account], None] | None:
    if data.startswith(b"\x7fELF"):
        return _objects
    if data.startswith(b"!<arch>\n"):
        return _archives
    return _bitcode if data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")) else None


def _explain(a: bytes, b: bytes, member: str, account: _Account) -> None:
    """`member` is empty, or a name and a colon."""
    explainer = _explainer(a)
    try:
        if explainer and explainer is _explainer(b) and not (member and explainer is _archives):
            explainer(a, b, member, account)
            return
    except ValueError as error:
        account.warnings.append(clipped(f"{member}only bytes can be shown: {error}"))
    account.verdicts += [Verdict.DIFFERENT] * (a != b)
    if member and a != b and not account.function:
        account.heads.append((0, member + compare_bytes(a, b).summary))


def _archives(a: bytes, b: bytes, member: str, account: _Account) -> None:
    from isoarch.readers.binaries.containers import members

    ours, theirs = members(a), members(b)
    pairs = [(name, name) for name in ours if name in theirs]
    lone = [name for name in ours if name not in theirs], [n for n in theirs if n not in ours]
    # Some compilers put a hash in each member's name.
    for name in list(lone[0]):
        if other := next((n for n in lone[1] if _HASH.sub("", n) == _HASH.sub("", name)), None):
            pairs.append((name, other))
            lone[0].remove(name)
            lone[1].remove(other)
    if len(lone[0]) == len(lone[1]) == 1:
        pairs.append((lone[0].pop(), lone[1].pop()))
    for old, new in pairs:
        if account.function or ours[old].data != theirs[new].data:
            _explain(ours[old].data, theirs[new].data, f"{_HASH.sub('…', new)}: ", account)
    if account.function:
        for data in (*(ours[name].data for name in lone[0]), *(theirs[n].data for n in lone[1])):
            _explain(data, data, "a member: ", own := _Account(account.function))
            found = {symbol for symbol in own.symbols if is_called(symbol, account.function)}
            account.symbols |= found
            account.verdicts += [Verdict.DIFFERENT] * len(found)
    else:
        for names, word in zip(lone, ("removed", "added"), strict=True):
            account.heads += [(0, f"{name}: {word}") for name in names]
        listed = ([f"{name}: {each.header}" for name, each in s.items()] for s in (ours, theirs))
        _facts("the archive's list of members", listed, account)


def _bitcode(a: bytes, b: bytes, member: str, account: _Account) -> None:
    from isoarch.readers.binaries.containers import disassembled

    texts = disassembled(a), disassembled(b)
    ours, theirs = (read(text, "the bitcode", "llvm", external_files=False) for text in texts)
    if account.function:
        try:
            ours, theirs = only_function(ours, theirs, account.function)
        except NoSuchFunction:
            return
        account.symbols.add(account.function)
    found = compare_documents(ours, theirs, ignore_hidden=True)
    account.verdicts.append(found.verdict)
    account.notes += [f"{member}as llvm-dis prints it, the IR is {found.verdict}", *found.explain()]
    account.changes += [
        Change(*(s and replace(s, line=None) for s in (c.a, c.b))) for c in found.changes
    ]
    if not (found.changes or account.function):
        lines = (text.decode(errors="backslashreplace").split("\n") for text in texts)
        _facts(f"{member}names and debug information", lines, account)


def _facts(where: str, texts: Iterable[Sequence[str]], account: _Account) -> None:
    sides = ([Entry(t, Operation(None, t, None), "") for t in side] for side in texts)
    account.hunks += [(_FACTS, hunk) for hunk in hunks(f"in {where}", *sides)]


def _objects(a: bytes, b: bytes, member: str, account: _Account) -> None:
    from isoarch.readers.binaries.elf import Role, read_elf
    from isoarch.readers.binaries.instructions import can_disassemble

    ours, theirs = read_elf(a), read_elf(b)
    if ours.machine != theirs.machine:
        account.heads.append((0, f"{member}built for {ours.machine} against {theirs.machine}"))
    pairs = list(_pairs(ours, theirs))
    account.symbols.update(key.symbol for key, _, _ in pairs)
    if account.function:
        pairs = _of_function(pairs, account.function, ours.is_linked or theirs.is_linked)
        is_same = all(_are_same(key, (ours, old), (theirs, new)) for key, old, new in pairs)
        account.verdicts.append(Verdict.IDENTICAL if is_same else Verdict.DIFFERENT)
    # A piece that changed its size has surely changed, and not just moved.
    pairs.sort(key=lambda p: not (p[1] and p[2] and p[1].size != p[2].size))
    for key, old, new in pairs:
        piece = new or old
        if piece is None or (old == new and ours.machine == theirs.machine):
            continue
        if piece.role is Role.TABLE:
            account.tables[key.section] = None
            continue
        if piece.role is Role.CODE and not (can_disassemble(ours) and can_disassemble(theirs)):
            account.warnings.append("no disassembler knows this code, so it is shown as bytes")
        name = key.section
        if key.symbol:
            # With -ffunction-sections, a section is named after its symbol.
            name = f"{shown_name(key.symbol)} ({name.removesuffix(f'.{key.symbol}')})"
        name += f" after {shown_name(key.after)}" if key.after else ""
        _piece(member + name, key, (ours, old), (theirs, new), account)
    if not account.function:
        _facts(f"{member}the header and the symbols", (ours.facts, theirs.facts), account)


def _of_function(pairs: list[_Pair], function: str, is_linked: bool) -> list[_Pair]:
    """Its code, with parts such as `f.cold`; and all data, unless it is known to use none."""
    from isoarch.readers.binaries.elf import Role

    def is_own(symbol: str) -> bool:
        return is_called(symbol, function) or is_called(symbol.partition(".")[0], function)

    if not any(is_own(key.symbol) for key, _, _ in pairs):
        return []
    own = {key for key, _, _ in pairs if is_own(key.symbol) or key.section.startswith(_HANDLERS)}
    pieces = [(key, piece) for key, old, new in pairs for piece in (old, new) if piece]
    relocations = (each for key, piece in pieces if key in own for each in piece.relocations)
    if is_linked or any(each.is_private for each in relocations):
        own |= {
            k for k, piece in pieces if piece.role is Role.DATA or k.section.startswith(_ADDRESSES)
        }
    return [pair for pair in pairs if pair[0] in own]


def _are_same(key: Key, old: tuple[Elf, Piece | None], new: tuple[Elf, Piece | None]) -> bool:
    """In bytes, and in what the addresses in those bytes lead to."""
    from isoarch.readers.binaries.contents import rows
    from isoarch.readers.binaries.elf import Role

    (ours, a), (theirs, b) = old, new
    if a is None or b is None or a != b or ours.machine != theirs.machine:
        return False
    if a.role is not Role.CODE:
        return not ours.is_linked or a.address == b.address
    x, y = (
        rows(elf, piece, between_symbols=not key.symbol) for elf, piece in ((ours, a), (theirs, b))
    )
    return [(row.key, row.target) for row in x] == [(row.key, row.target) for row in y]


def _pairs(ours: Elf, theirs: Elf) -> Iterator[_Pair]:
    """By section and symbol; or by the symbol alone, and then without Rust's hash."""
    spare: dict[str, list[Key]] = {}
    for key in theirs.pieces:
        if key not in ours.pieces:
            spare.setdefault(_lasting(key.symbol), []).append(key)
    for key, piece in ours.pieces.items():
        if key in theirs.pieces:
            yield key, piece, theirs.pieces[key]
        elif key.symbol and (others := spare.get(_lasting(key.symbol))):
            yield key, piece, theirs.pieces[others.pop(0)]
        else:
            yield key, piece, None
    yield from ((key, None, theirs.pieces[key]) for keys in spare.values() for key in keys)


def _lasting(symbol: str) -> str:
    return demangled(symbol) if is_rust(symbol) else symbol


def _piece(
    name: str,
    key: Key,
    old: tuple[Elf, Piece | None],
    new: tuple[Elf, Piece | None],
    account: _Account,
) -> None:
    from isoarch.readers.binaries.contents import rows
    from isoarch.readers.binaries.elf import Role
    from isoarch.readers.binaries.instructions import can_disassemble

    pieces = [piece for _, piece in (old, new) if piece]
    role, size = pieces[-1].role, max(len(piece.data) for piece in pieces)
    lone = "" if len(pieces) == 2 else "added" if new[1] else "removed"
    if account.budget <= 0:
        account.heads.append((role, f"{name}: {lone or 'differs'}"))
        return
    # In code, the first bytes to differ are mostly addresses, far from the change.
    start, window = 0, account.budget if role is Role.CODE and size <= account.budget else _WINDOW
    if is_long := size > window:
        first = 0 if lone else first_difference(pieces[0].data, pieces[1].data)
        start = max(first - _BEFORE, 0) & -16
    account.budget -= min(size, window)
    listed = [
        rows(elf, piece.part(start, window), between_symbols=not key.symbol) if piece else []
        for elf, piece in (old, new)
    ]

    def entries(side: list[Row], with_targets: bool) -> list[Entry]:
        return [
            Entry(
                (row.key, row.target if with_targets else None),
                Operation(None, row.text, None, key.symbol or None),
                f"at +{row.offset:#x}",
            )
            for row in side
        ]

    # One new instruction moves the targets of branches, so they count only if nothing else does.
    found = hunks(f"in {name}", *(entries(side, False) for side in listed))
    if not found and key.symbol:
        found = hunks(f"in {name}", *(entries(side, True) for side in listed))
    if not (found or is_long):
        account.moved += 1
        return
    # The two windows need not end at the same place.
    found = (found[:-1] or found) if is_long else found
    is_code = role is Role.CODE and can_disassemble(new[0])
    count = counted(len(changes_in(found)), "instruction" if is_code else "place")
    summary = lone or (
        f"differs from about +{pieces[-1].offset + start:#x}" if is_long else f"differs in {count}"
    )
    account.heads.append((role, f"{name}: {summary}"))
    account.hunks += [(role + bool(lone) * _FACTS, hunk) for hunk in found]
