"""What an ONNX node means. No value is ever written in place, so only order can matter."""

from __future__ import annotations

from functools import lru_cache

from isoarch.ir import BARRIER, CONSTANT, PURE, RANDOM, Meaning, Node
from isoarch.readers.onnx.operators import PURE_OPERATORS, RANDOM_OPERATORS
from isoarch.readers.vocabulary import COMMUTES, DIFFERENCE, PRODUCT, QUOTIENT, SUM, each

# The reader's own nodes. An operator of the model never starts with "@": see `operator_name`.
INITIALIZER = "@initializer"
DEFAULT = "@default"
CALL = "@call"
UNUSED = "@function"

_BINARY = {
    **each("Add Sum", SUM),
    "Mul": PRODUCT,
    "Sub": DIFFERENCE,
    "Div": QUOTIENT,
    **each("And Or Xor Equal Mean BitwiseAnd BitwiseOr BitwiseXor", COMMUTES),
}
_OTHERS = {
    **dict.fromkeys(PURE_OPERATORS, PURE),
    **dict.fromkeys((INITIALIZER, DEFAULT, UNUSED, "Constant"), CONSTANT),
    CALL: PURE,
}


@lru_cache(maxsize=4096)
def operator_name(domain: object, op_type: object, overload: object) -> str:
    standard = domain in ("", "ai.onnx") and str(op_type).isalnum()
    name = str(op_type) if standard else f"{domain}::{op_type}"
    return f"{name} overload {overload}" if overload else name


def meaning(node: Node) -> Meaning:
    op = node.op
    # Before opset 7, `broadcast=1` stretches the second operand alone.
    if len(node.operands) == 2 and not op.attrs:
        if op.name in _BINARY:
            return _BINARY[op.name]
        # A float maximum keeps the first of two zeros, or of a NaN and a number.
        if op.name in ("Max", "Min") and any(map(_is_integer, _types(node))):
            return COMMUTES
    if op.name in _OTHERS:
        return _OTHERS[op.name]
    if op.name == "Dropout" and len(node.operands) < 3 and op.attr("is_test") != "0":
        return PURE
    if op.name in RANDOM_OPERATORS or op.name == "Dropout":
        # A seed gives the node a generator of its own. One that a caller supplies may be absent.
        return RANDOM if (op.attr("seed") or "@").startswith("@") else PURE
    return BARRIER


def _types(node: Node) -> list[str]:
    return [*node.op.types, *(value.type for value in node.operands)]


def _is_integer(type: str) -> bool:
    return type.startswith(("int", "uint"))
