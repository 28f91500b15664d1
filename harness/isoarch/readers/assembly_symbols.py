"""Which lines of assembly or PTX belong to a symbol, and which data a function uses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_NAME = r'[\w$.]++|"[^"]++"'
_LABEL = re.compile(rf"({_NAME}):")
_LOCAL = re.compile(r"[.$]?L|\d")
_KERNEL = re.compile(r"(?:\.\w++ )*\.(?:entry|func) (?:\([^()]*+\) ?)?([\w$.]++)")
_SIZE = re.compile(rf"\.size ({_NAME}) ?,")
_PUBLIC = re.compile(rf"\.(?:globa?l|weak) ({_NAME})(?![^#/@;]*+\.)")
_TYPE = re.compile(rf"\.type ({_NAME}) ?, ?.?(function)?")
_IN_ONE_LINE = re.compile(
    rf"\.(?:set|equ|l?comm) ({_NAME}) ?,|({_NAME}) ?="
    r"|\.(?:global|const|shared)(?>(?: \.\w++| \d++)+) ([\w$]++)"
)
_ANCHOR = re.compile(r",\s*+\.(?![\w$])| = \.(?![\w$])")
_SWITCH = re.compile(r"\.(?:(?:push|pop)?section|text|data|bss|previous|ident)\b")
_NEXT_SYMBOL = re.compile(r"\.(?:size|type|globa?l|weak|local|l?comm|set|addrsig)\b")
_FILLER = re.compile(r"\.(?:p2|b)?align\b|#|//|[;@] ")
_WORD = re.compile(r'"[^"]*+"|[A-Za-z_.][\w$.]*+|(?<=[ ,\[(])\$[A-Za-z_][\w$]*+')


def _named(pattern: re.Pattern[str], codes: Sequence[str]) -> dict[str, int]:
    found = ((pattern.match(code), at) for at, code in enumerate(codes) if code[0] == ".")
    return {match[1]: at for match, at in found if match}


def owners(codes: Sequence[str]) -> Iterator[str]:
    """For each line, the function or variable that it belongs to, or nothing.

    A label within a function does not end it, be it `loop` or gcc's `f.cold`.
    """
    sizes = _named(_SIZE, codes)
    declared = {*sizes, *_named(_PUBLIC, codes), *_named(_TYPE, codes)}
    is_mach_o = ".subsections_via_symbols" in codes[-3:]
    symbol, end, depth, in_ptx = "", -1, 0, False
    for at, code in enumerate(codes):
        if at <= end or depth:
            pass
        elif code[0] == "." and (kernel := _KERNEL.match(code)):
            symbol, in_ptx = kernel[1], True
        elif label := _LABEL.match(code):
            name = label[1]
            is_own = not _LOCAL.match(name) and (not symbol or (is_mach_o and name[0] in '_l"'))
            if (name in declared and not name.startswith(".L")) or is_own:
                symbol, end = name.strip('"'), sizes.get(name, -1)
        elif symbol and not in_ptx and symbol in sizes and _SWITCH.match(code):
            # gcc gives a variable's size first.
            symbol = ""
        yield symbol
        braces = code.partition("//")[0] if in_ptx else ""
        depth = max(depth + braces.count("{") - braces.count("}"), 0)
        if at == end or (not depth and braces.endswith(("}", ";"))) or code.startswith(".ident"):
            symbol = ""


def data_used(codes: Sequence[str], own: Sequence[int]) -> list[int]:
    """The lines of the constants, tables and private variables that lines `own` refer to."""
    functions = {m[1] for code in codes if (m := _TYPE.match(code)) and m[2]}
    by_name = {*functions, *_named(_PUBLIC, codes)}
    starts = {
        next(filter(None, match.groups())): at
        for at, code in enumerate(codes)
        if (match := _LABEL.match(code) or _IN_ONE_LINE.match(code))
    }
    lines, seen = list(own), set(own)
    for at in lines:
        for word in _WORD.findall(codes[at]):
            start = starts.get(word)
            if start is not None and start not in seen and word not in by_name:
                lines += (new := [line for line in _definition(codes, start) if line not in seen])
                seen.update(new)
    return lines[len(own) :]


def _definition(codes: Sequence[str], start: int) -> Iterator[int]:
    yield start
    # gcc reaches all the data of a section by offsets from one anchor.
    is_anchor = _ANCHOR.search(codes[start]) is not None
    if not (is_anchor or _LABEL.match(codes[start])):
        return
    filled = False
    for at in range(start + 1, len(codes)):
        code = codes[at]
        is_label = _LABEL.match(code) is not None
        # A temporary label only marks a place within a table.
        is_next = is_label and filled and not code.startswith((".Ltmp", "Ltmp"))
        if _SWITCH.match(code) or (not is_anchor and (_NEXT_SYMBOL.match(code) or is_next)):
            return
        if is_anchor or not _FILLER.match(code):
            filled = not is_label
            yield at
