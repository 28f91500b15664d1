"""Undoes what saving, logging and pasting do to a dump. No line is added or removed."""

from __future__ import annotations

import codecs
import re

from isoarch.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)[`~]*+[ \t]*+[\w+-]*+[ \t]*$", re.M)
_LINE_END = re.compile(r"\r\r?\n|\r")
_CONFLICT = re.compile(r"^(?:<<<<<<<|>>>>>>>)(?: |$)", re.M)

_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)"
_TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?"
_PLACE = r"[\w./<>-]++:\d++"
_TAG = r"\[(?:\d++/\d++(?:_\d++)?|__\w++|rank\d++)\]"
# Each takes at most one space after it, since the indentation that follows may matter.
_PREFIXES = (
    rf"(?:\[rank\d++\]: ?)?[VDIWEF]\d{{4}} {_TIME} ++(?:\d++ )?{_PLACE}\](?>(?: {_TAG})*)",  # glog
    rf"\[(?:DUMP|UPDATE|DEBUG) ++{_PLACE}\]",  # PYTORCH_JIT_LOG_LEVEL
    rf"{_TIME}: [IWEF] {_PLACE}\]",  # XLA
    rf"\[{_TIME}\](?>(?: {_TAG})*)(?: [\w.]++:)?(?: \[{_LEVEL}\]| {_LEVEL}:?)?",
    rf"{_TIME}(?: - [\w.]++ - {_LEVEL} -| (?:- )?\[?{_LEVEL}\]?(?: -|:| [\w.]++:(?= |$))?)?",
    rf"{_LEVEL}:(?:{_TIME}:)?[\w.]++:(?:\d++:)?",  # Python's logging
    rf"\[{_LEVEL}\]|{_LEVEL}:",
    r"\[rank\d++\]:|\[gw\d++\]",
    r">(?= |$)",  # a quotation
    r"E(?=   |$)",  # pytest
)
_PREFIX = re.compile(rf"^(?>(?:(?:{'|'.join(_PREFIXES)}) ?)+)", re.M)
# Far quicker than _PREFIX on a large clean dump, whose lines start with white space.
_MAY_HAVE_PREFIX = re.compile(r"\n[\[\dA-Z>]")
_HEADER = re.compile(
    r"graph\((?:%|\))|(?:let \S{1,200} = )?\{ lambda |HloModule |ENTRY |#loc\d* = loc\("
    r"|module (?:@|\{|attributes)|func\.func "
    r'|"builtin\.module"|def forward\(|class \w+\(torch|ExportedProgram:|ir_version:'
)


def decode(data: bytes, origin: str) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with "\\n" for every line ending."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    head = data[:200]
    if encoding is None and head.count(0) > len(head) // 3:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or 0 in data:
            raise InputError(f"not a graph dump: {error.reason}", origin) from None
        # A legacy code page. Latin-1 keeps distinct bytes distinct.
        text = data.decode("latin-1")
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text if text.endswith("\n") else text + "\n"


def refuse_conflict(text: str, origin: str) -> None:
    """Raise if the text holds the markers of a merge conflict."""
    if ("<<<<<<<" in text or ">>>>>>>" in text) and (match := _CONFLICT.search(text)):
        line = text.count("\n", 0, match.start()) + 1
        raise InputError("a merge conflict is not resolved", origin, line)


def unpaste(text: str) -> str:
    """Remove colour codes, well-known log prefixes and code fences."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\xa0" in text:
        text = re.sub(r"^[ \xa0]++", lambda match: " " * len(match.group()), text, flags=re.M)
    if _PREFIX.match(text) or _MAY_HAVE_PREFIX.search(text):
        text = _PREFIX.sub("", text)
    if "```" in text or "~~~" in text:
        text = _FENCE.sub("", text)
    return text


def strip_unknown_prefix(text: str) -> str:
    """Take what stands before the first graph's header for a log prefix, and remove its like."""
    header = _HEADER.search(text)
    if header is None:
        return text
    prefix = text[text.rfind("\n", 0, header.start()) + 1 : header.start()]
    if not prefix.strip() or len(prefix) > 300:
        return text
    words = re.split(r" *\d+", prefix.rstrip())
    pattern = r" *+\d++".join(map(re.escape, words))
    return re.sub(rf"^{pattern}[ \t]?", "", text, flags=re.M)
