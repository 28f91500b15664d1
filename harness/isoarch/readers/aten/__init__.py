"""What PyTorch's operators mean. The TorchScript and FX readers share this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from isoarch.ir import BARRIER, Meaning, Node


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
    return BARRIER


def is_mutable(type: str) -> bool:
    """`Dialect.mutable` for PyTorch: true of all but numbers, strings and the like."""
    return True
