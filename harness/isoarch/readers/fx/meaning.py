"""What an FX node means. Most targets are ATen operators under another name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial

from isoarch.capture.live_fx_notation import IN_PLACE
from isoarch.ir import ALL, BARRIER, IO, PURE, RANDOM, Effect, Meaning, Node, Op
from isoarch.readers.aten import aten_meaning
from isoarch.readers.fx import targets
from isoarch.readers.fx.function import CALL_MODULE, GET_ATTR, HOLE, METHOD
from isoarch.readers.fx.modules import SUBGRAPH
from isoarch.readers.fx.sequences import is_sequence
from isoarch.readers.scan import ScanError, split

Rule = Meaning | Callable[[Node], Meaning]
Layout = tuple[list[range], dict[str, range]]
"""The operands of each positional argument, and of each keyword."""

_MAY_ALIAS = Meaning(aliases=ALL)
_ALIASES_FIRST = Meaning(aliases=(0,))
_ELEMENT = Meaning(reads=False, aliases=(0,))
_IN_PLACE = Meaning(writes=(0,), aliases=(0,))
_ATTRIBUTE = Meaning(reads=False, external=True)
_FIXED_ATTRIBUTE = Meaning(reads=False, external=True, constant=True)

_OPERATOR = re.compile(
    r"(?:torch\.ops\.|executorch\.exir\.dialects\.edge\._ops\.)?(aten|prims)\.(\w+)(?:\.(\w+))?"
)
_BINDING = re.compile(r"torch\.(?:_C\._(?:nn|linalg|fft|special|VariableFunctions\w*)\.)?(\w+)")
_CONSTRUCTOR = re.compile(r"\w(?<!\bslice)\(")
# The other overloads of `add` and `mul` take lists or strings, or a number on one side only.
_SYMMETRIC_OVERLOADS = (None, "default", "Tensor", "Scalar", "int", "float")
_known: dict[tuple[object, ...], Meaning] = {}


def meaning(node: Node) -> Meaning:
    op = node.op
    if op.attrs and _layout(op.attr("args")) is None:
        return BARRIER
    if node.blocks:
        return _running(node)
    rule = _rule(op.name)
    return rule if isinstance(rule, Meaning) else rule(node)


@lru_cache(maxsize=4096)
def _layout(shape: str | None) -> Layout | None:
    """None if an argument builds an object of an unknown class, which may do anything."""
    args: list[range] = []
    kwargs: dict[str, range] = {}
    try:
        parts = split(shape or "")
    except ScanError:
        return None
    start = 0
    for part in parts:
        operands = range(start, start + part.count(HOLE))
        start = operands.stop
        key, equals, _ = part.partition("=")
        if equals and key.isidentifier():
            kwargs[key] = operands
        else:
            args.append(operands)
    return None if _CONSTRUCTOR.search(shape or "") else (args, kwargs)


def _arguments(node: Node) -> Layout | None:
    shape = node.op.attr("args")
    if shape is None:
        return [range(i, i + 1) for i in range(len(node.operands))], {}
    return _layout(shape) if shape.count(HOLE) == len(node.operands) else None


def _flag(node: Node, key: str, position: int, default: str) -> str | None:
    """An argument's literal; None if it is computed."""
    args, kwargs = _arguments(node) or ([], {})
    operands = kwargs.get(key) or (args[position] if position < len(args) else None)
    if operands is None:
        return default
    return node.operands[operands[0]].literal if len(operands) == 1 else None


@lru_cache(maxsize=4096)
def _rule(target: str) -> Rule:
    target = re.sub(r"^torch\.Tensor\.", METHOD, target)
    if target in _RULES:
        return _RULES[target]
    if match := _OPERATOR.fullmatch(target):
        space, name, overload = match.groups()
        if space == "prims" and name in targets.PRIMS:
            return _MAY_ALIAS
        if space == "prims" and name not in ("add", "mul"):
            return BARRIER
        return partial(_aten if overload in _SYMMETRIC_OVERLOADS else _unsymmetric, name)
    if target.startswith(METHOD):
        return partial(_aten, target.removeprefix(METHOD))
    match = _BINDING.fullmatch(target)
    return partial(_aten, match[1]) if match else BARRIER


def _aten(name: str, node: Node) -> Meaning:
    """Most nodes repeat an earlier one but for their values, on which nothing here depends."""
    key = (name, node.op, *[value.literal or (value.type,) for value in node.operands])
    result = _known.get(key)
    if result is None:
        if len(_known) > 4096:
            _known.clear()
        result = _known[key] = _aten_call(name, node)
    return result


def _aten_call(name: str, node: Node) -> Meaning:
    layout = _arguments(node)
    if layout is None:
        return BARRIER
    result = aten_meaning(name, node, *layout)
    kwargs = layout[1]
    # Python's keywords are not always the schema's: `input=` for `self`, one `out=` for several.
    if "input" in kwargs and result != PURE:
        return BARRIER
    if outs := tuple(i for i in kwargs.get("out", ()) if node.operands[i].literal is None):
        aliases = ALL if result.aliases == ALL else result.aliases + outs
        return Meaning(result.effects, True, result.writes + outs, aliases, result.external)
    if any(is_sequence(node.operands[position]) for position in result.terms):
        return _MAY_ALIAS
    return result


def _unsymmetric(name: str, node: Node) -> Meaning:
    result = _aten(name, node)
    if result.commutes or result.associates:
        return replace(result, commutes=False, associates=False)
    return result


def _infix(name: str, node: Node) -> Meaning:
    """A list among the operands makes it Python's operator on sequences."""
    return _MAY_ALIAS if node.op.attrs else _aten(name, node)


def _update(node: Node) -> Meaning:
    """`a += b` and `a[i] = b`. A list would keep `b` itself, not a copy of its elements."""
    shape = node.op.attr("args") or HOLE
    if not node.operands or is_sequence(node.operands[0]) or not shape.startswith(HOLE):
        return BARRIER
    return _IN_PLACE


def _getitem(node: Node) -> Meaning:
    operands = node.operands
    if len(operands) == 2 and (operands[1].literal or "").isdigit() and not node.op.attrs:
        maker = operands[0].node
        if maker is not None and maker.op.name.startswith("torch.ops."):
            return _ELEMENT
    return _ALIASES_FIRST if (node.op.attr("args") or HOLE).startswith(HOLE) else _MAY_ALIAS


def _getattr(node: Node) -> Meaning:
    name = (_flag(node, "", 1, "") or "").strip("'")
    if name in targets.DESCRIBING_ATTRIBUTES:
        return PURE
    return _MAY_ALIAS if name in targets.VIEWING_ATTRIBUTES else BARRIER


def _activation(position: int, node: Node) -> Meaning:
    if _flag(node, "inplace", position, "False") == "False":
        return PURE
    return _IN_PLACE if _flag(node, "", 0, "by keyword") is None else BARRIER


def _dropout(node: Node) -> Meaning:
    """With `training=False` or `p=0` it returns its input."""
    result = _activation(3, node)
    if result is BARRIER:
        return BARRIER
    draws = _flag(node, "training", 2, "True") != "False"
    return replace(result, effects=Effect.RANDOM if draws else Effect.NONE, aliases=ALL)


def _guarded(key: str, position: int, default: str, harmless: str, node: Node) -> Meaning:
    """Pure if one argument has its harmless value; otherwise it may update any operand."""
    if _flag(node, key, position, default) == harmless:
        return PURE
    return Meaning(writes=ALL, aliases=ALL)


def _attention(node: Node) -> Meaning:
    return PURE if _flag(node, "dropout_p", 4, "0.0") in ("0", "0.0") else RANDOM


def _attribute(node: Node) -> Meaning:
    return _FIXED_ATTRIBUTE if node.op.attr("anonymous") else _ATTRIBUTE


def _running(node: Node) -> Meaning:
    """A node with graphs. What they do is added to this."""
    op = node.op
    if op.hidden:
        return BARRIER
    if op.name == SUBGRAPH:
        return _FIXED_ATTRIBUTE
    if op.name == CALL_MODULE:
        return BARRIER if _has_hooks(op) else PURE
    needed = targets.HIGHER_ORDER.get(op.name.removeprefix("torch.ops.higher_order."))
    # A loop feeds its results back, and returns its operands if it never runs.
    return _MAY_ALIAS if needed is not None and len(node.blocks) >= needed else BARRIER


def _has_hooks(op: Op) -> bool:
    return any(key.endswith("hooks") for key, _ in op.attrs)


def _module(node: Node) -> Meaning:
    """A layer of `torch.nn`, as capture describes it. Text shows only its name."""
    op = node.op
    kind = op.attr("class") or ""
    if kind == "torch.export._unlift.GuardsFn":
        return IO
    if op.hidden or _has_hooks(op) or op.attr(".forward") or op.attr("shared"):
        return BARRIER
    layer = kind.rpartition(".")[2] if kind.startswith("torch.nn.modules.") else ""
    training = op.attr(".training") != "False"
    if layer in targets.PURE_LAYERS and op.attr(".max_norm") in (None, "None"):
        result = PURE
    elif layer in targets.VIEWING_LAYERS:
        result = _MAY_ALIAS
    elif layer in targets.DROPOUT_LAYERS:
        result = Meaning(Effect.RANDOM if training else Effect.NONE, aliases=ALL)
    elif layer in targets.TRACKING_LAYERS:
        # Two calls of one layer update its running statistics in turn.
        result = IO if training and op.attr("reused") else PURE
    else:
        return BARRIER
    if op.attr(".inplace") in (None, "False"):
        return result
    return replace(result, writes=ALL, aliases=ALL)


# `torch.nn.functional` orders and names its arguments in its own way.
_F = "torch.nn.functional."
_FAMILIES: tuple[tuple[str, Iterable[str], Rule], ...] = (
    ("", targets.SYMBOLIC, PURE),
    ("builtins.", targets.BUILTINS, _MAY_ALIAS),
    ("math.", targets.MATH, PURE),
    ("operator.", IN_PLACE, _update),
    ("operator.", targets.OTHER_OPERATORS, _MAY_ALIAS),
    ("torch.functional.", targets.TORCH_FUNCTIONAL, _MAY_ALIAS),
    (METHOD, targets.CONVERTING_METHODS, _ALIASES_FIRST),
    (METHOD, targets.DESCRIBING_METHODS, PURE),
    (METHOD, targets.UNSAFE_METHODS, BARRIER),
    (_F, targets.DROPOUTS, _dropout),
    (_F, targets.PURE_FUNCTIONALS, PURE),
    (_F, targets.ALIASING_FUNCTIONALS, _MAY_ALIAS),
)
_RULES: dict[str, Rule] = {
    **{prefix + name: rule for prefix, names, rule in _FAMILIES for name in names},
    **{f"operator.{name}": partial(_infix, aten) for name, aten in targets.OPERATORS.items()},
    **{_F + name: partial(_activation, at) for name, at in targets.ACTIVATIONS.items()},
    **{_F + name: partial(_guarded, *flag) for name, flag in targets.GUARDED_FUNCTIONALS.items()},
    _F + "gumbel_softmax": RANDOM,
    GET_ATTR: _attribute,
    CALL_MODULE: _module,
    SUBGRAPH: _FIXED_ATTRIBUTE,
    "operator.getitem": _getitem,
    "operator.setitem": _update,
    "builtins.getattr": _getattr,
    "torch._C._nn.scaled_dot_product_attention": _attention,
    "torch._assert": IO,
    "torch._check": IO,
}
