"""What XLA's operations mean: which commute and which associate, for each kind of element."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache

from isoarch.ir import PURE, Effect, Meaning, Node


class Element(Enum):
    """What the elements of a type are, as far as commuting goes."""

    EXACT = auto()
    """Integers and booleans."""
    REAL = auto()
    COMPLEX = auto()
    OTHER = auto()
    """Quantised or unknown."""


def elements(*, exact: str, complex: str, real: str) -> Callable[[str], Element]:
    """Tells a format's types apart, by a pattern for how each kind starts."""
    kinds = {exact: Element.EXACT, complex: Element.COMPLEX, real: Element.REAL}

    @lru_cache(maxsize=1024)
    def element_of(type: str) -> Element:
        return next((kinds[start] for start in kinds if re.match(start, type)), Element.OTHER)

    return element_of


Rule = dict[Element, Meaning]
"""An operation's meaning for each kind of element."""


def _binary(symbol: str, commutes: Iterable[Element], *, associates: bool = False) -> Rule:
    return {
        element: Meaning(
            terms=(0, 1),
            commutes=element in commutes,
            associates=associates and element is not Element.OTHER,
            symbol=symbol,
        )
        for element in Element
    }


_NUMBERS = (Element.EXACT, Element.REAL, Element.COMPLEX)
SUM = _binary("+", _NUMBERS, associates=True)
# A complex product may fuse one of its two multiplications, and which one follows the order.
PRODUCT = _binary("*", (Element.EXACT, Element.REAL), associates=True)
DIFFERENCE = _binary("-", ())
QUOTIENT = _binary("/", ())
# Which of 0.0 and -0.0 a float maximum returns may follow the order.
EXTREMUM = _binary("", (Element.EXACT,))
SYMMETRIC = _binary("", _NUMBERS)
NEGATION = dict.fromkeys(Element, Meaning(terms=(0,), symbol="-"))
RULES = {
    "add": SUM,
    "multiply": PRODUCT,
    "subtract": DIFFERENCE,
    "divide": QUOTIENT,
    "negate": NEGATION,
    **dict.fromkeys(("maximum", "minimum"), EXTREMUM),
    **dict.fromkeys(("and", "or", "xor"), SYMMETRIC),
}
"""By the names that HLO and StableHLO give them."""
SIDE_EFFECT = Meaning(Effect.IO | Effect.RANDOM)
"""Foreign code with an effect. It can't change a value, so pure operations may cross it."""


def apply(rule: Rule, node: Node, element_of: Callable[[str], Element]) -> Meaning:
    """What a rule says of a node. Values without a printed type count as real."""
    operands = node.operands
    if len(operands) != len(rule[Element.REAL].terms) or len(node.results) != 1 or node.blocks:
        return PURE
    first, last = operands[0].type, operands[-1].type
    if first and first == last == node.op.types[0]:
        return rule[element_of(first)]
    kinds = [element_of(type) for type in (first, last, node.op.types[0]) if type]
    return rule[max(kinds, key=lambda element: element.value, default=Element.REAL)]


@lru_cache(maxsize=4096)
def constant(value: str) -> Meaning:
    """The meaning of a constant, which an expression shows by its value if that is short."""
    return Meaning(constant=True, symbol=value if len(value) <= 24 else "")
