"""The operations whose meaning follows from their name: MLIR's own, Triton's and torch-mlir's."""

from __future__ import annotations

from dataclasses import replace

from isoarch.ir import ALL, BARRIER, IO, Effect, Meaning
from isoarch.ir.flow import BASIC_BLOCK
from isoarch.readers.vocabulary import each

COMPUTES = Meaning(reads=False)
"""It touches no buffer's elements, even if it is given a buffer."""
TOTAL = replace(COMPUTES, total=True)
"""It can't trap either."""
COMMUTES = replace(TOTAL, terms=(0, 1), commutes=True)
SUM = replace(COMMUTES, associates=True, symbol="+")
PRODUCT = replace(SUM, symbol="*")
_ANY_VIEW = replace(TOTAL, aliases=ALL, external=True)
"""Its results, or what it passes on, may be any storage."""

_TOTAL = {
    "arith": "bitcast extf extsi extui fptosi fptoui index_cast index_castui maxnumf minnumf "
    "maxf minf remf scaling_extf scaling_truncf shli shrsi shrui sitofp truncf trunci uitofp",
    "math": "absf absi acos acosh asin asinh atan atan2 atanh cbrt ceil clampf copysign cos "
    "cosh ctlz ctpop cttz erf erfc exp exp2 expm1 floor fpowi isfinite isinf "
    "isnan isnormal log log10 log1p log2 powf round roundeven rsqrt sin sincos sinh "
    "sqrt tan tanh trunc",
    "tt": "clampf fp_to_fp get_num_programs get_program_id make_range precise_divf precise_sqrt",
}
_COMPUTING = {
    "arith": "ceildivsi ceildivui divsi divui floordivsi remsi remui",
    "math": "ipowi",
    "tensor": "bitcast cast collapse_shape concat dim empty expand_shape extract extract_slice "
    "from_elements gather generate insert insert_slice pack pad rank reshape scatter "
    "splat unpack",
    "linalg": "index",
    "affine": "apply delinearize_index for if linearize_index max min",
    "scf": "execute_region for forall if index_switch parallel reduce while",
    "vector": "bitcast broadcast constant_mask contract create_mask deinterleave extract "
    "extract_strided_slice extractelement flat_transpose from_elements insert "
    "insert_strided_slice insertelement interleave mask matrix_multiply "
    "multi_reduction outerproduct reduction scalable.extract scalable.insert scan "
    "shape_cast shuffle splat step to_elements transpose vscale",
    "tosa": "abs apply_scale argmax arithmetic_right_shift avg_pool2d bitwise_not cast ceil "
    "clamp clz concat cond_if const_shape conv2d conv3d cos depthwise_conv2d erf exp "
    "fft2d floor fully_connected gather greater greater_equal identity int_div intdiv "
    "log logical_left_shift logical_not logical_right_shift matmul max_pool2d negate "
    "pad pow reciprocal reduce_all reduce_any reduce_max reduce_min reduce_prod "
    "reduce_product reduce_sum rescale reshape resize reverse rfft2d rsqrt scatter "
    "select sigmoid sin slice sub table tanh tile transpose transpose_conv2d "
    "while_loop",
    "torch": "derefine prim.If prim.Loop prim.ListConstruct prim.ListUnpack "
    "prim.NumToTensor.Scalar prim.TupleConstruct prim.TupleIndex prim.TupleUnpack "
    "prim.device prim.dtype prim.unchecked_cast prims.convert_element_type "
    "symbolic_int tensor_static_info_cast",
    "tt": "dot dot_scaled func histogram reduce scan",
    "ttg": "fp4_to_fp local_alloc",
    "memref": "alloc alloca alloca_scope global dim rank",
    "ub": "poison",
}
_VIEWS = {
    "memref": "assume_alignment cast collapse_shape expand_shape extract_strided_metadata "
    "memory_space_cast reinterpret_cast subview transpose view",
    "vector": "type_cast",
    "tt": "advance bitcast gather make_tensor_descriptor make_tensor_ptr reshape split trans "
    "unsplat",
    "ttg": "convert_layout memdesc_index memdesc_reinterpret memdesc_reshape "
    "memdesc_subslice memdesc_subview memdesc_trans",
}
_TABLES: list[tuple[Meaning, dict[str, str]]] = [
    (TOTAL, _TOTAL),
    (COMPUTES, _COMPUTING),
    # These only write a tensor that their own loop returns.
    (COMPUTES, {"scf": "forall.in_parallel", "tensor": "parallel_insert_slice"}),
    (replace(COMPUTES, aliases=(0,)), _VIEWS),
    (replace(COMPUTES, aliases=(0, 1)), {"tt": "cat join"}),
    (replace(TOTAL, aliases=(0,)), {"tt": "addptr broadcast expand_dims splat"}),
    (replace(TOTAL, aliases=(1, 2)), {"arith": "select"}),
    (_ANY_VIEW, {"memref": "extract_aligned_pointer_as_index get_global", "func": "return"}),
    (_ANY_VIEW, {"tt": "int_to_ptr ptr_to_int", "cf": "br cond_br switch"}),
    (replace(IO, reads=False), {"tt": "print", "vector": "print"}),
    (Meaning(Effect.IO | Effect.CHECKS, reads=False), {"cf": "assert", "tt": "assert"}),
    (COMMUTES, {"arith": "andi ori xori maximumf maxsi maxui minimumf minsi minui"}),
    (COMMUTES, {"arith": "addui_extended mulsi_extended mului_extended"}),
    (COMMUTES, {"math": "fma", "vector": "fma", "tt": "mulhiui"}),
    (SUM, {"arith": "addf addi"}),
    (PRODUCT, {"arith": "mulf muli"}),
    (replace(TOTAL, terms=(0, 1), symbol="-"), {"arith": "subf subi"}),
    (replace(TOTAL, terms=(0, 1), symbol="/"), {"arith": "divf"}),
    (replace(TOTAL, terms=(0,), symbol="-"), {"arith": "negf"}),
    (replace(COMPUTES, writes=(0,)), {"memref": "dealloc", "tt": "descriptor_store store"}),
    (replace(COMPUTES, writes=(0,)), {"ttg": "local_dealloc"}),
    (replace(COMPUTES, writes=(0,)), {"vector": "compressstore maskedstore scatter"}),
    (replace(COMPUTES, writes=(1,)), {"memref": "store", "ttg": "local_store"}),
    (replace(COMPUTES, writes=(1,)), {"affine": "store", "vector": "store"}),
    (Meaning(writes=(1,)), {"memref": "copy"}),
    # Other threads see where an atomic stands among all accesses.
    (BARRIER, {"memref": "atomic_rmw", "tt": "atomic_cas atomic_rmw"}),
    (replace(COMPUTES, constant=True), {"arith": "constant", "tosa": "const"}),
    (replace(COMPUTES, constant=True), {"torch.constant": "bool device float int none number str"}),
    (replace(COMPUTES, constant=True), {"torch": "vtensor.literal"}),
]


def _named(**table: str) -> frozenset[str]:
    return frozenset(f"{key}.{name}" for key, names in table.items() for name in names.split())


LOADS = _named(
    memref="load",
    affine="load",
    vector="expandload gather load maskedload transfer_read",
    tt="descriptor_load load",
    ttg="local_load",
)
YIELDS = _named(
    **each("affine linalg tensor tosa vector", "yield"),
    memref="alloca_scope.return",
    scf="condition reduce.return yield",
    torch="prim.If.yield prim.Loop.condition",
    tt="reduce.return return scan.return",
)
"""Terminators whose operands are their region's results."""
ANY_ORDER = _named(
    **each("func tt util vm", "func"),
    **each("gpu spirv", "func module"),
    **each("memref ml_program", "global"),
    builtin="module",
    hw="generator.schema hierpath module module.extern module.generated",
    llvm="comdat func mlir.alias mlir.global",
    sdy="mesh",
)
"""Definitions whose order in a module means nothing, unless they name a section."""
TRACKED = _named(
    affine="for if",
    memref="alloc alloca alloca_scope dim global rank",
    scf="execute_region for forall if index_switch parallel while",
    tensor="dim rank",
    tt="func",
    ttg="local_alloc",
)
"""They compute, and it is known where an address that they are given goes."""
MEANINGS = {
    **dict.fromkeys([*YIELDS, BASIC_BLOCK], _ANY_VIEW),
    **{name: found for found, table in _TABLES for name in _named(**table)},
}
