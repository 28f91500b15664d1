"""Inputs with the same bits under every numpy and on every machine: no generator and no libm."""

import hashlib
import math

import numpy as np

DTYPES = ("float32", "float64")


def uniform(seed, shape, dtype="float32", limit=2.0):
    """Values in (-limit, limit) that use every bit of the fraction."""
    stream = hashlib.shake_128(repr((seed, shape)).encode()).digest(8 * math.prod(shape))
    integers = np.frombuffer(stream, "<i8") >> 11
    return (integers.astype(np.float64) * (limit / 2**52)).astype(dtype).reshape(shape)


def integers(seed, shape, choices):
    stream = hashlib.shake_128(repr((seed, shape)).encode()).digest(8 * math.prod(shape))
    count = choices.stop - choices.start  # On 32 bits, len() would overflow.
    return (np.frombuffer(stream, "<i8") % count + choices.start).reshape(shape)


def arrays(seed, shapes, dtype="float32", limit=2.0):
    return [uniform((seed, i), shape, dtype, limit) for i, shape in enumerate(shapes)]


def operands(op, sample, dtype):
    """Arrays for one sample in the table of operations."""
    values = arrays(op.name, sample.shapes, dtype)
    if sample.positive:
        values = [np.asarray(abs(x) + x.dtype.type(0.25)) for x in values]
    for i, choices in sample.integers.items():
        values[i] = integers((op.name, i), sample.shapes[i], choices)
    return [np.asarray(x > 0) if i < sample.masks else x for i, x in enumerate(values)]


def specials(dtype):
    """Zeros, subnormals, extremes, infinities, and NaNs of both kinds with payloads."""
    info, unsigned = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    ordinary = (
        np.array([info.tiny, 1, 1 + info.eps, info.max, np.inf], dtype).view(unsigned).tolist()
    )
    infinity, sign = ordinary[-1], 1 << (info.bits - 1)
    bits = [0, 1, ordinary[0] - 1, *ordinary]
    nans = [infinity + 1, sign | (sign - 1)]
    return np.array([*bits, *(b | sign for b in bits), *nans], unsigned).view(dtype)


def edges(dtype):
    """The specials, and the places where exp, log, tanh, sigmoid, silu and casts change course."""
    points = [1e-30, 1e-4, 0.34657, 0.5, 0.70710678, 0.74999994, 0.75, 1.5, 2.5, 9.1, 17.4, 18.1]
    points += [87.4, 88.72283, 88.72284, 95, 103.9, 104.1, 108.5, 2**31 - 128, 2**31, 2**63, 1e20]
    if dtype == "float64":
        points += [19.1, 39.1, 708.5, 709.78, 709.79, 745.1, 745.2, 751, 2**31 - 0.5, 1e-40, 1e300]
    values = np.array(points, np.float64).astype(dtype)
    return np.concatenate([specials(dtype), values, -values])
