"""Rewrites a flat graph so that operand order, or grouping too, no longer shows in it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import chain

from isoarch.comparison.proof.flat import Flat
from isoarch.ir import Meaning, Node


def commute(flat: Flat, meanings: dict[Node, Meaning]) -> Flat:
    """Make the terms of each operation that commutes loose."""
    args, loose = flat.args.copy(), flat.loose.copy()
    for vertex, node in enumerate(flat.places):
        if type(node) is Node and (meaning := meanings[node]).commutes:
            loose[vertex], args[vertex] = _parted(args[vertex], meaning.terms)
    return replace(flat, args=args, loose=loose)


def regroup(flat: Flat, meanings: dict[Node, Meaning]) -> Flat:
    """Also make each sum or product one vertex, which points to all its terms."""
    inner = inner_terms(flat, meanings)
    result = Flat()
    new = [-1] * len(flat.args)
    for vertex, node in enumerate(flat.places):
        if vertex in inner:
            continue
        label, args, loose = flat.labels[vertex], flat.args[vertex], flat.loose.get(vertex)
        extra = []
        if type(node) is Node and not inner.isdisjoint(args):
            terms, others, commutes = _gather(flat, meanings, vertex, inner)
            # Each addition brings its own alpha, whichever terms it adds.
            extra = [result.add_set("others", [new[other] for other in others])] if others else []
            context = args[len(node.operands) :]
            args, loose = (context, terms) if commutes else (terms + context, None)
        elif type(node) is Node and meanings[node].commutes:
            loose, args = _parted(args, meanings[node].terms)
        new[vertex] = result.add(label, [new[arg] for arg in args] + extra, node)
        if loose:
            result.loose[new[vertex]] = [new[member] for member in loose]
    for vertex, later in flat.ahead.items():
        result.ahead[new[vertex]] = [new[each] for each in later if each not in inner]
    for vertex, members in flat.statements.items():
        result.statements[new[vertex]] = [new[member] for member in members]
    return result


def inner_terms(flat: Flat, meanings: dict[Node, Meaning]) -> set[int]:
    """The sums and products that only serve as a term of a larger one."""
    uses = Counter(chain(chain.from_iterable(flat.args), *flat.loose.values()))
    inner = set()
    for vertex, node in enumerate(flat.places):
        if type(node) is Node and meanings[node].associates:
            args = flat.args[vertex]
            for position in meanings[node].terms:
                term = args[position]
                other = flat.places[term]
                if (
                    uses[term] == 1
                    and type(other) is Node
                    and other.op[:2] == node.op[:2]
                    and meanings[other].associates
                    and meanings[other].confined <= meanings[node].confined
                    and flat.args[term][len(other.operands) :] == args[len(node.operands) :]
                ):
                    inner.add(term)
    return inner


def _parted(args: list[int], terms: tuple[int, ...]) -> tuple[list[int], list[int]]:
    if terms == (0, 1):
        return args[:2], args[2:]
    return [args[i] for i in terms], [arg for i, arg in enumerate(args) if i not in terms]


def _gather(
    flat: Flat, meanings: dict[Node, Meaning], root: int, inner: set[int]
) -> tuple[list[int], list[int], bool]:
    """A tree's terms from the left, its nodes' other operands, and whether they all commute."""
    terms, others, commutes = [], [], True
    stack = [root]
    while stack:
        vertex = stack.pop()
        node = flat.places[vertex]
        if type(node) is Node and (vertex == root or vertex in inner):
            own, rest = _parted(flat.args[vertex][: len(node.operands)], meanings[node].terms)
            stack += reversed(own)
            others += rest
            commutes &= meanings[node].commutes
        else:
            terms.append(vertex)
    return terms, others, commutes


def fingerprints(flat: Flat) -> list[int]:
    """A hash of each vertex with all below it. It holds within this process only."""
    hashes: list[int] = []
    known, loose = hashes.__getitem__, flat.loose
    for vertex, (label, args) in enumerate(zip(flat.labels, flat.args, strict=True)):
        if vertex in loose:
            hashes.append(hash((label, *map(known, args), 0, *sorted(map(known, loose[vertex])))))
        else:
            hashes.append(hash((label, *map(known, args))))
    return hashes


def reach_statements(flat: Flat, hashes: list[int]) -> Flat:
    """Let the walk reach each store or loop that fingerprints tell from the others of its block."""
    ahead, known = flat.ahead.copy(), hashes.__getitem__
    for vertex, members in flat.statements.items():
        if len(set(map(known, members))) < len(members):
            counts = Counter(map(known, members))
            members = [member for member in members if counts[hashes[member]] == 1]
        ahead[vertex] = [*ahead.get(vertex, ()), *sorted(members, key=known)]
    return replace(flat, ahead=ahead)


def settle(flat: Flat, hashes: list[int], *, guess: bool) -> Flat:
    """Put in order each set of loose edges that fingerprints tell apart, to spare the search.

    With `guess`, the others too: ties keep the order written.
    """
    labels, args, loose = flat.labels.copy(), flat.args.copy(), {}
    known = hashes.__getitem__
    for vertex, members in flat.loose.items():
        if guess or len(set(map(known, members))) == len(set(members)):
            labels[vertex] += f" sorted {len(members)}"
            args[vertex] = args[vertex] + sorted(members, key=known)
        else:
            loose[vertex] = members
    return replace(flat, labels=labels, args=args, loose=loose)
