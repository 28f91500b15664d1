"""A graph's forms: one for each verdict, equal for two graphs when they are that alike."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from dataclasses import dataclass, replace

from isoarch.comparison.proof import algebra
from isoarch.comparison.proof.effects import Effects, placed_in
from isoarch.comparison.proof.flat import Flat, flatten
from isoarch.comparison.proof.ordering import Budget, Certificate, canonical_order, certificate
from isoarch.ir import Block, Dialect, Graph, Node, SSAValue
from isoarch.ir.flow import basic_blocks, flow_order, incoming, is_phi
from isoarch.ir.traversal import postorder
from isoarch.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Form:
    """One function, in canonical order."""

    flat: Flat
    order: list[int]
    certificate: Certificate


class Forms:
    """Works out one graph's forms as they are asked for. A level is a verdict."""

    def __init__(self, graph: Graph, dialect: Dialect) -> None:
        self.graph = graph
        self.dialect = dialect
        self.functions = graph.body.functions()
        self.effects = Effects(self.functions, dialect)
        self.flats = {function: flatten(function, self.effects) for function in self.functions}
        self._forms: dict[tuple[Verdict, bool], dict[Block, Form]] = {}
        self._budgets: defaultdict[tuple[Verdict, bool], Budget] = defaultdict(Budget)
        self._outlines: dict[Verdict, dict[Block, tuple[Flat, list[int]]]] = {}

    def as_written(self) -> object:
        """Equal for graphs that differ only in names."""
        digests: dict[Block, str] = {}
        for function, plain in self.flats.items():
            flat = _with_callees(plain, digests)
            form = (flat.labels, flat.args, flat.loose, flat.emitted)
            if function is not self.graph.body:
                digests[function] = digest(form)
        return form

    def names(self) -> list[str]:
        names = list(self.graph.names)
        for function in self.functions:
            for block in function.walk():
                names += [block.name, *(value.name for value in block.inputs)]
                names += [value.name for node in block.nodes for value in node.results]
        return names

    def census(self) -> set[int]:
        """A quick hash of each function's operations. Graphs alike at any level have the same."""
        return {
            sum([hash(node.op[:2]) for block in function.walk() for node in block.nodes])
            for function in self.functions
        }

    def outline(self, level: Verdict) -> dict[Block, tuple[Flat, list[int]]]:
        """Each function at a level, with its fingerprints. This needs no search."""
        if level not in self._outlines:
            outlines = {}
            sums: dict[Block, str] = {}
            for function, plain in self.flats.items():
                flat = self._rewritten(_with_callees(plain, sums), level)
                hashes = algebra.fingerprints(flat)
                outlines[function] = (flat, hashes)
                sums[function] = str(sum(hashes))
            self._outlines[level] = outlines
        return self._outlines[level]

    def fingerprint(self, level: Verdict, function: Block | None = None) -> int:
        """Functions whose fingerprints differ are not alike at this level."""
        return sum(self.outline(level)[function or self.graph.body][1])

    def at(self, level: Verdict, *, guess: bool = False) -> dict[Block, Form]:
        """Each function's form. Only those of `reordered`, unguessed, hold in every process."""
        if (level, guess) not in self._forms:
            forms = {}
            digests: dict[Block, str] = {}
            # Once a search has run out, asking again fails at once.
            budget = self._budgets[level, guess]
            for function, plain in self.flats.items():
                if level is Verdict.REORDERED:
                    flat = _with_callees(plain, digests)
                elif plain.calls:
                    flat = self._rewritten(_with_callees(plain, digests), level)
                    flat = algebra.settle(flat, algebra.fingerprints(flat), guess=guess)
                else:
                    flat = algebra.settle(*self.outline(level)[function], guess=guess)
                if guess and flat.statements:
                    flat = algebra.reach_statements(flat, self.outline(level)[function][1])
                order = canonical_order(flat, budget, guess=guess)
                form = forms[function] = Form(flat, order, certificate(flat, order))
                if function is not self.graph.body:
                    digests[function] = digest(form.certificate)
            self._forms[level, guess] = forms
        return self._forms[level, guess]

    def canonical_nodes(self) -> dict[Block, list[Node]]:
        """Each block's nodes, in an order that can run and is the same for any reordering."""
        orders = {}
        for function, form in self.at(Verdict.REORDERED).items():
            places = [form.flat.places[vertex] for vertex in form.order]
            rank = {node: index for index, node in enumerate(places) if isinstance(node, Node)}
            for block in function.walk():
                if block.branches:
                    orders[block] = _in_flow_order(block, rank, form.flat.waits)
                else:
                    orders[block] = _runnable(block.nodes, block.outputs, rank, form.flat.waits)
                if placed := placed_in(block, self.effects.meanings):
                    # One that uses a later one has been put below it.
                    slots, written = set(placed), iter(placed)
                    orders[block] = [next(written) if n in slots else n for n in orders[block]]
        return orders

    def _rewritten(self, flat: Flat, level: Verdict) -> Flat:
        if level is Verdict.COMMUTED:
            return algebra.commute(flat, self.effects.meanings)
        if level is Verdict.REASSOCIATED:
            return algebra.regroup(flat, self.effects.meanings)
        return flat


def digest(form: object) -> str:
    return hashlib.sha256(ascii(form).encode()).hexdigest()


def _with_callees(flat: Flat, digests: dict[Block, str]) -> Flat:
    if not flat.calls:
        return flat
    labels = flat.labels.copy()
    for vertex, callees in flat.calls.items():
        labels[vertex] += "".join([f" @{digests[callee]}" for callee in callees])
    return replace(flat, labels=labels)


def _in_flow_order(
    block: Block, rank: dict[Node, int], waits: dict[Node, list[Node]]
) -> list[Node]:
    blocks = basic_blocks(block)
    reached, dead = flow_order(blocks)
    ordered = [blocks[index] for index in reached]
    ordered += sorted((blocks[index] for index in dead), key=lambda nodes: rank[nodes[0]])
    labels = {nodes[0].results[0]: place for place, nodes in enumerate(ordered)}
    order = []
    for start, *nodes in ordered:
        phis = sorted(filter(is_phi, nodes), key=rank.__getitem__)
        *middle, end = [start, *(node for node in nodes if not is_phi(node))]
        order.append(start)
        # Copies, with their predecessors in order too.
        for phi in phis:
            operands = [each for _, *pair in incoming(phi, labels) for each in pair]
            order.append(replace(phi, operands=operands))
        if middle:
            order += [*_runnable(middle[1:], end.operands, rank, waits), end]
    return order


def _runnable(
    nodes: list[Node], outputs: list[SSAValue], rank: dict[Node, int], waits: dict[Node, list[Node]]
) -> list[Node]:
    own = set(nodes)

    def needs(node: Node) -> list[Node]:
        first = [v.node for v in node.operands if v.node is not None and v.node in own]
        if not (node.blocks or node.after or node in waits):
            return first
        rest = {v.node for v in node.uses() if v.node is not None and v.node in own}
        return first + sorted(rest.union(waits.get(node, ())), key=rank.__getitem__)

    returned = [value.node for value in outputs if value.node and value.node in own]
    return postorder(returned + sorted(nodes, key=rank.__getitem__), needs)
