"""What a test file's source says about tests that were not collected here."""

from __future__ import annotations

import ast
from collections.abc import Collection
from pathlib import Path

from isoarch.record.ids import file_of, function_name, without_parameters

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_PLAIN_FIXTURES = {"self", "golden", "target", "request", "tmp_path", "monkeypatch", "capsys"}
_FIXED_NAMES = {"range", "pytest", "np", "numpy", "torch", "jnp", "int", "float", "complex", "bool"}
_FIXED_NODES = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Load, ast.Call, ast.keyword, ast.Attribute),
    *(ast.UnaryOp, ast.BinOp, ast.unaryop, ast.operator),
)


class TestSource:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._trees: dict[str, list[ast.AST] | None] = {}

    def may_define(self, test: str, collected: Collection[str]) -> bool:
        """Whether another machine may collect `test`. `collected` are ids without parameters."""
        nodes = self._nodes(file_of(test))
        if nodes is None:
            return True
        functions = self._functions(test)
        if without_parameters(test) in collected:
            return not functions or not all(_has_fixed_cases(f, nodes) for f in functions)
        here = [each.split("::")[1:] for each in collected if file_of(each) == file_of(test)]
        *classes, name = without_parameters(test).split("::")[1:]
        defined = {node.name for node in nodes if isinstance(node, _Function | ast.ClassDef)}
        defined |= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
        defined |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        # A prefix counts, since PyTorch makes test_add_cuda of a template called test_add.
        hidden = tuple(_hidden(defined, here))
        in_live_class = bool(classes) and any(parts[:-1] == classes for parts in here)
        return any(part.startswith(hidden) for part in (*classes, name)) or (
            name in defined and (in_live_class or not classes)
        )

    def may_record(self, test: str) -> bool:
        """Whether the test may record other values on another machine, as under an `if`."""
        functions = self._functions(test)
        if not functions:
            return (self._root / file_of(test)).exists()
        return not all(map(_records_plainly, functions))

    def _functions(self, test: str) -> list[_Function]:
        nodes = self._nodes(file_of(test)) or ()
        return [n for n in nodes if isinstance(n, _Function) and n.name == function_name(test)]

    def _nodes(self, file: str) -> list[ast.AST] | None:
        if file not in self._trees:
            try:
                self._trees[file] = list(ast.walk(ast.parse((self._root / file).read_bytes())))
            except (OSError, SyntaxError, ValueError, RecursionError):
                self._trees[file] = None
        return self._trees[file]


def _hidden(defined: set[str], collected: list[list[str]]) -> set[str]:
    """The tests and classes that the file defines, and that were not collected by their names."""
    seen = {part for parts in collected for part in parts}
    return {name for name in defined - seen if name.lower().startswith("test") and len(name) > 4}


def _has_fixed_cases(function: _Function, nodes: list[ast.AST]) -> bool:
    """Whether its parameters are written out, and so are the same on every machine."""
    given = set(_PLAIN_FIXTURES)
    for call in function.decorator_list:
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("parametrize"):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            if not all(_is_fixed(argument, nodes) for argument in arguments):
                return False
            texts = (n.value for n in ast.walk(arguments[0]) if isinstance(n, ast.Constant))
            given |= {name.strip() for text in texts for name in str(text).split(",")}
    autouse = any(isinstance(n, ast.keyword) and n.arg == "autouse" for n in nodes)
    return not autouse and {argument.arg for argument in function.args.args} <= given


def _is_fixed(expression: ast.expr, nodes: list[ast.AST]) -> bool:
    if isinstance(expression, ast.Name):
        # A constant of the file's: set once, and with no method called on it.
        uses = [n for n in nodes if isinstance(n, ast.Assign | ast.AugAssign | ast.Attribute)]
        touching = [n for n in uses if expression.id in map(ast.unparse, _subjects(n))]
        only = touching[0] if len(touching) == 1 else None
        return isinstance(only, ast.Assign) and _is_fixed(only.value, [])
    return all(
        node.id in _FIXED_NAMES
        if isinstance(node, ast.Name)
        else isinstance(node, _FIXED_NODES) and _is_no_query(node)
        for node in ast.walk(expression)
    )


def _is_no_query(node: ast.AST) -> bool:
    """False for a call such as torch.cuda.device_count()."""
    return not isinstance(node, ast.Call) or ast.unparse(node.func).startswith(("range", "pytest."))


def _subjects(node: ast.Assign | ast.AugAssign | ast.Attribute) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target if isinstance(node, ast.AugAssign) else node.value]


def _records_plainly(function: _Function) -> bool:
    """Whether each use of `golden` is a statement of its own, with any name spelled out."""
    uses = sum(_is_golden(node) for node in ast.walk(function))
    for statement in function.body:
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and _is_golden(getattr(call.func, "value", None)):
            names = [k.value for k in call.keywords if k.arg in ("name", None)]
            names += [] if ast.unparse(call.func).endswith("trace") else call.args[1:2]
            uses -= all(isinstance(name, ast.Constant) for name in names)
    return not uses and not any(isinstance(node, ast.Return) for node in ast.walk(function))


def _is_golden(node: object) -> bool:
    return "golden" in (getattr(node, "id", None), getattr(node, "attr", None))
