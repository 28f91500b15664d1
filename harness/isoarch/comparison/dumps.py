"""The one comparison of two files that may hold graphs, for `diff`, `--run` and `compare`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from isoarch.comparison.around import compare_around, joined
from isoarch.comparison.assembly import compare_assembly
from isoarch.comparison.binaries import compare_binaries, is_binary
from isoarch.comparison.graphs import compare_documents
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.passes import compare_passes
from isoarch.comparison.result import Comparison
from isoarch.comparison.selection import only_function
from isoarch.errors import InputError, NoGraph
from isoarch.ir import Document
from isoarch.readers import is_pass_log, read
from isoarch.readers.assembly import is_assembly
from isoarch.readers.llvm.debugging import merge_equal_loop_hints
from isoarch.readers.symbols import NoSuchFunction
from isoarch.record.values import Check
from isoarch.verdict import Verdict

AS_TEXT = "no known format was found, so the files were compared as text"


@dataclass(frozen=True)
class Unread:
    """A log of passes, whose dumps are read when they are needed; or a file with no graph."""

    data: bytes
    origin: str
    format: str | None = None
    no_graph: NoGraph | None = None

    def document(self) -> Document:
        """Raises if there is no graph: compared with one, this is most likely a damaged dump."""
        if self.no_graph:
            raise self.no_graph
        return read(self.data, self.origin, self.format)


def load(
    data: bytes, origin: str, format: str | None = None, *, external_files: bool = True
) -> Document | Unread:
    """Raises `InputError` for a damaged graph."""
    if is_pass_log(data):
        return Unread(data, origin, format)
    try:
        return read(data, origin, format, external_files=external_files)
    except NoGraph as error:
        return Unread(data, origin, format, error)


def _compare_other(a: bytes, b: bytes, rules: Check) -> Comparison:
    if is_binary(a) and is_binary(b):
        return compare_binaries(a, b, rules.function)
    if is_assembly(a) and is_assembly(b):
        found = compare_assembly(a, b, rules.function)
        if found.verdict is Verdict.IDENTICAL or rules.function or not (rules.rtol or rules.atol):
            return found
    if rules.function:
        # One side may be empty or damaged. It differs if the other defines the function.
        if not (code := [side for side in (a, b) if is_binary(side) or is_assembly(side)]):
            raise NoSuchFunction(rules.function)
        _compare_other(code[0], code[0], rules)
    found = compare_lines(a, b, rules)
    return replace(found, warnings=(*found.warnings, AS_TEXT))


def compare_loaded(a: Document | Unread, b: Document | Unread, rules: Check) -> Comparison:
    if isinstance(a, Unread) and isinstance(b, Unread):
        if a.no_graph and b.no_graph:
            return _compare_other(a.data, b.data, rules)
        if a.no_graph or b.no_graph:
            log, other = (b, a) if a.no_graph else (a, b)
            raise InputError(f"it has no dumps of passes, as {log.origin} has", other.origin)
        return compare_passes(a.data, b.data, rules, (a.origin, b.origin))
    ours, theirs = (each.document() if isinstance(each, Unread) else each for each in (a, b))
    if ours.dialect.name == theirs.dialect.name == "llvm" and not (
        ours.canonical or theirs.canonical
    ):
        merge_equal_loop_hints(ours, theirs)
    if rules.function:
        ours, theirs = only_function(ours, theirs, rules.function)
    with_text = not (rules.graphs_only or ours.canonical or theirs.canonical)
    graphs = compare_documents(ours, theirs, ignore_hidden=rules.ignore_hidden, with_text=with_text)
    if rules.graphs_only:
        return graphs
    return joined(graphs, compare_around(ours, theirs, titles=rules.titles))
