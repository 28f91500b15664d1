"""Reading a dump, in any format, into the graph model."""

from __future__ import annotations

import contextlib

from isoarch.errors import InputError, NoGraph
from isoarch.ir import Document
from isoarch.ir.memory import paused_collector
from isoarch.ir.model import Unseen
from isoarch.readers import paste
from isoarch.readers.canonical import is_canonical, read_canonical
from isoarch.readers.limits import MAX_BYTES, MAX_LINES
from isoarch.readers.scan import ScanError, excerpt
from isoarch.readers.source import Format, Source
from isoarch.readers.table import BUILT_IN, format_named, formats, plugin_problems

_HEADS = (2**12, 2**18)


def read(data: bytes, origin: str, format: str | None = None) -> Document:
    """Read a dump, a golden or canonical text. Bad input raises `InputError`.

    `origin` names the data in messages. `format` overrides detection.
    """
    if len(data) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB", origin)
    candidates = list(formats()) if format is None else [format_named(format)]
    try:
        with paused_collector():
            return _read(data, origin, candidates, forced=format is not None)
    except ScanError as error:
        raise InputError(str(error), origin) from None
    except RecursionError:
        raise InputError("nested too deeply to read", origin) from None


def _read(data: bytes, origin: str, candidates: list[Format], *, forced: bool) -> Document:
    for format in candidates:
        if format.sniff and format.read_binary and format.sniff(data):
            return Document(origin, format.dialect, tuple(format.read_binary(data, origin)))
    text = paste.decode(data, origin)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"longer than the limit of {MAX_LINES:,} lines", origin)
    paste.refuse_conflict(text, origin)
    text = paste.unpaste(text)
    if is_canonical(text):
        return read_canonical(text, origin)
    found = _detect(text, candidates)
    if found is None:
        text = paste.strip_unknown_prefix(text)
        found = candidates[0] if forced else _detect(text, candidates)
    if found is None:
        raise _unknown(text, origin)
    source = Source(text, origin)
    graphs = tuple(found.read(source))
    if not graphs:
        raise InputError(f"no {found.dialect.name} graph found", origin)
    others = [format for format in candidates if format is not found]
    unseen = _first_unread(source, graphs[-1].body.end_line, found, others) or source.unseen
    return Document(origin, found.dialect, graphs, tuple(source.warnings), unseen=unseen)


def _detect(text: str, candidates: list[Format]) -> Format | None:
    """The format that starts earliest. Most files show it in their first lines."""
    for size in (*(size for size in _HEADS if size < len(text)), len(text)):
        part = text[:size]
        starts = [(start, f) for f in candidates if (start := f.find(part)) is not None]
        start, format = min(starts, key=lambda pair: pair[0], default=(size, None))
        if start < size or size == len(text):
            return format
    return None


def _first_unread(
    source: Source, last_line: int, found: Format, others: list[Format]
) -> Unseen | None:
    """A graph in another format below the last one read.

    Text that only looks like one gives a warning.
    """
    below = source.text.count("\n") - last_line
    tail = "\n".join(source.text.rsplit("\n", below + 1)[1:])
    for format in others:
        start = format.find(tail[: _HEADS[-1]])
        if start is None or start >= min(len(tail), _HEADS[-1]):
            continue
        line = last_line + 1 + tail.count("\n", 0, start)
        source.warnings.append(
            f"{source.origin}:{line}: this looks like {format.dialect.name}, which is not the "
            "format of the file's first graph, so it is not compared. Put it in its own file."
        )
        # A scripted module's `.code` says what its graph does again, and reads as FX.
        restated = found.dialect.name == "torchscript" and tail[start:].lstrip().startswith("def ")
        with contextlib.suppress(InputError, ScanError):
            if not restated and format.read(Source(tail, source.origin)):
                return Unseen(line, "a graph in another format, which is not read")
    return None


def _unknown(text: str, origin: str) -> NoGraph:
    body = text.lstrip()
    if not body:
        return NoGraph("the file is empty", origin)
    line = text.count("\n", 0, len(text) - len(body)) + 1
    first = excerpt(body[:200].partition("\n")[0])
    cause = f"no graph found in a known format ({', '.join(BUILT_IN)}); it starts with {first}"
    if origin == "<text>" and len(body.split()) == 1:
        cause += ". To read a file, pass a Path"
    return NoGraph("\n".join([cause, *plugin_problems()]), origin, line)
