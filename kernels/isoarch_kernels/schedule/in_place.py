"""Find the scatters that can update an input where it lies, and so touch nothing else of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.nodes import Node, Value
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import View

_SCATTERS = {"scatter", "scatter_add", "overwrite", "scatter_extreme"}
_TURNS = {"reshape", "permute", "transpose", "t"}


class Update(NamedTuple):
    """An output that is the new value of an input, and that the caller would copy into it."""

    output: int
    given: int
    order: Shape | None = None  # the input's axes, as the output has them


def scatters_in_place(
    graph: Graph,
    updates: Sequence[Update],
    views: dict[Value, View],
    kernel: Callable[[str], Callable[..., Any]],
) -> dict[Update, list[Node]]:
    """The updates that only scatter into their input, each with its scatters."""
    makers = {value: node for node in graph.nodes for value in node.outputs}
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].append(node)

    def is_last_use(node: Node) -> bool:
        """A gather is done with its operand. Any other node may leave a view of it."""
        *earlier, last = users[node.inputs[0]]
        is_returned = node.inputs[0] in graph.outputs
        return last is node and not is_returned and all(map(_is_gather, earlier))

    found = {}
    for update in updates:
        value, path = graph.outputs[update.output], list[Node]()
        while value in makers and makers[value].primitive.name in _SCATTERS | _TURNS:
            path.insert(0, makers[value])
            value = makers[value].inputs[0]
        scatters = [node for node in path if node.primitive.name in _SCATTERS]
        if (
            scatters
            and value is graph.inputs[update.given]
            and all(map(is_last_use, path[: path.index(scatters[-1]) + 1]))
            and _comes_back(views[value], path, update.order, kernel)
        ):
            found[update] = scatters
    return found


def _is_gather(node: Node) -> bool:
    return node.primitive.name == "gather" and node.inputs[0] is not node.inputs[1]


def _comes_back(
    x: View, path: Sequence[Node], order: Shape | None, kernel: Callable[[str], Callable[..., Any]]
) -> bool:
    """Whether the path takes no copy, and ends with each element in a place of its own: x's."""
    end = x
    for node in path:
        if node.primitive.name in _TURNS:
            end = kernel(node.primitive.name)(Planner(), end, **node.attrs)
    x = x.permute(order) if order else x
    if end.buffer is not x.buffer or end.shape != x.shape:
        return False
    reach = 0
    for size, stride, own in sorted(
        zip(x.shape, x.strides, end.strides, strict=True), key=lambda axis: hint(axis[1])
    ):
        if size > 1 and (own != stride or stride <= reach):
            return False
        reach += (size - 1) * stride
    return True
