"""Two values in words, from where they part; and the factor that they show, if they do."""

from __future__ import annotations

import math
import re
import struct
import sys
from collections.abc import Sequence
from typing import Any

from isoarch.session.probes.callees import OPERATOR
from isoarch.session.probes.mending import array_of, same
from isoarch.session.probes.trees import Tree, tag

_LONGEST, _ITEMS = 2000, 6
"""The controller shortens a text further, once it has masked any secret."""
_RAW = {"tobytes", "view", "frombuffer", "fromfile", "pack", "unpack", "unpack_from", "bytes"}
_RAW |= {"array", "frombytes", "cast"}
_CASTS = re.compile(rf"astype|to|type|(as|asany)?array|full(_like)?|u?int\w*|long|byte|{OPERATOR}")
_MATHS = ("exp", "log", "sin", "cos", "tan", "pow", "erf", "gamma", "cbrt", "hypot")


def contrast(a: Tree, b: Tree) -> tuple[str, str]:
    if tag(a) == tag(b) == "array":
        return _arrays(array_of(a), array_of(b))
    if tag(a) == tag(b) and tag(a) in ("list", "tuple") and len(a[1]) == len(b[1]):
        places = [at for at, pair in enumerate(zip(a[1], b[1], strict=True)) if not same(*pair)]
        if len(places) == 1 or (places and tag(a[1][places[0]]) == "array"):
            return contrast(a[1][places[0]], b[1][places[0]])
        if places and places[0] >= _ITEMS - 1:
            x, y = (_text((tag(a), each[1][places[0] :])) for each in (a, b))
            return f"{x[0]}…, {x[1:]}", f"{y[0]}…, {y[1:]}"
    if type(a) is type(b) and type(a) in (str, bytes):
        at = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
        # From the start of a line or a word, so that no secret is cut.
        marks = "\n " if type(a) is str else b"\n "
        start = max(a.rfind(mark, 0, max(at - 20, 0)) for mark in marks) + 1
        x, y = ("…" * bool(start) + _text(each[start:]) for each in (a, b))
        return x, y
    return _text(a), _text(b)


def _arrays(a: Any, b: Any) -> tuple[str, str]:
    if a.shape != b.shape or not a.size:
        return f"{a.dtype} of shape {a.shape}", f"{b.dtype} of shape {b.shape}"
    at = _parting(a, b)
    index = sys.modules["numpy"].unravel_index(at, a.shape) if a.ndim else ()
    where = f" at [{', '.join(map(str, index))}]" if a.size > 1 else ""
    x, y = (
        (
            _text(float(each.flat[at]))
            if each.flat[at] != each.flat[at] and each.dtype.kind == "f"
            else str(each.flat[at])
        )
        + (f" ({each.dtype})" if a.dtype != b.dtype else "")
        for each in (a, b)
    )
    return x + where, y + where


def _parting(a: Any, b: Any) -> int:
    if a.dtype != b.dtype or a.dtype.char in "gG":
        return int((a != b).argmax())
    x, y = (each.reshape(-1).view("u1") for each in (a, b))
    return int((x != y).argmax()) // int(a.itemsize)


def _text(tree: Tree) -> str:
    match tag(tree):
        case "" if type(tree) is float and tree != tree:
            return f"nan ({struct.pack('>d', tree).hex()})"
        case "":
            return repr(tree[:_LONGEST] if type(tree) in (str, bytes) else tree)
        case "list" | "tuple" | "set":
            items = ", ".join([*map(_text, tree[1][:_ITEMS]), *"…"[: len(tree[1]) > _ITEMS]])
            return {"list": "[%s]", "tuple": "(%s)", "set": "{%s}"}[tree[0]] % items
        case "dict":
            pairs = zip(tree[1][:_ITEMS], tree[2], strict=False)
            return "{" + ", ".join(f"{_text(k)}: {_text(v)}" for k, v in pairs) + "}"
        case "array":
            return str(array_of(tree).reshape(-1)[:_ITEMS].tolist())
        case "object":
            shown = [each for _, each in tree[2] if tag(each) != "object" or each[2]]
            shown.sort(key=lambda each: type(each) is not str)
            twin = f" #{tree[3] + 1}" if len(tree) > 3 else ""
            return f"{tree[1]}({', '.join(map(_text, shown[:2]))}){twin}"
        case "generator":
            return f"a generator in state {hash(tuple(tree[1].encode())) & 0xFFFFFF:06x}"
    return str(tree[1])[:_LONGEST]


def factor_of(name: str, module: str, inputs: Sequence[Tree], a: Tree, b: Tree) -> str:
    """Between targets. Empty unless the function, its inputs and the two values leave no doubt."""
    if {a, b} == {"big", "little"} or (name in _RAW and _swapped(a, b)):
        return "byte-order"
    (x, x_type), (y, y_type) = _numbers(a), _numbers(b)
    given = [_numbers(each) for each in inputs]
    if "g" in (x_type, y_type, *(kind for _, kind in given)):
        return "long-double"
    if x_type != y_type:
        return "word-size" if {x_type, y_type} in ({"i4", "i8"}, {"u4", "u8"}) else ""
    pairs = [pair for pair in zip(x, y, strict=False) if not same(*pair)]
    if not pairs:
        return ""
    if x_type[0] == "f":
        if all(p != p and q != q for p, q in pairs):
            return "nan-bits"
        if all(p == q == 0 for p, q in pairs):
            return "signed-zero"
        near = all(abs(p - q) <= 2 * math.ulp(p) for p, q in pairs)
        return "libm" if near and module == "math" and any(n in name for n in _MATHS) else ""
    bits = 8 * int(x_type[1:] or 8)
    low, high = (0, 2**bits) if x_type[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1))
    floats = (each for numbers, kind in given if kind[:1] == "f" for each in numbers)
    if x_type[1:] and _CASTS.fullmatch(name) and not all(low <= each < high for each in floats):
        return "float-to-int"
    sizes = ({4, 8}, {2**31 - 1, 2**63 - 1})
    return "word-size" if all({p, q} in sizes for p, q in pairs) else ""


def _numbers(tree: Tree) -> tuple[list[Any], str]:
    if tag(tree) == "array" and (array := array_of(tree)).dtype.kind in "fiu":
        kind = "g" if array.dtype.char == "g" else array.dtype.str[1:]
        return array.reshape(-1)[:100_000].tolist(), kind
    return ([tree], type(tree).__name__[0]) if type(tree) in (int, float) else ([], "")


def _swapped(a: Tree, b: Tree) -> bool:
    if tag(a) == tag(b) == "array":
        return bool(array_of(a).byteswap().tobytes() == b[3] or _swapped(a[3], b[3]))
    if type(a) is not bytes or type(b) is not bytes:
        return False
    return any(
        b"".join(a[at : at + size][::-1] for at in range(0, min(len(a), 4096), size)) == b[:4096]
        for size in (2, 4, 8)
    )
