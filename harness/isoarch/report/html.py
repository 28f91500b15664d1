"""One self-contained page. Everything of the user's goes through the template's escaping."""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import jinja2

from isoarch.comparison.result import Comparison, Operation
from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.comparison.values.distance import ArrayDifference
from isoarch.comparison.values.text import TextDifference
from isoarch.errors import InputError
from isoarch.judge.ranking import by_line
from isoarch.judge.results import Exit, Report, Result
from isoarch.record.recording import Outcome
from isoarch.record.values import Value
from isoarch.report import agreement, drawing, operations, places, surroundings, words
from isoarch.report.lines import near_their_tolerance
from isoarch.store.goldens import Store
from isoarch.store.kinds import KINDS
from isoarch.verdict import Verdict
from isoarch.wording import plain

MAX_CHANGES = 50
SHADES = 6
MAX_DRAWN = 100
"""Drawing reads both graphs again, so only the first differences get one."""


Pair = tuple[Operation | None, Operation | None, bool]
"""The golden's side, this run's, and whether they differ."""


@dataclass
class Section:
    anchor: str
    result: Result
    pairs: list[Pair] = field(default_factory=list)
    drawings: list[drawing.Drawing | None] = field(default_factory=list)
    arrays: list[ArrayDifference] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        return bool(self.pairs) and isinstance(self.result.evidence, TextDifference)

    @property
    def findings(self) -> list[str]:
        """A text's table of lines takes the place of its diff."""
        return words.findings(replace(self.result, detail=()) if self.is_text else self.result)


def html_page(report: Report, store: Store) -> str:
    told = sorted(filter(_worth_telling, report.results), key=lambda result: result.outcome.ok)
    lined = [bool(r.name) and report.home_of(r.test)[0].work.by_line for r in told]
    others = [r for r, is_lined in zip(told, lined, strict=True) if not is_lined]
    told = [group[0] for group in by_line(itertools.compress(told, lined))] + others
    values = {
        (target.target, run.test, value.name): value
        for target in (*report.targets, *report.earlier)
        for run in target.runs
        for value in run.values
    }
    sections, anchors = [], dict[tuple[str, str], str]()
    for index, result in enumerate(told):
        section = Section(f"d{index}", result)
        value = values.get((result.target, result.test, result.name or ""))
        expected = values.get((result.against or "", result.test, result.name or ""))
        _fill(section, store, value if index < MAX_DRAWN else None, expected or result.golden)
        sections.append(section)
        anchors.setdefault((result.test, result.target), section.anchor)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("isoarch.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda item: plain(item) if type(item) is str else item,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        report=report,
        passed=report.exit_code() is Exit.OK,
        words=words,
        places=places,
        surroundings=surroundings,
        groups=agreement.groups(report),
        sections=sections,
        anchors=anchors,
        near=near_their_tolerance(report.results),
        overrides=[result for result in report.results if result.override],
        facts=sorted({name for target in report.targets for name in surroundings.facts(target)}),
        box=(drawing.BOX_WIDTH, drawing.BOX_HEIGHT),
        bars=_bars,
        operations=operations,
        heat_map=_heat_map,
    )


def _worth_telling(result: Result) -> bool:
    mild = result.verdict not in (None, Verdict.IDENTICAL) or bool(result.warnings)
    return (
        not result.outcome.ok or bool(result.causes) or (mild and result.outcome is Outcome.PASSED)
    )


def _fill(section: Section, store: Store, value: Value | None, golden: str | Value | None) -> None:
    evidence = section.result.evidence
    if isinstance(evidence, Comparison) and not evidence.first_pass:
        changes = evidence.changes[:MAX_CHANGES]
        section.pairs = [(_side(change.a), _side(change.b), True) for change in changes]
        if value and golden and changes and section.result.outcome is not Outcome.UNSTABLE:
            section.drawings = _drawings(store, golden, value, evidence)
    elif isinstance(evidence, TextDifference):
        section.pairs = list(itertools.islice(_text_pairs(evidence), 4 * MAX_CHANGES))
    elif isinstance(evidence, ArrayDifferences):
        section.arrays = list(evidence.arrays[:6])


def _side(operation: Operation | None) -> Operation | None:
    return replace(operation, text=operation.text[:2000]) if operation else None


def _drawings(
    store: Store, golden: str | Value, value: Value, comparison: Comparison
) -> list[drawing.Drawing | None]:
    try:
        graph = KINDS["graph"]
        expected = store.load(golden).content if isinstance(golden, str) else graph.open(golden)
        if isinstance(expected, bytes):
            expected = graph.open(replace(value, data=expected))
        if not isinstance(golden, str) and golden.kind == "graph":
            expected = graph.as_stored(expected)
        documents = (expected, graph.open(value))
    except InputError:
        return []
    sides = zip(*((change.a, change.b) for change in comparison.changes), strict=True)
    return [
        drawing.draw(document, set(filter(None, side)))
        for document, side in zip(documents, sides, strict=True)
    ]


def _text_pairs(text: TextDifference) -> Iterator[Pair]:
    matcher = difflib.SequenceMatcher(None, text.expected, text.actual, autojunk=False)
    for tag, i, i_end, j, j_end in itertools.chain(*matcher.get_grouped_opcodes(2)):
        left = (Operation(text.line + n, text.expected[n], None) for n in range(i, i_end))
        right = (Operation(text.line + n, text.actual[n], None) for n in range(j, j_end))
        yield from ((a, b, tag != "equal") for a, b in itertools.zip_longest(left, right))


def _bars(difference: ArrayDifference) -> list[tuple[str, int]]:
    """The histogram's labels and counts, from its first filled bin to its last."""
    filled = [k for k, count in enumerate(difference.histogram) if count]
    bins = range(filled[0], filled[-1] + 1) if filled else ()
    return [(_bin_label(k), difference.histogram[k]) for k in bins]


def _bin_label(k: int) -> str:
    return "1" if k == 1 else f"{2 ** (k - 1)}–{2**k - 1}" if k <= 10 else f"≥ 2^{k - 1}"


def _heat_map(found: ArrayDifference) -> tuple[dict[tuple[int, int], int], list[str], str]:
    """Each cell's shade, each shade's least value, and what the values are.

    Counts say nothing once most elements differ, so floats are shaded by their largest error.
    """
    sizes: dict[tuple[int, int], float] = {**dict.fromkeys(found.cells, math.inf), **found.errors}
    if not found.errors:
        sizes = dict(found.cells)
    finite = [size for size in sizes.values() if 0 < size < math.inf] or [1.0]
    low, span = min(finite), math.log(max(finite) / min(finite))
    shades = {
        cell: min(int(SHADES * math.log(min(max(size, low), max(finite)) / low) / span), SHADES - 1)
        if span
        else SHADES - 1
        for cell, size in sizes.items()
    }
    steps = range(SHADES) if span else [SHADES - 1]
    bounds = [
        f"{low * math.exp(span * k / SHADES):.2g}" if k in steps else "" for k in range(SHADES)
    ]
    return shades, bounds, "largest error" if found.errors else "elements that differ"
