"""Shows a regrouped sum or product as two expressions."""

from __future__ import annotations

from collections import Counter

from isoarch.comparison.diff.edits import Edit, MatchedFunction
from isoarch.comparison.diff.matching import NONE
from isoarch.comparison.proof.algebra import inner_terms
from isoarch.ir import Node, SSAValue

_MAX_OPERATIONS = 16
"""Past this, an expression is harder to read than the lines that changed."""


class Trees:
    """The sums and products of one function."""

    def __init__(self, side: MatchedFunction) -> None:
        self.side = side
        self.inner = inner_terms(side.flat, side.meanings)
        self.users = {arg: v for v, args in enumerate(side.flat.args) for arg in args}

    def node(self, vertex: int) -> Node:
        node = self.side.flat.places[vertex]
        assert isinstance(node, Node)
        return node

    def root(self, vertex: int) -> int:
        while vertex in self.inner:
            vertex = self.users[vertex]
        return vertex

    def parts(self, root: int) -> tuple[list[int], list[int]]:
        """A tree's operations, and its leaves."""
        operations = [root]
        leaves: list[int] = []
        for vertex in operations:
            for position in self.side.meanings[self.node(vertex)].terms:
                term = self.side.flat.args[vertex][position]
                (operations if term in self.inner else leaves).append(term)
        return operations, leaves


def associates(side: MatchedFunction, vertex: int) -> bool:
    node = side.flat.places[vertex] if vertex != NONE else None
    return isinstance(node, Node) and side.meanings[node].associates


def regrouped(edit: Edit, ours: Trees, theirs: Trees) -> tuple[int, int] | None:
    """The roots of the two trees around an edit, if they have the same terms."""
    if edit.v != NONE:
        v = theirs.root(edit.v)
        u = edit.b.partner[v]
    else:
        u = ours.root(edit.u)
        v = edit.a.partner[u]
    if not (associates(edit.a, u) and associates(edit.b, v)):
        return None
    u = ours.root(u)
    old, new = ours.parts(u)[1], theirs.parts(v)[1]
    alike = Counter(edit.a.partner[leaf] for leaf in old) == Counter(new)
    return (u, v) if alike and len(new) > 2 and ours.node(u).op == theirs.node(v).op else None


def expression(
    trees: Trees, root: int, changed: set[int], names: MatchedFunction | None
) -> str | None:
    """The tree in infix form, or None if that is too long.

    With `names`, values are called what their partners there are.
    """
    operations, _ = trees.parts(root)
    shown = {root}
    for vertex in changed.intersection(operations):
        while vertex not in shown:
            shown.add(vertex)
            vertex = trees.users[vertex]
    if len(shown) > _MAX_OPERATIONS:
        return None
    if len(operations) <= _MAX_OPERATIONS // 2:
        shown.update(operations)
    return _Writer(trees, shown, names).operation(root, 2)


class _Writer:
    def __init__(self, trees: Trees, shown: set[int], names: MatchedFunction | None) -> None:
        self._trees = trees
        self._side = trees.side
        self._shown = shown
        self._names = names

    def operation(self, vertex: int, depth: int) -> str:
        node = self._trees.node(vertex)
        meaning = self._side.meanings[node]
        args = self._side.flat.args[vertex]
        terms = [self._term(node.operands[i], args[i], depth) for i in meaning.terms]
        symbol = meaning.symbol or node.op.name
        return f" {symbol} ".join(terms) if len(terms) > 1 else symbol + terms[0]

    def _term(self, value: SSAValue, vertex: int, depth: int) -> str:
        if vertex in self._shown:
            return f"({self.operation(vertex, depth)})"
        if value.literal is not None:
            return value.literal
        if value.node is not None:
            meaning = self._side.meanings[value.node]
            if meaning.symbol and not meaning.terms:
                return meaning.symbol
            # A small step such as 1 - out says more than the name of its result.
            small = len(meaning.terms) == 1 or any(
                self._is_number(value.node.operands[i]) for i in meaning.terms
            )
            if depth and meaning.symbol and small and self._side.is_node(vertex):
                text = self.operation(vertex, depth - 1)
                return f"({text})" if len(meaning.terms) > 1 else text
        name = self._name(value, vertex)
        return name if name[:1].isidentifier() else f"%{name}"

    def _is_number(self, value: SSAValue) -> bool:
        return value.literal is not None or bool(value.node and not value.node.operands)

    def _name(self, value: SSAValue, vertex: int) -> str:
        other = self._side.partner[vertex]
        if self._names is None or other == NONE:
            return value.name
        flat = self._names.flat
        place = flat.places[other]
        if place is None and flat.args[other]:  # A later result.
            place = flat.places[flat.args[other][0]]
        if isinstance(place, Node) and value.index < len(place.results):
            return place.results[value.index].name
        return place.name if isinstance(place, SSAValue) else value.name
