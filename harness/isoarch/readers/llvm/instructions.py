"""Takes one instruction apart into its operation and operands. Bad syntax raises `ValueError`."""

from __future__ import annotations

import re
from typing import NamedTuple

from isoarch.ir import Op, SSAValue
from isoarch.ir.flow import PHI
from isoarch.readers.llvm import syntax
from isoarch.readers.llvm.spelling import References
from isoarch.readers.scan import CLOSER, excerpt

_OPCODE = re.compile(r"(% ?= ?)?((?:tail|musttail|notail) )?([a-z_]++)(?![\w.])\s*+(.*+)", re.S)
_BRACKETS = re.compile(rf'{syntax.STRING}|[()\[\]{{}}<>,"]')
_FLAGS = re.compile(
    r"(?>(?:(?:nuw|nsw|exact|disjoint|samesign|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
    r"|[ou]?(?:eq|ne)|[osu][gl][te]|ord|uno|true|false) )*)"
)
_TYPE_END = re.compile(r"(?>(?: ?addrspace\(\d++\)|\*| ?\([^()]*+\)(?=\*))*)")
_INCOMING = re.compile(r"\[\s*+(.*),\s*+%\s*+\]", re.S)


class InstructionForm(NamedTuple):
    """All of an instruction but its local values."""

    op: Op
    operands: list[SSAValue | None] | None
    """With None for each local value in turn; or None, if they are all local."""
    terminates: bool


def parts_of(text: str) -> list[str]:
    """What stands between the commas outside brackets, which must be balanced."""
    parts, expected, start = [], [], 0
    for match in _BRACKETS.finditer(text):
        token = match[0]
        if token in CLOSER:
            expected.append(CLOSER[token])
        elif token == ",":
            if not expected:
                parts.append(text[start : match.start()].strip())
                start = match.end()
        elif len(token) == 1 and (not expected or expected.pop() != token):
            raise ValueError(f"unexpected {token!r}. Is the line cut short?")
    if expected:
        raise ValueError(f"expected {expected[-1]!r}. Is the line cut short?")
    return [*parts, text[start:].strip()]


def form_of(skeleton: str, spelling: References) -> InstructionForm:
    """`skeleton` has a bare `%` for each local value."""
    match = _OPCODE.fullmatch(skeleton)
    if match is None or match[3] not in syntax.OPCODES:
        raise ValueError(f"expected an instruction, found {excerpt(skeleton)}")
    result, marker, opcode, rest = match.groups("")
    parts = parts_of(rest)
    if not all(parts) and opcode != "unreachable":
        raise ValueError(f"{opcode} lacks an operand. Is the line cut short?")
    operands: list[SSAValue | None]
    if opcode in syntax.BINARY or opcode in syntax.COMPARISONS or opcode == PHI:
        head, first = _after_type(parts[0])
        given = [first, *(part for part in parts[1:] if part[0] != "!")]
        if opcode == PHI:
            given = [each for pair in given if pair for each in (_incoming(pair), "%")]
        elif len(given) != 2 or not first:
            raise ValueError(f"{opcode} takes a type and two operands")
        operands = [None if each == "%" else spelling.constant(each) for each in given]
        text, private = spelling.spell(", ".join([head, *(p for p in parts if p[0] == "!")]))
        if opcode == PHI and (private or not result):
            raise ValueError("a phi has one result, and no metadata of its own identity")
    else:
        text, private = spelling.spell(rest)
        operands = [None] * _holes(rest)
    if operands.count(None) != _holes(rest):
        raise ValueError(f"expected a value or a constant for each operand of {opcode}")
    attrs = ((syntax.SYNTAX, text), *((("marker", marker.strip()),) if marker else ()))
    op = Op(opcode, attrs, ("",) if result else ())
    template = [*operands, *private] if private or any(operands) else None
    return InstructionForm(op, template, opcode in syntax.TERMINATORS)


def _holes(text: str) -> int:
    bare = syntax.LOCAL_OR_STRING.sub("", text)
    return bare.count("%")


def _incoming(pair: str) -> str:
    match = _INCOMING.fullmatch(pair)
    if match is None:
        raise ValueError(f"expected [ value, %block ], found {excerpt(pair)}")
    return match[1].strip()


def _after_type(text: str) -> tuple[str, str]:
    """The flags with the type, and what follows them."""
    flags = _FLAGS.match(text)
    end = start = flags.end() if flags else 0
    depth = 0
    if text[start : start + 1] in CLOSER or text.startswith("target(", start):
        for match in _BRACKETS.finditer(text, start):
            depth += (match[0] in CLOSER) - (match[0] in ")]}>")
            if not depth:
                end = match.end()
                break
    elif word := re.compile(rf"%{syntax.NAME}|\w++").match(text, start):
        end = word.end()
    else:
        raise ValueError(f"expected a type, found {excerpt(text[start:])}")
    suffix = _TYPE_END.match(text, end)
    end = suffix.end() if suffix else end
    return text[:end], text[end:].strip()
