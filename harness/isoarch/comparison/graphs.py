"""Compares two graphs: the mildest verdict that holds, and what changed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from isoarch.comparison.around import left_out
from isoarch.comparison.diff import explanation
from isoarch.comparison.diff.changes import find_edits, find_moves
from isoarch.comparison.diff.edits import Edit
from isoarch.comparison.diff.overview import overview
from isoarch.comparison.hidden import minding_hidden
from isoarch.comparison.proof.forms import Forms
from isoarch.comparison.proof.network import confirm
from isoarch.comparison.proof.ordering import SearchLimitError
from isoarch.comparison.result import Change, Comparison
from isoarch.ir import Document
from isoarch.ir.memory import paused_collector
from isoarch.verdict import Verdict


def compare_documents(
    a: Document, b: Document, *, ignore_hidden: bool = False, with_text: bool = False
) -> Comparison:
    """Compare graph by graph. The verdict is the gravest of theirs.

    `with_text` says that the caller compares the text around them, and so any unread graph in it.
    """
    with paused_collector():
        result = _compare(a, b)
        return minding_hidden(result, a, b, ignore_hidden, with_text)


def compare_with_golden(
    golden: Document, document: Document, *, ignore_hidden: bool = False
) -> Comparison:
    """As `compare_documents`, but names never count: a golden keeps none."""
    stored = replace(golden, canonical=True)
    found = compare_documents(stored, document, ignore_hidden=ignore_hidden)
    return replace(found, warnings=(*found.warnings, *left_out(document)))


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    """One thing that surely differs settles it, whatever is undecided about another."""
    order = list(Verdict)
    return max(verdicts, key=lambda v: (v is Verdict.DIFFERENT, order.index(v)), default=order[0])


@dataclass
class _Outcome:
    verdict: Verdict
    edits: list[Edit] = field(default_factory=list)
    note: str = ""


def _compare(a: Document, b: Document) -> Comparison:
    if a.dialect.name != b.dialect.name:
        change = Change(*(explanation.header(d.graphs[0].body) for d in (a, b)))
        line = f"the formats differ: {a.dialect.name} against {b.dialect.name}"
        return Comparison(Verdict.DIFFERENT, (change,), (), (line,))
    named = not (a.canonical or b.canonical)
    outcomes = [
        _compare_graphs(Forms(x, a.dialect), Forms(y, b.dialect), named)
        for x, y in zip(a.graphs, b.graphs, strict=False)
    ]
    extra = [Change(explanation.header(g.body), None) for g in a.graphs[len(b.graphs) :]]
    extra += [Change(None, explanation.header(g.body)) for g in b.graphs[len(a.graphs) :]]
    if extra:
        note = f"the number of graphs differs: {len(a.graphs)} against {len(b.graphs)}"
        outcomes.append(_Outcome(Verdict.DIFFERENT, note=note))
    verdict = gravest(outcome.verdict for outcome in outcomes)
    if not verdict.within(Verdict.REORDERED):
        outcomes = [o for o in outcomes if not o.verdict.within(Verdict.REORDERED)]
    edits = [edit for outcome in outcomes for edit in outcome.edits]
    lines = [o.note for o in outcomes if o.note and o.verdict is verdict][:3]
    canonical, regrouping = (a.canonical, b.canonical), verdict is Verdict.REASSOCIATED
    summed = overview(edits)
    lines += summed.lines
    lines += explanation.explain(summed.edits, canonical=canonical, regrouping=regrouping)
    lines += explanation.unknown_note(edits) if verdict is Verdict.DIFFERENT else []
    warnings = explanation.address_warnings(edits)
    changes = (*(explanation.change(e, canonical) for e in summed.edits), *summed.target, *extra)
    return Comparison(verdict, changes, tuple(warnings), tuple(lines))


def _compare_graphs(a: Forms, b: Forms, named: bool) -> _Outcome:
    if a.as_written() == b.as_written():
        return _compare_names(a.names(), b.names()) if named else _Outcome(Verdict.IDENTICAL)
    levels = (Verdict.REORDERED, Verdict.COMMUTED, Verdict.REASSOCIATED)
    for level in levels if a.census() == b.census() else ():
        if a.fingerprint(level) != b.fingerprint(level):
            continue
        try:
            # A guess at each tie is quick and mostly right, and an isomorphism is proof however
            # it was found. Only the full search can show that there is none.
            guess = _alike(a, b, level, guess=True)
            alike = guess or _alike(a, b, level, guess=False)
        except SearchLimitError as error:
            return _Outcome(Verdict.UNDECIDED, note=str(error))
        if alike and level is Verdict.REORDERED:
            return _Outcome(level, find_moves(a, b, guess=guess))
        if alike:
            return _Outcome(level, find_edits(a, b, level, guess=guess))
    return _Outcome(Verdict.DIFFERENT, find_edits(a, b, Verdict.DIFFERENT))


def _alike(a: Forms, b: Forms, level: Verdict, *, guess: bool) -> bool:
    ours, theirs = a.at(level, guess=guess), b.at(level, guess=guess)
    if ours[a.graph.body].certificate != theirs[b.graph.body].certificate:
        return False
    confirm(ours, theirs)
    return True


def _compare_names(ours: list[str], theirs: list[str]) -> _Outcome:
    if ours == theirs:
        return _Outcome(Verdict.IDENTICAL)
    pairs = (f', such as "{x}" and "{y}"' for x, y in zip(ours, theirs, strict=False) if x != y)
    return _Outcome(
        Verdict.RENAMED, note=explanation.clipped(f"only names differ{next(pairs, '')}")
    )
