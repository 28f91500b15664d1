"""What `isoarch diff` makes of two files, or two folders, whatever they hold."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from isoarch.cli.files import read_input
from isoarch.comparison.graphs import compare_documents, gravest
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.passes import compare_passes, first_pass
from isoarch.comparison.result import Comparison
from isoarch.comparison.values.finding import Finding
from isoarch.errors import InputError, IsoarchError, NoGraph
from isoarch.readers import is_pass_log, read
from isoarch.record.values import Check
from isoarch.store import envelope
from isoarch.store.goldens import StoredGolden, parse_golden
from isoarch.store.graph_format import graph_finding
from isoarch.store.kinds import KINDS
from isoarch.verdict import Verdict
from isoarch.wording import counted

TEXT = "text"
_AS_TEXT = "no known format was found, so the files were compared as text"
# XLA writes the folder's own path into it.
_OWN_PATH = re.compile(rb"^xla_dump_to: .*", re.M)


@dataclass(frozen=True)
class Diff:
    finding: Finding
    first_pass: str | None = None
    files: dict[str, Diff] = field(default_factory=dict)
    """For two folders, each file by its path in them."""


@dataclass(frozen=True)
class _Plain:
    """A file that is read as neither a graph, an array nor a golden."""

    data: bytes
    no_graph: NoGraph | None = None
    is_log: bool = False


def diff_files(a: str, b: str, check: Check, format: str | None) -> Diff:
    first, second = _load(a, format), _load(b, format)
    if isinstance(first, _Plain) and isinstance(second, _Plain):
        return _diff_plain(first, second, (a, b), check)
    first, second = _as_graph(first, a, format), _as_graph(second, b, format)
    if first.kind != second.kind:
        raise IsoarchError(f"can't compare the {first.kind} in {a} with the {second.kind} in {b}")
    if first.kind == "graph":
        found = compare_documents(first.content, second.content, ignore_hidden=check.ignore_hidden)
        return Diff(graph_finding(found, check.level))
    return Diff(KINDS[first.kind].compare(first.content, second.content, check))


def _diff_plain(first: _Plain, second: _Plain, names: tuple[str, str], check: Check) -> Diff:
    name = None
    if first.is_log and second.is_log:
        name, found = compare_passes(
            first.data,
            second.data,
            level=check.level,
            origins=names,
            ignore_hidden=check.ignore_hidden,
        )
    elif first.is_log or second.is_log:
        log, other = names if first.is_log else names[::-1]
        raise InputError(f"it has no dumps of passes, as {log} has", other)
    else:
        found = compare_lines(first.data, second.data)
        if first.no_graph:
            found = replace(found, warnings=(*found.warnings, _AS_TEXT))
    return Diff(graph_finding(found, check.level), name)


def _load(file: str, format: str | None) -> StoredGolden | _Plain:
    data = read_input(file, envelope.MAX_FILE_BYTES)
    if format == TEXT:
        return _Plain(data)
    if data.startswith(b"\x93NUMPY"):
        return StoredGolden("array", _read_npy(data, file))
    if envelope.is_golden(data) or file.endswith(".golden"):
        return parse_golden(data, file)
    if is_pass_log(data):
        return _Plain(data, is_log=True)
    try:
        return StoredGolden("graph", read(data, file, format))
    except NoGraph as error:
        return _Plain(_OWN_PATH.sub(b"", data) if file.endswith(".debug_options") else data, error)


def _as_graph(loaded: StoredGolden | _Plain, file: str, format: str | None) -> StoredGolden:
    """Beside a graph, a file that holds none is most likely what is left of one."""
    if isinstance(loaded, StoredGolden):
        return loaded
    if loaded.no_graph:
        raise loaded.no_graph
    return StoredGolden("graph", read(loaded.data, file, format))


def _read_npy(data: bytes, file: str) -> Any:
    import numpy as np

    from isoarch.capture.arrays import capture_array
    from isoarch.comparison.values.arrays import Arrays

    try:
        parts = capture_array(np.load(io.BytesIO(data), allow_pickle=False))
    # numpy evaluates the header, and a damaged one raises nearly anything.
    except Exception as error:
        raise InputError(f"not a readable .npy file: {error}", file) from None
    return Arrays(tuple(part.leaf for part in parts), b"".join(part.data for part in parts))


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


def diff_folders(a: str, b: str, check: Check, format: str | None) -> Diff:
    ours, theirs = _Folder(a), _Folder(b)
    if not (ours or theirs):
        raise IsoarchError(f"there is nothing to compare: {a} and {b} hold no files")
    files = {}
    for name in sorted({*ours, *theirs}):
        if name in ours and name in theirs:
            files[name] = diff_files(os.path.join(a, name), os.path.join(b, name), check, format)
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
        and format != TEXT
        and (first := first_pass(ours, theirs, level=check.level, origins=(a, b)))
    ):
        finding = replace(
            graph_finding(first.comparison, check.level), verdict=verdict, summary=summary
        )
        return Diff(finding, first.name, files)
    return Diff(finding, next((diff.first_pass for diff in failed if diff.first_pass), None), files)
