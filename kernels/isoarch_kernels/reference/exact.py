"""The reference meaning of scalar programs, sums and matrix products, in plain numpy.

Only numpy's correctly rounded operations are used: + - * / and sqrt, one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import UINT8, UNSIGNED, Array
from isoarch_kernels.core.plan import PRODUCT_BLOCK, SUM_BLOCK, SUM_LANES
from isoarch_kernels.core.scalar import Program
from isoarch_kernels.core.shapes import ceil_div


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c, rounded once."""
    a, b, c = np.broadcast_arrays(a, b, c)
    if a.dtype == np.float64:
        triples = zip(a.ravel().tolist(), b.ravel().tolist(), c.ravel().tolist(), strict=True)
        return np.array([_fma64(*triple) for triple in triples], np.float64).reshape(a.shape)
    # In float64 the product is exact. Rounding the sum to odd keeps the second rounding right.
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = np.asarray(product + addend)
    moved = total - product
    error = (product - (total - moved)) + (addend - moved)
    nudge = (abs(error) > 0) & (total.view(np.int64) % 2 == 0)
    return np.where(nudge, np.nextafter(total, error * np.inf), total).astype(np.float32)


def _fma64(a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    numerator = p * r * u + t * q * s
    try:
        return numerator / (q * s * u)  # Python rounds a ratio of integers correctly.
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


_OPCODES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
    "least": lambda a, b: np.where(a < b, a, b),
    "most": lambda a, b: np.where(a > b, a, b),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "iadd": np.add,
    "isub": np.subtract,
    "imul": np.multiply,
    "idiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "shlv": np.left_shift,
    "shrv": np.right_shift,
}


def evaluate(
    program: Program, operands: Sequence[Array], fused: Callable[..., Array] = fma
) -> list[Array]:
    values: list[Array] = []
    for opcode, dtype, numbers, literal in program.instructions:
        args = [values[number] for number in numbers]
        if opcode == "load":
            value = operands[literal].view(dtype.host)
        elif opcode == "const":
            value = np.array(literal, UNSIGNED.get(dtype.itemsize, UINT8).host).view(dtype.host)
        elif opcode == "bitcast":
            value = args[0].view(dtype.host)
        elif opcode == "convert":
            value = args[0].astype(dtype.host)
        elif opcode in ("shl", "shr"):
            value = _OPCODES[f"{opcode}v"](args[0], np.array(literal, dtype.host))
        else:
            value = (fused if opcode == "fma" else _OPCODES[opcode])(*args)
        values.append(np.asarray(value))
    return [values[number] for number in program.results]


def reduce_last_axis(x: Array, combine: Callable[[Array, Array], Array], identity: float) -> Array:
    *outer, count = x.shape
    blocks = max(1, ceil_div(count, SUM_BLOCK))
    rounds = ceil_div(min(count, SUM_BLOCK), SUM_LANES)
    padded = np.full((*outer, blocks * rounds * SUM_LANES), identity, x.dtype)
    padded[..., :count] = x
    terms = padded.reshape(*outer, blocks, rounds, SUM_LANES)
    lanes = np.full((*outer, blocks, SUM_LANES), identity, x.dtype)
    for i in range(rounds):
        lanes = combine(lanes, terms[..., i, :])
    while (half := lanes.shape[-1] // 2) > 0:
        lanes = combine(lanes[..., :half], lanes[..., half:])
    totals = lanes[..., 0]
    return totals[..., 0] if blocks == 1 else reduce_last_axis(totals, combine, identity)


def matmul(a: Array, b: Array) -> Array:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    total = np.zeros((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    for k in range(a.shape[-1]):
        total = fma(a[..., :, k, None], b[..., None, k, :], total)
    return total


def blocked(multiply: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    total = multiply(a[..., :PRODUCT_BLOCK], b[..., :PRODUCT_BLOCK, :])
    for k in range(PRODUCT_BLOCK, a.shape[-1], PRODUCT_BLOCK):
        total = total + multiply(a[..., k : k + PRODUCT_BLOCK], b[..., k : k + PRODUCT_BLOCK, :])
    return total
