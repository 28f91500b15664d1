"""Which of PyTorch's operators commute exactly, and for which types."""

from __future__ import annotations

import re
from functools import lru_cache

from isoarch.ir import PURE, Meaning
from isoarch.readers.vocabulary import each

_SYMBOLS = {
    "add": "+",
    **each("sub rsub neg", "-"),
    **each("mul multiply", "*"),
    "div": "/",
    **each("mm bmm matmul", "@"),
    "eq": "==",
    "ne": "!=",
    **each("__and__ bitwise_and logical_and", "&"),
    **each("__or__ bitwise_or logical_or", "|"),
    **each("__xor__ bitwise_xor logical_xor", "^"),
    **each("max maximum min minimum", ""),
}
ARITHMETIC = frozenset(_SYMBOLS)

_KINDS = {
    "integer": r"(Long|Int|Short|Char|Byte|Bool|UInt\d+|SymInt|SymBool|int|bool|[iub]\d+)\b.*",
    "real": r"(Float|Double|Tensor|Dynamic|UNKNOWN_TYPE|f32|f64)\b.*|float|Scalar|Number|Sym.*|",
    "narrow": r"(Half|BFloat16|Float8\w*)\b.*|(b?f16|f8\w*)\[.*",
    "complex": r"Complex\w*\b.*|complex|c\d+\[.*",
}
# FX prints a tensor of no dimensions as f32[].
_CONTAINER = re.compile(r"(?![a-z]+\d\w*\[\]$).*\[\]\??|(Dict|List|list|dict)[(\[].*")
_VECTOR = re.compile(r"\w+(\([^,=()]+(, \w+=.*)?\)|\[[^,\]]+\].*)")


@lru_cache(maxsize=1024)
def is_container(type: str) -> bool:
    return _CONTAINER.fullmatch(type) is not None


def literal_type(text: str) -> str:
    """The Python type of an inline literal, as far as arithmetic cares."""
    if re.fullmatch(r"[-+]?\d+|True|False", text):
        return "int"
    if re.fullmatch(r"[-+]?([\d.]+(e[-+]?\d+)?|inf|nan)", text):
        return "float"
    return "other"


@lru_cache(maxsize=4096)
def arithmetic(name: str, types: tuple[str, ...], result: str, plain: bool) -> Meaning:
    """`types` are the terms'. `plain` says that alpha, if there is one, is 1."""
    symbol = _SYMBOLS[name]
    if name == "neg":
        return Meaning(terms=(0,), symbol=symbol) if len(types) == 1 else PURE
    kinds = {_kind(type) for type in types}
    if len(types) != 2 or not plain or "other" in kinds:
        return PURE
    if name in ("sub", "rsub", "div"):
        return Meaning(terms=(1, 0) if name == "rsub" else (0, 1), symbol=symbol)
    if symbol == "@":
        # A vector is a row on the left and a column on the right: (a @ v) @ b isn't a @ (v @ b).
        sides = zip(("row", "column"), types, strict=True)
        vectors = frozenset(side for side, type in sides if _VECTOR.fullmatch(type))
        return Meaning(terms=(0, 1), associates=True, symbol=symbol, confined=vectors)
    if not symbol:
        # max(0.0, -0.0) is whichever comes first, and max(x, 1) takes a dimension.
        tensors = not any(type in ("int", "bool") for type in types)
        return Meaning(terms=(0, 1), commutes=kinds == {"integer"} and tensors)
    # A complex kernel fuses its multiplies and adds, and scales the second term by alpha. A
    # 16-bit kernel keeps the precision of a wider scalar only if that comes second.
    mixed = "narrow" in kinds and len({_dtype(type) for type in types} - {"", "Tensor"}) > 1
    commutes = not mixed and "complex" not in (*kinds, _kind(result))
    # Integer tensors wrap and booleans saturate: (True + True) + 1.0 is 2.0, and not 3.0.
    wraps = _kind(result) == "integer" and result not in ("int", "SymInt")
    return Meaning(
        terms=(0, 1),
        commutes=commutes,
        associates=symbol in "+*",
        symbol=symbol,
        confined=frozenset([_dtype(result)] if wraps else []),
    )


def _kind(type: str) -> str:
    if is_container(type):
        return "other"
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, type)), "other")


def _dtype(type: str) -> str:
    return re.split(r"[(\[]", type)[0]
