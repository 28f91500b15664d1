"""The custom form of any operation, read without knowing its syntax.

It finds the operands, successors, regions and the regions' arguments. Every other token stays in
the attribute `syntax`, so nothing is skipped.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from isoarch.readers.gained import LINKED_NAME
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.clauses import Argument, ParsedOp
from isoarch.readers.mlir.dialects import is_known, sorted_operand_types
from isoarch.readers.mlir.syntax import SYNTAX
from isoarch.readers.mlir.tokens import Tokens, symbol_name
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
"""No prose starts so."""
_LOCATED = rf"(?:\s*+loc{nested('(', ')', 6)})?\s*+"
_BOUND = re.compile(rf"{_LOCATED}(?:=(?!=)|(?>(?:,\s*+%[\w$.-]++{_LOCATED})*)\)\s*+(?:=|in\b))")
_DEFINITION = re.compile(r"(?:func|function|global|module|comdat|alias|mlir\.global)$")
_DECLARES = re.compile(
    r"(?:func|dpi|import|sequence|module|class|extern|generated|component|primitive)$"
)
_HAS_PORTS = re.compile(r"module|class|component|primitive")
_DENSE = re.compile(r"dense\s*+<(?>(?:[^<>\"]++|\"[^\"]*+\")*)>")
_LONG = 200


def custom(reader: Parser, op: ParsedOp, column: int) -> None:
    """Read from after the operation's name. `column` is where its line's text starts."""
    tokens = reader.tokens
    text, start = tokens.text, tokens.position
    pieces: list[str] = []
    names: list[tuple[int, str, int]] = []
    """The values since the last region: each one's place in `pieces`, its name and its end."""
    expected: list[str] = []
    while match := _TOKEN.search(text, tokens.position):
        token, at = match[0], match.start()
        tokens.position = match.end()
        if match.lastgroup or (token == "{" and ">" not in expected and _REGION.match(text, at)):
            pieces.append(text[start:at])
            tokens.position = at
            pieces.append(_part(reader, op, match.lastgroup, pieces, names))
            start = tokens.position
        elif token in CLOSER:
            expected.append(CLOSER[token])
        elif token == ">" and expected[-1:] != [">"]:
            continue
        elif not expected and (token == "}" or (token == "\n" and _ends(reader, at, column))):
            tokens.position = at
            _last_values(reader, op, pieces, names)
            _label(tokens, op, "".join([*pieces, text[start:at]]))
            return
        elif token in ")]}>" and expected[-1:] == [token]:
            expected.pop()
        elif token in ')]}"':
            cause = "a string is not closed" if token == '"' else f'unexpected "{token}"'
            raise tokens.problem(f"{cause} in {op.name}")
    raise tokens.source.error(f"the file ends inside {op.name}. Is it cut short?", op.line)


def _part(
    reader: Parser,
    op: ParsedOp,
    kind: str | None,
    pieces: list[str],
    names: list[tuple[int, str, int]],
) -> str:
    """Read a value, a successor, a location or a region, and return what stands for it."""
    tokens = reader.tokens
    if kind == "value":
        name = tokens.value()
        names.append((len(pieces), name, tokens.position))
        return "%"
    if kind == "label":
        op.successors.append(reader.successor())
        return "^"
    if kind == "location":
        op.location = tokens.location()
        return ""
    arguments: list[Argument] = []
    for place, name, end in names:
        if (name, "") in arguments:
            pieces[place] = f"%^{arguments.index((name, ''))}"
        elif _is_argument(reader, op, name, end):
            pieces[place] = _parameter(op, name)
            arguments.append((name, ""))
        else:
            op.operands.append(name)
    names.clear()
    reader.region(op, arguments)
    return "{…}"


def _last_values(
    reader: Parser, op: ParsedOp, pieces: list[str], names: list[tuple[int, str, int]]
) -> None:
    """The values after any region are operands, unless a function or a circuit is declared."""
    declared: list[str] = []
    declares = bool(names) and not op.has_results and _DECLARES.search(op.name) is not None
    for place, name, _ in names:
        if name in declared:
            pieces[place] = f"%^{declared.index(name)}"
        elif declares and not reader.is_defined(name):
            pieces[place] = _parameter(op, name)
            declared.append(name)
        else:
            op.operands.append(name)


def _parameter(op: ParsedOp, name: str) -> str:
    """A circuit's ports are connected by name."""
    return f"%^<{LINKED_NAME} {name}>" if _HAS_PORTS.search(op.name) else "%^"


def _is_argument(reader: Parser, op: ParsedOp, name: str, end: int) -> bool:
    """Whether a value before a region is defined there: `%i = %lb`, `(%i, %j) in`, `%a: f32`."""
    text = reader.tokens.text
    if _BOUND.match(text, end):
        return not reader.is_defined(name)
    if reader.is_defined(name):
        return False
    if text.startswith(":", end):
        return True
    return not is_known(op.name) and reader.assume(name)


def _ends(reader: Parser, newline: int, column: int) -> bool:
    """Whether the operation ends with this line."""
    text = reader.tokens.text
    if text[max(newline - 40, 0) : newline].rstrip().endswith((",", "=", ":", "->")):
        if text[newline : newline + 200].strip():
            return False
        raise reader.tokens.problem("the file ends inside an operation. Is it cut short?")
    gap = _NEXT_LINE.match(text, newline)
    following = gap.end() if gap else newline
    if _STARTS.match(text, following):
        return True
    deeper = following - text.rfind("\n", 0, following) - 1 > column
    if reader.at_top() and not _GOES_ON.match(text, following):
        return not deeper or "\n" in text[newline + 1 : following]
    return not (deeper or _CONTINUES.match(text, following))


def _label(tokens: Tokens, op: ParsedOp, text: str) -> None:
    text = text.strip()
    if _DEFINITION.search(op.name) and (symbol := syntax.SYMBOL.search(text)):
        op.attrs["sym_name"] = symbol_name(symbol[0])
        text = f"{text[: symbol.start()]}…{text[symbol.end() :]}"
    if len(text) > _LONG:
        text = _DENSE.sub(_shortened, text)
    tokens.check_aliases(text)
    text = tokens.attribute(text) if op.name == "arith.constant" else tokens.spelled(text)
    op.attrs[SYNTAX] = sorted_operand_types(op.name, text)
    op.is_custom = True


def _shortened(dense: re.Match[str]) -> str:
    if len(dense[0]) <= _LONG or "..." in dense[0]:
        return dense[0]
    text = dense[0] if '"' in dense[0] else dense[0].replace(", ", ",")
    return f"dense<{constants.digest(text)}>"
