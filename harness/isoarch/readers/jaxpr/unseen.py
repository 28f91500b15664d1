"""What a printed jaxpr doesn't show. JAX prints parameters with `str`, which is not all of them."""

from __future__ import annotations

import re

from isoarch.capture.bits import OBJECT, UNKNOWN_OBJECT
from isoarch.ir import Hidden

# numpy shortens a long array, and prints floats to eight digits.
_ARRAY = re.compile(
    r"[\d.,\]]\s++\.\.\.[,\s]|(?<!\w)[Aa]rray\(\[?\.\.\.|(?<!\w)[Aa]rray\([^a-z)]*?\d\.|\[[\s\[-]*+\d++\.\d*+\s"
)
_BY_ADDRESS = re.compile(r" at 0x[\dA-Fa-fX]++>")
_CODE = frozenset({"callback", "grid_mapping"})
# Text, and the rules for differentiating, which don't run when the jaxpr does.
_INERT = re.compile(r"fmt|name|jvp|fwd|bwd|policy|out_trees|\w+_thunk|jvp_\w+|fwd_\w+")
_SLICE = re.compile(r"[\w)]:|:[\w(]")


def hidden_by(params: list[tuple[str, str]]) -> Hidden:
    for key, text in params:
        if _INERT.fullmatch(key) or text.startswith(OBJECT):
            continue
        if key in _CODE or UNKNOWN_OBJECT in text or _BY_ADDRESS.search(text):
            return Hidden.CODE
        if "." in text and _ARRAY.search(text):
            return Hidden.DATA
    return Hidden.NOTHING


def may_have_stride(index: str) -> bool:
    """`ref[0:4:2]` prints as `ref[0:2]`."""
    return _SLICE.search(index) is not None
