"""Which modules a skip is about, where no import failed in it: `skipif(torch is None)`."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path


def is_about(modules: Iterable[str], reason: str, places: Iterable[tuple[str, int]]) -> bool:
    """Whether its reason names one, or the conditions around one of these lines do."""
    text = " ".join([reason, *(_conditions(file, line) for file, line in places)]).lower()
    names = (re.escape(module.partition(".")[0].lower()) for module in modules)
    return any(re.search(rf"(?<![a-z])(py)?{name}(?![a-z])", text) for name in names)


def _conditions(file: str, line: int) -> str:
    """The decorators and `if`s around a line, and the module's statements that they rest on."""
    tree, definitions = _parsed(file)
    pending = [*definitions.pop("pytestmark", ()), *_guards(tree, line)]
    found = []
    while pending:
        found.append(node := pending.pop())
        for name in (each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
            pending += definitions.pop(name, ())
    return " ".join(map(ast.unparse, found))


def _guards(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        decorators = getattr(child, "decorator_list", [])
        first = getattr((decorators or [child])[0], "lineno", 0)
        if first <= line <= (getattr(child, "end_lineno", 0) or 0):
            yield from [child.test] if isinstance(child, ast.If) else decorators
            yield from _guards(child, line)


def _parsed(file: str) -> tuple[ast.Module, dict[str, list[ast.AST]]]:
    tree = _tree(file)
    definitions: dict[str, list[ast.AST]] = {}
    for statement in tree.body:
        for name in _bound(statement):
            definitions.setdefault(name, []).append(statement)
    return tree, definitions


@functools.lru_cache(8)
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def _bound(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield statement.name
        return
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias) and node.asname:
            yield node.asname
