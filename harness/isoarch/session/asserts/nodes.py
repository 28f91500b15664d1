"""The nodes that are planted in a module's tree, and reading the names of others."""

from __future__ import annotations

import ast
from typing import Any

NAME = "__isoarch__"
"""What rewritten code knows `hooks` as."""


class Kept(ast.Call):
    """A call that gives back its first argument. pytest's rewriter looks through this class."""


def hook(name: str, *arguments: Any, kind: type[ast.Call] = ast.Call) -> ast.Call:
    function = ast.Attribute(ast.Name(NAME, ast.Load()), name, ast.Load())
    nodes = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return kind(function, nodes, [])


def named(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def called(node: ast.AST) -> str:
    return named(node.func) if isinstance(node, ast.Call) else ""
