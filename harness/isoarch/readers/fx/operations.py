"""The one operation that a line of FX's code performs."""

from __future__ import annotations

import re
from functools import lru_cache

from isoarch.capture.live_fx_notation import BINARY, IN_PLACE, UNARY
from isoarch.ir import SSAValue
from isoarch.readers.fx.expressions import (
    DOTTED,
    NAME,
    SIGNED,
    Cursor,
)
from isoarch.readers.fx.function import (
    CALL_MODULE,
    GET_ATTR,
    METHOD,
    Argument,
    Function,
    constant,
    leaf,
)
from isoarch.readers.limits import MAX_NESTING
from isoarch.readers.vocabulary import words

INFIX = {symbol: f"operator.{name}" for name, symbol in BINARY.items()}
_UNARY = {symbol: f"operator.{name}" for name, symbol in UNARY.items()}
_IN_PLACE = {symbol: f"operator.{name}" for name, symbol in IN_PLACE.items()}
# FX joins a function's name to its module's with "_", but for torch. People shorten these too.
MODULES = words("torch aten prims operator math executorch")
_BUILTINS = words(
    "abs all any bool complex divmod float getattr hasattr int isinstance iter len list max min "
    "next pow print range round setattr slice sorted str sum tuple"
)


def either(symbols: dict[str, str]) -> str:
    return "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))


_OPERATOR = re.compile(rf"(?:{either(INFIX)})(?!=)")
_ASSIGNING = re.compile(either(_IN_PLACE))
_MEMBER = re.compile(r"\.\s*+(\w++)")
_ODD_MEMBER = re.compile(r',\s*+"([^"\n]*+)"\s*+\)')


@lru_cache(maxsize=4096)
def function_target(name: str) -> str:
    """A function's name as the graph form has it, where the code's spelling allows."""
    if name in _BUILTINS:
        return f"builtins.{name}"
    for prefix, module in (("_operator_", "operator."), ("math_", "math.")):
        if name.startswith(prefix):
            return module + name.removeprefix(prefix)
    return name


def read_update(cursor: Cursor) -> None:
    """`a += b;  c = a` and `a[i] = b;  c = a` are one node each, named `c`."""
    first = cursor.operand()
    if cursor.take("["):
        target, arguments = "operator.setitem", [first, cursor.operand()]
        cursor.expect("]")
        cursor.expect("=")
    elif match := cursor.match(_ASSIGNING):
        target, arguments = _IN_PLACE[match.group()], [first]
    else:
        raise cursor.expected("an assignment")
    arguments.append(cursor.operand())
    cursor.expect(";")
    name, type = cursor.name(), cursor.annotation()
    cursor.expect("=")
    again = cursor.operand()
    if [v.literal or v for v in again.operands] != [v.literal or v for v in first.operands]:
        raise cursor.function.error(f'expected "{name}" to name what was just changed')
    cursor.function.values[name] = cursor.function.add([name], type, target, arguments).results[0]


def read_assignment(cursor: Cursor, name: str, type: str) -> SSAValue:
    function = cursor.function
    start = cursor.skip()
    if (path := _path(cursor, 0)) and path[0] == "self" and len(path) > 1:
        kind = CALL_MODULE if cursor.take("(") else GET_ATTR
        arguments = cursor.arguments(")") if kind == CALL_MODULE else []
        return function.refer([name], type, kind, ".".join(path[1:]), arguments).results[0]
    if path and path[0] in function.values and len(path) > 1:
        target, arguments = _member(cursor, leaf(function.values[path[0]]), path[1:])
    elif path and len(path) == 1 and (cursor.at_end() or cursor.peek(";")):
        return _alias(function, path[0], name, type)
    else:
        cursor.position = start
        target, arguments = _call(cursor) or _operator(cursor)
    return function.add([name], type, target, arguments).results[0]


def _alias(function: Function, parameter: str, name: str, type: str) -> SSAValue:
    """`x_1 = x` gives an input the name of its node."""
    value = function.values.get(parameter)
    if value is None:
        raise function.undefined(parameter)
    if type or value.node is not None:
        raise function.error(f'expected an operation, found only "{parameter}"')
    function.names.append(value.name)
    value.name = name
    return value


def _path(cursor: Cursor, depth: int) -> list[str] | None:
    """`a.b.c`, where FX writes `getattr(a, "0")` for a part that is no identifier."""
    if depth <= MAX_NESTING and cursor.take("getattr("):
        path = _path(cursor, depth + 1)
        member = cursor.match(_ODD_MEMBER) if path else None
        if path is None or member is None:
            return None
        path.append(member[1])
    elif root := cursor.match(NAME):
        path = [root.group()]
    else:
        return None
    while member := cursor.match(_MEMBER):
        path.append(member[1])
    return path


def _member(cursor: Cursor, owner: Argument, path: list[str]) -> tuple[str, list[Argument]]:
    if cursor.take("("):
        return METHOD + ".".join(path), [owner, *cursor.arguments(")")]
    if len(path) > 1:
        raise cursor.expected('"("')
    return "builtins.getattr", [owner, constant(ascii(path[0]))]


def _call(cursor: Cursor) -> tuple[str, list[Argument]] | None:
    start = cursor.position
    if (callee := cursor.match(DOTTED)) and cursor.take("("):
        arguments = cursor.arguments(")")
        if cursor.at_end() or cursor.peek(";"):
            root, dot, _ = callee.group().partition(".")
            if dot and root not in MODULES:
                raise cursor.function.undefined(root)
            return function_target(callee.group()), arguments
    cursor.position = start
    return None


def _operator(cursor: Cursor) -> tuple[str, list[Argument]]:
    start = cursor.skip()
    # FX prints pow(-2, x) as `-2 ** x`.
    signed = cursor.match(SIGNED) and cursor.match(_OPERATOR)
    cursor.position = start
    for symbol, target in _UNARY.items():
        if not signed and cursor.take(symbol):
            return target, [cursor.operand()]
    first = cursor.operand()
    if cursor.take("["):
        index = cursor.operand()
        cursor.expect("]")
        return "operator.getitem", [first, index]
    if match := cursor.match(_OPERATOR):
        return INFIX[match.group()], [first, cursor.operand()]
    if match := cursor.match(_MEMBER):
        return _member(cursor, first, [match[1]])
    raise cursor.expected("an operation")
