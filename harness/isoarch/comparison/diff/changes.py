"""Finds the operations that changed between two graphs, function by function."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from isoarch.comparison.diff.definitions import changed_parts
from isoarch.comparison.diff.edits import Edit, EditKind, MatchedFunction
from isoarch.comparison.diff.matching import NONE, match
from isoarch.comparison.diff.neighbours import pairs_by_surroundings
from isoarch.comparison.diff.pairing import Keys, public_name
from isoarch.comparison.proof.algebra import fingerprints
from isoarch.comparison.proof.flat import EXIT, flatten
from isoarch.comparison.proof.forms import Forms
from isoarch.comparison.proof.ordering import SearchLimitError
from isoarch.ir import Block, Node
from isoarch.verdict import Verdict

_EXACT = Verdict.REORDERED
_MAX_RETRIED = 1000


def find_moves(ours: Forms, theirs: Forms, *, guess: bool) -> list[Edit]:
    """The nodes that moved, in graphs that differ only in order."""
    edits = []
    pairs = [(ours.graph.body, theirs.graph.body)]
    seen = set(pairs)
    for blocks in pairs:
        forms = [f.at(_EXACT, guess=guess)[k] for f, k in zip((ours, theirs), blocks, strict=True)]
        a = MatchedFunction(ours, blocks[0], forms[0].flat, [])
        b = MatchedFunction(theirs, blocks[1], forms[1].flat, [])
        for u, v in zip(forms[0].order, forms[1].order, strict=True):
            a.partner[u] = v
        edits += [Edit(a, b, u, a.partner[u], EditKind.MOVED) for u in _moved(a, b)]
        for pair in _callee_pairs(a, b):
            if pair[1] not in seen:
                seen.add(pair[1])
                pairs.append(pair[1])
    return edits


def find_edits(ours: Forms, theirs: Forms, verdict: Verdict, *, guess: bool = False) -> list[Edit]:
    """The nodes that changed, in graphs that differ in more than order."""
    whole = ours.graph.body, theirs.graph.body
    parts, keys = changed_parts(ours, theirs)
    found = _edits(ours, theirs, parts, keys, verdict, guess)
    # Fingerprints don't show which of two like globals a function uses.
    return found if found or parts == whole else _edits(ours, theirs, whole, keys, verdict, guess)


def _edits(
    ours: Forms,
    theirs: Forms,
    bodies: tuple[Block, Block],
    keys: tuple[Keys, Keys],
    verdict: Verdict,
    guess: bool,
) -> list[Edit]:
    edits: list[Edit] = []
    pairs = [bodies]
    seen = set(pairs)
    known = [{forms.fingerprint(_EXACT, f) for f in forms.functions} for forms in (ours, theirs)]
    public = [
        {block: name for node in side if (name := public_name(node)) for block in node.blocks}
        for side in keys
    ]
    for first, second in pairs:
        own = keys if first is bodies[0] else ({}, {})
        a, b = _function(ours, first, own[0]), _function(theirs, second, own[1])
        namesakes = _namesakes(a, b, own)
        match(a, b, [*_known_pairs(ours, a, theirs, b, verdict, guess), *namesakes])
        found = _differences(a, b)
        for start in _OTHER_STARTS if verdict is Verdict.DIFFERENT else ():
            if len(found) > 3 and (len(found) < _MAX_RETRIED or _nearly_alike(a, b)):
                again = a.afresh(), b.afresh()
                match(*again, [*namesakes, *start(a, b)], blind=True)
                if len(fewer := _differences(*again)) < len(found):
                    (a, b), found = again, fewer
        if found and first is not bodies[0] and _isomorphic(ours, first, theirs, second):
            continue
        changed = {edit.u for edit in found}
        for u, pair in _callee_pairs(a, b):
            left, right = ours.fingerprint(_EXACT, pair[0]), theirs.fingerprint(_EXACT, pair[1])
            others = public[0].get(pair[0]) != public[1].get(pair[1]) and first is not bodies[0]
            if left != right and (others or (left in known[1] and right in known[0])):
                # Both functions are still there, so it is the call that changed.
                found += [] if u in changed else [Edit(a, b, u, a.partner[u])]
                changed.add(u)
            elif left != right and pair not in seen:
                seen.add(pair)
                pairs.append(pair)
        edits += sorted(found, key=lambda edit: edit.v if edit.v != NONE else edit.u)
    return edits


def _namesakes(
    a: MatchedFunction, b: MatchedFunction, keys: tuple[Keys, Keys]
) -> list[tuple[int, int]]:
    theirs = {key: b.vertex[node] for node, key in keys[1].items() if key and node in b.vertex}
    ours = {key: a.vertex[node] for node, key in keys[0].items() if node in a.vertex}
    return [(u, theirs[key]) for key, u in ours.items() if key in theirs]


def _in_written_order(a: MatchedFunction, b: MatchedFunction) -> list[tuple[int, int]]:
    ours, theirs = ([v for block in side.as_written() for v in block] for side in (a, b))
    return list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else []


_OTHER_STARTS: tuple[Callable[[MatchedFunction, MatchedFunction], list[tuple[int, int]]], ...] = (
    _in_written_order,
    lambda a, b: pairs_by_surroundings(a.flat, b.flat),
    lambda a, b: [],
)
"""The pairs that further attempts start from, while a match leaves many changes."""


def _nearly_alike(a: MatchedFunction, b: MatchedFunction) -> bool:
    ours, theirs = Counter(a.flat.labels), Counter(b.flat.labels)
    return ((ours - theirs) + (theirs - ours)).total() < 20


def _known_pairs(
    ours: Forms,
    a: MatchedFunction,
    theirs: Forms,
    b: MatchedFunction,
    verdict: Verdict,
    guess: bool,
) -> list[tuple[int, int]]:
    """The nodes that the verdict's own proof pairs."""
    if verdict is Verdict.DIFFERENT:
        return []
    left, right = ours.at(verdict, guess=guess)[a.whole], theirs.at(verdict, guess=guess)[b.whole]
    if left.certificate != right.certificate:
        return []
    pairs: Iterable[tuple[int, int]] = zip(left.order, right.order, strict=True)
    if verdict is Verdict.REASSOCIATED:
        # The proof pairs the like operands of a long sum, such as its alphas, in any order.
        hashes = ours.outline(verdict)[a.whole][1]
        counts = Counter(hashes)
        pairs = [(u, v) for u, v in pairs if counts[hashes[u]] == 1]
    places = [(left.flat.places[u], right.flat.places[v]) for u, v in pairs]
    nodes = [(x, y) for x, y in places if type(x) is Node and type(y) is Node]
    return [(a.vertex[x], b.vertex[y]) for x, y in nodes if x in a.vertex and y in b.vertex]


def _function(forms: Forms, block: Block, keys: Keys) -> MatchedFunction:
    """Effects are left out, or one new write would change every read after it."""
    flat = forms.flats.get(block)
    if flat and not (flat.waits or keys or any(inner.branches for inner in block.walk())):
        return MatchedFunction(forms, block, flat, forms.outline(_EXACT)[block][1])
    flat = flatten(block, None)
    side = MatchedFunction(forms, block, flat, [])
    side.take_keys(keys)
    labels = flat.labels.copy()
    # Fingerprints that leave out attributes and metadata pair more.
    if parts := side.parts:
        cores: dict[str, str] = {}
        for node, vertex in side.vertex.items():
            if (label := labels[vertex]) not in cores:
                cores[label] = parts(node.op).core or label
            labels[vertex] = cores[label]
    for vertex, key in side.keys.items():
        labels[vertex] += key
    for vertex, callees in flat.calls.items():
        labels[vertex] += str([forms.fingerprint(_EXACT, callee) for callee in callees])
    side.hashes = fingerprints(replace(flat, labels=labels))
    side.counts = Counter(side.hashes)
    return side


def _isomorphic(ours: Forms, first: Block, theirs: Forms, second: Block) -> bool:
    if ours.fingerprint(_EXACT, first) != theirs.fingerprint(_EXACT, second):
        return False
    try:
        return ours.at(_EXACT)[first].certificate == theirs.at(_EXACT)[second].certificate
    except SearchLimitError:
        return False


def _callee_pairs(
    a: MatchedFunction, b: MatchedFunction
) -> Iterator[tuple[int, tuple[Block, Block]]]:
    for u, callees in a.flat.calls.items():
        for pair in zip(callees, b.flat.calls.get(a.partner[u], ()), strict=False):
            yield u, pair


def _differences(a: MatchedFunction, b: MatchedFunction) -> list[Edit]:
    same = a.partner.copy()
    ours, theirs, known = a.flat, b.flat, same.__getitem__
    changed = []
    for u, v in enumerate(a.partner):
        if v >= 0 and (
            ours.labels[u] != theirs.labels[v]
            or list(map(known, ours.args[u])) != theirs.args[v]
            or sorted(map(known, ours.loose.get(u, ()))) != theirs.loose.get(v, [])
        ):
            if ours.places[u] is None:
                same[u] = NONE  # It has no line of its own, so its users show the change.
            else:
                changed.append(u)
    edits = [Edit(a, b, u, a.partner[u]) for u in _own_changes(a, b, changed, same)]
    edits += [Edit(a, b, u, NONE) for u in _lone(a)]
    edits += [Edit(a, b, NONE, v) for v in _lone(b)]
    if a.waits or b.waits:
        crossed = _crossed(a, b).difference(changed)
        edits += [Edit(a, b, u, a.partner[u], EditKind.CROSSED) for u in sorted(crossed)]
    return _one_for_each_line(edits) if len(edits) > 1 else edits


def _one_for_each_line(edits: list[Edit]) -> list[Edit]:
    """A line of TIR holds several operations, and shows all their changes at once."""

    def line(side: MatchedFunction, vertex: int) -> Hashable:
        place = side.flat.places[vertex] if vertex != NONE else None
        return (place.line, place.text) if isinstance(place, Node) and place.line else vertex

    shown: tuple[set[Hashable], set[Hashable]] = {NONE}, {NONE}
    kept = []
    for edit in edits:
        old, new = line(edit.a, edit.u), line(edit.b, edit.v)
        if old not in shown[0] or new not in shown[1]:
            kept.append(edit)
            shown[0].add(old)
            shown[1].add(new)
    return kept


def _lone(side: MatchedFunction) -> list[int]:
    """The nodes and inputs without a partner; of a region without one, only its first line."""
    places, labels = side.flat.places, side.flat.labels
    free = [v for v in side.free() if places[v] is not None and labels[v] != EXIT]
    gone = {places[v] for v in free if isinstance(places[v], Block)}
    owners = [node for v in free if isinstance(node := places[v], Node)]
    owned = {block for node in owners for block in node.blocks}
    return [
        v
        for v in free
        if (places[v] not in owned if isinstance(places[v], Block) else side.home(v) not in gone)
    ]


def _own_changes(
    a: MatchedFunction, b: MatchedFunction, changed: list[int], same: list[int]
) -> list[int]:
    """Leave out the vertices that only follow a change upstream."""
    causes = {u: _bypass(a, b, u, same) for u in changed if not _follows(a, b, u, same)}
    followers = Counter(causes.values())
    return [u for u, cause in causes.items() if cause is None or followers[cause] <= 2]


def _follows(a: MatchedFunction, b: MatchedFunction, u: int, same: list[int]) -> bool:
    """Whether only its inputs changed, or only its types along with those of its operands."""
    v = a.partner[u]
    ours, theirs = a.flat.places[u], b.flat.places[v]
    if isinstance(ours, Block):
        # The exit of a block that branches only lists its terminators, which have their own lines.
        listing = (
            ours.branches and isinstance(theirs, Block) and not (ours.outputs or theirs.outputs)
        )
        return a.flat.labels[u] == b.flat.labels[v] and (listing or a.flat.labels[u] != EXIT)
    return (
        isinstance(ours, Node)
        and isinstance(theirs, Node)
        and ours.op.types != theirs.op.types
        and ours.op._replace(types=theirs.op.types) == theirs.op
        and [same[arg] for arg in a.flat.args[u]] == b.flat.args[v]
        and [x.type for x in ours.operands] != [y.type for y in theirs.operands]
    )


def _bypass(
    a: MatchedFunction, b: MatchedFunction, u: int, same: list[int]
) -> tuple[int, int] | None:
    """The old and new operand, if all that changed is a node put in or taken out between them."""
    v = a.partner[u]
    ours, theirs = a.flat.args[u], b.flat.args[v]
    if a.flat.labels[u] != b.flat.labels[v] or len(ours) != len(theirs):
        return None
    swaps = {(x, y) for x, y in zip(ours, theirs, strict=True) if same[x] != y}
    if len(swaps) != 1:
        return None
    x, y = swaps.pop()
    inserted = b.partner[y] == NONE and same[x] in b.flat.args[y]
    removed = a.partner[x] == NONE and b.partner[y] in a.flat.args[x]
    return (x, y) if inserted or removed else None


def _crossed(a: MatchedFunction, b: MatchedFunction) -> set[int]:
    """The nodes of `a` that moved across one that effects tie them to."""
    flipped = changed_places(a, b)
    return flipped.intersection(_moved(a, b)) or flipped


def changed_places(a: MatchedFunction, b: MatchedFunction) -> set[int]:
    """Both nodes of each pair that effects tie together, and that stand in the other order."""
    flipped: set[int] = set()
    for side in (a, b):
        for node, earlier in side.waits.items():
            late = side.vertex.get(node, NONE)
            for other in earlier if late != NONE else ():
                early = side.vertex[other]
                if side.partner[early] > side.partner[late] >= 0:
                    pair = (early, late)
                    flipped.update(pair if side is a else [b.partner[v] for v in pair])
    return flipped


def _moved(a: MatchedFunction, b: MatchedFunction) -> list[int]:
    """The fewest nodes of `a` whose moving gives the order of `b`."""
    position = [NONE] * (len(b.flat.places) + 1)  # The last is for a partner of NONE.
    for block in b.as_written():
        for index, v in enumerate(block):
            position[v] = index
    moved = []
    for block in a.as_written():
        vertices = [u for u in block if position[a.partner[u]] != NONE]
        stayed = _longest_rise([position[a.partner[u]] for u in vertices])
        moved += [u for index, u in enumerate(vertices) if index not in stayed]
    return moved


def _longest_rise(numbers: list[int]) -> set[int]:
    """The indexes of a longest increasing subsequence."""
    tails: list[int] = []
    lengths = []
    for number in numbers:
        length = bisect_left(tails, number)
        tails[length : length + 1] = [number]
        lengths.append(length)
    kept, wanted = set(), len(tails) - 1
    for index in reversed(range(len(numbers))):
        if lengths[index] == wanted:
            kept.add(index)
            wanted -= 1
    return kept
