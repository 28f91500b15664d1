"""Sorts a module's edits by how much they matter, and sums them up function by function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto

from isoarch.comparison.diff.edits import Edit, EditKind, MatchedFunction
from isoarch.comparison.diff.explanation import clipped, function_lines
from isoarch.comparison.diff.matching import NONE
from isoarch.comparison.diff.pairing import function_name, is_function, is_module
from isoarch.comparison.proof.flat import EXIT
from isoarch.comparison.result import Change, Operation
from isoarch.ir import Block, Node, Op, Parts
from isoarch.ir.flow import BASIC_BLOCK
from isoarch.wording import counted

_TARGET = ("target triple", "target datalayout")
_Parts = Callable[[Op], Parts] | None


class Aspect(IntEnum):
    """What an edit changes, the most important first."""

    INSTRUCTION = auto()
    SIGNATURE = auto()
    DEFINITION = auto()
    """A whole function that only one side has."""
    DATA = auto()
    DECLARATION = auto()
    POINTER = auto()
    METADATA = auto()
    ATTRIBUTE = auto()
    LABEL = auto()
    TARGET = auto()


_WORDS = {
    Aspect.SIGNATURE: "signature",
    Aspect.DATA: "the data that it uses",
    Aspect.POINTER: "pointers' types",
    Aspect.METADATA: "metadata",
    Aspect.ATTRIBUTE: "attributes",
    Aspect.LABEL: "labels",
}


@dataclass(frozen=True)
class Overview:
    lines: list[str]
    edits: list[Edit]
    """In the order in which to show them, without those that follow from the target."""
    target: list[Change]
    """Those, as one change."""


def overview(edits: list[Edit]) -> Overview:
    """The edits of a graph that is no module stay as they are."""
    if not edits or edits[0].kind is EditKind.MOVED or not is_module(edits[0].a.body):
        return Overview([], edits, [])
    bodies, parts = (edits[0].a.body, edits[0].b.body), edits[0].a.parts
    triples = [dict(body.attrs).get(_TARGET[0]) for body in bodies]
    aspects = {edit: _aspect(edit, parts, triples[0] != triples[1]) for edit in edits}
    places = {edit: _place(edit) for edit in edits}
    functions: dict[str, int] = {}
    for edit in sorted(edits, key=lambda e: (aspects[e], places[e])):
        functions.setdefault(edit.function(), len(functions))
    ordered = sorted(edits, key=lambda e: (aspects[e], functions[e.function()], places[e][1]))
    shown = [edit for edit in ordered if aspects[edit] is not Aspect.TARGET]
    tallies: dict[str, Counter[Aspect]] = {}
    lone = {}
    for edit in shown:
        if (name := edit.function()) and aspects[edit] is not Aspect.DECLARATION:
            tallies.setdefault(name, Counter())[aspects[edit]] += 1
            if aspects[edit] is Aspect.DEFINITION:
                lone[name] = "removed" if edit.u != NONE and _has_body(edit.a, edit.u) else "added"
    lines = function_lines({n: lone.get(n) or _summary(tally) for n, tally in tallies.items()})
    if len(shown) == len(ordered) or parts is None:
        return Overview(lines, shown, [])
    line, change = _folded(ordered[len(shown) :], bodies, parts)
    return Overview([*lines, line], shown, [change])


def _place(edit: Edit) -> tuple[int, int]:
    """The line of its function, and how far below that it is."""
    side, vertex = (edit.b, edit.v) if edit.v != NONE else (edit.a, edit.u)
    place = side.flat.places[vertex]
    owner = side.definition(vertex)
    start = owner.line if owner and function_name(owner) else side.block.line
    return start, (place.line if isinstance(place, Node) else side.home(vertex).end_line) - start


def _summary(tally: Counter[Aspect]) -> str:
    count = tally[Aspect.INSTRUCTION]
    named = [counted(count, "instruction")] if count else []
    return "differs in " + ", ".join(named + [_WORDS[each] for each in _WORDS if tally[each]])


def _has_body(side: MatchedFunction, vertex: int) -> bool:
    place = side.flat.places[vertex]
    return isinstance(place, Node) and is_function(place)


def _aspect(edit: Edit, parts: _Parts, across_targets: bool) -> Aspect:
    sides = [(side, v) for side, v in ((edit.a, edit.u), (edit.b, edit.v)) if v != NONE]
    places = [side.flat.places[vertex] for side, vertex in sides]
    side, vertex = sides[-1]
    place, owner = places[-1], side.definition(vertex)
    if not isinstance(place, Node):
        if side.function(vertex):
            is_end = isinstance(place, Block) and side.flat.labels[vertex] == EXIT
            return Aspect.INSTRUCTION if is_end else Aspect.SIGNATURE
        blocks = [each for each in places if isinstance(each, Block)]
        rests = {tuple(a for a in block.attrs if a[0] not in _TARGET) for block in blocks}
        return Aspect.TARGET if parts and len(rests) == 1 else Aspect.DATA
    nodes = [each for each in places if isinstance(each, Node)]
    if parts and not parts(place.op).core:
        is_flag = across_targets and all(parts(node.op).convention for node in nodes)
        return Aspect.TARGET if is_flag else Aspect.METADATA
    weight = Aspect.INSTRUCTION
    if place is owner:
        if sum(map(is_function, nodes)) == 1:
            return Aspect.DEFINITION
        weight = Aspect.DECLARATION if function_name(place) else Aspect.DATA
        weight = Aspect.SIGNATURE if is_function(place) else weight
    if all(node.op.name == BASIC_BLOCK for node in nodes):
        return Aspect.LABEL
    if len(nodes) < 2 or parts is None or edit.kind is not EditKind.CHANGED:
        return weight
    found = _least(edit, nodes[0], nodes[1], parts, across_targets) or weight
    return weight if weight is Aspect.DECLARATION and found is not Aspect.TARGET else found


def _least(
    edit: Edit, old: Node, new: Node, parts: Callable[[Op], Parts], across_targets: bool
) -> Aspect | None:
    """What differs in two operations that do the same. None if they don't."""
    ours, theirs = parts(old.op), parts(new.op)
    left, right = edit.a.flat.args[edit.u].copy(), edit.b.flat.args[edit.v].copy()
    for args, node, each in ((left, old, ours), (right, new, theirs)):
        del args[len(node.operands) - each.metadata_operands : len(node.operands)]
    if ours.core != theirs.core or len(left) != len(right) or _name(old) != _name(new):
        return None
    others = [y for x, y in zip(left, right, strict=True) if not _corresponds(edit, x, y)]
    operands = [edit.b.flat.places[vertex] for vertex in others]
    if any(not isinstance(operand, Node) for operand in operands):
        return None
    if operands:
        if all(edit.b.definition(v) is edit.b.flat.places[v] for v in others):
            return None if any(_has_body(edit.b, v) for v in others) else Aspect.DATA
        # Such as a branch to a block that has a new neighbour.
        labels = all(isinstance(n, Node) and n.op.name == BASIC_BLOCK for n in operands)
        return Aspect.LABEL if labels and old.text == new.text else None
    if ours.convention != theirs.convention and not across_targets:
        return Aspect.ATTRIBUTE if old.op.name in ("call", "invoke", "define") else None
    if ours.exact != theirs.exact:
        return Aspect.POINTER
    if ours.metadata != theirs.metadata or old.op == new.op:
        return Aspect.METADATA
    is_target = (ours.processor, ours.convention) != (theirs.processor, theirs.convention)
    return Aspect.TARGET if is_target and ours.attributes == theirs.attributes else Aspect.ATTRIBUTE


def _name(node: Node) -> str | None:
    return node.op.attr("name")


def _corresponds(edit: Edit, x: int, y: int) -> bool:
    a, b = edit.a.flat, edit.b.flat
    if a.places[x] is None and not a.args[x] and x not in a.loose:
        return a.labels[x] == b.labels[y]
    if edit.a.partner[x] != y:
        return False
    # What has no line of its own, such as the ways into a phi, shows its changes in its user.
    below = a.children(x) if a.places[x] is None else []
    return not below or (
        len(below) == len(b.children(y))
        and all(any(_corresponds(edit, p, q) for q in b.children(y)) for p in below)
    )


def _folded(
    edits: Iterable[Edit], bodies: tuple[Block, Block], parts: Callable[[Op], Parts]
) -> tuple[str, Change]:
    """One line and one change for all that follows from the target."""
    settings = [[f"{k}={v}" for k, v in body.attrs if k in _TARGET] for body in bodies]
    own = [
        dict.fromkeys(setting for setting in settings[side] if setting not in settings[1 - side])
        for side in (0, 1)
    ]
    for edit in edits:
        ends = (edit.a, edit.u), (edit.b, edit.v)
        places = [each.flat.places[v] if v != NONE else None for each, v in ends]
        found = [parts(place.op) if isinstance(place, Node) else Parts("") for place in places]
        tokens = [Counter([*each.processor, *each.convention]) for each in found]
        for side in (0, 1):
            own[side].update(dict.fromkeys(tokens[side] - tokens[1 - side]))
    values = [dict(_setting(token) for token in side) for side in own]
    keys = list({**values[0], **values[1]}) or ["the order of attributes"]
    lead = next((key for key in (_TARGET[0], "target-cpu") if key in keys), keys[0])
    old, new = (side.get(lead, "(none)") for side in values)
    if comma := {"target-features": ",", "target datalayout": "-"}.get(lead):
        items = old.split(comma), new.split(comma)
        old, new = (comma.join(x for x in items[i] if x not in items[1 - i]) for i in (0, 1))
    rest = ", ".join(key.removeprefix("target ") for key in keys if key != lead)
    line = f"{lead}: {old or '(none)'} against {new or '(none)'}"
    sides = [
        Operation(body.line or None, ", ".join(tokens) or "(none)", None)
        for body, tokens in zip(bodies, own, strict=True)
    ]
    return clipped(f"{line}, and with it {rest}" if rest else line), Change(*sides)


def _setting(token: str) -> tuple[str, str]:
    """The key and the value of `key=value`, `key(value)` or `align value`."""
    key, *value = re.split(r"[=(]|(?<=^align) ", token, maxsplit=1)
    return key.strip('"'), "".join(value).strip('")')
