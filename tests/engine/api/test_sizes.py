"""Sizes that are bound at the call: few traces, and the answers of a fresh one."""

import json
import math
import random

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.core.sizes import Scope
from isoarch_kernels.runtime import toolchain
from suite import models
from suite.inputs import arrays
from tests.engine.support import assert_same_bits, reference


def layer(tokens, table, positions, w_qkv, scale, shift):
    n = tokens.shape[1]
    x, order = table[tokens] + positions[:n], ik.arange(n)
    mask = ik.where(order[:, None] >= order, 0.0, -1.0)
    return ik.mean(models.attention_block(x, w_qkv, scale, shift, mask)[0], 1)[:, -1]


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
def test_a_new_length_is_neither_traced_nor_compiled(device, monkeypatch):
    weights = arrays("layer", [(11, 8), (100, 8), (8, 24), (8,), (8,)])
    traces = []
    function = ik.jit(lambda *args: traces.append(1) or layer(*args), device)
    function(np.zeros((3, 7), int), *weights)
    monkeypatch.setattr(toolchain.Compiler, "load", None)
    for batch, n in [(3, 2), (2, 8), (4, 4), (3, 33), (2, 100)]:
        tokens = np.arange(batch * n).reshape(batch, n) % 11
        assert_same_bits(function(tokens, *weights), reference(layer, tokens, *weights))
    assert len(traces) == 1


USES_OF_A_SIZE = {
    "branch": lambda x, n: x * 2 if n > 4 else x,
    "isinstance": lambda x, n: x * 2 if isinstance(n, int) else x,
    "lookup": lambda x, n: x * {5: 3.0}.get(n, 1.0) * (n in {6}),
    "loop": lambda x, n: sum(x * i for i in range(n)),
    "math": lambda x, n: x / math.sqrt(n) + n**0.5 + 1 / n + (n & 1),
    "numpy": lambda x, n: x + np.arange(n) * 1.0 + np.ones(x.shape) * n + np.sqrt(n),
    "text": lambda x, n: x + len(f"{n * 2}") + len(str(n * 20)),
    "json": lambda x, n: x + len(json.dumps(n * 2)),
    "arithmetic": lambda x, n: (n * x - n // 2, 7 % n, -n),
    "slices": lambda x, n: [x[n // 2 :], x[:4], x[-3::-2], x[n - 1], x[: n - 4]],
    "chunks": lambda x, n: [ik.cat([c + 1 for c in ik.chunk(x, 3)][::-1]) * x, *ik.chunk(x, 4)],
    "gradient": lambda x, n: ik.grad(lambda x: ik.mean(x[1:, None] * x[:3]))(x),
    "square": lambda x, n: ((x[:, None] * x[:4]).T + 1).reshape(-1, n) * ik.pad(x, n)[n],
}


@pytest.mark.parametrize("use", USES_OF_A_SIZE.values(), ids=USES_OF_A_SIZE)
def test_whatever_a_function_does_with_a_size_it_gets_a_fresh_traces_answer(use):
    def function(x):
        return use(x, x.shape[0])

    jitted = ik.jit(function)
    for n in (4, 7, 5, 6, 3, 12, 4):
        (x,) = arrays("use", [(n,)], "float64")
        assert_same_bits(jitted(x), reference(function, x))


def test_one_function_serves_random_shapes_and_strides():
    def function(a, b):
        c = a @ b.T
        return ik.sum(c, 0), ik.max(c + 1), c.T.reshape(-1), a[::2] - ik.mean(b, 0)

    jitted, rng = ik.jit(function), random.Random(0)
    for _ in range(25):
        m, k, n = (rng.choice([2, 3, 3, 17, 40, 300]) for _ in range(3))
        a, b = arrays("random", [(m, 2 * k), (n, k)])
        a = a[:, :k] if rng.random() < 0.5 else a[:, :k].copy()
        assert_same_bits(jitted(a, b), ik.jit(function, "oracle")(a, b))


def test_shapes_that_stop_fitting_are_still_an_error():
    add = ik.jit(lambda a, b: a + b)
    add(np.ones(3), np.ones(3))
    with pytest.raises(ik.ShapeError, match=r"\(4,\) and \(5,\) do not broadcast"):
        add(np.ones(4), np.ones(5))


def test_a_size_that_changes_only_in_a_later_call_is_still_guarded_and_computed():
    scope = Scope([4, 6])
    a, b = scope.inputs
    area = (a + 1) * b
    assert b * 2 > 10
    scope.is_open = False
    found = [scope.bind(given) for given in ([5, 6], [5, 5], [4, 7], [4, 6])]
    assert [binding and binding(area) for binding in found] == [36, None, 35, 30]
