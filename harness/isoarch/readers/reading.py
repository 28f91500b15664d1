"""Finds a dump's format, and reads it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from isoarch.errors import InputError, NoGraph
from isoarch.ir import Block, Document, Hidden, TextLine
from isoarch.ir.memory import paused_collector
from isoarch.readers import paste
from isoarch.readers.around import Passage, passages, text_lines
from isoarch.readers.canonical import is_canonical, read_canonical
from isoarch.readers.limits import MAX_BYTES, MAX_LINES, searched
from isoarch.readers.scan import ScanError, excerpt
from isoarch.readers.source import Format, Source
from isoarch.readers.table import BUILT_IN, format_named, formats, plugin_problems

_HEADS = (2**12, 2**18)
# LLVM's machine IR is YAML that starts with a module. No reader knows the rest, so it is all text.
_MACHINE_IR = re.compile(r"\A(?>(?:\s*+#.*+)*)\s*+---(?: \||\s++name:)")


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
    ends = searched(data)
    return _holds_one(data) if ends is data else _ends_hold_one(ends)


def _holds_one(data: bytes) -> bool:
    text = paste.unpaste(paste.as_text(data))
    return is_canonical(text) or _found(text, list(formats()))[0] is not None


# Two long texts that are compared mostly have the same ends.
_ends_hold_one = lru_cache(1)(_holds_one)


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
    if not forced and (ends := searched(data)) is not data and not is_graph(data):
        raise _unknown(paste.as_text(ends), origin)
    text = paste.as_text(data)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"longer than the limit of {MAX_LINES:,} lines", origin)
    bare = paste.unpaste(text)
    if is_canonical(bare):
        paste.refuse_conflict(text, origin)
        return read_canonical(bare, origin)
    found, stripped = _found(bare, candidates)
    found = candidates[0] if forced else found
    if found is None:
        raise _unknown(stripped.text, origin)
    paste.refuse_conflict(text, origin)
    source.text = stripped.text
    graphs = tuple(found.read(source))
    if not graphs:
        raise InputError(f"no {found.dialect.name} graph found", origin)
    rest = passages(source, stripped.text, graphs)
    _mark_unread(source, rest, graphs[-1].body, found)
    margin: list[TextLine] = []
    if stripped.is_margin:
        changes = (next(same) for _, same in groupby(stripped.removed, lambda p: p[1].strip()))
        margin = [TextLine(line, 0, prefix) for line, prefix in changes]
    else:
        rest += [Passage(line, start) for line, start in stripped.removed]
    lines = text_lines(rest, graphs, found.remarks, text)
    return Document(origin, found.dialect, graphs, text=lines, margin=tuple(margin))


def _found(text: str, candidates: list[Format]) -> tuple[Format | None, paste.Stripped]:
    """The format, and the text without any log prefix that stood in the way."""
    # A program or an archive may embed a graph, but all its bytes count, so it is no dump.
    if "\0" in text or _MACHINE_IR.search(text, 0, _HEADS[0]):
        return None, paste.Stripped(text)
    if found := _detect(text, candidates):
        return found, paste.Stripped(text)
    stripped = paste.strip_unknown_prefix(text)
    return (_detect(stripped.text, candidates) if stripped.removed else None), stripped


def _detect(text: str, candidates: list[Format]) -> Format | None:
    """The format that starts earliest. Most files show it in their first lines."""
    for size in (*(size for size in _HEADS if size < len(text)), len(text)):
        part = text[:size]
        starts = [(start, f) for f in candidates if (start := f.find(part)) is not None]
        start, format = min(starts, key=lambda pair: pair[0], default=(size, None))
        if start < size or size == len(text):
            return format
    return None


def _mark_unread(source: Source, rest: Sequence[Passage], body: Block, own: Format) -> None:
    """A graph that was not read counts only where text does. What it hides is hidden there too."""
    places = [(line, Hidden.TEXT) for line in source.unread[:1]]
    others = [format for format in formats() if format is not own]
    for passage in rest:
        text = passage.text + "\n"
        for format in others:
            start = format.find(text)
            if start is not None and start < len(text):
                above = text.count("\n", 0, len(text) - len(text[max(start, 0) :].lstrip()))
                places.append((passage.line + above, _hidden_in(text, format)))
    if places and not body.hidden:
        line, body.hidden = min(places, key=lambda place: place[1])
        body.hidden_at = line, source.text.split("\n", line)[line - 1].strip()


def _hidden_in(text: str, format: Format) -> Hidden:
    try:
        other = _read(text.encode(errors="replace"), Source("", ""), [format], forced=True)
    except (InputError, ScanError):
        return Hidden.TEXT
    marks = [*(block.hidden for block in other.blocks()), *(n.op.hidden for n in other.nodes())]
    return Hidden(min(filter(None, marks), default=Hidden.TEXT))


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
