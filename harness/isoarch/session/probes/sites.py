"""Planting calls to `hooks` in a module's tree."""

from __future__ import annotations

import ast
import collections
import copy
import re
from typing import Any

from isoarch.session.probes.callees import OF_THE_PROCESS
from isoarch.session.probes.plan import BY_LIFETIME, BY_TURN, Plan

NAME = "__isoarch_probes__"
"""The hooks are among the builtins, under this name."""
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.MatMult: "matmul",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift",
    ast.RShift: "rshift",
}  # fmt: skip
_CONVERSIONS = {ord("r"): "repr", ord("s"): "str", ord("a"): "ascii"}
_UNTOUCHED = ("annotation", "returns", "pattern", "type_params", "decorator_list")
_PLAIN_CALLS = {"super", "len", "isinstance", "issubclass", "type", "range", "getattr", "hasattr"}
_PLANTED = ("@pytest_ar", "@py_builtins", "__isoarch__")
_COMPILED = re.compile(r"jit|vectorize|cfunc|compile|script|kernel|overload")
"""A decorator that reads its function's bytecode."""
_OF_SHAPE = {"shape", "ndim", "T", "size", "dtype", "real", "imag", "flat", "device"}
_LOOK_UPS = {"add", "get", "pop", "setdefault", "discard", "remove"}
_SHARING = re.compile(
    r"append(left)?|extend|insert|add|update|setdefault|pop(left|item)?|(put|get)(_nowait)?|write|"
    r"print|next|acquire|heappush|random|rand.*|uniform|normal|choice|shuffle"
)


def instrument(tree: ast.Module, file: str, plan: Plan) -> None:
    kind = {BY_TURN: _Turns, BY_LIFETIME: _Lifetimes}.get(plan.way, _Values)
    ast.fix_missing_locations(kind(file, plan, tree).visit(tree))


def _hook(*path: str) -> ast.expr:
    node: ast.expr = ast.Name(NAME, ast.Load())
    for name in path:
        node = ast.Attribute(node, name, ast.Load())
    return node


def _named(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


class _Sites(ast.NodeTransformer):
    def __init__(self, file: str, plan: Plan, tree: ast.Module) -> None:
        self.file, self.plan, self.count = file, plan, 0
        self.scope: list[str] = []
        self._numbers = collections.Counter[int]()

    def generic_visit(self, node: Any) -> Any:
        kept = {name: getattr(node, name) for name in _UNTOUCHED if name in node._fields}
        for name in kept:
            setattr(node, name, None)
        super().generic_visit(node)
        vars(node).update(kept)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        decorators = (_named(getattr(each, "func", each)) for each in node.decorator_list)
        # How often a set calls these follows its order.
        if node.name in ("__hash__", "__eq__") or any(map(_COMPILED.search, decorators)):
            return node
        self.scope.append(node.name)
        self.generic_visit(node)
        self.scope.pop()
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def call(self, name: str, at: Any, *args: ast.expr, line: int = 0) -> ast.Call:
        line = line or at.lineno
        self._numbers[line] += 1
        self.count += 1
        site: Any = (self.file, line, ".".join(self.scope), self._numbers[line])
        return ast.copy_location(ast.Call(_hook(name), [ast.Constant(site), *args], []), at)

    def around(self, before: ast.Call) -> ast.Call:
        taken = ast.Call(ast.Call(_hook("thread", "take"), [], []), [], [])
        return ast.copy_location(ast.Call(_hook("after"), [before, taken], []), before)

    def probed(self, node: ast.Call) -> ast.Call:
        line = node.func.end_lineno if isinstance(node.func, ast.Attribute) else 0
        before = self.call("before", node, node.func, *node.args, line=line or 0)
        before.keywords = node.keywords
        return self.around(before)


class _Values(_Sites):
    def __init__(self, file: str, plan: Plan, tree: ast.Module) -> None:
        super().__init__(file, plan, tree)
        self._keys: set[ast.AST] = set()
        """Where an id only finds an entry, so that its value can't matter."""
        self._globals = {"__file__"} if plan.wide else set()
        if plan.test:
            assigned = (each for each in tree.body if isinstance(each, ast.Assign | ast.AnnAssign))
            names = (each for statement in assigned for each in ast.walk(statement))
            self._globals |= {
                _named(n) for n in names if isinstance(getattr(n, "ctx", 0), ast.Store)
            }
            imports = (each for each in tree.body if isinstance(each, ast.ImportFrom))
            self._globals |= {a.asname or a.name for each in imports for a in each.names}

    def visit(self, node: Any) -> Any:
        is_simple = isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
        if not (self.plan.skims and is_simple):
            return super().visit(node)
        plain, before = copy.deepcopy(node), self.count
        probed = super().visit(node)
        if self.count == before:
            return probed
        span = ast.Constant(f"{node.lineno} {node.end_lineno} {self.file}")
        is_live = ast.Subscript(_hook("live"), span, ast.Load())
        return ast.copy_location(ast.If(is_live, [probed], [plain]), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, name = node.func, _named(node.func)
        if name in _LOOK_UPS:
            self._keys.update(node.args[:1])
        if _named(getattr(function, "value", function)) in _PLANTED:
            node.args = list(map(self.visit, node.args))
            return node
        node.func = ast.Constant(None)
        self.generic_visit(node)
        if isinstance(function, ast.Attribute):
            function.value = self.visit(function.value)
        node.func = function if name else self.visit(function)
        is_plain = name in _PLAIN_CALLS or (name == "id" and node in self._keys)
        return node if is_plain and isinstance(function, ast.Name) else self.probed(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if isinstance(node.ops[0], ast.In | ast.NotIn | ast.Eq | ast.NotEq):
            self._keys.update([node.left, *node.comparators])
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self._keys.add(node.slice)
        is_a_variable = _named(node.value) == "environ" and isinstance(node.ctx, ast.Load)
        self.generic_visit(node)
        return self.call("load", node, node) if is_a_variable else node

    def _looped(self, items: ast.expr) -> ast.expr:
        return self.call("loop", items, items)

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = self._looped(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            node.value = self._looped(node.value)
        return node

    visit_YieldFrom = visit_Starred

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        for field in (each for each in node.values if isinstance(each, ast.FormattedValue)):
            name = _CONVERSIONS.get(field.conversion)
            conversion = _hook("builtins", name) if name else ast.Constant(None)
            given = (self.visit(field.value), conversion, field.format_spec or ast.Constant(""))
            field.value = self.around(self.call("text", node, *given))
            field.conversion, field.format_spec = -1, None
        return node

    def _operator(self, node: ast.BinOp | ast.AugAssign) -> str:
        """Any `%` may format, and any `+=` may extend a list by a set."""
        is_common = isinstance(node.op, ast.Mod if isinstance(node, ast.BinOp) else ast.Add)
        return _OPERATORS.get(type(node.op), "") if self.plan.wide or is_common else ""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not (name := self._operator(node)):
            return node
        return self.around(
            self.call("operate", node, _hook("operator", name), node.left, node.right)
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        # The target is worked out twice, so it must be one that this does no harm to.
        simple = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.Slice, ast.Tuple)
        parts = (each for each in ast.walk(node.target) if isinstance(each, ast.expr))
        if not (name := self._operator(node)) or not all(isinstance(p, simple) for p in parts):
            return self.generic_visit(node)  # type: ignore[no-any-return]
        old: Any = copy.deepcopy(node.target)
        old.ctx = ast.Load()
        given = (_hook("operator", f"i{name}"), self.visit(old), self.visit(node.value))
        new = self.around(self.call("operate", node, *given))
        return ast.copy_location(ast.Assign([node.target], new), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target = node.targets[0]
        if _named(target).startswith("@py_format"):
            return node
        self.generic_visit(node)
        if isinstance(target, ast.Tuple | ast.List) and len(node.targets) == 1:
            node.value = self._looped(node.value)
        elif (
            self.plan.between_targets and isinstance(target, ast.Subscript) and not node.targets[1:]
        ):
            store = self.call("store", node, node.value, target.value, target.slice)
            return ast.copy_location(ast.Expr(self.around(store)), node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name, owner = node.attr, _named(node.value)
        self.generic_visit(node)
        # Python mangles a private name as it compiles.
        is_private = name.startswith("__") and not name.endswith("__")
        if is_private or name in OF_THE_PROCESS | _OF_SHAPE or not isinstance(node.ctx, ast.Load):
            return node
        if not self.plan.wide or owner in _PLANTED or (owner == "self" and not self.plan.test):
            return node
        return self.around(self.call("attribute", node, node.value, ast.Constant(name)))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_watched = node.id in self._globals and isinstance(node.ctx, ast.Load)
        return self.call("load", node, node) if is_watched else node


class _Turns(_Sites):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return self.probed(node) if _SHARING.fullmatch(_named(node.func)) else node

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        # Where the lock guards one statement, that is the line to name.
        line = node.lineno if node.body[1:] else node.body[0].lineno
        for item in node.items:
            item.context_expr = self.call("lock", node, item.context_expr, line=line)
        return node

    def visit_AugAssign(self, node: ast.AugAssign | ast.Assign) -> ast.AST:
        self.generic_visit(node)
        target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
        # A count comes to the same in any order.
        counts = isinstance(node.value, ast.Constant)
        if (
            counts
            or not self.scope
            or not (isinstance(node, ast.AugAssign) or isinstance(target, ast.Subscript))
        ):
            return node
        return ast.copy_location(ast.With([ast.withitem(self.call("update", node))], [node]), node)

    visit_Assign = visit_AugAssign


class _Lifetimes(_Sites):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if _named(node.func) == "id" and [type(each) is ast.Starred for each in node.args] == [
            False
        ]:
            node.args = [self.call("identity", node, node.args[0])]
        return node
