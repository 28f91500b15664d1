"""What PyTorch's operators mean. The TorchScript and FX readers share this."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from isoarch.ir import BARRIER, PURE, Effect, Meaning, Node, SSAValue
from isoarch.readers.aten.arithmetic import ARITHMETIC, arithmetic, is_container, literal_type
from isoarch.readers.aten.table import Operator, operators

_ONE = frozenset(["1", "1.", "1.0", "{1}"])
_OFF = frozenset(["0", "0.", "0.0", "False"])
_IMMUTABLE = re.compile(
    r"(int|float|bool|complex|str|string|Scalar|Number|Device|None|NoneType|Function|Layout"
    r"|ScalarType|MemoryFormat|Sym(Int|Float|Bool|\(.*\)))\??"
)
_NO_KEYWORDS: Mapping[str, Sequence[int]] = {}


def aten_meaning(
    name: str,
    node: Node,
    args: Sequence[Sequence[int]] | None = None,
    kwargs: Mapping[str, Sequence[int]] | None = None,
) -> Meaning:
    """The meaning of a call of `aten::{name}`; `BARRIER` if there is no such operator.

    `name` has no namespace or overload: "add", "add_", "__and__". `args` gives, for each
    positional argument, the positions in `node.operands` of the values in it (one, or several for
    a list), and `kwargs` the same by keyword. By default each operand is one argument. Arguments
    with defaults may be left out.

    It covers in-place and `out=` writes, views, results that may be the input itself, random
    numbers, and which terms commute and associate. For that it reads `alpha`, `train` and the
    like from literals ("1", "False") or `prim::Constant` nodes, and types as TorchScript or FX
    prints them: `Float(3, 4)`, `int`, `f32[3, 4]`, `Sym(s0)`, or "" for a real tensor.
    """
    operator = operators().get(name)
    if operator is None:
        return BARRIER
    call = _Call(node, args, kwargs)
    meaning = _with_storage(operator, call)
    return _call_arithmetic(name, call) if meaning is PURE and name in ARITHMETIC else meaning


@lru_cache(maxsize=4096)
def is_mutable(type: str) -> bool:
    """`Dialect.mutable` for PyTorch: true of all but numbers, strings and the like."""
    return _IMMUTABLE.fullmatch(type) is None


def constant_text(value: SSAValue) -> str | None:
    """The text of a literal, or of a `prim::Constant` that nothing can change."""
    if value.node is not None and value.node.op.name == "prim::Constant":
        return None if is_mutable(value.type) else value.node.op.attr("value")
    return value.literal


class _Call:
    """A node's operands, as arguments."""

    __slots__ = ("args", "flat", "kwargs", "node")

    def __init__(
        self,
        node: Node,
        args: Sequence[Sequence[int]] | None,
        kwargs: Mapping[str, Sequence[int]] | None,
    ) -> None:
        self.node = node
        self.flat = args is None
        self.args = _singles(len(node.operands)) if args is None else args
        self.kwargs = kwargs or _NO_KEYWORDS

    def positions(self, numbers: Sequence[int]) -> list[int]:
        """The operands of these arguments. One that isn't given by position may be any keyword."""
        found = [i for number in numbers if number < len(self.args) for i in self.args[number]]
        if any(number >= len(self.args) for number in numbers):
            found += [i for given in self.kwargs.values() for i in given]
        return found

    def constant(self, number: int, name: str) -> str | None:
        """An argument's text if it is a constant, "" if it is something else, None if absent."""
        given = self.args[number] if number < len(self.args) else self.kwargs.get(name)
        if given is None:
            return self.node.op.attr(name)  # As TorchScript printed it until 2018.
        return (constant_text(self.node.operands[given[0]]) if len(given) == 1 else None) or ""


@lru_cache(maxsize=64)
def _singles(count: int) -> Sequence[Sequence[int]]:
    return [(index,) for index in range(count)]


def _written_out(operator: Operator, operands: list[SSAValue]) -> range | None:
    """TorchScript prints no overload's name, so `out=` shows only as tensors at the end."""
    for count, names in operator.outs:
        if count == len(operands):
            outs = operands[-len(names) :]
            if all(is_mutable(v.type) and not v.type.startswith("int") for v in outs):
                return range(count - len(names), count)
    return None


def _with_storage(operator: Operator, call: _Call) -> Meaning:
    operands, effects = call.node.operands, operator.effects
    if effects and Effect.BARRIER in effects:
        return BARRIER
    writes = call.positions(operator.writes) if operator.writes else []
    aliases = call.positions(operator.aliases) if operator.aliases else []
    if operator.switches and all(_is_off(call, *switch) for switch in operator.switches):
        effects = Effect.NONE
    elif operator.updates:
        writes += call.positions(operator.updates)
    if call.flat:
        outs = list(_written_out(operator, operands) or ())
        if operator.container and operands and is_container(operands[0].type):
            aliases += range(len(operands))
            writes += [0] if operator.container_writes else []
    else:
        outs = [i for _, names in operator.outs for key in names for i in call.kwargs.get(key, ())]
    return _meaning(effects, (*writes, *outs), (*aliases, *outs))


@lru_cache(maxsize=1024)
def _meaning(effects: Effect, writes: tuple[int, ...], aliases: tuple[int, ...]) -> Meaning:
    return (
        Meaning(effects, writes=writes, aliases=aliases) if effects or writes or aliases else PURE
    )


def _is_off(call: _Call, number: int, name: str) -> bool:
    text = call.constant(number, name)
    return text in _OFF or (text is None and name == "dropout_p")


def _call_arithmetic(name: str, call: _Call) -> Meaning:
    count = 1 if name == "neg" else 2
    if [list(given) for given in call.args[:count]] != [[0], [1]][:count]:
        return PURE
    scaled = name in ("add", "sub", "rsub")
    alpha = call.constant(2, "alpha") if scaled else None
    extras = len(call.args) - count + len(call.kwargs)
    plain = (alpha is None and not extras) or (alpha in _ONE and extras <= 1)
    terms, results = call.node.operands[:count], call.node.op.types
    types = tuple([v.type if v.literal is None else literal_type(v.literal) for v in terms])
    return arithmetic(name, types, results[0], plain) if len(results) == 1 else PURE
