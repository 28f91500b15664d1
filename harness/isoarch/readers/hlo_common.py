"""What jaxpr, StableHLO and HLO share: XLA's arithmetic, constants, and finding a dump in prose."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache

from isoarch.ir import PURE, Block, Effect, Graph, Meaning, Node, Op
from isoarch.readers.source import Source


class Element(Enum):
    """What the elements of a type are, as far as commuting goes."""

    EXACT = auto()
    """Integers and booleans."""
    REAL = auto()
    COMPLEX = auto()
    OTHER = auto()
    """Quantised or unknown."""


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

UNUSED = "unused function"
"""The name of the node that keeps a function which nothing calls."""

CALLBACK = re.compile(r"xla_ffi_(?:partitioned_)?python_\w*callback")
_CALLBACK_WARNING = "calls back into Python. The dump doesn't show what the function does."


def apply(rule: Rule, node: Node, element_of: Callable[[str], Element]) -> Meaning:
    """What a rule says of a node. Values without a printed type count as real."""
    operands = node.operands
    if len(operands) != len(rule[Element.REAL].terms) or len(node.results) != 1 or node.blocks:
        return PURE
    first, last = operands[0].type, operands[-1].type
    if first and first == last == node.op.types[0]:
        return rule[element_of(first)]
    elements = [element_of(type) for type in (first, last, node.op.types[0]) if type]
    return rule[max(elements, key=lambda element: element.value, default=Element.REAL)]


@lru_cache(maxsize=4096)
def constant(value: str) -> Meaning:
    """The meaning of a constant, which an expression shows by its value if that is short."""
    return Meaning(constant=True, symbol=value if len(value) <= 24 else "")


def keep_unused(body: Block, functions: Iterable[Block]) -> None:
    """Give functions that nothing calls a node each in the body, so that they are compared too."""
    body.nodes += [Node(Op(UNUSED), [], [], (f,), (), f.line, f.text, None) for f in functions]


def warn_of_callback(source: Source, line: int) -> None:
    """Say, once for a file, that equal text doesn't mean an equal Python function."""
    if not any(warning.endswith(_CALLBACK_WARNING) for warning in source.warnings):
        source.warnings.append(f"{source.origin}:{line}: {_CALLBACK_WARNING}")


_MAX_SPELLED = 200
_DECIMAL = re.compile(r"(?<![\w.+-])[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![\w.])")


def spell(elements: str, dtype: str) -> str:
    """One spelling for a constant's elements, given without white space. A long one is hashed."""
    if elements.count(",") >= _MAX_SPELLED or len(elements) > 40 * _MAX_SPELLED:
        return digest(elements)
    if dtype in ("f32", "c64"):
        return _DECIMAL.sub(_single, elements)
    if dtype.startswith(("f", "bf", "c128")):
        return _DECIMAL.sub(lambda match: repr(float(match.group())), elements)
    return elements


def digest(text: str) -> str:
    """A word that stands for a long text."""
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:32]


def _single(match: re.Match[str]) -> str:
    """The shortest decimal with the same float32 bits."""
    number = float(match.group())
    try:
        bits = struct.pack("<f", number)
        (number,) = struct.unpack("<f", bits)
        shorter = (float(f"{number:.{digits}g}") for digits in range(6, 10))
        return repr(next(short for short in shorter if struct.pack("<f", short) == bits))
    except OverflowError:
        return repr(number)


def nested(opening: str, closing: str, depth: int = 3) -> str:
    """A pattern for balanced brackets of one kind on one line, up to a depth."""
    left, right = re.escape(opening), re.escape(closing)
    pattern = rf"{left}[^{left}{right}\n]*+{right}"
    for _ in range(depth - 1):
        pattern = rf"{left}(?:[^{left}{right}\n]++|{pattern})*+{right}"
    return pattern


def first_graph(start: re.Pattern[str], text: str) -> int | None:
    """Where a pattern first matches outside a `//` comment.

    It is None if a prefix stands before it and on the next line too: that is a log's, and
    detection tries again without it.
    """
    position = 0
    while match := start.search(text, position):
        prefix = text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
        position = text.find("\n", match.start()) + 1 or len(text)
        if "//" not in prefix:
            following = _without_numbers(text[position : position + len(prefix) + 200])
            logged = prefix and following.startswith(_without_numbers(prefix))
            return None if logged else match.start()
    return None


def _without_numbers(text: str) -> str:
    return re.sub(r"[\d \t]+", "", text)


def without_comments(source: Source, pattern: re.Pattern[str]) -> Source:
    """Blank what the pattern's group matches; the rest of it matches strings. Lines stay."""
    if "//" not in source.text and "/*" not in source.text:
        return source
    return Source(pattern.sub(_blank, source.text), source.origin, source.warnings)


def _blank(match: re.Match[str]) -> str:
    comment = match[1]
    if comment is None:
        return match[0]
    # The line between the modules of a test file stays, as prose that ends a module.
    return "-----" if comment.rstrip() == "// -----" else "\n" * comment.count("\n") or " "


def read_each(
    source: Source,
    start: re.Pattern[str],
    stray: re.Pattern[str],
    read: Callable[[int], tuple[Graph | None, int]],
) -> list[Graph]:
    """Read a graph wherever `start` matches; `read` returns it, and the offset of its end.

    The rest is prose, unless `stray` finds an operation in it: then a graph has lost its header
    or has ended early, and to pass over the rest could hide a difference.
    """
    graphs: list[Graph] = []
    text, position = source.text, 0
    while True:
        match = start.search(text, position)
        if found := stray.search(text, position, match.start() if match else len(text)):
            cause = "an operation outside any graph. Is a header missing or damaged?"
            raise source.error(cause, source.line_at(found.end()))
        if match is None:
            return graphs
        graph, position = read(match.start())
        graphs += [graph] if graph else []
