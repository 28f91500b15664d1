"""What TIR's and Relax's operations mean. One that is not listed is a barrier."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache

from isoarch.ir import ALL, BARRIER, CONSTANT, PURE, Meaning, Node, SSAValue
from isoarch.readers.tvm.syntax import ARGS, BUFFER, DATAFLOW, MAKES_BUFFER, SPELLS_CONSTANT
from isoarch.readers.vocabulary import COMMUTES, DIFFERENCE, PRODUCT, QUOTIENT, SUM, each

_VIEW = Meaning(reads=False, aliases=ALL, external=True)
_PASSES_ON = replace(_VIEW, reads=True)
_LOADS_ANY = Meaning(external=True)
_STORE = Meaning(reads=False, writes=(0,))
_BINARY = {
    **each("+ R.add", SUM),
    **each("* R.multiply", PRODUCT),
    **each("- R.subtract", DIFFERENCE),
    **each("/ R.divide", QUOTIENT),
    **each("== != R.equal R.not_equal & | ^ T.bitwise_and T.bitwise_or T.bitwise_xor", COMMUTES),
    **each("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", COMMUTES, "R."),
}
_OWN = "expression [] bind if define function symbol"
_TIR = """
    Let Select Shuffle abs acos acosh asin asinh atan atan2 atanh bitwise_not block block_attr ceil
    ceildiv clz copysign cos cosh div erf exp exp10 exp2 fabs floor floordiv floormod fmod func_attr
    grid hypot if_then_else init isfinite isinf isnan isnullptr ldexp likely log log10 log1p log2
    max min nearbyint nextafter parallel popcount pow reads reinterpret round rsqrt sblock
    sblock_attr serial shift_left shift_right sigmoid sin sinh sqrt tan tanh thread_binding trunc
    truncdiv truncmod unroll vectorized where writes Add Sub Mul Div Mod Min Max FloorDiv FloorMod
    EQ NE LT LE GT GE And Or Not
"""
_RELAX = """
    abs acos acosh arange argmax argmin argsort asin asinh astype atan atanh bitwise_not
    broadcast_to call_dps_packed call_pure_packed call_tir call_tir_with_grad ceil clip
    collapse_sum_like collapse_sum_to concat cos cosh cumprod cumsum dataflow dequantize einsum erf
    ewise_fma exp expand_dims eye flatten flip floor floor_divide floor_mod full full_like
    func_attr gather_elements gather_nd greater greater_equal isfinite isinf isnan layout_transform
    left_shift less less_equal log logical_not matmul max maximum mean min minimum mod negative
    one_hot ones ones_like output pad permute_dims power prod quantize repeat reshape right_shift
    round rsqrt scatter_elements scatter_nd shape_of sigmoid sign sin sinh sort split sqrt square
    squeeze stack std strided_slice sum take tan tanh tile topk tril triu variance where zeros
    zeros_like
"""
_PURE = each(_OWN, PURE) | each(_TIR, PURE, "T.") | each(_RELAX, PURE, "R.")
_PURE_FAMILY = re.compile(r"T\.axis\.\w+|R\.(?:nn(?!\.dropout)|image|grad)\.\w+")
_FRESH = re.compile(r"T\w?\.\w*alloc\w*")
# With any other keyword, such as `data` or `allocated_addr`, an allocation may overlap another.
_PLACING = re.compile(r"\b(?!(?:shape|dtype|scope|align|strides|axis_separators|layout)=)\w++=")
_BY_VALUE = re.compile(
    r"T\.(?:evaluate|ret|call_(?:(?:pure_)?extern|llvm_\w++|c?packed\w*+))|assert|return|set"
)


def is_buffer(type: str) -> bool:
    return type == BUFFER


def meaning(node: Node) -> Meaning:
    name, operands = node.op.name, node.operands
    if name in _BINARY:
        return _BINARY[name] if len(operands) > 1 and not node.op.attrs else PURE
    if name == "store":
        return _STORE if operands and operands[0].type == BUFFER else BARRIER
    if name == "[]":
        known = not operands or operands[0].type == BUFFER or _is_no_buffer(operands[0])
        return PURE if known else _LOADS_ANY
    found = _named(name)
    if found is PURE:
        for value in operands:
            if value.type == BUFFER:
                return _PASSES_ON
        placed = "alloc" in name and _PLACING.search(node.op.attr(ARGS) or "")
        return _PASSES_ON if placed else PURE
    maker = operands[-1].node if operands and found is BARRIER else None
    # Relax allows only pure calls in a dataflow block. Those that work in place only look so.
    if maker and maker.op.name == DATAFLOW and "inplace" not in name and name != "R.match_cast":
        return PURE
    # In `T.address_of(B[4])` or `B[0:4].data`, what looks like a load names a place.
    makers = [value.node for value in operands if value.node and value.node.op.name == "[]"]
    if makers and not _BY_VALUE.fullmatch(name):
        return replace(
            found, exposes=tuple(value for each in makers for value in each.operands[:1])
        )
    return found


def _is_no_buffer(indexed: SSAValue) -> bool:
    """Anything else may be one under another name."""
    maker = indexed.node.op if indexed.node else None
    is_shape = maker is not None and maker.attr(ARGS) in ("%.shape", "%.strides")
    return indexed.literal is not None or is_shape


@lru_cache(maxsize=4096)
def _named(name: str) -> Meaning:
    name = name.removeprefix("for ").removeprefix("with ")
    if name == "size":
        return CONSTANT
    if MAKES_BUFFER.fullmatch(name) or name == "attribute":
        return PURE if _FRESH.fullmatch(name) else _VIEW
    known = name in _PURE or _PURE_FAMILY.fullmatch(name) or SPELLS_CONSTANT.fullmatch(name)
    return PURE if known else BARRIER
