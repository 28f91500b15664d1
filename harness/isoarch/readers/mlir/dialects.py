"""What the operations of MLIR's own dialects, Triton's and torch-mlir's mean.

An operation has the same meaning in its custom and its generic form. Nothing here reads more of
one than its name, a few words among its attributes, and its types where they are printed.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache

from isoarch.ir import ALL, BARRIER, PURE, RANDOM, Attrs, Effect, Meaning, Node, SSAValue
from isoarch.readers.aten.table import operators
from isoarch.readers.mlir.syntax import SYNTAX
from isoarch.readers.mlir.tables import (
    COMMUTES,
    COMPUTES,
    LOADS,
    MEANINGS,
    PRODUCT,
    SUM,
    TOTAL,
    TRACKED,
)
from isoarch.readers.scan import nested

_TOSA_COMMUTING = "bitwise_and bitwise_or bitwise_xor equal logical_and logical_or logical_xor"
_TOSA = {"add": SUM, "mul": PRODUCT, **dict.fromkeys(_TOSA_COMMUTING.split(), COMMUTES)}
_LINALG = re.compile(
    r"linalg\.(?:abs|add|broadcast|ceil|contract|copy|div(?:_unsigned)?|dot|elementwise|elemwise_\w+"
    r"|erf|exp|fill|floor|generic|log|map|max|min|mul|negf|pack|powf|reciprocal|reduce|round|rsqrt"
    r"|select|softmax|sqrt|square|sub|tanh|transpose|unpack|\w*(?:matmul|matvec|vecmat|mmt4d)\w*"
    r"|(?:depthwise_)?conv_\w+|pooling_\w+)"
)
_ON_TENSORS = replace(COMPUTES, passes_operands=False)
_OUTS = re.compile(r"outs\(([%,]++)|operandSegmentSizes=array<i32:\d++,(\d{1,6})>")
_LAST_IS_OUT = re.compile(r"linalg\.(?:broadcast|map|softmax|transpose)")
_PAYLOAD = re.compile(r"syntax=\{(?!arith\.|math\.|complex\.)\w++\.[\w.]++[{}]")
_PASSES_ON = Meaning(aliases=ALL)
_ADDRESSES = ("memref<", "!tt.", "!ttg.")
# Operations that may be given a buffer or a pointer, without a rule for where it goes.
_UNTRACKED = frozenset(
    name
    for name, found in MEANINGS.items()
    if (found is COMPUTES and name not in TRACKED and not name.startswith(("arith.", "torch.")))
    or name.startswith(("arith.bitcast", "arith.index_cast"))
)
_VOLATILE = re.compile(r"[Vv]olatile(?!_?=false)")
_KNOWN_DIALECTS = frozenset(name.partition(".")[0] for name in MEANINGS)
_SYMMETRIC = {
    "arith.cmpi": re.compile(r"syntax=(?:eq|ne),|predicate=[01]\b"),
    "arith.cmpf": re.compile(r"syntax=(?:[ou]eq|[ou]ne|ord|uno),|predicate=(?:1|6|7|8|13|14)\b"),
}
_POINTERS = re.compile(r"(?:memref|tt\.ptr|desc)<[^>]*(?:memref<|!tt\.)")
_RESULT_TYPE = re.compile(r"(\w++)>?$")
_INEXACT = re.compile(r"complex|quant|f16|f8|unk\b|!torch\.tensor|!torch\.list")
_FLOATS = re.compile(r"[<x]b?f\d")


def is_known(name: str) -> bool:
    return name.partition(".")[0] in _KNOWN_DIALECTS


@lru_cache(maxsize=4096)
def is_mutable(type: str) -> bool:
    """The custom form doesn't show which printed type is a result's, so "" may be any."""
    return not type or any(kind in type for kind in _ADDRESSES)


def dialect_meaning(node: Node) -> Meaning:
    name = node.op.name
    found = MEANINGS.get(name)
    # Once Triton has laid out shared memory, any two of its users may have the same bytes.
    if name[:2] == "tt" and _is_laid_out(node.op.attrs):
        return BARRIER
    if found is None:
        return _by_content(name, node)
    if found.terms and len(node.operands) < len(found.terms):
        return BARRIER
    if found.writes or name == "ttg.local_alloc":
        return found if _is_plain_access(_text(node)) else BARRIER
    return _PASSES_ON if name in _UNTRACKED and _has_address(_text(node)) else found


@lru_cache(maxsize=4096)
def _is_laid_out(attrs: Attrs) -> bool:
    return any("allocation.offset" in each for pair in attrs for each in pair)


@lru_cache(maxsize=4096)
def _is_plain_access(text: str) -> bool:
    """Whether it moves only numbers, and no other thread or device is meant to see when."""
    return not (_VOLATILE.search(text) or _POINTERS.search(text))


@lru_cache(maxsize=4096)
def _has_address(text: str) -> bool:
    return any(kind in text for kind in _ADDRESSES)


def _text(node: Node) -> str:
    """Its attributes and all the types that are printed with it."""
    op = node.op
    if op.attrs and op.attrs[-1][0] == SYNTAX:
        return "=".join(op.attrs[-1])
    types = [*op.types, *(value.type for value in node.operands)]
    return " ".join([*map("=".join, op.attrs), *types])


def _by_content(name: str, node: Node) -> Meaning:
    binary = len(node.operands) >= 2 and len(node.results) == 1
    if name in LOADS:
        return PURE if _is_plain_access(_text(node)) else BARRIER
    if name in _SYMMETRIC:
        return COMMUTES if binary and _SYMMETRIC[name].search(_text(node)) else TOTAL
    if name == "vector.transfer_write":
        return COMPUTES if node.results else MEANINGS["vector.store"]
    if _LINALG.fullmatch(name):
        return _linalg(node)
    if name in ("tt.extern_elementwise", "tt.elementwise_inline_asm"):
        text = _text(node)
        return COMPUTES if "pure=true" in text and not _has_address(text) else BARRIER
    dialect, _, short = name.partition(".")
    if dialect == "tosa" and short in ("maximum", "minimum"):
        return COMMUTES if binary and not _FLOATS.search(_text(node)) else PURE
    if dialect == "tosa" and short in _TOSA:
        return _TOSA[short] if binary and "quant" not in _text(node) else PURE
    return _aten(short[5:], node, binary) if name.startswith("torch.aten.") else BARRIER


def _linalg(node: Node) -> Meaning:
    """On tensors it has results. On buffers it writes its last operands, the `outs`."""
    text, count = _text(node), len(node.operands)
    if "!tt" in text or _POINTERS.search(text) or _PAYLOAD.match(text):
        return BARRIER
    if node.results:
        return BARRIER if "memref<" in text else _ON_TENSORS
    if found := _OUTS.search(text):
        outs = found[1].count("%") if found[1] else int(found[2])
    elif node.op.name == "linalg.reduce":
        outs = count // 2
    else:
        outs = 1 if _LAST_IS_OUT.fullmatch(node.op.name) else count
    return Meaning(writes=tuple(range(max(count - outs, 0), count)), passes_operands=False)


def _aten(name: str, node: Node, binary: bool) -> Meaning:
    base, _, overload = name.partition(".")
    operator = operators().get(base)
    if operator is None or Effect.BARRIER in operator.effects or "out" in overload:
        return BARRIER
    text = _text(node)
    # With value semantics, only a list can be written.
    updates = operator.updates and "!torch.tensor" in text
    container = operator.container_writes and re.search(r"!torch\.(?:list|dict)", text)
    if operator.writes or updates or container or not node.results:
        return BARRIER
    if operator.effects:
        return RANDOM if operator.effects == Effect.RANDOM else BARRIER
    if not binary or overload not in ("Tensor", "int", "float") or _INEXACT.search(text):
        return PURE
    if base == "add" and all(map(_is_one, node.operands[2:])):
        return _confined(SUM, node)
    if base == "mul":
        return _confined(PRODUCT, node)
    return COMMUTES if base in ("eq", "ne") else PURE


def _confined(arithmetic: Meaning, node: Node) -> Meaning:
    """A sum of masks is an "or", and one of integers wraps, unlike a wider sum around it."""
    element = _RESULT_TYPE.search(node.op.types[0] or _text(node))
    if element and element[1] in ("f32", "f64", "float"):
        return arithmetic
    return replace(arithmetic, confined=frozenset({element[1] if element else ""}))


def _is_one(alpha: SSAValue) -> bool:
    op = alpha.node.op if alpha.node else None
    return bool(op and op.name == "torch.constant.int" and [v for _, v in op.attrs] == ["1"])


def sorted_operand_types(name: str, text: str) -> str:
    """A custom form with its first two operand types in order, if the operands may be swapped."""
    dialect, _, short = name.partition(".")
    swappable = dialect == "tosa" and short in (*_TOSA, "maximum", "minimum")
    if not (swappable or _SWAPPABLE_ATEN.fullmatch(name)):
        return text
    found = _OPERAND_TYPES.search(text)
    if found is None:
        return text
    first, second = sorted(found.groups())
    return f"{text[: found.start(1)]}{first},{second}{text[found.end() :]}"


_SWAPPABLE_ATEN = re.compile(r"torch\.aten\.(?:add|mul|eq|ne)\.Tensor")
_TYPE = rf"[!\w.]++{nested('<', '>')}"
_OPERAND_TYPES = re.compile(rf"[%}}]:\(?({_TYPE}),({_TYPE})")
