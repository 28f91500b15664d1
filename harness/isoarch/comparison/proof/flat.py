"""Flattens a function, with its regions and effects, into one labelled acyclic graph.

Two functions are the same up to the order of independent operations exactly when their flat
graphs are isomorphic. Besides a vertex for each node, there is one for:

- each input, each literal, and each result but a node's first;
- each block's entry, which points to its inputs, and which every node of a region points to;
- each block's exit, which points to its entry and outputs, and which its owner points to;
- each operand as some write left it. That a read comes before the next write then follows;
- each phi's value, apart from the phi itself. The phi points to it, which cuts the loop.

In a block that branches, each node points to the start of its basic block. The exit points to the
terminators, in an order that follows from the branches.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from isoarch.comparison.proof.effects import CHAINS, Effects, Thing, Timeline, chosen, placed_in
from isoarch.ir import Block, Effect, Node, Op, SSAValue
from isoarch.ir.flow import PHI, BasicBlock, basic_blocks, flow_order, incoming, is_phi
from isoarch.ir.schedule import schedule

EXIT = "exit"
_AHEAD = "ahead"


@dataclass(slots=True)
class Flat:
    """Vertices are numbers. Each points only to lower ones, and the last is the function's exit."""

    labels: list[str] = field(default_factory=list)
    args: list[list[int]] = field(default_factory=list)
    """What each vertex points to, in order."""
    loose: dict[int, list[int]] = field(default_factory=dict)
    """What some vertices also point to, in no order."""
    places: list[Node | Block | SSAValue | None] = field(default_factory=list)
    """The node, the block (at its entry and exit) or the input that a vertex stands for."""
    calls: dict[int, list[Block]] = field(default_factory=dict)
    """The callees of some vertices. Labels don't include them yet."""
    waits: dict[Node, list[Node]] = field(default_factory=dict)
    """The earlier nodes that effects keep before a node."""
    emitted: list[int] = field(default_factory=list)
    """The order written, for the blocks whose vertices had to be put in another."""
    ahead: dict[int, list[int]] = field(default_factory=dict)
    """Vertices that nothing points to, but that follow from another: a phi from its value, and a
    module's named definitions from its exit. This is no content. It only spares a search."""
    statements: dict[int, list[int]] = field(default_factory=dict)
    """For an exit or a terminator: the nodes of its block that have no results."""
    literals: dict[tuple[str, str], int] = field(default_factory=dict)
    """The vertex of each inline literal, by its text and type."""

    def add(self, label: str, args: list[int], place: Node | Block | SSAValue | None = None) -> int:
        self.labels.append(label)
        self.args.append(args)
        self.places.append(place)
        return len(self.args) - 1

    def add_set(self, label: str, members: list[int]) -> int:
        if len(members) == 1:
            return self.add(label, members)
        self.loose[len(self.args)] = sorted(members)
        return self.add(label, [])

    def children(self, vertex: int) -> list[int]:
        loose = self.loose.get(vertex)
        return self.args[vertex] + loose if loose else self.args[vertex]


def flatten(function: Block, effects: Effects | None) -> Flat:
    """Without `effects`, only the flow of values is kept, in a form that suits a diff."""
    flattener = _Flattener(function, effects)
    flat, (exit, _) = flattener.flat, flattener.block(function, nested=False)
    if not function.ordered and not function.outputs:
        own = set(function.nodes)
        defined = [vertex for vertex, place in enumerate(flat.places) if place in own]
        counts = Counter([flat.labels[vertex] for vertex in defined])
        alone = [vertex for vertex in defined if counts[flat.labels[vertex]] == 1]
        flat.ahead[exit] = sorted(alone, key=flat.labels.__getitem__)
    return flat


class _Vertices(dict[SSAValue, int]):
    """Each value's vertex. Literals and later results get theirs when first used."""

    def __init__(self, flat: Flat) -> None:
        self._flat = flat
        self.early: dict[SSAValue, int] = {}
        """The values that were used before their nodes came, each with the vertex that stood in."""

    def __missing__(self, value: SSAValue) -> int:
        if value.node is not None:
            if value.index:
                first = self[value.node.results[0]]
                self[value] = self._flat.add(f"result {value.index}", [first])
            else:
                self[value] = self.early[value] = self._flat.add(_AHEAD, [])
            return self[value]
        key = (value.literal or "", value.type)
        if key not in self._flat.literals:
            self._flat.literals[key] = self._flat.add(f"literal {key!a}", [])
        return self._flat.literals[key]


class _OpLabels(dict[Op, str]):
    def __missing__(self, op: Op) -> str:
        label = self[op] = ascii(op[:3])
        return label


class _Flattener:
    def __init__(self, function: Block, effects: Effects | None) -> None:
        self.flat = Flat()
        self._meanings = effects.meanings if effects else {}
        self._storage = effects.storage.get(function) if effects else None
        self._for_diff = effects is None
        within = effects.within.get(function, Effect.NONE) if effects else Effect.NONE
        self._checks = Effect.CHECKS in within
        self._barriers = self._checks or Effect.BARRIER in within
        self._vertex: Callable[[SSAValue], int] = (vertices := _Vertices(self.flat)).__getitem__
        self._vertices = vertices
        self._op_labels = _OpLabels()
        self._writers: dict[Node, int] = {}
        self._versions: dict[tuple[int, int], int] = {}

    def block(self, block: Block, *, nested: bool) -> tuple[int, Timeline | None]:
        flat, vertex = self.flat, self._vertex
        for value in block.inputs:
            self._vertices[value] = flat.add(f"input {value.index} {value.type!a}", [], value)
        label = f"entry {(block.ordered, block.attrs)!a}" + (" branches" if block.branches else "")
        entry = flat.add(label, list(map(vertex, block.inputs)), block)
        timeline = self._timeline()
        ends: list[int] = []
        statements: list[int] = []
        if block.branches:
            ends = self._branches(block, entry, timeline)
        else:
            nodes = schedule(block)
            statements = self._nodes(nodes, entry if nested else None, timeline, block.ordered)
            if not block.ordered and self._meanings:
                self._number_places(block, entry)
            if nodes is not block.nodes:
                position = {node: index for index, node in enumerate(nodes)}
                flat.emitted += [entry, *(position[node] for node in block.nodes)]
        exit = flat.add(EXIT, [entry, *map(vertex, block.outputs), *ends], block)
        if statements:
            flat.statements[exit] = statements
        return exit, timeline

    def _number_places(self, block: Block, entry: int) -> None:
        """Put their order in their labels. Edges could make a cycle: any may use a later one."""
        flat, placed = self.flat, placed_in(block, self._meanings)
        if len(placed) > 1:
            number = {node: index for index, node in enumerate(placed)}
            for vertex, place in enumerate(flat.places[entry:], entry):
                if isinstance(place, Node) and place in number:
                    flat.labels[vertex] += f" place {number[place]}"
            flat.waits.update((node, [earlier]) for earlier, node in pairwise(placed))

    def _timeline(self) -> Timeline | None:
        return None if self._storage is None else Timeline(self._storage, checks=self._checks)

    def _nodes(
        self, nodes: Sequence[Node], home: int | None, timeline: Timeline | None, ordered: bool
    ) -> list[int]:
        """Add a run of nodes, and return those without results."""
        statements = []
        flat, vertices, vertex, op_labels = self.flat, self._vertices, self._vertex, self._op_labels
        labels, all_args, places = flat.labels, flat.args, flat.places
        meanings, barriers = self._meanings, self._barriers
        untouched = (self._storage or {}).keys().isdisjoint
        for node in nodes:
            label = op_labels[node.op]
            args = list(map(vertex, node.operands))
            if node.blocks or node.after:
                label += self._extend(node, args, timeline, ordered)
            elif timeline:
                meaning = meanings[node]
                if barriers or meaning.effects or meaning.external or not untouched(node.operands):
                    label += self._order(node, args, timeline, [], ordered)
            if home is not None:
                args.append(home)
            if node.results:
                vertices[node.results[0]] = len(labels)
            else:
                statements.append(len(labels))
            labels.append(label)
            all_args.append(args)
            places.append(node)
        return statements

    def _branches(self, block: Block, entry: int, timeline: Timeline | None) -> list[int]:
        """Add the basic blocks, and return the terminators of those that can run."""
        flat, vertices = self.flat, self._vertices
        blocks = basic_blocks(block)
        reached, dead = flow_order(blocks)
        flat.emitted += [entry, *reached, *dead]
        if self._for_diff:
            # A block that a changed branch no longer reaches has not changed itself.
            reached, dead = reached + dead, []
        self._nodes([blocks[index][0] for index in reached + dead], entry, None, True)
        phis = []
        for index in reached:
            home = vertices[blocks[index][0].results[0]]
            for written, node in enumerate(blocks[index]):
                if node.op.name == PHI and is_phi(node):
                    vertices[node.results[0]] = flat.add(_AHEAD, [home])
                    flat.emitted.append(written)
                    phis.append(node)
        ends = [self._basic_block(blocks[index], timeline) for index in reached]
        self._dead_blocks([blocks[index] for index in dead], timeline, phis)
        rank = {blocks[index][0].results[0]: place for place, index in enumerate(reached)}
        for phi in phis:
            self._phi(phi, rank)
        for node in block.nodes if vertices.early else ():
            if node.results and (early := vertices.early.pop(node.results[0], None)) is not None:
                flat.add("stands for", [early, vertices[node.results[0]]])
        return ends

    def _basic_block(self, nodes: BasicBlock, outer: Timeline | None) -> int:
        """Effects order the nodes of one basic block. Between blocks, the branches do."""
        home, timeline = self._vertices[nodes[0].results[0]], self._timeline()
        body = [node for node in nodes[1:] if node.op.name != PHI or not is_phi(node)]
        statements = self._nodes(body, home, timeline, True)
        if outer and timeline:
            outer.read |= timeline.read
            outer.last.update(timeline.last)
        if not body:
            return home
        self.flat.labels[-1] += " ends"
        if len(statements) > 1:
            self.flat.statements[len(self.flat.labels) - 1] = statements
        return len(self.flat.labels) - 1

    def _dead_blocks(
        self, blocks: list[BasicBlock], outer: Timeline | None, phis: list[Node]
    ) -> None:
        """Blocks that can't run have no order, and any of their values may depend on itself."""
        flat, vertices = self.flat, self._vertices
        for start, *nodes in blocks:
            for node in nodes:
                if node.results:
                    vertices[node.results[0]] = flat.add(_AHEAD, [vertices[start.results[0]]])
        for start, *nodes in blocks:
            timeline = self._timeline()
            for node in nodes:
                if is_phi(node):
                    phis.append(node)
                    continue
                ahead = [vertices[value] for value in node.results[:1]]
                self._nodes([node], vertices[start.results[0]], timeline, True)
                flat.labels[-1] += " ends" if node is nodes[-1] else ""
                if ahead:
                    vertices[node.results[0]] = ahead[0]
                    flat.add("stands for", [ahead[0], len(flat.labels) - 1])
            if outer and timeline:
                outer.read |= timeline.read
                outer.last.update(timeline.last)

    def _phi(self, phi: Node, rank: dict[SSAValue, int]) -> None:
        flat, vertex = self.flat, self._vertex
        args, unranked = [], []
        for written, value, label in incoming(phi, rank):
            flat.emitted.append(written)
            if label in rank and not self._for_diff:
                args += [vertex(value), vertex(label)]
            else:
                unranked.append(flat.add("incoming", [vertex(value), vertex(label)]))
        if unranked:
            args.append(flat.add_set("in any order", unranked))
        value_vertex = vertex(phi.results[0])
        flat.ahead[value_vertex] = [flat.add(self._op_labels[phi.op], [*args, value_vertex], phi)]

    def _extend(self, node: Node, args: list[int], timeline: Timeline | None, ordered: bool) -> str:
        """Add what a node depends on besides its operands, and say what that is for its label."""
        suffix = ""
        inner = []
        for block in node.blocks:
            suffix += " call" if block.closed else " block"
            if not block.closed:
                exit, touched = self.block(block, nested=True)
                args.append(exit)
                inner += [touched] if touched else []
        if node.after:
            firsts = {self._vertex(v.node.results[0] if v.node else v) for v in node.after}
            args.append(self.flat.add_set("after", list(firsts)))
        if timeline:
            suffix += self._order(node, args, timeline, inner, ordered)
        if node.blocks and (callees := [block for block in node.blocks if block.closed]):
            self.flat.calls[len(self.flat.args)] = callees
        return suffix

    def _order(
        self, node: Node, args: list[int], timeline: Timeline, inner: list[Timeline], ordered: bool
    ) -> str:
        meaning = self._meanings[node]
        others, writes = timeline.touched(node, meaning)
        for region in inner:
            others += region.read
            writes += region.last
        storage = timeline.storage
        operands = node.operands if meaning.reads else chosen(node.operands, meaning.writes)
        reads: list[Thing] = [storage[value] for value in operands if value in storage]
        suffix = ""
        if ordered and timeline.last:
            if reads:
                self._version_operands(node, args, timeline, reads)
            suffix = self._follow(args, timeline, others)
        before = timeline.record(node, reads + others, writes)
        if before and ordered:
            self.flat.waits[node] = before
        if writes:
            self._writers[node] = len(self.flat.args)
        return suffix

    def _version_operands(
        self, node: Node, args: list[int], timeline: Timeline, reads: list[Thing]
    ) -> None:
        read = set(reads)
        for index, value in enumerate(node.operands):
            thing = timeline.storage.get(value)
            writer = timeline.last.get(thing) if thing is not None and thing in read else None
            if writer is not None and writer is not value.node:
                key = (args[index], self._writers[writer])
                if key not in self._versions:
                    self._versions[key] = self.flat.add("as written by", list(key))
                args[index] = self._versions[key]

    def _follow(self, args: list[int], timeline: Timeline, things: list[Thing]) -> str:
        last = timeline.last
        suffix = ""
        for chain in CHAINS:
            if chain in last and chain in things:
                args.append(self._writers[last[chain]])
                suffix += f" {chain}"
        stores = {self._writers[last[t]] for t in things if t in last and isinstance(t, SSAValue)}
        if stores:
            args.append(self.flat.add_set("after writes", list(stores)))
        return suffix
