"""The custom form of any operation, read without knowing its syntax.

It finds the operands, successors, regions and the regions' arguments. Every other token stays in
the attribute `syntax`, so nothing is skipped.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from isoarch.readers.gained import LINKED_NAME
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.clauses import ParsedOp
from isoarch.readers.mlir.dialects import is_known, sorted_operand_types
from isoarch.readers.mlir.syntax import SYNTAX
from isoarch.readers.mlir.tokens import symbol_name
from isoarch.readers.scan import CLOSER, STRING, nested
from isoarch.readers.xla import constants

if TYPE_CHECKING:
    from isoarch.readers.mlir.parser import Parser

_TOKEN = re.compile(
    rf"{STRING}|(?P<value>%[\w$.-])|(?P<label>\^[\w$.-])|(?P<location>(?<![\w.#!@]){syntax.LOCATION.pattern})"
    r'|->|[<>]=|[()\[\]{}<>\n"]'
)
_REGION = re.compile(
    rf"\{{(?:\s*+(?:\^|{syntax.RESULTS.pattern}|{STRING}\s*+\()"
    r"|[ \t]*+\n\s*+(?:\}|(?!\w++:)[A-Za-z_][\w$.]*+(?!\s*+[=,]))"
    r"|[ \t]*+[A-Za-z_][\w$.]*+(?!\s*+[=,}]))"
)
_NEXT_LINE = re.compile(r"\s*+")
_STARTS = re.compile(
    rf"\Z|[}}^]|-----|\{{-#|{syntax.RESULTS.pattern}|{syntax.ALIAS.pattern}"
    rf"|{STRING}\s*+\(|[A-Za-z_]\w*+\.\w|return\b"
)
_CONTINUES = re.compile(r"[^A-Za-z_]|(?:case|default|else|do|ins|outs|attributes|into|to)\b")
_GOES_ON = re.compile(r"\{[ \t]*+\n|-> |attributes \{|\((?:in |out )?%")
"""How an operation may continue on its next line. No prose starts like this."""
_LOCATED = rf"(?:\s*+loc{nested('(', ')', 6)})?\s*+"
_BOUND = re.compile(rf"{_LOCATED}(?:=(?!=)|(?>(?:,\s*+%[\w$.-]++{_LOCATED})*)\)\s*+(?:=|in\b))")
_DEFINITION = re.compile(r"(?:func|function|global|module|comdat|alias|mlir\.global)$")
_DECLARES = re.compile(
    r"(?:func|dpi|import|sequence|module|class|extern|generated|component|primitive)$"
)
_HAS_PORTS = re.compile(r"module|class|component|primitive")
_DENSE = re.compile(r"dense\s*+<(?>(?:[^<>\"]++|\"[^\"]*+\")*)>")
_LONG = 200
_Names = list[tuple[int, str, int]]
"""The values since the last region: each one's place in `pieces`, its name and its end."""


def custom(parser: Parser, op: ParsedOp, column: int) -> None:
    """Read from after the operation's name. `column` is where its line's text starts."""
    text, start = parser.text, parser.position
    pieces: list[str] = []
    names: _Names = []
    expected: list[str] = []
    while match := _TOKEN.search(text, parser.position):
        token, at = match[0], match.start()
        parser.position = match.end()
        if match.lastgroup or (token == "{" and ">" not in expected and _REGION.match(text, at)):
            pieces.append(text[start:at])
            parser.position = at
            pieces.append(_part(parser, op, match.lastgroup, pieces, names))
            start = parser.position
        elif token in CLOSER:
            expected.append(CLOSER[token])
        elif token == ">" and expected[-1:] != [">"]:
            continue
        elif not expected and (token == "}" or (token == "\n" and _ends(parser, at, column))):
            parser.position = at
            _parameters(op, pieces, names, partial(_is_declared, parser, op))
            _label(parser, op, "".join([*pieces, text[start:at]]))
            return
        elif token in ")]}>" and expected[-1:] == [token]:
            expected.pop()
        elif token in ')]}"':
            cause = "a string is not closed" if token == '"' else f'unexpected "{token}"'
            raise parser.problem(f"{cause} in {op.name}")
    raise parser.source.error(f"the file ends inside {op.name}. Is it cut short?", op.line)


def _part(parser: Parser, op: ParsedOp, kind: str | None, pieces: list[str], names: _Names) -> str:
    """Read a value, a successor, a location or a region, and return what stands for it."""
    if kind == "value":
        name = parser.value()
        names.append((len(pieces), name, parser.position))
        return "%"
    if kind == "label":
        op.successors.append(parser.successor())
        return "^"
    if kind == "location":
        op.location = parser.location()
        return ""
    arguments = _parameters(op, pieces, names, partial(_is_argument, parser, op))
    parser.region(op, [(name, "") for name in arguments])
    return "{…}"


def _parameters(
    op: ParsedOp, pieces: list[str], names: _Names, is_new: Callable[[str, int], bool]
) -> list[str]:
    """Empty `names`: return those that the operation defines, and make the others its operands."""
    defined: list[str] = []
    for place, name, end in names:
        if name in defined:
            pieces[place] = f"%^{defined.index(name)}"
        elif is_new(name, end):
            # A circuit's ports are connected by name.
            pieces[place] = f"%^<{LINKED_NAME} {name}>" if _HAS_PORTS.search(op.name) else "%^"
            defined.append(name)
        else:
            op.operands.append(name)
    names.clear()
    return defined


def _is_declared(parser: Parser, op: ParsedOp, name: str, end: int) -> bool:
    """The values after any region are operands, unless a function or a circuit is declared."""
    return bool(not op.has_results and _DECLARES.search(op.name) and not parser.is_defined(name))


def _is_argument(parser: Parser, op: ParsedOp, name: str, end: int) -> bool:
    """Whether a value before a region is defined there: `%i = %lb`, `(%i, %j) in`, `%a: f32`."""
    text = parser.text
    if _BOUND.match(text, end):
        return not parser.is_defined(name)
    if parser.is_defined(name):
        return False
    if text.startswith(":", end):
        return True
    return not is_known(op.name) and parser.assume(name)


def _ends(parser: Parser, newline: int, column: int) -> bool:
    """Whether the operation ends with this line."""
    text = parser.text
    if text[max(newline - 40, 0) : newline].rstrip().endswith((",", "=", ":", "->")):
        if text[newline : newline + 200].strip():
            return False
        raise parser.problem("the file ends inside an operation. Is it cut short?")
    gap = _NEXT_LINE.match(text, newline)
    following = gap.end() if gap else newline
    if _STARTS.match(text, following):
        return True
    deeper = following - text.rfind("\n", 0, following) - 1 > column
    if parser.at_top() and not _GOES_ON.match(text, following):
        return not deeper or "\n" in text[newline + 1 : following]
    return not (deeper or _CONTINUES.match(text, following))


def _label(parser: Parser, op: ParsedOp, text: str) -> None:
    text = text.strip()
    if _DEFINITION.search(op.name) and (symbol := syntax.SYMBOL.search(text)):
        op.attrs["sym_name"] = symbol_name(symbol[0])
        text = f"{text[: symbol.start()]}…{text[symbol.end() :]}"
    if len(text) > _LONG:
        text = _DENSE.sub(_shortened, text)
    parser.check_aliases(text)
    text = parser.attribute(text) if op.name == "arith.constant" else parser.spelled(text)
    op.attrs[SYNTAX] = sorted_operand_types(op.name, text)
    op.is_custom = True


def _shortened(dense: re.Match[str]) -> str:
    if len(dense[0]) <= _LONG or "..." in dense[0]:
        return dense[0]
    text = dense[0] if '"' in dense[0] else dense[0].replace(", ", ",")
    return f"dense<{constants.digest(text)}>"
