"""Leaves out of a diff the functions of a module that did not change."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from isoarch.comparison.diff.pairing import Keys, definition_keys
from isoarch.comparison.proof.forms import Forms
from isoarch.ir import Block, Node
from isoarch.ir.traversal import postorder
from isoarch.verdict import Verdict


def changed_parts(ours: Forms, theirs: Forms) -> tuple[tuple[Block, Block], tuple[Keys, Keys]]:
    """Each graph's body, without the definitions that have a copy in the other; and their keys."""
    a, b = ours.graph.body, theirs.graph.body
    if a.ordered or a.outputs or b.ordered or b.outputs:
        return (a, b), definition_keys((a, b), {}, ())
    left, right = _fingerprints(ours), _fingerprints(theirs)
    counts = Counter(left.values()), Counter(right.values())
    same = {mark for mark, count in counts[0].items() if counts[1][mark] == count}
    keys = definition_keys((a, b), left | right, same)
    kept = _needed(a, left, same), _needed(b, right, same)
    # What one side's changed functions call must stay on both.
    same -= {
        marks[node] for marks, nodes in zip((left, right), kept, strict=True) for node in nodes
    }
    parts = replace(a, nodes=_needed(a, left, same)), replace(b, nodes=_needed(b, right, same))
    return parts, keys


def _fingerprints(forms: Forms) -> dict[Node, int]:
    """For each definition, a hash of all its nodes. Their vertices lie just below its own."""
    body = forms.graph.body
    flat, hashes = forms.outline(Verdict.REORDERED)[body]
    own, found, total = set(body.nodes), {}, 0
    for place, mark in zip(flat.places, hashes, strict=True):
        if type(place) is Node:
            total += mark
            if place in own:
                found[place], total = total, 0
    return found


def _needed(body: Block, marks: dict[Node, int], same: set[int]) -> list[Node]:
    changed = [node for node in body.nodes if marks[node] not in same or not node.blocks]
    needed = set(
        postorder(changed, lambda n: [v.node for v in n.uses() if v.node and v.node in marks])
    )
    return [node for node in body.nodes if node in needed]
