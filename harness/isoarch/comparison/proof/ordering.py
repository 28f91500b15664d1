"""Numbers a flat graph's vertices so that isomorphic graphs, and only they, come out alike.

A walk from the exit along ordered edges numbers almost all of a real graph. What it leaves (dead
nodes, tied operands) falls into independent pieces, which are numbered alone and then sorted, so
their symmetry costs nothing. A piece is entered at a vertex that stands out, or that colour
refinement makes stand out. If none does, each candidate is tried, but for those that a symmetry
already found maps onto one another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from isoarch.comparison.proof.flat import Flat
from isoarch.comparison.proof.refine import Edges, refine

BASE_STEPS = 2_000_000
STEPS_PER_VERTEX = 50
MAX_DEPTH = 120

Certificate = tuple[list[str], list[int], list[int], list[list[int]]]
_Row = tuple[str | int, ...]


class SearchLimitError(Exception):
    """The graph has more symmetry than the search may explore."""

    def __str__(self) -> str:
        return "the search limit was reached: too many operations can't be told apart"


class Budget:
    """The steps left to one graph's search. A step is a visit to a vertex."""

    def __init__(self) -> None:
        self.left = BASE_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise SearchLimitError


def canonical_order(flat: Flat, budget: Budget, *, guess: bool = False) -> list[int]:
    """Every vertex, in canonical order.

    With `guess`, the first of tied candidates is taken. Equal certificates then still prove two
    graphs isomorphic, but unequal ones prove nothing.
    """
    budget.spend(0)
    budget.left += STEPS_PER_VERTEX * len(flat.args)
    number = [-1] * len(flat.args)
    edges = flat.args.copy() if flat.ahead else flat.args
    for vertex, later in flat.ahead.items():
        edges[vertex] = edges[vertex] + later
    order = _walk(edges, number, [len(edges) - 1], 0)
    if len(order) < len(number):
        rest = [vertex for vertex, known in enumerate(number) if known < 0]
        order += _Search(flat, number, rest, budget).solve(rest, len(order), 0, guess)
    return order


def certificate(flat: Flat, order: list[int]) -> Certificate:
    """The whole graph, renumbered."""
    number = [0] * len(order)
    for position, vertex in enumerate(order):
        number[vertex] = position
    args = [flat.args[vertex] for vertex in order]
    loose = [[number[v], *sorted([number[a] for a in row])] for v, row in flat.loose.items()]
    targets = [number[arg] for row in args for arg in row]
    return [flat.labels[v] for v in order], list(map(len, args)), targets, sorted(loose)


def _walk(args: list[list[int]], number: list[int], seeds: list[int], base: int) -> list[int]:
    """Number the seeds from `base` on, then all that their ordered edges reach."""
    order = list(seeds)
    for seed in seeds:
        number[seed] = base
        base += 1
    for vertex in order:
        for arg in args[vertex]:
            if number[arg] < 0:
                number[arg] = base
                base += 1
                order.append(arg)
    return order


class _Search:
    """A `part` is a list of vertices without numbers, whose other neighbours all have them."""

    def __init__(self, flat: Flat, number: list[int], rest: list[int], budget: Budget) -> None:
        self._flat = flat
        self._number = number
        self._spend = budget.spend
        self._guesses = 0
        self._holders: dict[int, list[int]] = {}
        for holder, members in flat.loose.items():
            for member in members:
                self._holders.setdefault(member, []).append(holder)
        self._users: dict[int, list[int]] = {}
        """Those that a vertex had without numbers when the search began."""
        for vertex in rest:
            for child in flat.children(vertex):
                if number[child] < 0:
                    self._users.setdefault(child, []).append(vertex)

    def solve(self, part: list[int], base: int, depth: int, guess: bool) -> list[int]:
        """Number a part from `base` on, and return it in that order."""
        if depth > MAX_DEPTH:
            raise SearchLimitError
        pieces = self._pieces(part)
        if len(pieces) == 1:
            return self._connected(pieces[0], base, depth, guess)
        solved = []
        for piece in pieces:
            order = self._connected(piece, base, depth, guess)
            solved.append((self._describe(order), order))
        solved.sort()
        return self._assign([vertex for _, order in solved for vertex in order], base)

    def _connected(self, part: list[int], base: int, depth: int, guess: bool) -> list[int]:
        if len(part) == 1:
            self._number[part[0]] = base
            return part
        order = _walk(self._flat.args, self._number, self._distinct_tops(part), base)
        if len(order) == len(part):
            return order
        # Refining is dearer than walking, but walks that gain little would take quadratic time.
        if not order or (2 * len(order) < len(part) and not self._splits(part)):
            self._assign(order, None)
            cells = self._refined(part)
            seeds = [min(cell) for cell in cells if len(cell) == 1]
            if not seeds:
                smallest = min(cells, key=len)
                return self._branch(part, sorted(smallest), base, depth, guess)
            order = _walk(self._flat.args, self._number, seeds, base)
        return self._finish(part, order, base, depth, guess)

    def _splits(self, part: list[int]) -> bool:
        """Whether what is left of a part falls into pieces of at most half its size."""
        rest = [vertex for vertex in part if self._number[vertex] < 0]
        return 2 * max(map(len, self._pieces(rest))) <= len(part)

    def _finish(
        self, part: list[int], order: list[int], base: int, depth: int, guess: bool
    ) -> list[int]:
        rest = [vertex for vertex in part if self._number[vertex] < 0]
        return order + self.solve(rest, base + len(order), depth + 1, guess) if rest else order

    def _branch(
        self, part: list[int], candidates: list[int], base: int, depth: int, guess: bool
    ) -> list[int]:
        def attempt(vertex: int, guess: bool) -> tuple[list[_Row], list[int]]:
            self._assign(part, None)
            order = _walk(self._flat.args, self._number, [vertex], base)
            order = self._finish(part, order, base, depth, guess)
            return self._describe(order), order

        if guess:
            self._guesses += 1
            return attempt(candidates[0], True)[1]
        orbits = {vertex: {vertex} for vertex in candidates}
        tried: set[int] = set()
        leaves: dict[tuple[_Row, ...], list[int]] = {}
        results = []
        for vertex in candidates:
            if not tried.isdisjoint(orbits[vertex]):
                continue
            tried.add(vertex)
            guesses = self._guesses
            rows, order = attempt(vertex, True)
            twin = leaves.setdefault(tuple(rows), order)
            if twin is not order:
                _merge_orbits(orbits, zip(twin, order, strict=True))
            else:
                results.append(
                    (rows, order) if guesses == self._guesses else attempt(vertex, False)
                )
        return self._assign(min(results)[1], base)

    def _assign(self, order: list[int], base: int | None) -> list[int]:
        """Number vertices from `base` on, or take their numbers away."""
        number = self._number
        for offset, vertex in enumerate(order):
            number[vertex] = -1 if base is None else base + offset
        return order

    def _pieces(self, part: list[int]) -> list[list[int]]:
        self._spend(len(part))
        unseen = set(part)
        args, loose, users = self._flat.args, self._flat.loose, self._users
        pieces = []
        for start in part:
            if start in unseen:
                unseen.remove(start)
                piece = [start]
                for vertex in piece:
                    near = args[vertex] + loose[vertex] if vertex in loose else args[vertex]
                    for neighbour in near + users[vertex] if vertex in users else near:
                        if neighbour in unseen:
                            unseen.remove(neighbour)
                            piece.append(neighbour)
                pieces.append(piece)
        return pieces

    def _distinct_tops(self, part: list[int]) -> list[int]:
        """The vertices that nothing in the part points to, and that differ from the other such."""
        users, number = self._users, self._number.__getitem__
        tops = [v for v in part if v not in users or min(map(number, users[v])) >= 0]
        if len(tops) == 1:
            return tops
        labels = self._flat.labels
        alone: dict[str, int | None] = {}
        for vertex in tops:
            alone[labels[vertex]] = None if labels[vertex] in alone else vertex
        return [vertex for _, vertex in sorted(alone.items()) if vertex is not None]

    def _refined(self, part: list[int]) -> list[set[int]]:
        edges: Edges = {vertex: [] for vertex in part}
        for vertex in part:
            ported = [*enumerate(self._flat.args[vertex], 2)]
            ported += [(1, member) for member in self._flat.loose.get(vertex, ())]
            for port, child in ported:
                if child in edges:
                    edges[vertex].append((port, child))
                    edges[child].append((-port, vertex))
        colours: defaultdict[_Row, set[int]] = defaultdict(set)
        for vertex, row in zip(part, self._describe(part), strict=True):
            colours[row].add(vertex)
        cells = [colours[row] for row in sorted(colours)]
        refine(cells, edges, self._spend)
        return cells

    def _describe(self, vertices: Sequence[int]) -> list[_Row]:
        """Each vertex's label and edges, with those that numbered vertices have to it."""
        self._spend(len(vertices))
        flat, holders, number = self._flat, self._holders, self._number.__getitem__
        rows: list[_Row] = []
        for vertex in vertices:
            row: _Row = (flat.labels[vertex], *map(number, flat.args[vertex]))
            if vertex in flat.loose or vertex in holders:
                row += (-2, *sorted(map(number, flat.loose.get(vertex, ()))))
                row += (-3, *sorted(map(number, holders.get(vertex, ()))))
            rows.append(row)
        return rows


def _merge_orbits(orbits: dict[int, set[int]], pairs: Iterable[tuple[int, int]]) -> None:
    for a, b in pairs:
        if a in orbits and b in orbits and orbits[a] is not orbits[b]:
            small, large = sorted((orbits[a], orbits[b]), key=len)
            large |= small
            orbits.update(dict.fromkeys(small, large))
