"""Lay out the changed part of a graph: the changed operations, with their operands and users."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import networkx as nx

from isoarch.comparison.diff.explanation import operation
from isoarch.comparison.result import Operation
from isoarch.ir import Document, Node, SSAValue

MAX_CHANGED = 6
MAX_NEIGHBOURS = 4
BOX_WIDTH, BOX_HEIGHT, GAP_X, GAP_Y = 136, 34, 14, 34
_LABEL = 20


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    label: str
    name: str
    title: str
    changed: bool


@dataclass(frozen=True)
class Arrow:
    start: tuple[int, int]
    end: tuple[int, int]


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


def draw(document: Document, changed: Collection[Operation]) -> Drawing | None:
    nodes = [node for node in document.nodes() if operation(node) in changed]
    focus = dict.fromkeys(nodes[:MAX_CHANGED])
    if not focus:
        return None
    graph: nx.MultiDiGraph[Node | SSAValue] = nx.MultiDiGraph()
    users = dict.fromkeys(focus, 0)
    for node in document.nodes():
        if node in focus:
            graph.add_node(node)
        for port, operand in enumerate(node.operands):
            if node in focus and (port < MAX_NEIGHBOURS or operand.node in focus):
                graph.add_edge(operand.node or operand, node, port=port)
            elif operand.node and users.get(operand.node, MAX_NEIGHBOURS) < MAX_NEIGHBOURS:
                users[operand.node] += 1
                graph.add_edge(operand.node, node, port=port)
    # Layered from the users up, so that each operand sits just above what first needs it.
    rows = list(nx.topological_generations(graph.reverse()))[::-1]
    widest, boxes = max(map(len, rows)), {}
    for depth, row in enumerate(rows):
        for column, item in enumerate(row):
            x = (2 * column + widest - len(row)) * (BOX_WIDTH + GAP_X) // 2 + 1
            boxes[item] = _box(item, x, depth * (BOX_HEIGHT + GAP_Y) + 1, item in focus)
    arrows = []
    for source, user, port in graph.edges(data="port"):
        assert isinstance(user, Node)
        start = (boxes[source].x + BOX_WIDTH // 2, boxes[source].y + BOX_HEIGHT)
        offset = BOX_WIDTH * (port + 1) // (len(user.operands) + 1)
        arrows.append(Arrow(start, (boxes[user].x + offset, boxes[user].y)))
    width, height = widest * (BOX_WIDTH + GAP_X), len(rows) * (BOX_HEIGHT + GAP_Y) - GAP_Y + 2
    return Drawing(width, height, list(boxes.values()), arrows)


def _box(item: Node | SSAValue, x: int, y: int, changed: bool) -> Box:
    if isinstance(item, SSAValue):
        return Box(
            x, y, "literal" if item.literal else "input", _short(item.name), item.type, False
        )
    name = ", ".join(result.name for result in item.results[:4])
    return Box(x, y, _short(item.op.name), _short(name), item.text, changed)


def _short(text: str) -> str:
    return text if len(text) <= _LABEL else "…" + text[1 - _LABEL :]
