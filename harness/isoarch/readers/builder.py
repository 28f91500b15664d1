"""Builds graphs from names, and reports undefined values, cycles and excess size."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from isoarch.errors import InputError
from isoarch.ir import Attrs, Block, Graph, Node, Op, SSAValue
from isoarch.ir.schedule import dependencies
from isoarch.readers.limits import MAX_NESTING, MAX_NODES

Operand = str | SSAValue
"""The name of a value, or the value itself: a `literal`, or an item of some `node.results`."""

_UNRESOLVED = SSAValue("", "")
_T = TypeVar("_T", Block, Node)


@dataclass(slots=True)
class _Scope:
    block: Block
    names: dict[str, SSAValue] = field(default_factory=dict)
    pending: list[tuple[list[SSAValue], int, str, int]] = field(default_factory=list)
    """Uses to resolve when the block closes: the list to mend, where, the name and its line."""


class Builder:
    """Makes one graph.

        builder = Builder(source.origin)
        builder.open(line=1)
        builder.input("x", "f32", line=1)
        builder.add(Op("mul", types=("f32",)), ["y"], ["x", literal("2")], line=2, text="y = x*2")
        graph = builder.finish(builder.close(["y"], line=3, text="return y"))

    Open and close a node's regions first, then `add` the node with them. A name is looked up
    from the innermost open block outwards, as far as the nearest function, so an inner name
    shadows an outer one. With `rebind`, a block may also define a name twice, as Python does.
    """

    def __init__(self, origin: str, *, rebind: bool = False) -> None:
        self._origin = origin
        self._rebind = rebind
        self._scopes: list[_Scope] = []
        self._functions: dict[Hashable, Block] = {}
        self._undefined: dict[Block, int] = {}
        self._count = 0

    def open(
        self,
        name: str = "",
        *,
        closed: bool = False,
        ordered: bool = True,
        attrs: Attrs = (),
        line: int = 0,
        text: str = "",
    ) -> Block:
        """Start the graph's body or a region; with `closed`, a function written in place.

        The block's `attrs` and `hidden` may still be set afterwards.
        """
        return self._enter(Block(name, closed, ordered, attrs, line=line, text=text))

    def function(self, name: str, *, line: int = 0, scope: Hashable = None) -> Block:
        """The function of this name, for a node's `blocks`. It may be defined later.

        `scope` tells apart functions that share a name, such as those of nested modules.
        """
        block = self._functions.get((scope, name))
        if block is None:
            block = self._functions[scope, name] = Block(name, closed=True)
            self._undefined[block] = line
        return block

    def open_function(
        self,
        name: str,
        *,
        ordered: bool = True,
        attrs: Attrs = (),
        line: int = 0,
        text: str = "",
        scope: Hashable = None,
    ) -> Block:
        """Start the definition of a named function, inside any block or none; `close` ends it."""
        block = self.function(name, scope=scope)
        if self._undefined.pop(block, None) is None:
            raise self._error(f"the function {name} is defined twice", line)
        block.ordered, block.attrs, block.line, block.text = ordered, attrs, line, text
        return self._enter(block)

    def input(self, name: str, type: str = "", *, line: int = 0) -> SSAValue:
        """Give the open block its next input. The name "" binds nothing."""
        value = self._scopes[-1].block.add_input(name, type, line)
        self.bind(name, value, line=line)
        return value

    def add(
        self,
        op: Op,
        results: Sequence[str],
        operands: Sequence[Operand],
        line: int = 0,
        text: str = "",
        source: str | None = None,
        blocks: Sequence[Block] = (),
        after: Sequence[Operand] = (),
    ) -> Node:
        """Append a node to the open block.

        `results` has a name for each of `op.types`; the name "" binds nothing. `after` names a
        result of each node that must run first.
        """
        scope = self._scopes[-1]
        names = scope.names
        self._count += 1
        if self._count > MAX_NODES:
            raise self._error(f"the graph has more than {MAX_NODES:,} operations", line)
        types = op.types
        if len(results) != len(types):
            raise self._error(f"{len(results)} results have {len(types)} types", line)
        try:
            values = list(map(names.__getitem__, operands))  # type: ignore[arg-type]
        except KeyError:
            values = self._resolve(operands, line)
        waits = self._resolve(after, line) if after else ()
        node = Node(op, values, [], blocks, waits, line, text, source)
        if len(results) == 1 and (name := results[0]) and name not in names:
            # The usual node, without the cost of a loop and a call.
            value = names[name] = SSAValue(name, types[0], node)
            node.results = [value]
        else:
            for index, name in enumerate(results):
                node.results.append(value := SSAValue(name, types[index], node, index))
                self.bind(name, value, line=line)
        scope.block.nodes.append(node)
        return node

    def bind(self, name: str, value: SSAValue, *, line: int = 0) -> None:
        """Give a value a further name in the open block."""
        names = self._scopes[-1].names
        if name in names and not self._rebind:
            raise self._error(f'the value "{name}" is defined twice', line)
        if name:
            names[name] = value

    def lookup(self, name: str, *, settled: bool = False) -> SSAValue | None:
        """The value that a name has so far.

        With `settled`, it stops at an unordered block, which may yet define the name.
        """
        for scope in reversed(self._scopes):
            value = scope.names.get(name)
            if value is not None or scope.block.closed or (settled and not scope.block.ordered):
                return value
        return None

    def looks_ahead(self) -> bool:
        """Whether the open block has used a value above its definition."""
        scope = self._scopes[-1]
        return any(name in scope.names for _, _, name, _ in scope.pending)

    def close(self, outputs: Sequence[Operand], *, line: int = 0, text: str = "") -> Block:
        """End the open block."""
        block = self._scopes[-1].block
        block.outputs, block.end_line, block.end_text = self._resolve(outputs, line), line, text
        scope = self._scopes.pop()
        forward = False
        for use in scope.pending:
            values, index, name, used_at = use
            value = scope.names.get(name)
            if value is None:
                value = self._outer(use, block)
            elif block.ordered and not block.branches:
                where = f" on line {value.node.line}" if value.node else ""
                cause = f'"{name}" is used before its definition{where}'
                raise self._error(f"{cause}: a cycle, or lines out of order", used_at)
            else:
                forward = True
            values[index] = value
        if forward and not block.branches and (looped := _find_cycle(dependencies(block))):
            raise self._error(f'a cycle: "{looped.results[0].name}" depends on itself', looped.line)
        return block

    def finish(self, body: Block, names: Iterable[str] = ()) -> Graph:
        """Check the calls, and return the graph. `body` may be a function too.

        A function that `body` doesn't reach is no part of the graph: see `Graph` for how to
        keep it. Recursion is refused, since a callee is identified by its content.
        """
        for block, line in self._undefined.items():
            raise self._error(f"the function {block.name} is not defined", line)
        looped = _find_cycle({block: block.callees() for block in self._functions.values()})
        if looped is not None:
            raise self._error(f"a cycle of calls: {looped.name} calls itself", looped.line)
        return Graph(body, tuple(names))

    def _enter(self, block: Block) -> Block:
        if len(self._scopes) >= MAX_NESTING:
            raise self._error(f"blocks are nested more than {MAX_NESTING} deep", block.line)
        self._scopes.append(_Scope(block))
        return block

    def _resolve(self, operands: Sequence[Operand], line: int) -> list[SSAValue]:
        scope = self._scopes[-1]
        values: list[SSAValue] = []
        for operand in operands:
            if isinstance(operand, SSAValue):
                values.append(operand)
                continue
            value = scope.names.get(operand) or self.lookup(operand, settled=True)
            if value is None:
                scope.pending.append((values, len(values), operand, line))
            values.append(value or _UNRESOLVED)
        return values

    def _outer(self, use: tuple[list[SSAValue], int, str, int], block: Block) -> SSAValue:
        _, _, name, line = use
        if block.closed or not self._scopes:
            raise self._error(f'the value "{name}" is not defined', line)
        value = self.lookup(name, settled=True)
        if value is None:
            self._scopes[-1].pending.append(use)
        return value or _UNRESOLVED

    def _error(self, cause: str, line: int) -> InputError:
        return InputError(cause, self._origin, line or None)


def _find_cycle(needs: Mapping[_T, Iterable[_T]]) -> _T | None:
    """The topmost item of a cycle, if there is one."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle: list[_T] = error.args[1]
        return min(cycle, key=lambda item: item.line)
    return None
