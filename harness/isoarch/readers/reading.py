"""Finds a dump's format, and reads it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from isoarch.errors import InputError, NoGraph
from isoarch.ir import Document, Graph, Hidden
from isoarch.ir.memory import paused_collector
from isoarch.readers import paste
from isoarch.readers.canonical import is_canonical, read_canonical
from isoarch.readers.limits import MAX_BYTES, MAX_LINES
from isoarch.readers.scan import ScanError, excerpt
from isoarch.readers.source import Format, Source
from isoarch.readers.table import BUILT_IN, format_named, formats, plugin_problems

_HEADS = (2**12, 2**18)


def read(
    data: bytes, origin: str, format: str | None = None, *, external_files: bool = True
) -> Document:
    """Read a dump, a golden or canonical text. Bad input raises `InputError`.

    `origin` names the data in messages. `format` overrides detection. With `external_files`, if
    `origin` is a file, what the dump keeps in files beside it is read too; otherwise it is hidden.
    """
    if len(data) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB", origin)
    candidates = list(formats()) if format is None else [format_named(format)]
    source = Source("", origin, folder=_folder(origin) if external_files else None)
    try:
        with paused_collector():
            return _read(data, source, candidates, forced=format is not None)
    except ScanError as error:
        raise InputError(str(error), origin) from None
    except RecursionError:
        raise InputError("nested too deeply to read", origin) from None


def is_graph(data: bytes) -> bool:
    """Whether the bytes are in a known format. It parses nothing, so they may still be damaged."""
    candidates = list(formats())
    if any(format.sniff and format.sniff(data) for format in candidates):
        return True
    text = paste.unpaste(paste.as_text(data))
    return is_canonical(text) or _found(text, candidates)[0] is not None


def _folder(origin: str) -> Path | None:
    try:
        return Path(origin).parent.resolve() if Path(origin).is_file() else None
    except (OSError, ValueError):
        return None


def _read(data: bytes, source: Source, candidates: list[Format], *, forced: bool) -> Document:
    origin = source.origin
    for format in candidates:
        if format.sniff and format.read_binary and format.sniff(data):
            return Document(origin, format.dialect, tuple(format.read_binary(data, source)))
    text = paste.as_text(data)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"longer than the limit of {MAX_LINES:,} lines", origin)
    bare = paste.unpaste(text)
    if is_canonical(bare):
        paste.refuse_conflict(text, origin)
        return read_canonical(bare, origin)
    found, source.text = _found(bare, candidates)
    found = candidates[0] if forced else found
    if found is None:
        raise _unknown(source.text, origin)
    paste.refuse_conflict(text, origin)
    del text, bare
    graphs = tuple(found.read(source))
    if not graphs:
        raise InputError(f"no {found.dialect.name} graph found", origin)
    others = [format for format in formats() if format is not found]
    for line in [*source.unread, *_other_graphs(source.text, graphs, others)][:1]:
        body = graphs[-1].body
        body.hidden, body.hidden_at = (
            Hidden.TEXT,
            (line, source.text.split("\n", line)[line - 1].strip()),
        )
    return Document(origin, found.dialect, graphs)


def _found(text: str, candidates: list[Format]) -> tuple[Format | None, str]:
    """The format, and the text without any log prefix that stood in the way."""
    if found := _detect(text, candidates):
        return found, text
    bare = paste.strip_unknown_prefix(text)
    return (None if bare is text else _detect(bare, candidates)), bare


def _detect(text: str, candidates: list[Format]) -> Format | None:
    """The format that starts earliest. Most files show it in their first lines."""
    for size in (*(size for size in _HEADS if size < len(text)), len(text)):
        part = text[:size]
        starts = [(start, f) for f in candidates if (start := f.find(part)) is not None]
        start, format = min(starts, key=lambda pair: pair[0], default=(size, None))
        if start < size or size == len(text):
            return format
    return None


def _other_graphs(text: str, graphs: Sequence[Graph], others: list[Format]) -> Iterator[int]:
    """The lines where a graph in another format starts, outside the graphs that were read."""
    for first, gap in _gaps(text, graphs):
        for format in others if gap.strip() else ():
            start = format.find(gap)
            if start is not None and start < len(gap):
                yield first + gap.count("\n", 0, len(gap) - len(gap[max(start, 0) :].lstrip()))


def _gaps(text: str, graphs: Sequence[Graph]) -> Iterator[tuple[int, str]]:
    """Each stretch of text above, between and below the graphs, with its first line."""
    line, position = 1, 0
    for graph in graphs:
        functions = graph.body.functions()
        first = max(line, min([f.line for f in functions if f.line], default=line))
        last = max([first, *(function.end_line for function in functions)])
        start = _skip_lines(text, position, first - line)
        yield line, text[position:start]
        line, position = last + 1, _skip_lines(text, start, last + 1 - first)
    yield line, text[position:]


def _skip_lines(text: str, position: int, lines: int) -> int:
    """The offset that many lines further on."""
    step = 2**12
    while position < len(text) and (count := text.count("\n", position, position + step)) < lines:
        position, lines = position + step, lines - count
    for _ in range(lines if position < len(text) else 0):
        position = text.index("\n", position) + 1
    return position


def _unknown(text: str, origin: str) -> NoGraph:
    body = text.lstrip()
    if not body:
        return NoGraph("the file is empty", origin)
    if "\0" in body:
        return NoGraph("not a graph dump: it is binary, and in no known format", origin)
    line = text.count("\n", 0, len(text) - len(body)) + 1
    first = excerpt(body[:200].partition("\n")[0])
    cause = f"no graph found in a known format ({', '.join(BUILT_IN)}); it starts with {first}"
    if origin == "<text>" and len(body.split()) == 1:
        cause += ". To read a file, pass a Path"
    return NoGraph("\n".join([cause, *plugin_problems()]), origin, line)
