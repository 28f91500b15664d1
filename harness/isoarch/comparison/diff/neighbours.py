"""Pairs vertices by their surroundings, for graphs that the walk from the exit pairs badly.

One changed branch gives the blocks another order, and one changed loop makes it look like its
neighbour. So this pairs first what has the same surroundings furthest out, which is what lies far
from any change, and then works inwards. Like `matching`, it only chooses what a report shows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from isoarch.comparison.proof.flat import EXIT, Flat

_DEPTH = 4
_LOOSE = 1 << 30


def pairs_by_surroundings(a: Flat, b: Flat) -> list[tuple[int, int]]:
    growth = _Growth(a, b)
    growth.pair(len(a.args) - 1, len(b.args) - 1)
    for depth in reversed(range(_DEPTH + 1)):
        growth.spread(depth, list(growth.ours))
        growth.spread(depth, growth.anchor(depth))
    # What is left has exact copies, so any of them will do.
    for depth in (_DEPTH, 1, 0):
        growth.spread(depth, list(growth.ours), ties=True)
    return list(growth.ours.items())


def _neighbours(flat: Flat) -> list[list[tuple[int, int]]]:
    """Each vertex's edges as (port, other end). Those to its users have negative ports."""
    near: list[list[tuple[int, int]]] = [[] for _ in flat.args]
    literals = set(flat.literals.values())
    for vertex, args in enumerate(flat.args):
        if flat.labels[vertex] == EXIT and getattr(flat.places[vertex], "branches", False):
            args = args[:2]  # Its entry, and one terminator that always comes first.
        for port, arg in [*enumerate(args, 1), *((_LOOSE, m) for m in flat.loose.get(vertex, ()))]:
            near[vertex].append((port, arg))
            if arg not in literals:
                near[arg].append((-port, vertex))
    return near


def _colours(flat: Flat, near: list[list[tuple[int, int]]]) -> list[list[int]]:
    """For each depth, a hash of all that lies so near each vertex."""
    colours = [list(map(hash, flat.labels))]
    for _ in range(_DEPTH):
        last = colours[-1]
        colours.append(
            [
                hash((own, sum([hash((port, last[other])) for port, other in edges])))
                for own, edges in zip(last, near, strict=True)
            ]
        )
    return colours


class _Growth:
    def __init__(self, a: Flat, b: Flat) -> None:
        self.ours: dict[int, int] = {}
        self._theirs: set[int] = set()
        self._near = _neighbours(a), _neighbours(b)
        self._colours = _colours(a, self._near[0]), _colours(b, self._near[1])

    def pair(self, u: int, v: int) -> None:
        self.ours[u] = v
        self._theirs.add(v)

    def anchor(self, depth: int) -> list[int]:
        """Pair the free vertices whose colour is theirs alone."""
        left, right = (enumerate(colours[depth]) for colours in self._colours)
        ours = [(colour, u) for u, colour in left if u not in self.ours]
        theirs = [(colour, v) for v, colour in right if v not in self._theirs]
        return self._pair_alike(ours, theirs, ties=False)

    def spread(self, depth: int, queue: list[int], *, ties: bool = False) -> None:
        """Pair the neighbours of pairs, where their ports and colours agree."""
        left, right = (colours[depth] for colours in self._colours)
        for u in queue:
            ours = [((port, left[x]), x) for port, x in self._near[0][u] if x not in self.ours]
            if ours:
                near = self._near[1][self.ours[u]]
                theirs = [((port, right[y]), y) for port, y in near if y not in self._theirs]
                queue += self._pair_alike(ours, theirs, ties=ties)

    def _pair_alike(
        self,
        ours: Iterable[tuple[Hashable, int]],
        theirs: Iterable[tuple[Hashable, int]],
        *,
        ties: bool,
    ) -> list[int]:
        groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, members in enumerate((ours, theirs)):
            for key, vertex in members:
                groups[key][side].append(vertex)
        paired = []
        for left, right in groups.values():
            for u, v in (
                zip(left, right, strict=False) if ties or len(left) == len(right) == 1 else ()
            ):
                if u not in self.ours and v not in self._theirs:
                    self.pair(u, v)
                    paired.append(u)
        return paired
