"""What HLO's opcodes mean. One that is not listed is a barrier."""

from __future__ import annotations

from isoarch.ir import BARRIER, CONSTANT, IO, PURE, RANDOM, Meaning, Node
from isoarch.readers.xla import arithmetic, calls

_PURE = """
    abs acos acosh add-dependency after-all asin asinh atan2 atanh batch-norm-grad
    batch-norm-inference batch-norm-training bitcast bitcast-convert broadcast call cbrt ceil
    cholesky clamp complex concatenate conditional convert convolution copy copy-done copy-start
    cosh cosine count-leading-zeros domain dot dynamic-reshape dynamic-slice dynamic-update-slice
    erf exponential exponential-minus-one fft floor fusion gather get-dimension-size
    get-tuple-element imag iota is-finite log log-plus-one logistic map mulhi not opt-barrier pad
    partition-id popcnt power ragged-dot real reduce reduce-precision reduce-window remainder
    replica-id reshape reverse rng-bit-generator round-nearest-afz round-nearest-even rsqrt
    scaled-dot scan scatter select select-and-scatter set-dimension-size shift-left
    shift-right-arithmetic shift-right-logical sign sine sinh slice sort sqrt stochastic-convert
    tan tanh topk transpose triangular-solve tuple while
"""
_COMMUNICATING = """
    all-gather all-reduce all-to-all async collective-broadcast collective-permute infeed outfeed
    ragged-all-to-all recv reduce-scatter send
"""
_PHASES = ("", "-start", "-update", "-done")
_MEANINGS = {
    **dict.fromkeys((*_PURE.split(), calls.UNUSED), PURE),
    **{name + phase: IO for name in _COMMUNICATING.split() for phase in _PHASES},
    "rng": RANDOM,
    "rng-get-and-update-state": RANDOM,
    "parameter": CONSTANT,
}
_element = arithmetic.elements(exact=r"pred|[su]\d", complex=r"c\d", real=r"b?f\d")


def meaning(node: Node) -> Meaning:
    op = node.op
    if rule := arithmetic.RULES.get(op.name):
        return arithmetic.apply(rule, node, _element)
    if op.name == "constant":
        return arithmetic.constant(op.attr("value") or "")
    if op.name == "compare":
        symmetric = op.attr("direction") in ("EQ", "NE")
        return arithmetic.apply(arithmetic.SYMMETRIC, node, _element) if symmetric else PURE
    if op.name == "custom-call":
        # A buffer, unlike an array, is written in place.
        if any("b(" in value.type for value in (*node.operands, *node.results)):
            return BARRIER
        effect = op.attr("custom_call_has_side_effect")
        return PURE if effect in (None, "false") else arithmetic.SIDE_EFFECT
    return _MEANINGS.get(op.name, BARRIER)
