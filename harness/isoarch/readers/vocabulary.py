"""What the readers' tables of meaning are made of."""

from __future__ import annotations

from typing import TypeVar

from isoarch.ir import Meaning

_T = TypeVar("_T")

COMMUTES = Meaning(terms=(0, 1), commutes=True)
SUM = Meaning(terms=(0, 1), commutes=True, associates=True, symbol="+")
PRODUCT = Meaning(terms=(0, 1), commutes=True, associates=True, symbol="*")
DIFFERENCE = Meaning(terms=(0, 1), symbol="-")
QUOTIENT = Meaning(terms=(0, 1), symbol="/")


def words(text: str) -> frozenset[str]:
    """`{n}` stands for 1, 2 and 3."""
    return frozenset(" ".join(text.replace("{n}", n) for n in "123").split())


def each(names: str, value: _T, prefix: str = "") -> dict[str, _T]:
    """The rows that give these words one value."""
    return {prefix + name: value for name in words(names)}
