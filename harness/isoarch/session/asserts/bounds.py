"""Finding the tolerances in a plain assertion, such as `abs(a - b) < tol`, and measuring them.

It reads a tree in which `rewrite` has planted its calls of `keep`. Only what must hold for the
assertion to pass is looked at, so nothing under `not` or `any` has a tolerance.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field

from isoarch.session.asserts.nodes import Kept, called, hook, named

_SIGNLESS = {"abs", "fabs", "absolute", "norm", "square"}
_MEASURES = _SIGNLESS | {"max", "amax", "nanmax", "mean", "nanmean", "median", "sum", "sqrt"}
_MEASURES |= {"item", "float", "cpu", "detach", "numpy"}
_OF_ALL = ("all", "bool", "item")
_LOOPS = (ast.GeneratorExp, ast.ListComp)
_TOLERANCE = re.compile(r"(^|_)([ar]?tol|tolerance|eps|epsilon)($|_|\d)", re.IGNORECASE)
_SMALL = 1e-3
"""A literal bound up to this is a tolerance, whatever stands on the other side."""


def _bare(node: ast.expr) -> ast.expr:
    while isinstance(node, Kept | ast.NamedExpr):
        node = node.args[0] if isinstance(node, Kept) else node.value
    return node


def _subject(call: ast.Call) -> ast.expr | None:
    """The `x` of `np.max(x)`, `x.max()` or `x.max(0)`."""
    if call.args and not isinstance(call.args[0], ast.Constant | ast.UnaryOp):
        return call.args[0] if len(call.args) == 1 or called(call) != "max" else None
    return call.func.value if isinstance(call.func, ast.Attribute) else None


@dataclass
class Error:
    """An expression read as a norm of a difference, such as `abs(a - b).max()`."""

    steps: list[ast.expr] = field(default_factory=list)
    """From the whole expression inwards."""
    signless: bool = False
    in_loop: bool = False
    difference: ast.BinOp | None = None
    quotient: ast.BinOp | None = None

    def descend(self, node: ast.expr | None) -> Error:
        while node is not None:
            self.steps.append(node)
            match inner := _bare(node):
                case ast.Call() if called(inner) in _MEASURES:
                    self.signless |= called(inner) in _SIGNLESS
                    node = _subject(inner)
                case ast.GeneratorExp() | ast.ListComp():
                    self.in_loop, node = True, inner.elt
                case ast.BinOp(op=ast.Pow(), right=ast.Constant(2 | 0.5)):
                    self.signless, node = True, inner.left
                case ast.BinOp(op=ast.Div()) if not self.quotient:
                    self.quotient, node = inner, inner.left
                case ast.BinOp(op=ast.Sub() | ast.Add()):
                    is_one = self.signless or isinstance(inner.op, ast.Sub)
                    self.difference, node = inner if is_one else None, None
                case _:
                    node = None
        return self


@dataclass
class Names:
    """The variables of the current function that hold an error, such as `e = abs(a - b)`."""

    errors: set[str] = field(default_factory=set)
    has_approx: bool = False

    def is_an_error(self, node: ast.expr) -> bool:
        error = Error().descend(node)
        return bool(error.signless and error.difference) or self._is_one(error.steps[-1])

    def is_bounded(self, node: ast.expr, bound: ast.expr) -> bool:
        """`x < 2` is a range and no tolerance."""
        literal = getattr(bound, "value", None) if isinstance(bound, ast.Constant) else None
        if isinstance(literal, int | float):
            most = 0.5 if Error().descend(node).signless else _SMALL
            return literal > 0 and (literal <= most or self.is_an_error(node))
        words = (named(each) for each in ast.walk(bound))
        return self.is_an_error(node) or any(map(_TOLERANCE.search, words))

    def _is_one(self, node: ast.expr) -> bool:
        return isinstance(inner := _bare(node), ast.Name) and inner.id in self.errors


@dataclass
class _Site:
    node: ast.expr
    compared: list[ast.expr]
    following: list[ast.expr]
    roles: ast.Constant = field(default_factory=lambda: ast.Constant(None))


def _roles(nodes: Iterable[ast.AST]) -> set[str]:
    kept = (each for each in nodes if isinstance(each, Kept) and named(each.func) == "keep")
    return {str(getattr(each.args[2], "value", "")) for each in kept}


def _own(node: ast.expr) -> list[ast.expr]:
    """The calls of `keep` that stand around it."""
    inner = node.value if isinstance(node, ast.NamedExpr) else None
    inner = node.args[0] if isinstance(node, Kept) else inner
    return [node, *(_own(inner) if inner else ())]


class Gauges:
    def __init__(self, place: str, names: Names, keep: Callable[[ast.expr], ast.expr]) -> None:
        """`keep` records a sum or a product, which is otherwise left to follow from its terms."""
        self._place, self._names, self._keep = place, names, keep
        self._sites: list[_Site] = []
        self._exact: set[str] = set()

    def plant(self, test: ast.expr) -> ast.expr:
        if any(isinstance(each, ast.Await | ast.Yield) for each in ast.walk(test)):
            return test
        test = self._holding(test)
        for site in self._sites:
            compared, following = (
                _roles(each for node in nodes for each in _own(node))
                for nodes in (site.compared, site.following)
            )
            feeding = _roles(ast.walk(site.node)) - compared - following
            groups = (compared, feeding, following, self._exact)
            site.roles.value = tuple(tuple(sorted(each)) for each in groups)  # type: ignore[assignment]
        return test

    def _holding(self, node: ast.expr) -> ast.expr:
        match node:
            case Kept():
                node.args[0] = self._holding(node.args[0])
            case ast.BoolOp():
                node.values = list(map(self._holding, node.values))
            case ast.BinOp(op=ast.BitAnd()):
                node.left, node.right = self._holding(node.left), self._holding(node.right)
            case ast.GeneratorExp() | ast.ListComp():
                node.elt = self._holding(node.elt)
            case ast.Call(args=[_, *_]) if called(node) in _OF_ALL:
                node.args[0] = self._holding(node.args[0])
            case ast.Call(func=ast.Attribute() as method) if called(node) in _OF_ALL:
                method.value = self._holding(method.value)
            case ast.Call() if called(node) in ("allclose", "isclose"):
                return self._predicate(node)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                pass
            case _ if not (isinstance(node, ast.Compare) and self._comparison(node)):
                self._exact |= _roles(ast.walk(node))
        return node

    def _comparison(self, node: ast.Compare) -> bool:
        left, right = node.left, node.comparators[-1]
        match node.ops:
            case [ast.Lt() | ast.LtE()] if self._names.is_bounded(left, right):
                node.left, node.comparators[0] = self._below(node, left, right, swapped=False)
            case [ast.Gt() | ast.GtE()] if self._names.is_bounded(right, left):
                node.comparators[0], node.left = self._below(node, right, left, swapped=True)
            case [ast.Lt() | ast.LtE(), ast.Lt() | ast.LtE()] if _is_a_band(left, right):
                error = Error().descend(middle := node.comparators[0])
                site = self._site(node, error if error.difference and not error.quotient else None)
                site.compared = site.compared or [middle]
                node.left, *node.comparators = self._gauged(site, "between", left, middle, right)
            case [ast.Eq()] if rounding := _rounded_to_zero(left, right):
                site = self._site(node, Error(signless=True).descend(rounding.args[0]))
                site.following.append(left)
                rounding.args[:] = self._gauged(site, "rounded", *rounding.args)
            case [ast.Eq()] if self._names.has_approx:
                self._sites.append(site := _Site(node, [left, right], []))
                node.left, node.comparators[0] = self._gauged(site, "equality", left, right)
            case _:
                return False
        return True

    def _site(self, node: ast.expr, error: Error | None) -> _Site:
        site = _Site(node, [], [])
        if error and (pair := error.difference):
            pair.left, pair.right = self._keep(pair.left), self._keep(pair.right)
            site.compared, site.following = [pair.left, pair.right], error.steps
        elif error:
            site.compared, site.following = error.steps[-1:], error.steps[:-1]
        self._sites.append(site)
        return site

    def _below(
        self, node: ast.Compare, measure: ast.expr, bound: ast.expr, *, swapped: bool
    ) -> tuple[ast.expr, ast.expr]:
        error = Error().descend(measure)
        site, quotient, pair = self._site(node, error), error.quotient, error.difference
        is_plain = isinstance(_bare(bound), ast.Constant | ast.Name | ast.Attribute)
        extras = []
        if quotient and not error.in_loop:
            quotient.right = self._held(site, "divisor", quotient.right)
            extras.append("divisor")
        if pair and not error.in_loop and (quotient or not is_plain):
            pair.right = self._held(site, "at", pair.right)
            extras.append("at")
        if isinstance(plain := _bare(bound), ast.Constant | ast.Name) and not quotient:
            # Reading it twice has no effect, and saves a call.
            return self._around(measure, "below", self._place, copy(plain), site.roles), bound
        how = "relative" if quotient and error.in_loop else "below" if is_plain else "scaled"
        if swapped:
            bound = self._held(site, "bound", bound)
            return self._last(site, how, measure, ("bound", *extras, "error")), bound
        measure = self._held(site, "error", measure)
        return measure, self._last(site, how, bound, ("error", *extras, "bound"))

    def _predicate(self, node: ast.Call) -> ast.expr:
        operands = [*node.args[:2], *(each.value for each in node.keywords)][:2]
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        self._sites.append(site := _Site(node, [*owner, *operands], []))
        keys = ["()"]
        node.func = self._held(site, "()", node.func)
        for index, argument in enumerate(node.args):
            if isinstance(argument, ast.Starred):
                keys.append(f"*{index}")
                argument.value = self._held(site, keys[-1], argument.value)
            else:
                keys.append(str(index))
                node.args[index] = self._held(site, keys[-1], argument)
        for index, keyword in enumerate(node.keywords):
            keys.append(keyword.arg or f"**{index}")
            keyword.value = self._held(site, keys[-1], keyword.value)
        return self._last(site, "predicate", node, (*keys, "answer"))

    def _gauged(self, site: _Site, how: str, *operands: ast.expr) -> list[ast.expr]:
        keys = tuple(map(str, range(len(operands))))
        held = [self._held(site, key, node) for key, node in zip(keys, operands[:-1], strict=False)]
        return [*held, self._last(site, how, operands[-1], keys)]

    def _held(self, site: _Site, key: str, node: ast.expr) -> ast.expr:
        return self._around(node, "hold", self._id(site), key)

    def _last(self, site: _Site, how: str, node: ast.expr, keys: tuple[str, ...]) -> ast.expr:
        """`keys` names all that was held for it, and then `node` itself."""
        return self._around(node, "gauge", self._place, self._id(site), how, keys, site.roles)

    def _id(self, site: _Site) -> str:
        return f"{self._place}:{site.node.lineno}:{site.node.col_offset}"

    def _around(self, node: ast.expr, name: str, *arguments: object) -> ast.expr:
        # pytest's rewriter looks for a walrus among a comparison's own operands.
        if isinstance(node, ast.NamedExpr):
            node.value = self._around(node.value, name, *arguments)
            return node
        return ast.copy_location(hook(name, node, *arguments, kind=Kept), node)


def _text(node: ast.expr) -> list[object]:
    """Equal for two expressions that were written alike."""
    leaves = (each for each in ast.walk(_bare(node)) if isinstance(each, ast.Name | ast.Constant))
    found = [getattr(each, "id", getattr(each, "value", None)) for each in leaves]
    return [each for each in found if isinstance(each, str | int | float)]


def _is_a_band(low: ast.expr, high: ast.expr) -> bool:
    """`-tol < x < tol`, or `b - tol < x < b + tol`."""
    match _bare(low), _bare(high):
        case ast.BinOp(a, ast.Sub(), b), ast.BinOp(c, ast.Add(), d):
            return (_text(a), _text(b)) == (_text(c), _text(d))
        case ast.UnaryOp(ast.USub(), width), ast.Constant(float(literal)):
            return _text(width) == [literal] and literal <= _SMALL
        case ast.UnaryOp(ast.USub(), width), other:
            return _text(width) == _text(other) and bool(_TOLERANCE.search(named(other)))
    return False


def _rounded_to_zero(left: ast.expr, right: ast.expr) -> ast.Call | None:
    """`round(a - b, 7) == 0`."""
    match _bare(left), right:
        case ast.Call(args=[error, _]) as call, ast.Constant(0) if called(call) == "round":
            return call if Error().descend(error).difference else None
    return None
