"""Puts edits into words: the `changes` of a comparison, its lines, and its warnings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from isoarch.comparison.diff.changes import changed_places
from isoarch.comparison.diff.edits import Edit, EditKind, MatchedFunction
from isoarch.comparison.diff.expressions import Trees, associates, expression, regrouped
from isoarch.comparison.diff.matching import NONE
from isoarch.comparison.proof.flat import EXIT
from isoarch.comparison.result import Change, Operation
from isoarch.ir import Block, Effect, Node, Parts, SSAValue
from isoarch.readers.symbols import bare, shown
from isoarch.wording import counted

MAX_PLACES = 10
MAX_FUNCTIONS = 200
_WIDTH = 200
_NAME_WIDTH = 130
# In hexadecimal, in decimal, and as the eight bytes of a pointer in an MLIR or LLVM string.
_ADDRESS = re.compile(
    r"\b0x(?:0000)?[0-9a-f]{9,12}\b|\b(?:9[34]\d{12}|(?:1[2-4]|28)\d{13})\b"
    r'|(?:\\[0-9A-F]{2}|\\\\|[^\\"]){5}(?:[U-dp-~]|\\5C|\\7F|\\AA|\\FF)\\00\\00'
)


def change(edit: Edit, canonical: tuple[bool, bool] = (False, False)) -> Change:
    old, new = _operation_at(edit.a, edit.u), _operation_at(edit.b, edit.v)
    if old:
        name = edit.function() if canonical[0] else edit.a.function(edit.u)
        old = replace(old, function=name or None)
    return Change(old, new and replace(new, function=edit.b.function(edit.v) or None))


def function_lines(summaries: Mapping[str, str]) -> list[str]:
    """A line for each symbol, with what is said of it."""
    lines = [
        f"{clipped(shown(symbol), _NAME_WIDTH)}: {summary}"
        for symbol, summary in islice(summaries.items(), MAX_FUNCTIONS)
    ]
    if left := len(summaries) - len(lines):
        lines.append(f"… and {counted(left, 'more function')}")
    return lines


def shown_name(name: str) -> str:
    """A function's name as the dump spells it, unless that is mangled."""
    plain = shown(bare(name))
    return name if plain == bare(name) else clipped(plain, _NAME_WIDTH)


def operation(node: Node) -> Operation:
    return Operation(node.line or None, node.text or node.op.name, node.source)


def header(block: Block) -> Operation:
    return Operation(block.line or None, block.text or block.name or "graph", None)


def _operation_at(side: MatchedFunction, vertex: int) -> Operation | None:
    place = side.flat.places[vertex] if vertex != NONE else None
    if isinstance(place, Node):
        return operation(place)
    if isinstance(place, SSAValue):
        text = f"input {place.name} : {place.type}" if place.type else f"input {place.name}"
        return Operation(side.home(vertex).input_lines[place.index] or None, text, None)
    if place is None:
        return None
    if side.flat.labels[vertex] != EXIT:
        return header(place)
    text = place.end_text or f"return {', '.join(value.name for value in place.outputs)}"
    return Operation(place.end_line or None, text, None)


def explain(edits: Sequence[Edit], *, canonical: tuple[bool, bool], regrouping: bool) -> list[str]:
    """The first places that changed. `canonical` says which sides have no names of the user's."""
    places = _Places(edits, canonical, regrouping)
    lines = [line for place in islice(places, MAX_PLACES) for line in place]
    if left := len(edits) - len(places.done):
        lines.append(f"… and {counted(left, 'more operation')}")
    return lines


def clipped(text: str, width: int = _WIDTH) -> str:
    """Text that is safe on a terminal, on one line of bounded length."""
    text = text if len(text) <= width else text[: width - 1] + "…"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def unknown_note(edits: Sequence[Edit]) -> list[str]:
    """Names the barriers that a `different` rests on, if all that changed is order and operands."""
    involved: dict[MatchedFunction, set[int]] = {}
    for edit in edits:
        if NONE in (edit.u, edit.v) or edit.a.flat.labels[edit.u] != edit.b.flat.labels[edit.v]:
            return []
        if edit.a not in involved:
            involved[edit.a] = changed_places(edit.a, edit.b)
        involved[edit.a].add(edit.u)
    names = set()
    for side, vertices in involved.items():
        for node in (side.flat.places[vertex] for vertex in vertices):
            if isinstance(node, Node):
                regions = [b for region in node.blocks if not region.closed for b in region.walk()]
                inside = [node, *(each for block in regions for each in block.nodes)]
                names |= {n.op.name for n in inside if Effect.BARRIER in side.meanings[n].effects}
    if not names:
        return []
    listed = ", ".join(sorted(names)[:5]) + (", …" if len(names) > 5 else "")
    return [clipped(f"this rests on what isoarch doesn't know, and so never moves: {listed}")]


def address_warnings(edits: Sequence[Edit]) -> list[str]:
    for edit in edits:
        if edit.kind is not EditKind.CHANGED or NONE in (edit.u, edit.v):
            continue
        old, new = _content(edit.a, edit.u), _content(edit.b, edit.v)
        if old != new and _ADDRESS.sub("", old) == _ADDRESS.sub("", new):
            found = zip(_ADDRESS.findall(old), _ADDRESS.findall(new), strict=False)
            for x, y in (pair for pair in found if pair[0] != pair[1]):
                return [
                    f"{x} against {y} looks like a memory address, which changes from run to "
                    "run. If it is one, mask it in the text before comparing, as with re.sub."
                ]
    return []


def _content(side: MatchedFunction, vertex: int) -> str:
    flat = side.flat
    literals = [flat.labels[arg] for arg in flat.args[vertex] if flat.places[arg] is None]
    place = flat.places[vertex]
    if isinstance(place, Node):
        return " ".join([place.op.name, *place.op.types, *map("=".join, place.op.attrs), *literals])
    return " ".join([flat.labels[vertex], *literals])


class _Places:
    """Yields the lines for each place: one edit, or all those in one regrouped expression."""

    def __init__(
        self, edits: Sequence[Edit], canonical: tuple[bool, bool], regrouping: bool
    ) -> None:
        self.done: set[int] = set()
        self._edits = edits
        self._canonical = canonical
        self._regrouping = regrouping
        self._trees: dict[MatchedFunction, Trees] = {}

    def __iter__(self) -> Iterator[list[str]]:
        for index, edit in enumerate(self._edits):
            if index not in self.done:
                self.done.add(index)
                yield [clipped(line) for line in self._expressions(edit) or self._lines(edit)]

    def _lines(self, edit: Edit) -> list[str]:
        sides = change(edit)
        old, new = sides.a, sides.b
        if edit.kind is not EditKind.CHANGED and new:
            note = (
                "moved" if edit.kind is EditKind.MOVED else "moved across an effect that binds it"
            )
            return [self._where(edit), f"{note}: {new.text}"]
        lines = [f"{sign} {side.text}" for sign, side in (("-", old), ("+", new)) if side]
        # A golden's line is in another notation than the dump's, which buries a small change.
        buried = self._canonical[0] != self._canonical[1] and _same_operation(edit)
        # A dump gives only the numbers of its metadata and its groups of attributes.
        buried = buried or bool(old and new and _trimmings(edit))
        if old and new and (buried or old.text == new.text or max(map(len, lines)) > _WIDTH):
            lines += islice(_details(edit), 3)
        return [self._where(edit), *lines]

    def _where(self, edit: Edit) -> str:
        side, vertex = (edit.b, edit.v) if edit.v != NONE else (edit.a, edit.u)
        home = side.home(vertex)
        # A golden's functions have only labels.
        other = edit.b.block if side is edit.a and self._canonical[0] else side.block
        names = dict.fromkeys(b.name for b in (other if home is side.block else home, other))
        if (owner := side.definition(vertex)) and owner is side.flat.places[vertex]:
            names = dict.fromkeys(block.name for block in owner.blocks)
        sides = change(edit)
        found = [each for each in (sides.a, sides.b) if each]
        source = next((o.source for o in reversed(found) if o.source), None)
        # A golden's own line numbers would mean nothing to the user.
        placed = found[-1:] if self._canonical[0] else found
        numbers = list(dict.fromkeys(str(o.line) for o in placed if o.line))
        parts = [
            "in " + " in ".join(map(shown_name, filter(None, names))) if any(names) else "",
            f"from {source}" if source else "",
            f"{'lines' if len(numbers) > 1 else 'line'} {' and '.join(numbers)}" if numbers else "",
        ]
        return ", ".join(filter(None, parts)) or "in the graph"

    def _expressions(self, edit: Edit) -> list[str]:
        a, b = edit.a, edit.b
        if edit.kind is not EditKind.CHANGED or not (
            associates(a, edit.u) or associates(b, edit.v)
        ):
            return []
        if not self._regrouping and NONE not in (edit.u, edit.v) and _swapped(edit):
            return []
        for side in (a, b):
            if side not in self._trees:
                self._trees[side] = Trees(side)
        ours, theirs = self._trees[a], self._trees[b]
        roots = regrouped(edit, ours, theirs)
        if roots is None:
            return []
        left, right = set(ours.parts(roots[0])[0]), set(theirs.parts(roots[1])[0])
        inside = {
            index: other
            for index, other in enumerate(self._edits)
            if other.a is a and (other.u in left or other.v in right)
        }
        changed = {e.u for e in inside.values()}, {e.v for e in inside.values()}
        roots = _lowest(ours, roots[0], changed[0], theirs, roots[1], changed[1])
        old = expression(
            ours, roots[0], changed[0], b if self._canonical == (True, False) else None
        )
        new = expression(theirs, roots[1], changed[1], None)
        if old is None or new is None:
            return []
        self.done.update(inside)
        return [self._where(Edit(a, b, *roots)), f"- {old}", f"+ {new}"]


def _same_operation(edit: Edit) -> bool:
    return NONE not in (edit.u, edit.v) and edit.a.name(edit.u) == edit.b.name(edit.v)


def _swapped(edit: Edit) -> bool:
    """Whether an operation has the same operands as before."""
    ours = [edit.a.partner[arg] for arg in edit.a.flat.args[edit.u]]
    return sorted(ours) == sorted(edit.b.flat.args[edit.v])


def _lowest(
    ours: Trees, u: int, old: set[int], theirs: Trees, v: int, new: set[int]
) -> tuple[int, int]:
    """In a long sum, the smallest pair of subtrees that holds all the changes."""
    if len(theirs.parts(v)[0]) <= 8:
        return u, v
    above = set()
    for vertex in new - {NONE}:
        while vertex in theirs.inner and vertex not in above:
            above.add(vertex)
            vertex = theirs.users[vertex]
    while v not in new and u not in old:
        below = [arg for arg in theirs.side.flat.args[v] if arg in above]
        if len(below) != 1 or theirs.side.partner[below[0]] not in ours.inner:
            break
        u, v = theirs.side.partner[below[0]], below[0]
    return u, v


def _details(edit: Edit) -> Iterator[str]:
    """What differs, for two lines that are too long or too alike to show it."""
    old, new = edit.a.flat.places[edit.u], edit.b.flat.places[edit.v]
    if trimmings := _trimmings(edit):
        ours, theirs = trimmings
    elif isinstance(old, Node) and isinstance(new, Node):
        ours = {"operation": old.op.name, "type": ", ".join(old.op.types), **dict(old.op.attrs)}
        theirs = {"operation": new.op.name, "type": ", ".join(new.op.types), **dict(new.op.attrs)}
    elif isinstance(old, Block) and isinstance(new, Block):
        ours, theirs = dict(old.attrs), dict(new.attrs)
    else:
        return
    for key in {**ours, **theirs}:
        x, y = ours.get(key, "(none)"), theirs.get(key, "(none)")
        if x != y:
            common = next((i for i, (p, q) in enumerate(zip(x, y, strict=False)) if p != q), None)
            start = max(0, (min(len(x), len(y)) if common is None else common) - 30)
            yield f"  {key}: {_window(x, start)} against {_window(y, start)}"


def _trimmings(edit: Edit) -> tuple[dict[str, str], dict[str, str]] | None:
    """Each side's own attributes and its metadata, if they are all that differs."""
    left, right = edit.a.flat.places[edit.u], edit.b.flat.places[edit.v]
    if not (isinstance(left, Node) and isinstance(right, Node) and edit.a.parts):
        return None
    old, new = edit.a.parts(left.op), edit.a.parts(right.op)
    if old.core != new.core or old == new:
        return None
    ours, theirs = {*old.attributes}, {*new.attributes}
    if ours == theirs:
        ours, theirs = {*old.processor, *old.convention}, {*new.processor, *new.convention}

    def own(parts: Parts, attributes: set[str]) -> dict[str, str]:
        listed = {"attributes": " ".join(sorted(attributes)), "metadata": ", ".join(parts.metadata)}
        return {key: text for key, text in listed.items() if text}

    return own(old, ours - theirs), own(new, theirs - ours)


def _window(text: str, start: int) -> str:
    end = start + 70
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")
