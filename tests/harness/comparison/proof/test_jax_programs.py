"""`commuted` or milder implies equal bits: seeded programs, run by JAX operation by operation."""

import random
from collections import Counter

import numpy as np
import pytest

import isoarch

jax = pytest.importorskip("jax")
lax = jax.lax

COMMON = [lax.add, lax.add, lax.mul, lax.mul, lax.sub]
OPERATIONS = {
    "float32": [*COMMON, lax.max, lax.min, lax.div],
    "complex64": COMMON,
    "int32": [*COMMON, lax.max, lax.min, lax.bitwise_xor, lax.bitwise_and],
}
DUMPS = {
    "jaxpr": lambda traced: str(traced.jaxpr),
    "mlir": lambda traced: traced.lower().as_text(),
    "hlo": lambda traced: traced.lower().as_text("hlo"),
}


def arguments(dtype):
    """Three arrays that round differently in any other grouping, and hold both zeros."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3, 64, 2)) * 10.0 ** rng.integers(-2, 4, (3, 64, 2))
    values[:, :16] = rng.choice([0.0, -0.0], (3, 16, 2))
    return list((values.view(complex) if dtype == "complex64" else values)[..., 0].astype(dtype))


def generate(rng, dtype):
    """Steps as {result: (operation, operand, operand)}, in the order in which they run."""
    return {
        result: (rng.choice(OPERATIONS[dtype]), result - 1 if rng.random() < 0.6 else 0, other)
        for result in range(3, 9)
        for other in [rng.randrange(result)]
    }


def mutate(rng, steps):
    steps = dict(steps)
    result = rng.choice(list(steps))
    operation, a, b = steps[result]
    choice = rng.random()
    if choice < 0.6:
        steps[result] = operation, b, a
    elif choice < 0.8 and a in steps and b < a:
        inner, c, d = steps[a]
        steps[a], steps[result] = (inner, c, b), (operation, a, d)
    shuffled = {}
    while steps:
        ready = [key for key, (_, a, b) in steps.items() if a not in steps and b not in steps]
        key = rng.choice(ready)
        shuffled[key] = steps.pop(key)
    return shuffled


def function(steps):
    def run(*inputs):
        values = dict(enumerate(inputs))
        for result, (operation, a, b) in steps.items():
            values[result] = operation(values[a], values[b])
        return values[6], values[8]

    return run


def bits(steps, inputs):
    """Each result's bytes, with all NaNs made one."""
    parts = [np.asarray(x) for x in function(steps)(*inputs)]
    parts = [x.view(np.float32) if x.dtype == np.complex64 else x for x in parts]
    return [np.where(x != x, np.nan, x).tobytes() for x in parts]


@pytest.mark.parametrize("dtype", OPERATIONS)
def test_commuted_or_milder_implies_equal_bits(dtype):
    rng = random.Random(dtype)
    inputs = arguments(dtype)
    seen = Counter()
    for _ in range(40):
        first = generate(rng, dtype)
        pair = first, mutate(rng, first)
        equal = bits(pair[0], inputs) == bits(pair[1], inputs)
        traced = [jax.jit(function(steps)).trace(*inputs) for steps in pair]
        for format, dump in DUMPS.items():
            verdict = isoarch.compare(*map(dump, traced)).verdict
            assert equal or not verdict.within(isoarch.Verdict.COMMUTED), (format, pair)
            seen[format, str(verdict)] += 1
        seen["unequal"] += not equal
    assert seen["unequal"] >= 3
    assert all(seen[format, "commuted"] >= 3 for format in DUMPS)
    assert seen["jaxpr", "reordered"] >= 1
