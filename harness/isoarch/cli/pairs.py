"""What `isoarch diff` makes of two files, or two folders, whatever they hold."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from isoarch.cli.files import read_input
from isoarch.comparison.dumps import Unread, compare_loaded, load
from isoarch.comparison.graphs import gravest
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.passes import first_pass
from isoarch.comparison.result import Comparison, Rules
from isoarch.comparison.values.finding import Finding
from isoarch.errors import InputError, IsoarchError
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
    first_pass: str | None = None
    files: dict[str, Diff] = field(default_factory=dict)
    """For two folders, each file by its path in them."""


@dataclass(frozen=True)
class Options:
    check: Check
    format: str | None = None
    graphs_only: bool = False


def diff_files(a: str, b: str, options: Options) -> Diff:
    check = options.check
    if options.format == TEXT:
        lines = compare_lines(*(read_input(file, envelope.MAX_FILE_BYTES) for file in (a, b)))
        return Diff(graph_finding(lines, check.level))
    first, second = _load(a, options.format), _load(b, options.format)
    if first.kind != second.kind:
        raise IsoarchError(
            f"can't compare the {_named(first)} in {a} with the {_named(second)} in {b}"
        )
    if first.kind != "graph":
        return Diff(KINDS[first.kind].compare(first.content, second.content, check))
    rules = Rules(check.level, check.ignore_hidden, options.graphs_only)
    name, found = compare_loaded(first.content, second.content, rules)
    return Diff(graph_finding(found, check.level), name)


def _load(file: str, format: str | None) -> StoredGolden:
    """Whatever is no array and no other golden is of the kind "graph", and may hold none."""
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


class _Folder(Mapping[str, bytes]):
    """The files in a folder and below it, each read when it is asked for."""

    def __init__(self, path: str) -> None:
        def refuse(error: OSError) -> None:
            raise InputError(error.strerror or "can't be read", error.filename)

        self._path = path
        self._names: dict[str, None] = {}
        for folder, inner, files in os.walk(path, onerror=refuse, followlinks=True):
            here = Path(folder).resolve()
            # A link to a folder above would never end.
            inner[:] = [name for name in inner if not here.is_relative_to((here / name).resolve())]
            for file in (Path(folder, name) for name in files):
                if file.is_file() or not file.exists():
                    self._names[file.relative_to(path).as_posix()] = None

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> bytes:
        return read_input(os.path.join(self._path, name), envelope.MAX_FILE_BYTES)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def diff_folders(a: str, b: str, options: Options) -> Diff:
    check = options.check
    ours, theirs = _Folder(a), _Folder(b)
    if not (ours or theirs):
        raise IsoarchError(f"there is nothing to compare: {a} and {b} hold no files")
    files = {}
    for name in sorted({*ours, *theirs}):
        if name in ours and name in theirs:
            files[name] = diff_files(os.path.join(a, name), os.path.join(b, name), options)
        else:
            lone = Comparison(
                Verdict.DIFFERENT, explanation=(f"only in {a if name in ours else b}",)
            )
            files[name] = Diff(graph_finding(lone, check.level))
    failed = [diff for diff in files.values() if not diff.finding.passed]
    verdict = gravest(diff.finding.verdict for diff in failed or files.values())
    summary = f"{len(failed):,} of {counted(len(files), 'file')}" if failed else ""
    finding = Finding(verdict, not failed, summary)
    if (
        failed
        and options.format != TEXT
        and (first := first_pass(ours, theirs, level=check.level, origins=(a, b)))
    ):
        finding = replace(
            graph_finding(first.comparison, check.level), verdict=verdict, summary=summary
        )
        return Diff(finding, first.name, files)
    return Diff(finding, next((diff.first_pass for diff in failed if diff.first_pass), None), files)
