"""Reading a dump, in any format, into the graph model."""

from __future__ import annotations

from isoarch.errors import InputError
from isoarch.ir import Document
from isoarch.ir.memory import paused_collector
from isoarch.readers import paste
from isoarch.readers.canonical import is_canonical, read_canonical
from isoarch.readers.limits import MAX_BYTES, MAX_LINES
from isoarch.readers.scan import ScanError, excerpt
from isoarch.readers.source import Format, Source
from isoarch.readers.table import BUILT_IN, format_named, formats, plugin_problems

_HEAD = 2**18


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
    if not found:
        text = paste.strip_unknown_prefix(text)
        found = [(0, candidates[0])] if forced else _detect(text, candidates)
    if not found:
        raise _unknown(text, origin)
    (_, format), *others = found
    source = Source(text, origin)
    graphs = tuple(format.read(source))
    if not graphs:
        raise InputError(f"no {format.dialect.name} graph found", origin)
    source.warnings += [
        f"{origin}:{source.line_at(start)}: this looks like {other.dialect.name}, but the file is "
        f"read as {format.dialect.name}, so it is not compared. Give it a file of its own."
        for start, other in others
        if found[0][0] < start < min(len(text), _HEAD)
    ]
    return Document(origin, format.dialect, graphs, tuple(source.warnings))


def _detect(text: str, candidates: list[Format]) -> list[tuple[int, Format]]:
    """The formats that the text holds and where each starts, earliest first."""
    for part in (text[:_HEAD], text) if len(text) > _HEAD else (text,):
        starts = [(start, f) for f in candidates if (start := f.find(part)) is not None]
        if starts:
            return sorted(starts, key=lambda pair: pair[0])
    return []


def _unknown(text: str, origin: str) -> InputError:
    body = text.lstrip()
    if not body:
        return InputError("the file is empty", origin)
    line = text.count("\n", 0, len(text) - len(body)) + 1
    first = excerpt(body[:200].partition("\n")[0])
    cause = f"no graph found in a known format ({', '.join(BUILT_IN)}); it starts with {first}"
    if origin == "<text>" and len(body.split()) == 1:
        cause += ". To read a file, pass a Path"
    return InputError("\n".join([cause, *plugin_problems()]), origin, line)
