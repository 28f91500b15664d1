"""Colour refinement: splits vertices until those in one cell have like neighbours in every cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

Edges = dict[int, list[tuple[int, int]]]
"""For each vertex: (port, neighbour), in both directions."""


def refine(cells: list[set[int]], edges: Edges, spend: Callable[[int], None]) -> None:
    """Split `cells` in place, in O(m log n). Their order never depends on vertices' numbers."""
    cell_of = {vertex: index for index, cell in enumerate(cells) for vertex in cell}
    queue = dict.fromkeys(range(len(cells)))
    while queue and len(cells) < len(cell_of):
        splitter = cells[queue.popitem()[0]]
        ports: defaultdict[int, list[int]] = defaultdict(list)
        for vertex in splitter:
            for port, neighbour in edges[vertex]:
                if len(cells[cell_of[neighbour]]) > 1:
                    ports[neighbour].append(port)
        spend(len(splitter) + len(ports))
        groups: dict[int, dict[tuple[int, ...], set[int]]] = {}
        for vertex, seen in ports.items():
            seen.sort()
            groups.setdefault(cell_of[vertex], {}).setdefault(tuple(seen), set()).add(vertex)
        for index in sorted(groups):
            pieces = [piece for _, piece in sorted(groups[index].items())]
            _split(cells, cell_of, queue, index, pieces)


def _split(
    cells: list[set[int]],
    cell_of: dict[int, int],
    queue: dict[int, None],
    index: int,
    pieces: list[set[int]],
) -> None:
    if sum(map(len, pieces)) == len(cells[index]):
        pieces.pop()
    indexes = [index]
    for piece in pieces:
        cells[index] -= piece
        cell_of.update(dict.fromkeys(piece, len(cells)))
        indexes.append(len(cells))
        cells.append(piece)
    if index not in queue:
        # What the largest piece would split, the others do.
        indexes.remove(max(indexes, key=lambda i: len(cells[i])))
    queue.update(dict.fromkeys(indexes))
