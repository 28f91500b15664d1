"""Every sample in the engine's table of operations, as functions that can be traced."""

import numpy as np

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.core.nodes import Kind
from isoarch_kernels.primitives.dispatch import primitives

from .inputs import edges, operands, specials, uniform

OPS = {name: op for name, op in primitives().items() if op.kind is not Kind.SHORTCUT}
KINDS = [kind for kind in Kind if kind not in (Kind.ROUTINE, Kind.SHORTCUT)]
FAMILIES = {kind.name.lower(): [op for op in OPS.values() if op.kind is kind] for kind in KINDS}


def call(op, sample, *arrays):
    result = apply(op.name, *arrays, **sample.attrs)
    return list(result) if isinstance(result, tuple) else [result]


def output_grad(op, i, shape, dtype):
    return uniform((op.name, "output grad", i), tuple(shape), dtype)


def with_floats(arrays, floats):
    """The operands, with others in place of those that are floats."""
    unused = iter(floats)
    return [next(unused) if x.dtype.kind == "f" else x for x in arrays]


def values_and_grads(op, sample, arrays):
    """The results, then the gradient of each float operand if the results are floats."""
    floats = [x for x in arrays if x.dtype.kind == "f"]
    results, pull_back = ik.vjp(lambda *free: call(op, sample, *with_floats(arrays, free)), *floats)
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
    return np.concatenate(
        [x.ravel() for x in arrays], dtype=arrays[0].dtype if arrays[0].dtype == "int64" else dtype
    )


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


def special_inputs(dtype):
    # Where sin and cos skip more of 2/π, and the floats that lie nearest to a multiple of π/2.
    far = [0.78, 1.5707964, 3.9, 5.9, 2.0**54, 2.0**106, 16367173 * 2.0**72]
    far += [6381956970095103 * 2.0**797, 2.0**1000] if dtype == "float64" else []
    return np.concatenate([edges(dtype), np.array(far).astype(dtype)]), specials(dtype)


def special_at_edges(x, special):
    powers = ik.cat([special, np.array([2, -3, 0.5, 1e-3, 150.5]).astype(x.dtype)])
    return {
        **{name: apply(name, x) for name in ["erf", "sin", "cos", "floor", "round"]},
        "pow": ik.pow(powers[:, None], powers),
        "argsort": ik.argsort(x),
        "argmax": ik.argmax(ik.maximum(special[:, None], special[:-2]), 1),
        "cumsum": ik.cumsum(special[::-1][2:]),
        **{f"to_{t}": ik.cast(x, t) for t in ("int8", "uint8", "int16")},
    }


INTEGERS = ("int64", "int32", "int16", "int8", "uint8")


def integer_inputs(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, info.max - 1, info.max]
    return [np.array([*values, *(~n for n in values)]).astype(dtype)]


def integer_arithmetic(x):
    """Each operation, at every pair of edge values."""
    a, b = x[:, None], x
    pairs = [a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, a << b, a >> b]
    pairs += [ik.maximum(a, b), ik.minimum(a, b), ik.where(a < b, -a, ~b) + (a == b) + abs(a)]
    totals = [ik.sum(a * b, 1), ik.cumsum(x), ik.max(a - b, 0).astype("int64"), ik.argsort(x)]
    return ik.cat(pairs), ik.cat(totals)


HALVES = ("float16", "bfloat16")


def half_inputs():
    # Ties, the least and greatest values, and float64s that rounding twice would get wrong.
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-8, 2.0**-25, 2.0**-134]
    near = [x * (1 + e) for x in [*ties, 65520.0, 2.0**128 - 2.0**119] for e in (0, 1e-12, -1e-12)]
    return np.concatenate([specials("float64"), near]), uniform("half", (5, 37), "float64")


def half_arithmetic(edge, x, dtype):
    """Values and a gradient, as float32, since a target may have no bfloat16 for numpy."""
    edge, x = ik.cast(edge, dtype), ik.cast(x, dtype)

    def network(x):
        return ik.mean(ik.softmax(ik.layer_norm(ik.silu(x * 3 + 0.1) @ x.T)) * x[:, ::8])

    results = [edge, edge * edge - edge, ik.exp(x) / x, ik.cumsum(x, 1), ik.sum(x, 0), x[[4, 0]]]
    return ik.cat([y.reshape(-1) for y in (*results, ik.grad(network)(x))]).astype("float32")
