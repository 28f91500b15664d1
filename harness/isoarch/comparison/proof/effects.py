"""Which operations must keep their order, and why.

All order comes from one rule. An operation reads some things and writes some, and two that share
a thing keep their order if either writes it. A thing is a class of storage, the random generator,
the outside world, all memory, or the barrier, which a barrier writes and everything else reads.
Likewise a check writes a thing that is read by all that might trap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from isoarch.ir import ALL, Block, Dialect, Effect, Meaning, Node, SSAValue

Thing = SSAValue | str
"""A class of storage is named by one of its values."""

_WRITTEN = {
    "random": Effect.RANDOM,
    "io": Effect.IO,
    "barrier": Effect.BARRIER,
    "memory": Effect.WRITES,
    "check": Effect.CHECKS,
}
CHAINS = tuple(_WRITTEN)
_ALL_EFFECTS = range(2 * max(Effect))
_WRITES = [[name for name, flag in _WRITTEN.items() if flag & bits] for bits in _ALL_EFFECTS]
_READS = [[*_WRITES[bits], *["memory"] * bool(Effect.READS & bits)] for bits in _ALL_EFFECTS]
_OUTSIDE = SSAValue("outside", "")
"""The storage of a function's inputs, which may all be one tensor, and of its module."""


class Effects:
    """The meanings of one graph's nodes, and the storage that they share."""

    def __init__(self, functions: Sequence[Block], dialect: Dialect) -> None:
        """`functions` has callees first."""
        nodes = [
            node for function in functions for block in function.walk() for node in block.nodes
        ]
        self.meanings = dict(zip(nodes, map(dialect.meaning, nodes), strict=True))
        self.storage: dict[Block, dict[SSAValue, SSAValue]] = {}
        """For each function with any effect: the class of each value that something writes."""
        self.within: dict[Block, Effect] = {}
        """For each function with any effect: all that it has."""
        self._mutable = dialect.mutable
        self._calls: dict[Block, Meaning] = {}
        active = [m for m in self.meanings.values() if m.effects or m.writes]
        if active:
            writes = any(meaning.writes for meaning in active)
            for function in functions:
                self._analyse(function, writes)

    def _analyse(self, function: Block, any_writes: bool) -> None:
        nodes = [node for block in function.walk() for node in block.nodes]
        for node in [node for node in nodes if node.blocks]:
            for callee in node.blocks:
                if callee.closed:
                    self.meanings[node] = _joined(self.meanings[node], self._calls[callee])
        meanings = [self.meanings[node] for node in nodes]
        effects = Effect.NONE
        for effect in {meaning.effects for meaning in meanings}:
            effects |= effect
        self.within[function] = effects
        call = Meaning(effects)
        storage: dict[SSAValue, SSAValue] = {}
        if any_writes:
            classes = self._classes(function, nodes)
            written = {
                classes.find(value)
                for node, meaning in zip(nodes, meanings, strict=True)
                if meaning.writes
                for value in chosen(node.operands, meaning.writes)
                if classes.holds(value)
            }
            storage = classes.members(written)
            call = _call(function, classes, written, effects, any(m.external for m in meanings))
        self._calls[function] = call
        if effects or storage:
            self.storage[function] = storage

    def _classes(self, function: Block, nodes: list[Node]) -> _Classes:
        classes = _Classes(self._mutable)
        classes.join([_OUTSIDE, *function.inputs])
        for node in nodes:
            meaning = self.meanings[node]
            if meaning.aliases or meaning.external:
                shared = [*chosen(node.operands, meaning.aliases), *meaning.exposes, *node.results]
                classes.join([*shared, _OUTSIDE] if meaning.external else shared)
            for region in node.blocks:
                if not region.closed and meaning.passes_operands:
                    # Values flow in and out of a region, and round it if it is a loop.
                    # An unknown operation, such as a kernel, may also give it anything else.
                    given = [_OUTSIDE] if Effect.BARRIER in meaning.effects else []
                    classes.join(
                        [*node.operands, *region.inputs, *region.outputs, *node.results, *given]
                    )
        return classes


def chosen(operands: list[SSAValue], positions: tuple[int, ...]) -> list[SSAValue]:
    """The operands that `Meaning.writes` or `Meaning.aliases` names."""
    return operands if positions == ALL else [operands[i] for i in positions if i < len(operands)]


def placed_in(block: Block, meanings: dict[Node, Meaning]) -> list[Node]:
    """The nodes of an unordered block that keep their order all the same."""
    return [] if block.ordered else [node for node in block.nodes if meanings[node].keeps_place]


def _call(
    function: Block, classes: _Classes, written: set[SSAValue], effects: Effect, external: bool
) -> Meaning:
    """What calling a function does to the caller's values."""
    outside = classes.find(_OUTSIDE)
    returned = [outside, *(classes.find(v) for v in function.outputs if classes.holds(v))]
    writes = outside in written
    # A barrier may keep an argument where a later call finds it.
    shares = writes or Effect.BARRIER in effects or len(set(returned)) < len(returned)
    return Meaning(
        effects | Effect.BARRIER if writes and external else effects,
        writes=ALL if writes else (),
        aliases=ALL if shares else (),
        external=external,
    )


def _joined(own: Meaning, call: Meaning) -> Meaning:
    return replace(
        own,
        effects=own.effects | call.effects,
        reads=True,
        writes=call.writes or own.writes,
        aliases=call.aliases or own.aliases,
        external=own.external or call.external,
        constant=False,
        total=False,
    )


class _Classes:
    """Values that may share storage. networkx has a union-find, but is slow to import."""

    def __init__(self, mutable: Callable[[str], bool]) -> None:
        self._mutable = mutable
        self._parent: dict[SSAValue, SSAValue] = {_OUTSIDE: _OUTSIDE}

    def holds(self, value: SSAValue) -> bool:
        return value in self._parent or (value.literal is None and self._mutable(value.type))

    def find(self, value: SSAValue) -> SSAValue:
        parent = self._parent
        while (above := parent.setdefault(value, value)) is not value:
            parent[value] = parent[above]
            value = parent[above]
        return value

    def join(self, values: Iterable[SSAValue]) -> None:
        roots = [self.find(value) for value in values if self.holds(value)]
        for root in roots:
            self._parent[root] = roots[0]

    def members(self, roots: set[SSAValue]) -> dict[SSAValue, SSAValue]:
        return {v: root for v in list(self._parent) if (root := self.find(v)) in roots}


class Timeline:
    """Follows one block from the top, and knows the last write to each thing."""

    def __init__(self, storage: dict[SSAValue, SSAValue], *, checks: bool) -> None:
        self.storage = storage
        self._checks = checks
        self.last: dict[Thing, Node] = {}
        self.read: set[Thing] = set()
        self._readers: dict[Thing, list[Node]] = {}

    def touched(self, node: Node, meaning: Meaning) -> tuple[list[Thing], list[Thing]]:
        """What a node reads besides its operands, and what it writes."""
        writes: list[Thing] = list(_WRITES[meaning.effects])
        reads: list[Thing] = list(_READS[meaning.effects])
        if not meaning.constant:
            reads.append("barrier")
            if self._checks and not meaning.total:
                reads.append("check")
        if meaning.external and meaning.reads and _OUTSIDE in self.storage:
            reads.append(self.storage[_OUTSIDE])
        if meaning.writes:
            values = chosen(node.operands, meaning.writes)
            writes += [self.storage[value] for value in values if value in self.storage]
        return reads, writes

    def record(self, node: Node, reads: list[Thing], writes: list[Thing]) -> list[Node]:
        """Move past a node, and return the earlier ones that must stay before it."""
        self.read.update(reads)
        before = [self.last[thing] for thing in reads if thing in self.last]
        for thing in writes:
            before += self._readers.pop(thing, ())
            self.last[thing] = node
        for thing in reads:
            if self.last.get(thing) is not node:
                self._readers.setdefault(thing, []).append(node)
        return before
