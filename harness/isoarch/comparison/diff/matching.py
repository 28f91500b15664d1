"""Pairs the vertices of two graphs that differ, so that few of them count as changed.

This only chooses what a report shows; no verdict rests on it. What lies upstream of every change
is paired by its fingerprint. The rest is paired from the exit upwards, by the votes of its users.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from heapq import heapify, heappop, heappush

from isoarch.comparison.proof.flat import EXIT, Flat
from isoarch.ir import Block, Node

NONE = -1


class Matched:
    """One of the two graphs."""

    def __init__(self, flat: Flat, hashes: list[int]) -> None:
        self.flat = flat
        self.hashes = hashes
        self.counts = Counter(hashes)
        self.partner = [NONE] * len(flat.args)
        self.keys: dict[int, str] = {}
        """A vertex that has a key is only paired with one that has the same."""

    def free(self, vertices: Iterable[int] | None = None) -> list[int]:
        """Those that have no partner."""
        partner = self.partner
        return [
            v for v in (range(len(partner)) if vertices is None else vertices) if partner[v] < 0
        ]

    def name(self, vertex: int) -> str:
        place = self.flat.places[vertex]
        return place.op.name if type(place) is Node else self.flat.labels[vertex]

    def is_node(self, vertex: int) -> bool:
        return type(self.flat.places[vertex]) is Node

    def users(self) -> dict[int, list[int]]:
        """The users without a partner, of each vertex without one."""
        users: dict[int, list[int]] = {vertex: [] for vertex in self.free()}
        for vertex in users:
            for child in self.flat.children(vertex):
                if child in users:
                    users[child].append(vertex)
        return users

    def rehash(self, *, by_partner: bool) -> None:
        """Fingerprint the free vertices again, with each pair as one leaf.

        Changes upstream then no longer show. A pair goes by its number on one agreed side.
        """
        flat, partner, free = self.flat, self.partner, self.free()
        self.hashes = hashes = partner.copy() if by_partner else list(range(len(partner)))
        known = hashes.__getitem__
        for vertex in free:
            loose = sorted(map(known, flat.loose[vertex])) if vertex in flat.loose else ()
            hashes[vertex] = hash((flat.labels[vertex], *map(known, flat.args[vertex]), *loose))
        self.counts = Counter(map(known, free))


def match(a: Matched, b: Matched, known: Iterable[tuple[int, int]], *, blind: bool = False) -> None:
    """Fill in `partner` on both sides, starting from some pairs.

    A `blind` match goes from the exit by labels alone. It does better when a change makes one
    operation look like another.
    """
    matcher = _Matcher(a, b, blind)
    if blind:
        a.hashes, b.hashes = list(range(len(a.partner))), list(range(-len(b.partner), 0))
        a.counts, b.counts = Counter(a.hashes), Counter(b.hashes)
    for u, v in known:
        if a.partner[u] == b.partner[v] == NONE and a.keys.get(u) == b.keys.get(v):
            a.partner[u], b.partner[v] = v, u
    matcher.pair(len(a.partner) - 1, len(b.partner) - 1)
    matcher.by_fingerprint()
    matcher.by_users()
    # Left now: dead nodes, and what lies between two large changes.
    for step in (matcher.dead_copies, matcher.dead_changed, matcher.by_operands):
        if NONE not in a.partner or NONE not in b.partner:
            break
        a.rehash(by_partner=True)
        b.rehash(by_partner=False)
        if matcher.by_fingerprint():
            matcher.by_users()
        step()


class _Matcher:
    def __init__(self, a: Matched, b: Matched, blind: bool) -> None:
        self._blind = blind
        self._a = a
        self._b = b

    def pair(self, u: int, v: int) -> None:
        a, b = self._a, self._b
        if a.keys.get(u) != b.keys.get(v):
            return
        a.partner[u], b.partner[v] = v, u
        if type(a.flat.places[u]) is Block and a.flat.labels[u] == EXIT:
            # A block's entry and inputs go with its exit, by position.
            ours, theirs = a.flat.args[u][0], b.flat.args[v][0]
            for x, y in zip(
                [ours, *a.flat.args[ours]], [theirs, *b.flat.args[theirs]], strict=False
            ):
                if a.partner[x] == b.partner[y] == NONE:
                    a.partner[x], b.partner[y] = y, x

    def by_fingerprint(self) -> bool:
        """Pair the vertices that are alone of their kind on both sides. True if there were any."""
        a, b = self._a, self._b
        found = False
        theirs = {b.hashes[v]: v for v in b.free()}
        places, ours, partner = a.flat.places, a.partner, b.partner
        for u in a.free():
            mark = a.hashes[u]
            unique = mark in theirs and a.counts[mark] == 1 == b.counts[mark]
            if unique and (a.keys or b.keys):
                unique = a.keys.get(u) == b.keys.get(theirs[mark])
            if unique and (type(places[u]) is Node or not places[u]):
                ours[u] = v = theirs[mark]
                partner[v] = u
                found = True
        return found

    def by_users(self) -> None:
        votes: defaultdict[int, list[int]] = defaultdict(list)
        partner, ahead = self._a.partner, self._a.flat.ahead
        for u in reversed(range(len(partner))):
            self._visit(u, votes)
        # A phi lies above its own value, so what it leads to is visited afterwards.
        waiting = [-later for u in ahead if partner[u] >= 0 for later in ahead[u]]
        heapify(waiting)
        done = set()
        while waiting:
            u = -heappop(waiting)
            if u not in done and (partner[u] >= 0 or u in votes):
                for child in self._visit(u, votes):
                    heappush(waiting, -child)
                done.update([u] if partner[u] >= 0 else [])

    def _visit(self, u: int, votes: defaultdict[int, list[int]]) -> list[int]:
        """Pair a vertex if it has votes, and let it vote. Returns those that it may lead to."""
        a, b = self._a, self._b
        partner, flat = a.partner, a.flat
        if partner[u] < 0:
            if u not in votes:
                return []
            self._elect(u, votes)
            if partner[u] < 0:
                return flat.args[u][:8]
        ours = [child for child in flat.children(u) if partner[child] < 0]
        if ours:
            for child, candidate in self._aligned(ours, partner[u]):
                votes[child].append(candidate)
        if u not in flat.ahead:
            return ours
        later = a.free(flat.ahead[u]), b.free(b.flat.ahead.get(partner[u], ()))
        pairs, *left = _grouped(*later, flat.labels.__getitem__, b.flat.labels.__getitem__)
        pairs += _grouped(left[0], left[1], a.name, b.name)[0]
        for x, y in pairs:
            self.pair(x, y)
        return ours + [x for x, _ in pairs]

    def _aligned(self, ours: list[int], v: int) -> Iterable[tuple[int, int]]:
        """Line up some children with those of `v`: by fingerprint, then name, then order."""
        a, b = self._a, self._b
        theirs = b.free(b.flat.children(v))
        if len(ours) == 1 == len(theirs):
            return ((ours[0], theirs[0]),)
        if len(ours) == len(theirs):
            pairs = list(zip(ours, theirs, strict=True))
            unlike = [(x, y) for x, y in pairs if a.hashes[x] != b.hashes[y]]
            if len(unlike) < 2:
                return pairs
        pairs, ours, theirs = _grouped(ours, theirs, a.hashes.__getitem__, b.hashes.__getitem__)
        named, ours, theirs = _grouped(ours, theirs, a.name, b.name)
        return [*pairs, *named, *zip(ours, theirs, strict=False)]

    def _elect(self, u: int, votes: defaultdict[int, list[int]]) -> None:
        a, b = self._a, self._b
        candidates = votes.pop(u)
        if len(set(candidates)) > 1:
            candidates = [v for v, _ in Counter(candidates).most_common(8)]
            candidates.sort(key=lambda v: (a.hashes[u] != b.hashes[v], a.name(u) != b.name(v)))
        v = next((v for v in candidates if self._may_pair(u, v)), None)
        if v is None:
            return
        if a.hashes[u] == b.hashes[v] or self._look_alike(u, v):
            self.pair(u, v)
            return
        # One of the two may be an operation that the other graph lacks.
        options = [(u, y) for y in b.flat.args[v][:8]] + [(x, v) for x in a.flat.args[u][:8]]
        options = [(x, y) for x, y in options if a.name(x) == b.name(y) and self._may_pair(x, y)]
        if a.name(u) == b.name(v):
            options = [pair for pair in options if self._likeness(*pair) > 0.9]
        x, y = max([(u, v), *options], key=lambda pair: self._likeness(*pair))
        if x == u:
            self.pair(u, y)
        else:
            votes[x].append(v)

    def _may_pair(self, u: int, v: int) -> bool:
        a, b = self._a, self._b
        if a.partner[u] >= 0 or b.partner[v] >= 0 or a.keys.get(u) != b.keys.get(v):
            return False
        ours, theirs = a.hashes[u], b.hashes[v]
        if ours != theirs and (
            # Each has as many exact copies over there as here, so one of those is its partner.
            a.counts[ours] == b.counts.get(ours) or b.counts[theirs] == a.counts.get(theirs)
        ):
            return a.flat.labels[u] == EXIT == b.flat.labels[v]
        if a.is_node(u):
            return b.is_node(v)
        label = a.flat.labels[u]
        return label == b.flat.labels[v] and (label == EXIT or a.flat.places[u] is None)

    def _look_alike(self, u: int, v: int) -> bool:
        ours, theirs = self._a.flat, self._b.flat
        return ours.labels[u] == theirs.labels[v] and (
            self._blind
            or [ours.labels[x] for x in ours.args[u]] == [theirs.labels[y] for y in theirs.args[v]]
        )

    def _likeness(self, u: int, v: int, depth: int = 3) -> float:
        """From 0 to 1."""
        a, b = self._a, self._b
        if a.partner[u] >= 0 or b.partner[v] >= 0:
            return float(a.partner[u] == v)
        own = ((a.name(u) == b.name(v)) + (a.flat.labels[u] == b.flat.labels[v])) / 2
        ours, theirs = a.flat.args[u][:3], b.flat.args[v][:3]
        if not (depth and ours and theirs):
            return own
        below = sum(self._likeness(x, y, depth - 1) for x, y in zip(ours, theirs, strict=False))
        return (own + below / max(len(ours), len(theirs))) / 2

    def dead_copies(self) -> None:
        """Pair pieces that have exact copies, one whole piece at a time."""
        a, b = self._a, self._b
        users = a.users(), b.users()
        spare: defaultdict[int, list[int]] = defaultdict(list)
        for v in reversed(users[1]):
            if not users[1][v]:
                spare[b.hashes[v]].append(v)
        for u, above in users[0].items():
            if above or a.partner[u] >= 0 or _is_claimed(a, u, users[0]):
                continue
            copies = spare.get(a.hashes[u])
            while copies and a.partner[u] < 0:
                v = copies.pop()
                if not _is_claimed(b, v, users[1]):
                    self._flood(u, v, *users)

    def _flood(
        self, u: int, v: int, ours: dict[int, list[int]], theirs: dict[int, list[int]]
    ) -> None:
        a, b = self._a, self._b
        stack = [(u, v)]
        while stack:
            u, v = stack.pop()
            if a.partner[u] >= 0 or a.hashes[u] != b.hashes[v] or not self._may_pair(u, v):
                continue
            self.pair(u, v)
            left, right = a.free(ours[u]), b.free(theirs[v])
            if len(left) == 1 == len(right):
                stack.append((left[0], right[0]))
            elif left and right:
                stack += _grouped(left, right, a.hashes.__getitem__, b.hashes.__getitem__)[0]
            stack += zip(a.flat.children(u), b.flat.children(v), strict=False)

    def dead_changed(self) -> None:
        """Pair the last nodes of the remaining pieces by name, and go upwards from there."""
        a, b = self._a, self._b
        ours, theirs = (
            [v for v, above in side.users().items() if not above and side.is_node(v)]
            for side in (a, b)
        )

        def surroundings(side: Matched, vertex: int) -> Hashable:
            near = [
                side.name(arg) if side.partner[arg] < 0 else arg if side is b else a.partner[arg]
                for arg in side.flat.args[vertex]
            ]
            return side.name(vertex), *near

        keys = partial(surroundings, a), partial(surroundings, b)
        close, ours, theirs = _grouped(ours, theirs, *keys)
        for u, v in close + _grouped(ours, theirs, a.name, b.name)[0]:
            if self._may_pair(u, v):
                self.pair(u, v)
        self.by_users()

    def by_operands(self) -> None:
        """Pair nodes that have the same operands, from the top."""
        a, b = self._a, self._b
        spare: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        for v in reversed(b.free()):
            if b.flat.args[v] and b.is_node(v):
                spare[tuple(b.flat.args[v])].append(v)
        for u in a.free():
            found = spare.get(tuple([a.partner[arg] for arg in a.flat.args[u]]))
            if found and a.is_node(u):
                self.pair(u, found.pop())


def _is_claimed(side: Matched, top: int, once_free: dict[int, list[int]]) -> bool:
    """Whether the piece below a vertex has been paired without it."""
    return any(side.partner[c] >= 0 and c in once_free for c in side.flat.children(top))


def _grouped(
    ours: list[int],
    theirs: list[int],
    our_key: Callable[[int], Hashable],
    their_key: Callable[[int], Hashable],
) -> tuple[list[tuple[int, int]], list[int], list[int]]:
    """Pairs with equal keys, in order, and what is left of each list."""
    spare: dict[Hashable, list[int]] = {}
    for index in reversed(range(len(theirs))):
        spare.setdefault(their_key(theirs[index]), []).append(index)
    pairs, left = [], []
    for u in ours:
        if found := spare.get(our_key(u)):
            pairs.append((u, theirs[found.pop()]))
        else:
            left.append(u)
    return pairs, left, [theirs[i] for i in sorted(i for rest in spare.values() for i in rest)]
