"""Reads assembly and PTX as lines, without those that only say where the code came from.

Only what is known to be a location goes. Any other line counts, comments included.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from isoarch.readers.assembly_symbols import owners

_HEAD = 1 << 16
_STRING = r'"(?>(?:[^"\\\n]|\\.)*)"'
_FIRST = re.compile(
    r"(?>(?:\s*+(?:#|//|[;@] ).*+)*)\s*+\.(?:version \d.*+(?=[\s\S]*?\.target sm_)"
    r"|text(?=[ \t]*+(?:[\r\n#/@;]|\Z))|file(?=\s++[\"\d])"
    r"|(?:section|arch|cpu|abiversion|machine|machinemode|attribute|option|syntax"
    r"|intel_syntax|att_syntax|build_version|globa?l|amdgcn_target)(?!\S))"
)
_SPACES = re.compile(rf"({_STRING})|\s++")
_COMMENT = r"(?:##?|//|[;@])"
_LOCATION = re.compile(
    rf"\.(?:(?:cv_)?(?:file|loc) (?=[\d\"])|loc_label )(?>(?:{_STRING}|[\w ,.$+-])*)"
    r"(?:(?:#|//|@ )[^;]*+|; \S*:\d++)?"
    rf"|{_COMMENT} ?(?:DEBUG_(?:VALUE|LABEL): .*|"
    rf"[^ :]+\.\w++:\d++(?:[: ].*)?|\d++ {_STRING}(?>(?: \d)*))"
    r"|\.cfi_sections \.debug_frame"
)
_SECTION = re.compile(r"\.(?:(?:push|pop)?section|text|data|bss|previous|subsection)\b")
# A section that is loaded, with the flag "a", may be read by the program.
_DEBUG_SECTION = re.compile(
    r'\.section "?(?:\.debug_\w++(?:\.dwo)?"?(?:,"[MSGe]*+"(?:,[^;]*+)?| ?\{(?: ?\})?)?'
    r"|__DWARF,[^;]*+)"
)
_DEBUG_DATA = re.compile(
    r"\.(?:b\d++|[248]?byte|short|value|hword|half|[dx]?word|long|quad|[us]leb128|string|asci[iz]"
    r"|secrel32|zero|space|p2align|dtprel\w++|dtpoff\w++) "
    rf"(?>(?:{_STRING}|[^;\"#/@]|@(?! )|/(?!/))*)"
    rf"(?:(?:#|//|@ |; (?!\.)).*)?|[{{}}]|(?:##?|//|@)(?: .*)?"
    r"|(?:\.set )?(?:Lset|\.LVU)\d++ ?[=,][^;]*+"
)
_NAMING = re.compile(r"[\w$.]++(?::(?: [#/@;] ?.*)?| ?= ?[^;]*+)|\.set [^;]*+")
# With macros or conditions, a line's meaning depends on other lines.
_PROGRAMMED = re.compile(
    r"^\s*+(?:\.(?:macro|if\w*+|rept|irpc?|include|previous)|# ?(?:define|if))\b", re.M
)
_LONG_COMMENT = re.compile(r'^[^"\n#/]*+/\*(?!.*\*/)', re.M)
_LOCAL = r"(?:[.$]L[\w$.]++|L(?:tmp|func_begin|func_end|sec_end|section_|info_|debug_)\w*+)"
_LOCALS = re.compile(rf"(?<![\w$.]){_LOCAL}|(?<=\$){_LOCAL}")
_LABEL = re.compile(rf"({_LOCAL}):(?: (?:##?|//|@) .*)?")
_TEMPORARY = re.compile(rf"{_STRING}|((?:\.L|\$L__|\bL)(?:tmp|func_begin))\d++\b")
_PLACELESS = re.compile(r"\.(?:ident|addrsig|addrsig_sym|hidden|weak|globl)\b[^;]*+")


class Line(NamedTuple):
    number: int
    text: str
    symbol: str
    """The function or variable that it belongs to, or empty."""
    key: str
    """What counts of it."""


def is_assembly(data: bytes) -> bool:
    # Beside a byte of debug information, clang prints that byte as it is.
    is_like = _FIRST.match(_decoded(data[:_HEAD])) is not None
    return is_like and not re.search(r"(?<![#/@;] )\0", _decoded(data))


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "backslashreplace")


def read_assembly(data: bytes) -> list[Line]:
    text = _decoded(data)
    written = text.split("\n")
    lines = [
        (number, code)
        for number, line in enumerate(written, 1)
        if (code := _squeezed(line)) and not _LOCATION.fullmatch(code)
    ]
    if not (_PROGRAMMED.search(text) or ("/*" in text and _LONG_COMMENT.search(text))):
        if set(re.findall(r"\.cfi_sections\s++(.*\S)", text)) == {".debug_frame"}:
            lines = [line for line in lines if not re.fullmatch(r"\.cfi_[^;]*+", line[1])]
        lines = list(_with_needed_switches(_with_used_labels(list(_outside_debug(lines)))))
    numbers: dict[str, int] = {}

    def renumbered(match: re.Match[str]) -> str:
        return f"{match[1]}{numbers.setdefault(match[0], len(numbers))}" if match[1] else match[0]

    found = []
    for (number, code), symbol in zip(lines, owners([code for _, code in lines]), strict=True):
        key = _TEMPORARY.sub(renumbered, code) if "L" in code else code
        found.append(Line(number, written[number - 1].rstrip("\r"), symbol, key))
    return found


_Code = tuple[int, str]


def _squeezed(line: str) -> str:
    if '"' not in line and "'" not in line:
        return " ".join(line.split())
    # After an apostrophe, a space may be a constant.
    return line.strip() if "'" in line else _SPACES.sub(lambda m: m[1] or " ", line.strip())


def _outside_debug(lines: list[_Code]) -> Iterator[_Code]:
    inside = False
    for line in lines:
        code = line[1]
        if _SECTION.match(code):
            inside = _DEBUG_SECTION.fullmatch(code) is not None
            if inside:
                inside = not code.endswith("}")
                continue
        if not (inside and (_DEBUG_DATA.fullmatch(code) or _LABEL.fullmatch(code))):
            yield line
            # Any other line may be a way of leaving the section, as Mach-O's `.const` is.
            inside = inside and bool(_NAMING.fullmatch(code) or _PLACELESS.fullmatch(code))
        # PTX's sections end with a brace.
        inside = inside and code != "}"


def _with_used_labels(lines: list[_Code]) -> list[_Code]:
    """Debug information has a local label wherever something starts or ends."""
    labels = [_LABEL.fullmatch(code) if ":" in code else None for _, code in lines]
    others = "\n".join(code for (_, code), label in zip(lines, labels, strict=True) if not label)
    used = set(_LOCALS.findall(others))
    return [line for line, own in zip(lines, labels, strict=True) if not own or own[1] in used]


def _with_needed_switches(lines: list[_Code]) -> Iterator[_Code]:
    """Leaves out a return to a known section, if nothing is then put there."""
    known, current = {".text"}, ""
    waiting: _Code | None = None
    for line in lines:
        code = line[1]
        if code in known:
            waiting = line
            continue
        if code.startswith((".section", ".text", ".data", ".bss")) and _SECTION.match(code):
            known.update((code, code.partition(",")[0]) if ";" not in code else ())
            waiting, current = None, code
        elif waiting and not _PLACELESS.fullmatch(code):
            if waiting[1] != current:
                yield waiting
            current, waiting = waiting[1], None
        if code.startswith((".popsection", ".pushsection", ".subsection")):
            current = ""
        yield line
