"""The kernels of test_products.py under emulation, with NEON, with VSX, and big-endian."""

import pytest

TESTS = """
import numpy as np, pytest
import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply

def values(*shape, special=False):
    x = (np.arange(np.prod(shape)) * 7919 % 1009 - 504).astype("float32") / np.float32(333)
    if special:
        x[[3, 20, 101]] = np.inf, 1e-39, np.nan
    return x.reshape(shape)

def product(a, b):
    return apply("blocked_matmul", a, b)

def attention(q, v, mask):
    settings = {"scale": 0.3, "is_causal": True}
    given = q, q, v, mask
    result = apply("attention", *given, **settings)
    return result, apply("attention_backward", *given, v, **settings)

def convolutions(x, weight):
    windows = x
    for dim in (2, 3):
        windows = apply("windows", windows, dim=dim, size=3, step=dim - 1, dilation=1)
    columns = windows.permute(0, 1, 4, 5, 2, 3).reshape(27, -1)
    rows = weight.reshape(7, 27)
    settings = {"steps": (1, 2), "dilations": (1, 1), "before": (1, 0), "sizes": (7, 43)}
    spread = [apply("spread", x, weight[:3], groups=n, **settings) for n in (1, 3)]
    planes = windows.permute(0, 1, 4, 5, 2, 3).reshape(3, 9, -1)
    others = product(rows[:3, None, :9], planes), product(columns[:5], columns.T)
    return product(rows, columns), product(rows[:1], columns), spread, x[..., ::2] + 1, others

def halves(a, b):
    b = ik.cast(b, "bfloat16")
    layouts = [ik.cast(x, "float32") for x in (b.T, b[:, :21].reshape(-1, 21)[1:])]
    dot = product(a.reshape(-1), a.reshape(-1))
    return dot, [product(rows[:, : x.shape[0]], x) for x in layouts for rows in (a, a[:1])]

def blocks(x, weight):
    centred = x - ik.mean(x, 1, keepdims=True)
    scaled = centred / ik.sum(centred * centred, 1, keepdims=True)
    halved = ik.cast(ik.cast(weight, "float16"), "float32")
    return scaled, ik.relu(product(x[:, :2], weight) + x), product(x[:1, :2], halved)

CASES = {
    blocks: (values(64, 1100, special=True), values(2, 1100) * 1e-4),
    attention: (values(260, 4), values(260, 3) * 1e-38, values(260, 260) > -1),
    convolutions: (values(1, 3, 7, 21, special=True), values(7, 3, 3, 3)),
    halves: (values(7, 270), values(37, 270, special=True)),
}

@pytest.mark.parametrize("function", CASES)
def test_bits(golden, function):
    golden.array(ik.jit(function)(*CASES[function]))
"""


@pytest.mark.slow
def test_other_architectures_give_this_machines_bits(workspace, emulation):
    workspace.write("test_kernels.py", TESTS)
    arches = [f"--arch={name}" for name in ("x86_64", "aarch64", "ppc64le", "s390x")]
    ran = workspace.matrix("--no-goldens", *arches, "--timeout=2000")
    assert ran.code == 0, ran.out
    assert "OK: 16 passed" in ran.out
