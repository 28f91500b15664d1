"""One spelling for the elements of a constant."""

from __future__ import annotations

import hashlib
import re

from isoarch.decimals import shortest

_MAX_SPELLED = 200
_DECIMAL = re.compile(r"(?<![\w.+-])[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![\w.])")


def spell(elements: str, dtype: str) -> str:
    """One spelling for a constant's elements, given without white space. A long one is hashed."""
    if elements.count(",") >= _MAX_SPELLED or len(elements) > 40 * _MAX_SPELLED:
        return digest(elements)
    if dtype in ("f32", "c64"):
        return _DECIMAL.sub(lambda match: shortest(float(match.group())), elements)
    if dtype.startswith(("f", "bf", "c128")):
        return _DECIMAL.sub(lambda match: repr(float(match.group())), elements)
    return elements


def digest(text: str) -> str:
    """A word that stands for a long text."""
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
