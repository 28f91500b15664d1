"""What TorchScript's own operations mean. `aten::` is left to the table shared with FX."""

from __future__ import annotations

from dataclasses import replace

from isoarch.ir import ALL, BARRIER, IO, PURE, RANDOM, Meaning, Node
from isoarch.readers.aten import aten_meaning, is_mutable
from isoarch.readers.vocabulary import each

_PURE = """
    If Loop GradOf FusionGroup fusion_group CudaFusionGroup TensorExprGroup TensorExprDynamicGroup
    oneDNNFusionGroup DifferentiableGraph GraphExecutor FallbackGraph StaticSubgraph
    Uninitialized Undefined None NoneGenerator AutogradZero AutogradAllZero AutogradAllNonZero
    AutogradAnyNonZero AnyDefined FusedConcat BroadcastSizes ReductionSizes ChunkSizes NumToTensor
    TensorToNum ImplicitTensorToNum TensorToBool IntToFloat FloatToInt StringToFloat Int Float Bool
    dtype device layout type shape index name itemsize nbytes requires_grad is_cuda is_cpu is_xpu
    is_mps is_meta is_nested is_sparse is_sparse_csr is_quantized is_mkldnn isinstance rangelist
    tolist abs min max EnumName EnumValue CudaFusionGuard TensorExprDynamicGuard
"""
_ALIASING = """
    ListUnpack TupleUnpack TupleIndex TupleSlice DictConstruct DictIndex ConstantChunk
    BroadcastingChunk unchecked_cast unchecked_unwrap_optional TypeCheck RequiresGradCheck profile
    profile_ivalue Guard IfThenElse ReplaceIfUndef SumToSize AutogradAdd data
"""
_PRIM = {
    **dict.fromkeys(_PURE.split(), PURE),
    **dict.fromkeys(_ALIASING.split(), Meaning(aliases=ALL)),
    **dict.fromkeys(["ListConstruct", "TupleConstruct"], Meaning(reads=False, aliases=ALL)),
    **dict.fromkeys(["Print", "RaiseException"], IO),
    "GetAttr": Meaning(aliases=ALL),
    "SetAttr": Meaning(writes=(0,), aliases=ALL),
}
# Operators that PyTorch has since removed.
_FORMER_ATEN = {
    "__round_to_zero_floordiv": PURE,
    **each("tensor_list int_list float_list", PURE, "_construct_empty_"),
}
_ONNX_RANDOM = ("Random", "Dropout", "Bernoulli", "Multinomial")

_MAX_REMEMBERED = 2**14
_remembered: dict[tuple[object, ...], Meaning] = {}


def meaning(node: Node) -> Meaning:
    # All that matters of an operand is its type and, for a constant, its value. Large graphs
    # repeat a few such combinations.
    parts: list[object] = [node.op]
    for value in node.operands:
        maker = value.node
        if maker is None:
            parts.append(value.type if value.literal is None else (value.literal, value.type))
        else:
            parts.append(
                value.type if maker.op.name != "prim::Constant" else (maker.op, value.index)
            )
    key = tuple(parts)
    found = _remembered.get(key)
    if found is None:
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.clear()
        found = _remembered[key] = _meaning(node)
    return found


def _meaning(node: Node) -> Meaning:
    op = node.op
    space, _, name = op.name.rpartition("::")
    if space in ("prim", "") and name == "Constant":
        # Two tensor constants may be one tensor, which the caller may pass in too.
        shared = any(is_mutable(t) and not t.startswith(("int", "float", "bool")) for t in op.types)
        symbol = (op.attr("value") or "").strip("{}")
        return Meaning(reads=False, external=shared, constant=True, symbol=symbol[:40])
    if space in ("prim", "") and name in _PRIM:
        return _PRIM[name]
    if space == "onnx":
        return RANDOM if name.startswith(_ONNX_RANDOM) else Meaning(aliases=ALL)
    if space not in ("aten", ""):
        return BARRIER
    found = _FORMER_ATEN.get(name) or aten_meaning(name, node)
    return replace(found, writes=(0,), aliases=(0,)) if op.attr("inplace") == "1" else found
