"""A module's definitions, which may stand in any order and refer to one another in circles.

A public one is referred to by its name, which is content. A private one is a value: its users
take it as an operand, so its name is only a name.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from isoarch.ir import Block, Node, Op, SSAValue
from isoarch.ir.traversal import postorder

SYMBOL = "symbol"
"""The node that stands for a private definition which refers back to itself."""

_T = TypeVar("_T", bound=Hashable)


class ModuleBuilder:
    def __init__(self, line: int, text: str) -> None:
        self.body = Block(ordered=False, line=line, text=text)
        self._values: dict[Hashable, SSAValue] = {}

    def value(self, key: Hashable, name: str = "") -> SSAValue:
        """A private definition's value. It may be asked for before `add`."""
        if key not in self._values:
            self._values[key] = SSAValue(name, "")
        return self._values[key]

    def add(
        self,
        op: Op,
        operands: Sequence[SSAValue],
        line: int,
        text: str,
        *,
        value: SSAValue | None = None,
        blocks: Sequence[Block] = (),
    ) -> Node:
        """With `value`, a private definition."""
        op = op._replace(types=("",) if value else ())
        node = Node(op, list(operands), [value] if value else [], blocks, (), line, text, None)
        if value:
            value.node = node
        self.body.nodes.append(node)
        return node

    def finish(self) -> Block:
        """Cut each circle: a definition on one takes its own symbol as a last operand."""
        private = dict.fromkeys(node for node in self.body.nodes if node.results)
        needs = {n: [v.node for v in n.uses() if v.node and v.node in private] for n in private}
        circular = on_cycles(needs)
        for node in [node for node in private if node in circular]:
            value = node.results.pop()
            node.op = node.op._replace(types=())
            node.operands.append(value)
            self.add(Op(SYMBOL), [], node.line, node.text, value=value)
        return self.body


def on_cycles(needs: Mapping[_T, Iterable[_T]]) -> set[_T]:
    """The items that lead back to themselves, by Kosaraju's two walks."""
    users: dict[_T, list[_T]] = {item: [] for item in needs}
    for item, needed in needs.items():
        for each in needed:
            users[each].append(item)
    placed: set[_T] = set()
    found: set[_T] = set()
    for item in reversed(postorder(needs, needs.__getitem__)):
        if item not in placed:
            group = postorder([item], lambda each: [u for u in users[each] if u not in placed])
            placed.update(group)
            found.update(group if len(group) > 1 or item in users[item] else ())
    return found
