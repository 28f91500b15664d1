"""Compiles one statement into the operations that it performs. Bad syntax raises `ValueError`."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from isoarch.ir import Op, SSAValue, literal
from isoarch.readers.scan import excerpt
from isoarch.readers.tvm.syntax import ARGS, BUFFER, MAKES_BUFFER, SPELLS_CONSTANT

Operand = int | SSAValue
"""From 0 up, one of the statement's names; from -1 down, one of its steps; or a fixed value."""
Step = tuple[Op, list[Operand]]

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_MODULES = frozenset({"T", "R", "I", "Tx", "Axis", "tvm", "range", "float", "int", "metadata"})
_SHAPED = re.compile(r"R\.(?:Tensor|Shape|Prim)|T\w?\.Buffer")
_TAKES_FUNCTION = re.compile(r"R\.call_tir\w*")
_HOLE = "%"


@dataclass(slots=True)
class Statement:
    kind: str
    """"do", "for", "with", "if", "else", "while", "return" or "def"."""
    steps: list[Step] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    """The names that the last step defines: its results, or its region's inputs."""
    names: list[str] = field(default_factory=list)
    """Each variable as it is written, from the left."""
    callee: str = ""
    """A name that it calls, which is content too."""


def parse(text: str) -> ast.stmt:
    whole = f"{text} pass" if text.endswith(":") else text
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(whole).body
    except (SyntaxError, ValueError, MemoryError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"{cause} in {excerpt(text)}. Is it cut short?") from None
    if len(body) != 1 or (hasattr(body[0], "body") and not text.endswith(":")):
        raise ValueError(f"expected one statement on a line, found {excerpt(text)}")
    return body[0]


class Compiler:
    """Compiles one statement. `module` is the class's name, or "" for a lone function.

    `function` gives the value for `cls.NAME`.
    """

    def __init__(self, module: str, function: Callable[[str], SSAValue]) -> None:
        self._alone = not module
        self._modules = {module, "cls"} if module else {"Module", "cls"}
        self._function = function
        self._statement = Statement("do")
        self._places: list[tuple[int, int, str]] = []
        self._bound: list[str] = []
        self._hidden = False

    def statement(self, node: ast.stmt) -> Statement:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            self._assign(node)
        elif isinstance(node, ast.Expr):
            self._top(node.value)
        elif isinstance(node, ast.For):
            self._region("for", node.iter, node.target)
        elif isinstance(node, ast.With) and len(node.items) == 1:
            self._region("with", node.items[0].context_expr, node.items[0].optional_vars)
        elif isinstance(node, ast.If | ast.While):
            self._statement.kind = "if" if isinstance(node, ast.If) else "while"
            self._add(self._statement.kind, [node.test], whole=isinstance(node, ast.While))
        elif isinstance(node, ast.Return):
            self._statement.kind = "return"
            self._add("return", [node.value] if node.value else [])
        elif isinstance(node, ast.Assert):
            self._add("assert", [node.test, *([node.msg] if node.msg else [])])
        elif isinstance(node, ast.Break | ast.Continue):
            self._add(type(node).__name__.lower(), [])
        elif isinstance(node, ast.FunctionDef):
            self._signature(node)
        elif not isinstance(node, ast.Pass):
            raise ValueError(
                f"TVM prints no {type(node).__name__} statement. Print it with script()"
            )
        return self._in_order()

    def _in_order(self) -> Statement:
        """Number the names from the left, as a pattern finds them in the text."""
        statement = self._statement
        order = sorted(range(len(self._places)), key=self._places.__getitem__)
        new = {old: index for index, old in enumerate(order)}
        statement.names = [self._places[old][2] for old in order]
        statement.targets = [new[target] for target in statement.targets]
        for _, operands in statement.steps:
            operands[:] = [new[o] if isinstance(o, int) and o >= 0 else o for o in operands]
        return statement

    def _name(self, node: ast.expr | ast.arg) -> int:
        if not isinstance(node, ast.Name | ast.arg):
            raise ValueError(f"expected a name, found {excerpt(ast.unparse(node))}")
        name = node.id if isinstance(node, ast.Name) else node.arg
        self._places.append((node.lineno, node.col_offset, name))
        return len(self._places) - 1

    def _targets(self, target: ast.expr | None) -> None:
        names = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        self._statement.targets = [self._name(name) for name in names if name]

    def _assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(node, ast.Assign) and len(node.targets) > 1:
            raise ValueError("TVM prints one target for an assignment")
        if isinstance(node, ast.Assign) and isinstance(target, ast.Subscript):
            self._add("store", [target.value, target.slice, node.value])
            return
        types: list[Operand] = []
        if isinstance(node, ast.AnnAssign):
            types = [self._operand(node.annotation)]
        if node.value is None:
            self._add("declare", [])
        else:
            self._top(node.value)
        self._targets(target)
        op, operands = self._statement.steps.pop()
        type = BUFFER if MAKES_BUFFER.fullmatch(op.name) else ""
        if types and not type and isinstance(types[0], SSAValue) and types[0].literal:
            type, types = types[0].literal, []
        op = op._replace(types=(type,) * len(self._statement.targets))
        if isinstance(target, ast.Tuple | ast.List) and len(target.elts) == 1:
            op = op._replace(attrs=(*op.attrs, ("unpacks", "1")))
        self._statement.steps.append((op, operands + types))

    def _region(self, kind: str, opener: ast.expr, target: ast.expr | None) -> None:
        self._top(opener)
        self._targets(target)
        op, operands = self._statement.steps.pop()
        self._statement.kind = kind
        self._statement.steps.append((op._replace(name=f"{kind} {op.name}"), operands))

    def _signature(self, node: ast.FunctionDef) -> None:
        """One step, whose attributes are the types and whose operands are the sizes in them."""
        given = node.args
        if given.vararg or given.kwarg or given.kwonlyargs or given.defaults or given.posonlyargs:
            raise ValueError("TVM prints only plain parameters")
        operands: list[Operand] = []
        types = [(str(index), each.annotation) for index, each in enumerate(given.args)]
        attrs = tuple(
            (key, self._text(type, operands, whole=True))
            for key, type in [*types, ("returns", node.returns)]
            if type
        )
        self._statement.kind = "def"
        self._statement.steps.append((Op(node.name, attrs, (), self._hidden), operands))
        self._statement.targets = [self._name(each) for each in given.args]

    def _top(self, node: ast.expr) -> None:
        """Make the whole expression a step, even if it is only a name or a constant."""
        count = len(self._statement.steps)
        operand = self._call(node) if isinstance(node, ast.Call) else self._operand(node)
        if len(self._statement.steps) == count:
            self._step("bind", (), [operand])
        op, operands = self._statement.steps.pop()
        self._statement.steps.append((op._replace(types=()), operands))

    def _step(self, name: str, args: Sequence[str], operands: list[Operand]) -> int:
        plain = all(text == _HOLE for text in args)
        attrs = () if plain else ((ARGS, ", ".join(args)),)
        self._statement.steps.append((Op(name, attrs, ("",), self._hidden), operands))
        self._hidden = False
        return -len(self._statement.steps)

    def _add(self, name: str, parts: list[ast.expr], *, whole: bool = False) -> None:
        operands: list[Operand] = []
        self._step(name, [self._text(part, operands, whole=whole) for part in parts], operands)
        op, _ = self._statement.steps.pop()
        self._statement.steps.append((op._replace(types=()), operands))

    def _operand(self, node: ast.expr) -> Operand:
        """The expression as one operand: a name, a literal, or a new step."""
        if isinstance(node, ast.Name) and node.id not in _MODULES:
            return self._name(node)
        if function := self._function_named(node):
            return function
        if self._is_constant(node):
            return literal(self._text(node, [], whole=True))
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _SYMBOLS:
            terms = [self._operand(node.left), self._operand(node.right)]
            return self._step(_SYMBOLS[type(node.op)], (), terms)
        if isinstance(node, ast.Compare) and [type(op) in _SYMBOLS for op in node.ops] == [True]:
            terms = [self._operand(node.left), self._operand(node.comparators[0])]
            return self._step(_SYMBOLS[type(node.ops[0])], (), terms)
        operands: list[Operand] = []
        text = self._inside(node, operands, whole=False)
        kinds = {ast.Subscript: "[]", ast.Attribute: "attribute"}
        return self._step(kinds.get(type(node), "expression"), [text], operands)

    def _call(self, node: ast.Call) -> int:
        operands: list[Operand] = []
        name = ast.unparse(node.func)
        if not self._is_library(node.func):
            method = isinstance(node.func, ast.Attribute) and not self._function_named(node.func)
            owner = (
                node.func.value if isinstance(node.func, ast.Attribute) and method else node.func
            )
            name = f".{name.rpartition('.')[2]}" if method else "call"
            if isinstance(owner, ast.Name) and not method and self._alone:
                # It may be a variable, or a function of the module that is not printed.
                name, self._statement.callee = f"call {owner.id}", owner.id
            operands.append(self._operand(owner))
        # A view must have its base among its operands, so nothing inside it is a step.
        whole = MAKES_BUFFER.fullmatch(name) is not None
        args = []
        for index, arg in enumerate(self._sized(name, node.args)):
            if not index and isinstance(arg, ast.Name) and _TAKES_FUNCTION.fullmatch(name):
                # A function that is printed alone names the others of its module without `cls.`.
                arg = ast.Constant(f"@{arg.id}")
            if whole or (isinstance(arg, ast.Tuple | ast.List) and not self._is_constant(arg)):
                args.append(self._text(arg, operands, whole=whole))
            else:
                operands.append(self._operand(arg))
                args.append(_HOLE)
        for keyword in sorted(node.keywords, key=lambda keyword: keyword.arg or ""):
            args.append(f"{keyword.arg}={self._text(keyword.value, operands, whole=whole)}")
        return self._step(name, args, operands)

    def _sized(self, name: str, args: list[ast.expr]) -> list[ast.expr]:
        """In older releases a signature has its sizes as strings: `R.Tensor(("n", 4))`."""
        if not (args and isinstance(args[0], ast.Tuple | ast.List) and _SHAPED.fullmatch(name)):
            return args
        sizes = []
        for size in args[0].elts:
            if isinstance(size, ast.Constant) and isinstance(size.value, str):
                inner = parse(size.value)
                size = inner.value if isinstance(inner, ast.Expr) else size
            sizes.append(size)
        return [ast.Tuple(sizes, ast.Load()), *args[1:]]

    def _function_named(self, node: ast.expr) -> SSAValue | None:
        owner = node.value if isinstance(node, ast.Attribute) else None
        if isinstance(node, ast.Attribute) and getattr(owner, "id", "") in self._modules:
            return self._function(node.attr)
        return None

    def _is_library(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in _MODULES

    def _is_constant(self, node: ast.expr) -> bool:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and part.id not in _MODULES:
                return False
            if isinstance(part, ast.Call):
                name = ast.unparse(part.func)
                if not SPELLS_CONSTANT.fullmatch(name) or self._has_sizes(name, part.args):
                    return False
        return True

    def _has_sizes(self, name: str, args: list[ast.expr]) -> bool:
        sizes = getattr(args[0], "elts", ()) if args and _SHAPED.fullmatch(name) else ()
        return any(isinstance(getattr(size, "value", None), str) for size in sizes)

    def _text(self, node: ast.expr, operands: list[Operand], *, whole: bool) -> str:
        """The expression with `%` for each operand. With `whole`, only variables are operands."""
        if isinstance(node, ast.Name) and node.id in self._bound:
            return f"${self._bound.index(node.id)}"
        is_variable = isinstance(node, ast.Name) and node.id not in _MODULES
        is_container = isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.Slice | ast.Lambda)
        is_step = not (whole or is_container or self._is_constant(node))
        if is_variable or is_step or self._function_named(node):
            hidden, self._hidden = self._hidden, False
            operands.append(self._operand(node))
            self._hidden |= hidden
            return _HOLE
        return self._inside(node, operands, whole=whole)

    def _inside(self, node: ast.expr, operands: list[Operand], *, whole: bool) -> str:
        """The expression's own text, with its parts as `_text` gives them."""
        if isinstance(node, ast.Constant):
            return ascii(node.value)
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).startswith("metadata["):
            self._hidden = True
            return ast.unparse(node)
        if isinstance(node, ast.Lambda):
            self._bound += [each.arg for each in node.args.args]
            text = f"lambda {len(node.args.args)}: {self._text(node.body, operands, whole=True)}"
            del self._bound[len(self._bound) - len(node.args.args) :]
            return text
        if isinstance(node, ast.Dict) and all(isinstance(k, ast.Constant) for k in node.keys):
            pairs = sorted(
                zip(node.keys, node.values, strict=True), key=lambda p: ast.dump(p[0] or node)
            )
            node = ast.Dict([key for key, _ in pairs], [value for _, value in pairs])
        if isinstance(node, ast.Call):
            node = ast.Call(
                node.func, self._sized(ast.unparse(node.func), node.args), node.keywords
            )

        def spelled(part: object) -> object:
            if isinstance(part, list):
                return [spelled(each) for each in part]
            if isinstance(part, ast.keyword):
                return ast.keyword(
                    part.arg, ast.Name(self._text(part.value, operands, whole=whole))
                )
            if isinstance(part, ast.comprehension):
                raise ValueError("TVM prints no comprehension. Print it with script()")
            if not isinstance(part, ast.expr):
                return part
            text = self._text(part, operands, whole=whole)
            compound = isinstance(
                part, ast.BinOp | ast.BoolOp | ast.Compare | ast.UnaryOp | ast.IfExp
            )
            return ast.Name(f"({text})" if compound and text != _HOLE else text)

        if isinstance(node, ast.JoinedStr):
            raise ValueError("TVM prints no f-string. Print it with script()")
        fields: dict[str, Any] = {key: spelled(part) for key, part in ast.iter_fields(node)}
        return ast.unparse(type(node)(**fields))
