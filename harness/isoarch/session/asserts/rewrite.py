"""Inserting calls to `hooks` in a module's syntax tree. They change no value or outcome."""

from __future__ import annotations

import ast
import re
from typing import Any

from isoarch.record.assertions import DESIRED
from isoarch.session.asserts import hooks
from isoarch.session.asserts.bounds import Gauges, Names
from isoarch.session.asserts.contents import NUMBERS, OBJECTS
from isoarch.session.asserts.measuring import BOUNDS, less
from isoarch.session.asserts.nodes import NAME, Kept, called, hook, named

_PREDICATES = ("allclose", "isclose", "array_equal", "array_equiv", "equal", "equals")
WORTH_READING = re.compile("|".join(["assert", *_PREDICATES]).encode(), re.IGNORECASE)
_ASSERTION = re.compile(r"(^|_)assert(_|[A-Z]|$)")
_MAX_ROLE = 60
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_OF_IDENTITY = (ast.Is, ast.IsNot, ast.In, ast.NotIn)


def instrument(tree: ast.Module, file: str, source: str, is_test: bool) -> bool:
    """False if the module has no assertion, and is unchanged."""
    rewriter = _Module(file, source, tree, is_test)
    rewriter.visit(tree)
    if not rewriter.changed:
        return False
    start = int(ast.get_docstring(tree, clean=False) is not None)
    while getattr(tree.body[start], "module", None) == "__future__":
        start += 1
    lines = (rewriter.lines, rewriter.of_addresses, rewriter.of_errors)
    around = hook("Importing", file, *map(tuple, lines))
    header: list[ast.stmt] = [
        ast.Import([ast.alias(hooks.__name__, NAME)]),
        ast.With([ast.withitem(around)], tree.body[start:]),
    ]
    tree.body[start:] = [ast.copy_location(each, tree.body[start]) for each in header]
    ast.fix_missing_locations(tree)
    return True


class _Module(ast.NodeTransformer):
    def __init__(self, file: str, source: str, tree: ast.Module, is_test: bool) -> None:
        self.file, self.changed = file, False
        self.lines: list[int] = []
        self.of_addresses: list[int] = []
        self.of_errors: list[int] = []
        self._names = Names(has_approx="approx" in source)
        self._source = re.split(rb"\r\n|\r|\n", source.encode(errors="replace"))
        # Libraries use these for their own ends, so only a call in a test's own code counts.
        self._predicates = {*_PREDICATES} if is_test else set()
        imports = (each for each in tree.body if isinstance(each, ast.ImportFrom))
        aliases = [alias for each in imports for alias in each.names]
        self._predicates |= {a.asname for a in aliases if a.asname and a.name in self._predicates}
        self._truth_tests = {*hooks.TRUTH_TESTS}
        self._truth_tests |= {a.asname for a in aliases if a.asname and a.name in hooks.TRUTH_TESTS}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._names.errors = self._names.errors, set(self._names.errors)
        self.generic_visit(node)
        self._names.errors = outer
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        names = {each.id for each in node.targets if isinstance(each, ast.Name)}
        is_one, known = self._names.is_an_error(node.value), self._names.errors
        self._names.errors = known | names if is_one else known - names
        if named(node.value) in self._truth_tests:
            self._truth_tests.update(filter(None, map(named, node.targets)))
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        begin, node.test = self._plain(node, node.test)
        return [begin, node]

    def visit_Expr(self, node: ast.Expr) -> Any:
        call = node.value
        if isinstance(call, ast.Call) and called(call) in self._truth_tests and call.args:
            begin, call.args[0] = self._plain(node, call.args[0])
            return [begin, node]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name, place = called(node), f"{self.file}:{node.func.end_lineno}"
        if _ASSERTION.search(name):
            if any(map(_is_an_address, node.args[:2])):
                self.of_addresses.append(node.func.end_lineno or 0)
            if name in BOUNDS and len(node.args) > 1:
                error, bound = node.args[:2] if BOUNDS[name] is less else node.args[1::-1]
                if self._names.is_bounded(error, bound):
                    self.of_errors += (node.lineno, node.func.end_lineno or 0)
            node.func = ast.copy_location(hook("assertion", node.func, name, place), node.func)
        elif name in self._predicates:
            node.func = ast.copy_location(hook("predicate", node.func, place), node.func)
        else:
            return node
        self.changed = True
        return node

    def _plain(self, statement: ast.stmt, test: ast.expr) -> tuple[ast.stmt, ast.expr]:
        self.changed = True
        self.lines.extend(range(statement.lineno, (test.end_lineno or 0) + 1))
        place = f"{self.file}:{statement.lineno}"
        begin = ast.copy_location(ast.Expr(hook("begin", place)), statement)
        reader = _Test(place, self._source)
        return begin, Gauges(place, self._names, reader.term).plant(reader.kept(test, NUMBERS))


class _Test:
    """The expression of one plain assertion."""

    def __init__(self, place: str, source: list[bytes]) -> None:
        self._place, self._source = place, source

    def kept(self, node: ast.expr, depth: int = NUMBERS) -> ast.expr:
        """Keep its value, and those that it is computed from."""
        if isinstance(node, ast.NamedExpr | ast.Starred):
            node.value = self.kept(node.value, depth)
            return node
        if _is_literal(node):
            return node
        role = DESIRED if called(node) == "approx" else self._role(node)
        node = self._inside(node)
        if _is_an_answer(node) or _is_an_address(node):
            return node
        return ast.copy_location(hook("keep", node, self._place, role, depth, kind=Kept), node)

    def term(self, node: ast.expr) -> ast.expr:
        """Keep the result of arithmetic whose operands are kept already."""
        if not isinstance(node, ast.BinOp | ast.UnaryOp) or _is_literal(node):
            return node
        kept = hook("keep", node, self._place, self._role(node), NUMBERS, kind=Kept)
        return ast.copy_location(kept, node)

    def _operand(self, node: ast.expr) -> ast.expr:
        """Arithmetic in between follows from its operands and shows in its result."""
        return self._inside(node) if isinstance(node, ast.BinOp | ast.UnaryOp) else self.kept(node)

    def _inside(self, node: ast.expr) -> ast.expr:
        """Keep the values that it is computed from."""
        for loop in getattr(node, "generators", ()):
            loop.ifs = list(map(self.kept, loop.ifs))
        match node:
            case ast.Compare(ast.Constant(str()), [ast.In() | ast.NotIn()]):
                self._part_of(node)
            case ast.Compare():
                depth = NUMBERS if isinstance(node.ops[0], _OF_IDENTITY) else OBJECTS
                node.left = self.kept(node.left, depth)
                node.comparators = [self.kept(each, depth) for each in node.comparators]
            case ast.BoolOp():
                node.values = list(map(self.kept, node.values))
            case ast.BinOp():
                node.left, node.right = self._operand(node.left), self._operand(node.right)
            case ast.UnaryOp():
                node.operand = self._operand(node.operand)
            case ast.Call() if called(node) == "approx":
                node.args = list(map(self._inside, node.args))
            case ast.Call() if not _calls_builtin(node, "len", "type", "hasattr", "id", "hash"):
                self._call(node)
            case ast.IfExp():
                node.test = self.kept(node.test)
                node.body, node.orelse = self._inside(node.body), self._inside(node.orelse)
            case ast.GeneratorExp():
                node.elt = self.kept(node.elt)
            case ast.ListComp() | ast.SetComp():
                node.elt = self._inside(node.elt)
            case ast.List() | ast.Tuple() | ast.Set():
                node.elts = list(map(self._inside, node.elts))
            case ast.Dict() | ast.JoinedStr():
                node.values = list(map(self._inside, node.values))
            case ast.FormattedValue():
                node.value = self.kept(node.value)
            case ast.DictComp() | ast.Await() | ast.Starred() | ast.NamedExpr():
                node.value = self._inside(node.value)
            case ast.Attribute() | ast.Subscript() | ast.Call():
                self._part_of(node)
        return node

    def _call(self, node: ast.Call) -> None:
        name = called(node)
        compares = name in _PREDICATES or name in ("__eq__", "__ne__")
        keep: Any = (lambda each: self.kept(each, OBJECTS)) if compares else self._operand
        if isinstance(node.func, ast.Attribute):
            node.func.value = keep(node.func.value)
        elif isinstance(node.func, ast.Lambda):
            node.func.body = self.kept(node.func.body)
        node.args = list(map(keep, node.args))
        for keyword in node.keywords:
            keyword.value = keep(keyword.value)

    def _part_of(self, node: ast.AST) -> None:
        """Of `x.shape`, `len(x)` or `"a" in x`, only the result: `x` may be unset, or huge."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.Compare) or called(child) in _PREDICATES:
                self._inside(child)  # type: ignore[arg-type]
            elif not isinstance(child, ast.Lambda):
                self._part_of(child)

    def _role(self, node: ast.expr) -> str:
        """Its own text, which is the same under every Python, as `ast.unparse` is not."""
        lines = self._source[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        text = " ".join(b" ".join(lines)[node.col_offset :].decode(errors="replace").split())
        # A literal text may be a token.
        text = re.sub(r"""(["'])(?:(?!\1).){16,}?\1""", "'…'", text)
        return text if len(text) <= _MAX_ROLE else f"{text[: _MAX_ROLE - 1]}…"


def _calls_builtin(node: ast.expr, *names: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names


def _is_an_address(node: ast.expr) -> bool:
    """Addresses change between runs, and so do many hashes, such as that of None."""
    return _calls_builtin(node, "id", "hash")


def _is_literal(node: ast.expr) -> bool:
    plain = (ast.Constant, ast.UnaryOp, ast.unaryop, ast.expr_context, *_DISPLAYS)
    return all(isinstance(each, plain) for each in ast.walk(node))


def _is_an_answer(node: ast.expr) -> bool:
    """Whether its value follows from its parts, which are recorded, as a comparison's does."""
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    return isinstance(node, ast.Compare | ast.BoolOp | ast.GeneratorExp | ast.Lambda)
