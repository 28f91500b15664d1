"""What StableHLO's operations mean, and those of the dialects that JAX prints beside it.

`dialects.py` has MLIR's own dialects and Triton's. Any other operation is a barrier.
"""

from __future__ import annotations

from dataclasses import replace

from isoarch.ir import BARRIER, IO, PURE, RANDOM, Meaning, Node
from isoarch.readers.mlir.dialects import dialect_meaning
from isoarch.readers.mlir.tables import ANY_ORDER
from isoarch.readers.xla import arithmetic, calls

_STABLEHLO = """
    abs after_all atan2 batch_norm_grad batch_norm_inference batch_norm_training bitcast_convert
    broadcast broadcast_in_dim case cbrt ceil cholesky clamp complex concatenate convert convolution
    cosine count_leading_zeros create_token dot dot_general dynamic_broadcast_in_dim
    dynamic_conv dynamic_gather dynamic_iota dynamic_pad dynamic_reshape dynamic_slice
    dynamic_update_slice einsum exponential exponential_minus_one fft floor gather
    get_dimension_size get_tuple_element if imag iota is_finite log log_plus_one logistic map not
    optimization_barrier pad partition_id popcnt power real real_dynamic_slice reduce
    reduce_precision reduce_window remainder replica_id reshape reverse rng_bit_generator
    round_nearest_afz round_nearest_even rsqrt scatter select select_and_scatter set_dimension_size
    shift_left shift_right_arithmetic shift_right_logical sign sine slice sort sqrt tan tanh
    torch_index_select transpose triangular_solve tuple unary_einsum uniform_dequantize
    uniform_quantize while
"""
_COMMUNICATING = """
    all_gather all_reduce all_to_all async_done async_start collective_broadcast collective_permute
    cross-replica-sum infeed outfeed recv reduce_scatter send
"""
_CHLO = """
    _asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e broadcast_add broadcast_and
    broadcast_atan2 broadcast_compare broadcast_complex broadcast_divide broadcast_maximum
    broadcast_minimum broadcast_multiply broadcast_next_after broadcast_or broadcast_polygamma
    broadcast_power broadcast_remainder broadcast_select broadcast_shift_left
    broadcast_shift_right_arithmetic broadcast_shift_right_logical broadcast_subtract broadcast_xor
    broadcast_zeta conj constant constant_like cosh digamma erf erf_inv erfc is_inf is_neg_inf
    is_pos_inf lgamma mulhi next_after polygamma ragged_dot scan sinh square tan top_k zeta
"""
_SHARDY = """
    constant data_flow_edge manual_computation mesh named_computation propagation_barrier reshard
    sharding_constraint sharding_group
"""
_OF_STABLEHLO = {
    **dict.fromkeys(_STABLEHLO.split(), PURE),
    **dict.fromkeys(_COMMUNICATING.split(), IO),
    "rng": RANDOM,
}
_OF_OTHERS = {
    **{f"chlo.{name}": PURE for name in _CHLO.split()},
    **{f"sdy.{name}": PURE for name in _SHARDY.split()},
    **dict.fromkeys(("builtin.module", "func.func", calls.UNUSED), PURE),
}
_UNKNOWN = replace(BARRIER, keeps_place=True)
"""In a module, an unknown definition may have a constructor, or be printed where it stands."""
_SHAPE = r"(?:tensor<(?:[\d?*]+x)*)?"
_element = arithmetic.elements(
    exact=rf"{_SHAPE}[su]?i\d", complex=f"{_SHAPE}complex<", real=rf"{_SHAPE}[bt]?f\d"
)


def meaning(node: Node) -> Meaning:
    found = _meaning(node)
    if found is not BARRIER:
        return found
    if node.op.name not in ANY_ORDER:
        return _UNKNOWN
    in_section = any(key == "section" or "section=" in value for key, value in node.op.attrs)
    return _UNKNOWN if in_section else BARRIER


def _meaning(node: Node) -> Meaning:
    op = node.op
    dialect, _, name = op.name.partition(".")
    if op.name in ("func.call", "tt.call", "stablehlo.composite", "mhlo.composite"):
        # A function that is only declared may do anything.
        known = node.blocks and "_" in (op.attr("callee"), op.attr("decomposition"))
        return PURE if known else BARRIER
    if dialect not in ("stablehlo", "mhlo"):
        return _OF_OTHERS.get(op.name) or dialect_meaning(node)
    if rule := arithmetic.RULES.get(name):
        return arithmetic.apply(rule, node, _element)
    if name == "constant":
        return arithmetic.constant(
            (op.attr("value") or "").removeprefix("dense<").removesuffix(">")
        )
    if name == "compare":
        symmetric = (op.attr("comparison_direction") or "").endswith((" EQ>", " NE>"))
        return arithmetic.apply(arithmetic.SYMMETRIC, node, _element) if symmetric else PURE
    if name == "custom_call":
        if any("memref<" in value.type for value in (*node.operands, *node.results)):
            return BARRIER
        return PURE if op.attr("has_side_effect") is None else arithmetic.SIDE_EFFECT
    return _OF_STABLEHLO.get(name, BARRIER)
