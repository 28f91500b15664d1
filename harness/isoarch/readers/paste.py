"""Undoes what saving, logging and pasting do to a dump. No line is added or removed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from isoarch.decoding import conflict_line, decode
from isoarch.errors import InputError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)[`~]*+[ \t]*+[\w+-]*+[ \t]*$", re.M)
_LINE_END = re.compile(r"\r\r?\n|\r")

_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)"
_TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?"
_PLACE = r"[\w./<>-]++:\d++"
_TAG = r"\[(?:!?[\d-]++(?:/[\d-]++){1,2}(?:_\d++)?|!\d++|__\w++|rank\d++)\]"
# Each takes at most one space after it, since the indentation that follows may matter.
_PREFIXES = (
    rf"(?:\[rank\d++\]: ?)?[VDIWEF]\d{{4}} {_TIME} ++(?:\d++ )?{_PLACE}\](?>(?: {_TAG})*)",  # glog
    rf"\[(?:DUMP|UPDATE|DEBUG) ++{_PLACE}\]",  # PYTORCH_JIT_LOG_LEVEL
    rf"{_TIME}: [IWEF] {_PLACE}\]",  # XLA
    rf"\[{_TIME}\](?>(?: {_TAG})*)(?: [\w.]++:)?(?: \[{_LEVEL}\]| {_LEVEL}:?)?",
    rf"{_TIME}(?: - [\w.]++ - {_LEVEL} -| (?:- )?\[?{_LEVEL}\]?(?: -|:| [\w.]++:(?= |$))?)?",
    rf"{_LEVEL}:(?:{_TIME}:)?[\w.]++:(?:\d++:)?",  # Python's logging
    rf"\[{_LEVEL}\]|{_LEVEL}:(?! ++; preds)",  # but not a label of LLVM's
    r"\[rank\d++\]:|\[gw\d++\]",
    r"E(?=   |$)",  # pytest
)
_PREFIX = re.compile(rf"^(?>(?:(?:{'|'.join(_PREFIXES)}) ?)+)", re.M)
_SEVERE = re.compile(r"\b(?:WARN|ERROR|CRITICAL|[WEF](?=\d{4} | [\w./<>-]++:\d))")
_SEVERITIES = {"W": "WARNING", "E": "ERROR", "C": "CRITICAL", "F": "CRITICAL"}
# One such line alone may close a bracket.
_QUOTATION = re.compile(r"^(?:>(?: .*+)?\n){2,}", re.M)
_MAX_QUOTED = 5
_QUOTE_MARK = re.compile(r"^> ?", re.M)
# Far quicker than _PREFIX on a large clean dump, whose lines start with white space.
_MAY_HAVE_PREFIX = re.compile(r"\n[\[\dA-Z]")
_HEADER = re.compile(
    r"graph\((?:%|\))|(?:let \S{1,200} = )?\{ lambda |HloModule |ENTRY |#loc\d* = loc\("
    r"|module (?:@|\{|attributes)|func\.func "
    r'|"builtin\.module"|def forward\(|class \w+\(torch|ExportedProgram:|ir_version:'
    r"|; ModuleID = |source_filename = |target (?:datalayout|triple) = |define .*@|#\w+ = #"
    r"|# from (?:tvm|typing)|@I\.ir_module|@T\.prim_func|@R\.function|// -----// IR Dump"
)


def as_text(data: bytes) -> str:
    """The text of a file, with "\\n" for every line ending."""
    text = decode(data)
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text if text.endswith("\n") else text + "\n"


def refuse_conflict(text: str, origin: str) -> None:
    if line := conflict_line(text):
        raise InputError("a merge conflict is not resolved", origin, line)


def unpaste(text: str) -> str:
    """Remove colour codes, well-known log prefixes and code fences."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\xa0" in text:
        text = re.sub(r"^[ \xa0]++", lambda match: " " * len(match.group()), text, flags=re.M)
    for _ in range(_MAX_QUOTED):
        if "\n>" in text:
            text = _QUOTATION.sub(lambda match: _QUOTE_MARK.sub("", match[0]), text)
    if _PREFIX.match(text) or _MAY_HAVE_PREFIX.search(text):
        text = _PREFIX.sub("", text)
    if "```" in text or "~~~" in text:
        text = _FENCE.sub("", text)
    return text


def severity(line: str) -> str:
    """What a line's log prefix says of it, if that is a warning or worse."""
    prefix = _PREFIX.match(_COLOUR.sub("", line))
    found = _SEVERE.search(prefix[0]) if prefix else None
    return _SEVERITIES[found[0][0]] if found else ""


class Stripped(NamedTuple):
    text: str
    removed: Sequence[tuple[int, str]] = ()
    """Each line that lost its start, and that start."""
    is_margin: bool = False
    """Whether that stands on a graph's later lines too, rather than before its header alone."""


def strip_unknown_prefix(text: str) -> Stripped:
    """Take what stands before the first graph's header for a log prefix, and remove its like."""
    header = _HEADER.search(text)
    if header is None:
        return Stripped(text)
    prefix = text[text.rfind("\n", 0, header.start()) + 1 : header.start()]
    if not prefix.strip() or len(prefix) > 300:
        return Stripped(text)
    words = re.split(r" *\d+", prefix.rstrip())
    pattern = re.compile("^" + r" *+\d++".join(map(re.escape, words)) + r"[ \t]?", re.M)
    matches = enumerate(map(pattern.match, text.split("\n")), 1)
    removed = [(line, match[0]) for line, match in matches if match]
    is_margin = pattern.match(text, text.find("\n", header.start()) + 1) is not None
    return Stripped(pattern.sub("", text), removed, is_margin)
