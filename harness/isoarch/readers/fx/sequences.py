"""Finds the untyped values that are tuples or lists, for which `a + b` is not `b + a`."""

from __future__ import annotations

from isoarch.ir import Node, SSAValue
from isoarch.readers.fx.function import HOLE, METHOD, Function
from isoarch.readers.vocabulary import words

SEQUENCE = "tuple"

_MAKERS = words(
    "aminmax broadcast_shapes broadcast_tensors chunk cummax cummin dsplit frexp gradient hsplit "
    "kthvalue list meshgrid mode slogdet sort sorted split split_with_sizes std_mean str svd "
    "tensor_split tolist topk tuple unbind unsafe_chunk unsafe_split var_mean vsplit Size"
)
_WHOLE = frozenset({f"{METHOD}size", f"{METHOD}stride"})
_JOINS = frozenset({"operator.add", "operator.iadd", "operator.mul", "operator.imul"})
_ANNOTATED = ("tuple", "list", "str", "typing", "torch.Size")


def mark_sequences(function: Function) -> None:
    """Give each such value the type `tuple`, in a graph that could add or multiply one."""
    if _JOINS.isdisjoint(function.targets):
        return
    makers = {target for target in function.targets if _makes_sequence(target)}
    watched = makers | _WHOLE | _JOINS | {"builtins.getattr", "operator.getitem"}
    for block in function.block.functions():
        for node in block.nodes:
            op = node.op
            if op.name in watched and op.types == ("",) and (op.name in makers or _passes(node)):
                node.op = op._replace(types=(SEQUENCE,))
                node.results[0].type = SEQUENCE


def is_sequence(value: SSAValue) -> bool:
    if value.literal is not None:
        return value.literal[:1] in "(['\"" and not value.literal.endswith("j)")
    return value.type.startswith(_ANNOTATED)


def _makes_sequence(target: str) -> bool:
    return not target.startswith("torch.ops.") and target.rpartition(".")[2] in _MAKERS


def _passes(node: Node) -> bool:
    name, operands = node.op.name, node.operands
    if name in _JOINS:
        return bool(node.op.attrs) or any(map(is_sequence, operands))
    if name in _WHOLE:
        return len(operands) == 1
    if len(operands) < 2:
        return False
    if name == "builtins.getattr":
        return operands[1].literal == "'shape'"
    index = (node.op.attr("args") or "").removeprefix(f"{HOLE}, ") or operands[1].literal or ""
    return is_sequence(operands[0]) and index.startswith("slice(")
