"""What LLVM's instructions mean. A pointer may point anywhere, so all memory is one."""

from __future__ import annotations

import re
from functools import lru_cache

from isoarch.ir import PURE, Effect, Meaning, Node
from isoarch.readers.llvm import syntax
from isoarch.readers.vocabulary import COMMUTES, DIFFERENCE, PRODUCT, QUOTIENT, SUM, each

_READS = Meaning(Effect.READS)
_WRITES = Meaning(Effect.WRITES)
_CHANGES_ROUNDING = Meaning(Effect.WRITES | Effect.BARRIER)
_BINARY = {
    **each("add fadd", SUM),
    **each("mul fmul", PRODUCT),
    **each("sub fsub", DIFFERENCE),
    **each("and or xor", COMMUTES),
    "fdiv": QUOTIENT,
    # One by zero may trap, so it stays on its side of a call that might not return.
    **each("udiv sdiv urem srem", _READS),
}
_SYMMETRIC = re.compile(r"(?:\w++ )*?(?:[ou]?eq|[ou]?ne|ord|uno) ")
_ORDERED_LOAD = re.compile(r"(?:atomic|volatile) ")
_CALLEE = re.compile(r"[^@%\"]*+@llvm\.([\w.]++)\((.*)")
_PURE_INTRINSIC = re.compile(
    r"(?:abs|[su]m(?:ax|in)|[su]cmp|sqrt|powi?|a?(?:sin|cos|tan)h?|atan2|exp(?:2|10)?|log(?:2|10)?"
    r"|ldexp|frexp|fma|fmuladd|fabs|m(?:in|ax)(?:num|imum(?:num)?)|copysign|floor|ceil|trunc"
    r"|l{0,2}rint|nearbyint|l{0,2}round(?:even)?|bitreverse|bswap|ctpop|ctlz|cttz|fsh[lr]"
    r"|[su](?:add|sub|mul|shl)\.(?:with\.overflow|sat)|fpto[su]i\.sat|canonicalize|is\.fpclass"
    r"|vector\.(?:reduce|insert|extract|reverse)|vscale|expect|ptrmask"
    r"|nvvm\.read\.ptx\.sreg\.n?(?:tid|ctaid)|amdgcn\.work(?:item|group)\.id)(?:\.|$)"
)
_COMMUTING_INTRINSIC = re.compile(
    r"(?:[su]m(?:ax|in)|m(?:ax|in)imum|fma|fmuladd|[su]add\.sat|[su](?:add|mul)\.with\.overflow)\."
)
_TWO_VALUES = re.compile(r"([^,%]++)%, \1%[,)]")
_OWN = frozenset({"^block", "symbol", "declare", "comdat", "metadata", "constant"})
# Without `strictfp` LLVM assumes the usual rounding, but the program that it makes does not.
_FLOAT_STATE = re.compile(
    r"@(?:fe(?:[gs]et|test|clear|raise|hold|update|enable|disable)\w++\(|_control(?:fp|87)"
    r"|llvm\.(?:(?:re|[gs])s?et\.(?:rounding|fpenv|fpmode)|flt\.rounds))|mxcsr|fp[cs]r|fldcw|fpscr"
)
_CALLS = frozenset({"call", "callbr", "invoke"})
_PLACED = Meaning(keeps_place=True)
# A program may walk through any other section, as the loader does through `.init_array`.
_PLAIN_SECTION = (
    r"(?:\.(?:text|rodata|rdata|t?data|t?bss)(?:\.(?:startup|hot|unlikely|exit|rel\.ro|str[\d.]*+))?"
    r'|llvm\.metadata|__TEXT,__(?:text|StaticInit|cstring|const)(?:,[\w,]*+)?)"'
)
_OWN_SECTION = re.compile(rf'(?:\bsection |-section(?:-name)?"=)"(?!{_PLAIN_SECTION})[^"]*+"')
# One function's assembly may define a macro for the next, or add to a table. PTX's can't.
_DIRECTIVE = re.compile(
    r'\basm [\w ]*+"(?:[^"]*?(?:[\s;:]|\\0[9A]))?\.(?!(?:reg|pred|[bsuf]\d++|byte|p2align)\b)[a-z]'
)


def own_section(definition: str) -> str:
    """The clause that puts a global or a function in a section where its place may matter."""
    found = _OWN_SECTION.search(definition) if "section" in definition else None
    return found[0] if found else ""


def meaning(node: Node) -> Meaning:
    op = node.op
    if op.name in syntax.BINARY:
        if op.attrs and "ppc_fp128" in op.attrs[0][1]:
            return PURE  # A pair of doubles is added in an order that follows the operands'.
        return _BINARY.get(op.name, PURE) if len(node.operands) > 1 else _READS
    if op.name in ("global", "define"):
        return _PLACED if _keeps_place(node) else PURE
    return _meaning(op.name, op.attrs[0][1] if op.attrs else "", len(node.operands) > 1)


def _keeps_place(definition: Node) -> bool:
    calls = {n.op for body in definition.blocks for n in body.nodes if n.op.name in _CALLS}
    texts = [text for op in calls for _, text in op.attrs if "asm " in text]
    in_section = any(own_section(text) for _, text in definition.op.attrs)
    return in_section or any(map(_DIRECTIVE.search, texts))


@lru_cache(maxsize=4096)
def _meaning(name: str, text: str, has_terms: bool) -> Meaning:
    if name in syntax.PURE or name in _OWN:
        return PURE
    if name in syntax.COMPARISONS:
        return COMMUTES if has_terms and _SYMMETRIC.match(text) else PURE
    if name in ("alloca", "ret", "br", "switch", "unreachable"):
        return _READS
    if name == "load":
        return _WRITES if _ORDERED_LOAD.match(text) else _READS
    plain = name == "call" and "strictfp" not in text and '[ "' not in text
    callee = _CALLEE.match(text) if plain else None
    if callee and _PURE_INTRINSIC.match(callee[1]):
        commutes = _COMMUTING_INTRINSIC.match(callee[1]) and _TWO_VALUES.match(callee[2])
        return COMMUTES if commutes and has_terms else PURE
    return _CHANGES_ROUNDING if name in _CALLS and _FLOAT_STATE.search(text) else _WRITES
