"""Labels for values that survive an edit elsewhere in the graph.

A label comes from an operation and the names of its operands' operations. Repeated layers would
need a counter to tell their labels apart, and one insertion would shift it in every later layer.
So a label is used again once its value has had its last use; two values alive at once are told
apart by their nearest input; and only then does a counter follow.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from zlib import crc32

from isoarch.ir.model import Block, Node, SSAValue
from isoarch.ir.schedule import looks_ahead

NodeOrder = Callable[[Block], Sequence[Node]]
"""The order in which to print a block's nodes."""

_FAR = (1 << 30, "")


def value_labels(function: Block, order: NodeOrder) -> dict[SSAValue, str]:
    """A label for each value of a function and its regions."""
    printed = (replace(block, nodes=list(order(block))) for block in function.walk())
    reuse = not any(block.branches or looks_ahead(block) for block in printed)
    labeller = _Labeller(order, reuse=reuse)
    labeller.count_uses(function)
    labeller.label(function, 0)
    return labeller.labels


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    """The word that best names an operation: `mul` of `torch.ops.aten.mul.Tensor`."""
    words = re.findall(r"[A-Za-z_][A-Za-z0-9_]*", name.replace("-", "_")) or ["v"]
    overload = name.count(".") > 1 and ("ops" in words[:-2] or "aten" in words[:-2])
    return words[-2 if overload else -1].strip("_").lower()[:20] or "v"


class _Labeller:
    def __init__(self, order: NodeOrder, *, reuse: bool) -> None:
        self.labels: dict[SSAValue, str] = {}
        self._order = order
        self._reuse = reuse
        self._uses: defaultdict[SSAValue, int] = defaultdict(int)
        self._nearest: dict[SSAValue, tuple[int, str]] = {}
        self._slots: dict[Node, tuple[str, int]] = {}
        self._free: defaultdict[str, list[int]] = defaultdict(list)
        self._made: defaultdict[str, count[int]] = defaultdict(count)
        self._taken: defaultdict[str, int] = defaultdict(int)

    def count_uses(self, function: Block) -> None:
        for block in function.walk():
            for value in block.outputs:
                self._uses[value] += 1
            for node in block.nodes:
                for value in (*node.operands, *node.after):
                    self._uses[value] += 1

    def label(self, block: Block, depth: int) -> None:
        for value in block.inputs:
            name = f"in{depth}_{value.index}" if depth else f"in{value.index}"
            self.labels[value] = name
            self._nearest[value] = (0, name)
        # Only a block's own labels are freed inside it, so that none shadows an outer one.
        alive: dict[Node, int] = {}
        for node in self._order(block):
            self._spend((*node.operands, *node.after), alive)
            self._name(node)
            for region in node.blocks:
                if not region.closed:
                    self.label(region, depth + 1)
            if node.blocks:
                self._spend(node.uses()[len(node.operands) + len(node.after) :], alive)
            if uses := sum(self._uses[value] for value in node.results):
                alive[node] = uses
            elif node.results:
                self._release(node)
        for node in alive:
            self._release(node)

    def _spend(self, values: Sequence[SSAValue], alive: dict[Node, int]) -> None:
        for value in values:
            if value.node is not None and value.node in alive:
                alive[value.node] -= 1
                if not alive[value.node]:
                    del alive[value.node]
                    self._release(value.node)

    def _release(self, node: Node) -> None:
        if self._reuse:
            base, slot = self._slots.pop(node)
            heappush(self._free[base], slot)
            self._taken[base] -= 1

    def _name(self, node: Node) -> None:
        if not node.results:
            return
        near = [v.node.op.name if v.node else self.labels.get(v, "") for v in node.operands]
        digest = crc32(ascii((node.op.name, node.op.attrs, near)).encode())
        distance, anchor = min([self._nearest.get(v, _FAR) for v in node.operands], default=_FAR)
        base = f"{_stem(node.op.name)}.{digest & 0xFFF:03x}"
        if self._taken[base]:
            base += f"{crc32(anchor.encode()) & 0xFFF:03x}"
        slot = heappop(self._free[base]) if self._free[base] else next(self._made[base])
        self._taken[base] += 1
        self._slots[node] = (base, slot)
        name = f"{base}.{slot}" if slot else base
        for value in node.results:
            self.labels[value] = f"{name}#{value.index}" if len(node.results) > 1 else name
            self._nearest[value] = (distance + 1, anchor)
