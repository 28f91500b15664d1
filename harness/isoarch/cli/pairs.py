"""What `isoarch diff` makes of two files, or two folders, whatever they hold."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from isoarch.cli.files import read_input
from isoarch.comparison.dumps import AS_TEXT, Unread, compare_loaded, load
from isoarch.comparison.graphs import gravest
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.long_texts import compare_long_texts
from isoarch.comparison.passes import first_pass
from isoarch.comparison.result import Comparison
from isoarch.comparison.values.finding import Finding
from isoarch.errors import InputError, IsoarchError
from isoarch.readers import limits
from isoarch.readers.passes import is_pass_file
from isoarch.readers.symbols import NoSuchFunction
from isoarch.record.values import Check
from isoarch.store import envelope, numpy_files
from isoarch.store.goldens import StoredGolden, parse_golden
from isoarch.store.graph_format import graph_finding
from isoarch.store.kinds import KINDS
from isoarch.verdict import Verdict
from isoarch.wording import counted

TEXT = "text"
# XLA writes the folder's own path into it.
_OWN_PATH = re.compile(rb"^xla_dump_to: .*", re.M)


@dataclass(frozen=True)
class Diff:
    finding: Finding
    files: dict[str, Diff] = field(default_factory=dict)
    """For two folders, each file by its path in them."""

    @property
    def first_pass(self) -> str | None:
        own = getattr(self.finding.evidence, "first_pass", None)
        inner = (each.first_pass for each in self.files.values() if not each.finding.passed)
        return next(filter(None, [own, *inner]), None)


def diff_files(a: str, b: str, check: Check, format: str | None = None) -> Diff:
    if format == TEXT and check.function:
        raise IsoarchError("--function needs a format that has functions, and not --format text")
    if format == TEXT:
        old, new = (read_input(file, envelope.MAX_FILE_BYTES) for file in (a, b))
        lines = compare_lines(old, new, check)
        return Diff(graph_finding(lines, check.level))
    is_long = not (format or check.function) and all(map(_is_long, (a, b)))
    if is_long and (found := compare_long_texts(a, b, check)):
        return Diff(graph_finding(replace(found, warnings=(*found.warnings, AS_TEXT)), check.level))
    first, second = _load(a, format), _load(b, format)
    if first.kind != second.kind:
        raise IsoarchError(
            f"can't compare the {_named(first)} in {a} with the {_named(second)} in {b}"
        )
    if first.kind != "graph" and check.function:
        raise NoSuchFunction(check.function)
    if first.kind != "graph":
        return Diff(KINDS[first.kind].compare(first.content, second.content, check))
    return Diff(graph_finding(compare_loaded(first.content, second.content, check), check.level))


def _is_long(file: str) -> bool:
    is_file = file != "-" and os.path.isfile(file) and not file.endswith(".golden")
    return is_file and limits.MAX_SEARCHED < os.path.getsize(file) <= limits.MAX_BYTES


def _load(file: str, format: str | None) -> StoredGolden:
    """A file that is neither an array nor a golden gets the kind "graph", even if it has none."""
    data = read_input(file, envelope.MAX_FILE_BYTES)
    if (arrays := numpy_files.read(data, file)) is not None:
        return StoredGolden("array", arrays)
    if envelope.is_golden(data) or file.endswith(".golden"):
        return parse_golden(data, file)
    if file.endswith(".debug_options"):
        data = _OWN_PATH.sub(b"", data)
    return StoredGolden("graph", load(data, file, format))


def _named(loaded: StoredGolden) -> str:
    if isinstance(loaded.content, Unread) and loaded.content.no_graph:
        raise loaded.content.no_graph
    return loaded.kind


def _files_in(path: str) -> set[str]:
    def refuse(error: OSError) -> None:
        raise InputError(error.strerror or "can't be read", error.filename)

    names = set()
    for folder, inner, files in os.walk(path, onerror=refuse, followlinks=True):
        here = Path(folder).resolve()
        # A link to a folder above would never end.
        inner[:] = [name for name in inner if not here.is_relative_to((here / name).resolve())]
        for file in (Path(folder, name) for name in files):
            if file.is_file() or not file.exists():
                names.add(file.relative_to(path).as_posix())
    return names


def _dumps_of_passes(folder: str, names: set[str]) -> dict[str, bytes]:
    paths = {name: os.path.join(folder, name) for name in sorted(names) if is_pass_file(name)}
    return {name: read_input(path, envelope.MAX_FILE_BYTES) for name, path in paths.items()}


def _defines(file: str, check: Check) -> bool:
    try:
        diff_files(file, file, check)
    except NoSuchFunction:
        return False
    return True


def diff_folders(a: str, b: str, check: Check, format: str | None = None) -> Diff:
    ours, theirs = _files_in(a), _files_in(b)
    if not (ours or theirs):
        raise IsoarchError(f"there is nothing to compare: {a} and {b} hold no files")
    files = {}
    for name in sorted({*ours, *theirs}):
        if name in ours and name in theirs:
            with suppress(NoSuchFunction):
                paths = os.path.join(a, name), os.path.join(b, name)
                files[name] = diff_files(*paths, check, format)
        elif not check.function or _defines(os.path.join(a if name in ours else b, name), check):
            lone = Comparison(
                Verdict.DIFFERENT, explanation=(f"only in {a if name in ours else b}",)
            )
            files[name] = Diff(graph_finding(lone, check.level))
    if not files:
        raise NoSuchFunction(check.function)
    failed = [diff for diff in files.values() if not diff.finding.passed]
    verdict = gravest(diff.finding.verdict for diff in failed or files.values())
    summary = f"{len(failed):,} of {counted(len(files), 'file')}" if failed else ""
    finding = Finding(verdict, not failed, summary)
    if failed and format != TEXT and not check.function:
        dumps = _dumps_of_passes(a, ours), _dumps_of_passes(b, theirs)
        if first := first_pass(*dumps, level=check.level, origins=(a, b)):
            finding = replace(graph_finding(first, check.level), verdict=verdict, summary=summary)
    return Diff(finding, files)
