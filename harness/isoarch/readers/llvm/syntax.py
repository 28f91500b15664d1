"""The words and patterns of LLVM IR."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from isoarch.readers.vocabulary import words

STRING = r'"[^"\n]*+"'
"""LLVM writes a quote inside a string as \\22."""
NAME = rf"(?:[-\w$.]++|{STRING})"
SYNTAX = "syntax"
"""The attribute that holds all of an instruction but its opcode, with `%` for each operand."""

BINARY = words("add sub mul udiv sdiv urem srem fadd fsub fmul fdiv frem shl lshr ashr and or xor")
COMPARISONS = words("icmp fcmp")
PURE = words(
    "fneg trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
    "bitcast addrspacecast getelementptr select freeze extractelement insertelement shufflevector "
    "extractvalue insertvalue phi"
)
TERMINATORS = words(
    "ret br switch indirectbr invoke callbr resume catchswitch catchret cleanupret unreachable"
)
OPCODES = (
    BINARY
    | COMPARISONS
    | PURE
    | TERMINATORS
    | words("alloca load store fence cmpxchg atomicrmw call va_arg landingpad catchpad cleanuppad")
)

LOCAL = re.compile(rf"%({NAME})")
LOCAL_OR_STRING = re.compile(rf"%({NAME})|{STRING}")
LABEL = re.compile(rf"({NAME}):")
COMMENT = re.compile(rf"{STRING}|(;.*+)")
_LOCATION = re.compile(r",? !(?:dbg|DIAssignID|srcloc|heapallocsite) !(\d++)")
_STRINGS = re.compile(f"({STRING})")
STRAY = re.compile(
    rf"%{NAME} = (?:tail |{'|'.join(sorted(OPCODES))})\b"
    r"|(?:ret|br|store|call) (?:void|label|ptr|i\d)"
)


class Abridged(str):
    """The start and the digest of a long text. Only a diff looks at the `whole`."""

    whole: str


def code_of(text: str) -> str:
    """The text with its strings emptied."""
    return _STRINGS.sub('""', text) if '"' in text else text


def outside_strings(text: str, change: Callable[[str], str]) -> str:
    """The text with all but its strings changed."""
    if '"' not in text:
        return change(text)
    parts = _STRINGS.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)


def location_of(text: str) -> str | None:
    """The number of the first metadata node that only says where the text came from."""
    found = _LOCATION.search(code_of(text))
    return found[1] if found else None


def without_locations(text: str) -> str:
    return outside_strings(text, _drop_locations) if "!" in text else text


_drop_locations = partial(_LOCATION.sub, "")
