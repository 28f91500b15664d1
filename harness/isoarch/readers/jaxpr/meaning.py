"""What JAX's primitives mean. One that is not listed is a barrier."""

from __future__ import annotations

from isoarch.ir import ALL, BARRIER, CONSTANT, IO, PURE, RANDOM, Meaning, Node
from isoarch.readers.xla import arithmetic, calls

_RULES = {
    "add": arithmetic.SUM,
    "add_any": arithmetic.SUM,
    "mul": arithmetic.PRODUCT,
    "sub": arithmetic.DIFFERENCE,
    "div": arithmetic.QUOTIENT,
    "neg": arithmetic.NEGATION,
    **dict.fromkeys(("max", "min"), arithmetic.EXTREMUM),
    **dict.fromkeys(("and", "or", "xor", "eq", "ne"), arithmetic.SYMMETRIC),
}

_ELEMENTWISE = """
    abs acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e bitcast_convert_type cbrt ceil
    clamp clz complex conj convert_element_type copy cos cosh digamma eq_to erf erf_inv erfc exp
    exp2 expm1 floor from_edtype ge gt igamma igamma_grad_a igammac imag integer_pow is_finite le
    le_to lgamma log log1p logistic lt lt_to mulhi nextafter not polygamma population_count pow real
    reciprocal reduce_precision regularized_incomplete_beta rem round rsqrt select select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt square stop_gradient
    tan tanh tie_in to_edtype zeros_like zeta
"""
_ARRAYS = """
    approx_top_k argmax argmin broadcast broadcast_in_dim broadcast_to concatenate
    conv_general_dilated cumlogsumexp cummax cummin cumprod cumsum dim_as_value dimension_size
    dot_general dynamic_slice dynamic_update_slice empty empty2 fft gather iota pad
    ragged_dot_general reduce reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum
    reduce_window reduce_window_max reduce_window_min reduce_window_sum reduce_xor reshape rev
    scaled_dot scatter scatter-add scatter-max scatter-min scatter-mul scatter-sub scatter_add
    select_and_gather_add select_and_scatter select_and_scatter_add slice sort split squeeze stack
    tile top_k transpose unstack
"""
_LINEAR_ALGEBRA = """
    cholesky cholesky_update eig eigh geqp3 geqrf hessenberg householder_product lu
    lu_pivots_to_permutation ormqr qr schur svd symmetric_product triangular_solve tridiagonal
    tridiagonal_solve
"""
# The generator's state is an operand, so these draw the same numbers in any order.
_KEYED = """
    iota_2x32_shape philox2x32 philox4x32 random_bits random_clone random_fold_in random_gamma
    random_seed random_split random_unwrap random_wrap rng_bit_generator threefry2x32 threefry4x32
"""
_PLUMBING = """
    after_all axis_index create_token device_put layout_constraint name num_programs
    optimization_barrier platform_index program_id pure_callback pvary reshard sharding_constraint
"""
_CALLS = """
    call checkpoint closed_call composite cond core_call custom_jvp_call custom_jvp_call_jaxpr
    custom_linear_solve custom_vjp_call custom_vjp_call_jaxpr custom_vmap_call jit linear_call
    named_call pallas_call pjit remat2 remat_call run_state scan shard_map while xla_call xla_pmap
    xmap
"""
_COMMUNICATING = """
    all_gather all_gather_invariant all_to_all check debug_callback debug_print infeed
    inspect_sharding outfeed pbroadcast pmax pmin ppermute precv psend psum psum2 psum_invariant
    ragged_all_to_all reduce_scatter shape_assertion
"""

_MEANINGS = {
    **dict.fromkeys((_ELEMENTWISE + _ARRAYS + _LINEAR_ALGEBRA + _KEYED + _PLUMBING).split(), PURE),
    **dict.fromkeys(_COMMUNICATING.split(), IO),
    "io_callback": arithmetic.SIDE_EFFECT,
    "rng_uniform": RANDOM,
    "constant": CONSTANT,
    "structure": CONSTANT,
    "new_ref": PURE,
    "mutable_array": PURE,
}
_WITH_BODY = frozenset((*_CALLS.split(), calls.UNUSED))
_WRITE = Meaning(writes=(0,))
_ON_REFS = {"get": PURE, **dict.fromkeys(("swap", "addupdate", "freeze", "free_ref"), _WRITE)}
_PASSES_REFS = Meaning(writes=ALL, aliases=ALL)
_element = arithmetic.elements(
    exact=r"bool|u?int\d|[iu]\d", complex=r"c\d|complex", real=r"b?f(?:loat)?\d"
)


def is_ref(type: str) -> bool:
    return "Ref" in type


def meaning(node: Node) -> Meaning:
    name = node.op.name
    if rule := _RULES.get(name):
        return arithmetic.apply(rule, node, _element) if not _has_complex_literal(node) else PURE
    if name in _ON_REFS:
        # Without printed types, nothing says which values share storage.
        return _ON_REFS[name] if node.operands and is_ref(node.operands[0].type) else BARRIER
    if name in _WITH_BODY:
        found = PURE if node.blocks else BARRIER
    elif name == "ffi_call":
        found = PURE if node.op.attr("has_side_effect") == "False" else BARRIER
    else:
        found = _MEANINGS.get(name, BARRIER)
    if found is not BARRIER and any(is_ref(value.type) for value in node.operands):
        return _PASSES_REFS if found is PURE else BARRIER
    return found


def _has_complex_literal(node: Node) -> bool:
    """Whether an equation without printed types shows that it is complex all the same."""
    return node.op.types == ("",) and any("j" in (v.literal or "") for v in node.operands)
