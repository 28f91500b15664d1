"""Every sample in the engine's table of operations, as functions that can be traced."""

import numpy as np

import isoarch_kernels as ik
from isoarch_kernels.dispatch import operations
from isoarch_kernels.functional import apply
from isoarch_kernels.ops.base import Kind

from .inputs import edges, operands, specials, uniform

OPS = operations()
FAMILIES = {kind.name.lower(): [op for op in OPS.values() if op.kind is kind] for kind in Kind}


def call(op, sample, *arrays):
    result = apply(op.name, *arrays, **sample.attrs)
    return list(result) if isinstance(result, tuple) else [result]


def output_grad(op, i, shape, dtype):
    return uniform((op.name, "output grad", i), tuple(shape), dtype)


def values_and_grads(op, sample, arrays):
    """The results, then the gradient of each float operand if the results are floats."""
    masks, floats = arrays[: sample.masks], arrays[sample.masks :]
    results, pull_back = ik.vjp(lambda *free: call(op, sample, *masks, *free), *floats)
    if results[0].dtype.kind != "f":
        return results
    seeds = [output_grad(op, i, y.shape, y.dtype.name) for i, y in enumerate(results)]
    return [*results, *pull_back(seeds)]


def family_inputs(family, dtype):
    return {op.name: [operands(op, s, dtype) for s in op.samples] for op in FAMILIES[family]}


def run_family(inputs):
    """For each operation, the values and gradients of all its samples."""
    return {
        name: [
            x
            for sample, arrays in zip(OPS[name].samples, given, strict=True)
            for x in values_and_grads(OPS[name], sample, arrays)
        ]
        for name, given in inputs.items()
    }


def joined(arrays, dtype):
    return np.concatenate([x.ravel() for x in arrays], dtype=dtype)


def edge_inputs(dtype):
    return edges(dtype), specials(dtype)


def at_edges(x, special):
    """Each function at the edge values, and each binary one at every pair of special values."""
    left, right = special[:, None], special[None, :]
    unary = ["exp", "log", "tanh", "sigmoid", "silu", "sqrt", "relu", "abs", "neg"]
    binary = ["add", "sub", "mul", "div", "maximum", "minimum", "lt", "le", "eq", "silu_backward"]
    pairs = ik.cat(
        [side.expand(len(special), len(special))[..., None] for side in (left, right)], 2
    )
    return {
        **{name: apply(name, x) for name in unary},
        **{name: apply(name, left, right) for name in binary},
        **{f"to_{t}": ik.cast(x, t) for t in ("float32", "float64", "int32", "int64", "bool")},
        "fma": ik.fma(left, right, -(left * right)),
        "sum": ik.sum(pairs, 2),
        "max": ik.max(pairs, 2),
        "matmul": left @ right,
    }
