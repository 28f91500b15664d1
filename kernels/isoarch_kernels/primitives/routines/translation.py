"""From a procedure's Python to C.

Python itself evaluates each expression, on the stand-ins of symbols.py. This module reads only the
statements around them. A name that is assigned more than once becomes a variable.
"""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from isoarch_kernels.primitives.routines.symbols import Kind, Number, Writer, code, extreme, kind_of

_BUILT_IN = {
    "len": lambda x: x.shape[0],
    "min": functools.partial(extreme, "MIN"),
    "max": functools.partial(extreme, "MAX"),
}


@functools.cache
def _parsed(function: Callable[..., Any]) -> list[ast.stmt]:
    lines, first = inspect.getsourcelines(function)
    (definition,) = ast.increment_lineno(ast.parse("".join(lines)), first - 1).body
    assert isinstance(definition, ast.FunctionDef)
    return definition.body


def _is_call(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name


def _assigned(node: ast.AST) -> Iterator[str]:
    """The name of each assignment, but for those inside `each`."""
    if isinstance(node, ast.For):
        for inner in [] if _is_call(node.iter, "each") else node.body:
            yield from _assigned(inner)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def _kept(x: Any) -> Any:
    if isinstance(x, slice):
        return slice(_kept(x.start), _kept(x.stop), x.step)
    return x.kept() if isinstance(x, Number) else tuple(map(_kept, x)) if type(x) is tuple else x


class _Call:
    def __init__(self, writer: Writer, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self.writer, self.file = writer, inspect.getfile(function)
        self.names = {**function.__globals__, **_BUILT_IN}
        self.counts = Counter([*given, *(x for node in _parsed(function) for x in _assigned(node))])
        self.variables: dict[str, Number] = {}
        for name, value in given.items():
            self.bind(name, _kept(value))

    def bind(self, name: str, value: Any) -> None:
        if self.counts[name] > 1:
            if name not in self.variables:
                self.variables[name] = self.writer.variable(kind_of(value))
            variable = self.variables[name]
            assert variable.kind is kind_of(value), f"{name} changes its type"
            self.write(f"{variable.name} = {code(value, variable.kind)};")
        self.names[name] = self.variables.get(name, value)

    def write(self, line: str) -> None:
        self.writer.lines.append(line)

    def value(self, node: ast.expr) -> Any:
        """Unlike in Python, both sides of `and`, `or` and `if ... else` are computed."""
        match node:
            case ast.BoolOp(op, values):
                sign = " && " if isinstance(op, ast.And) else " || "
                return self.writer.let(Kind.WORD, sign.join(code(self.value(x)) for x in values))
            case ast.UnaryOp(ast.Not(), operand):
                return self.value(operand) == 0
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.IfExp(test, body, orelse):
                when, yes, no = map(self.value, (test, body, orelse))
                kind = kind_of(yes, no)
                return self.writer.let(kind, f"{code(when)} ? {code(yes, kind)} : {code(no, kind)}")
        return eval(compile(ast.Expression(node), self.file, "eval"), self.names)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Tuple(targets):
                for pair in zip(targets, value, strict=True):
                    self.assign(*pair)
            case ast.Subscript(array, index):
                self.value(array)[self.value(index)] = value
            case _:
                raise AssertionError(f"a procedure can't assign to {ast.unparse(target)}")

    def bounds(self, node: ast.expr) -> tuple[Any, Any, int]:
        assert isinstance(node, ast.Call) and _is_call(node, "range")
        given = [_kept(self.value(x)) for x in node.args]
        start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
        return start, stop, step

    def each(self, target: ast.expr, ranges: Sequence[ast.expr], body: list[ast.stmt]) -> None:
        bounds = list(map(self.bounds, ranges))
        assert all(step == 1 for _, _, step in bounds)
        sizes = [extreme("MAX", stop - start, 0) for start, stop, _ in bounds]
        spans = [code(math.prod(sizes[i:])) for i in range(len(sizes) + 1)]
        names, targets = dict(self.names), getattr(target, "elts", [target])
        self.write(f"TOGETHER({spans[0]})")
        for i, (index, (start, *_), size) in enumerate(zip(targets, bounds, sizes, strict=True), 1):
            number = Number(self.writer, Kind.WORD, self.writer.name(), int(i == len(sizes)))
            names[ast.unparse(index)] = number
            given = f"{number.name}, {code(start)}, {code(size)},"
            self.write(f"INNER({given}" if number.step else f"OUTER({given} {spans[i]})")
        self.writer.is_in_lanes = True
        exec(compile(ast.Module(body, []), self.file, "exec"), names)
        self.writer.is_in_lanes = False
        self.write(") WAIT")

    def block(self, head: str, body: Sequence[ast.stmt]) -> None:
        self.write(f"{head} {{")
        for node in body:
            self.statement(node)
        self.write("}")

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([target], value):
                self.assign(target, _kept(self.value(value)))
            case ast.AugAssign(target, op, value):
                old = ast.parse(ast.unparse(target), mode="eval").body
                self.assign(target, self.value(ast.copy_location(ast.BinOp(old, op, value), node)))
            case ast.For(target, ast.Call(ast.Name("each"), ranges), body, []):
                self.each(target, ranges, body)
            case ast.For(ast.Name(name), call, body, []):
                (start, stop, step), i = self.bounds(call), self.writer.name()
                self.names[name] = Number(self.writer, Kind.WORD, i)
                goes_on = f"{i} {'<' if step > 0 else '>'} {code(stop)}"
                self.block(f"for (word {i} = {code(start)}; {goes_on}; {i} += {step})", body)
            case ast.While(test, body, []):
                self.write("for (;;) {")
                self.block(f"if (!{code(self.value(test))}) break;", body)
                self.write("}")
            case ast.If(test, body, orelse):
                when = self.value(test)
                if isinstance(when, Number):
                    self.block(f"if ({code(when)})", body)
                    self.block("else", orelse)
                else:
                    for inner in body if when else orelse:
                        self.statement(inner)
            case ast.Break():
                self.write("break;")
            case _:
                raise AssertionError(f"a procedure can't have `{ast.unparse(node)}`")


def inlined(writer: Writer, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Write a call's statements. Only the last may be `return`."""
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    call = _Call(writer, function, given.arguments)
    for node in _parsed(function):
        if isinstance(node, ast.Return) and node.value:
            return _kept(call.value(node.value))
        call.statement(node)
    return None
