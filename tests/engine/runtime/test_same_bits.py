"""However a function is run, it gives the reference interpreter's bits."""

import functools
import random
import shutil

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.runtime import cpu, devices, toolchain
from isoarch_kernels.schedule.running_sums import fuse_column_sums
from suite import models
from suite.inputs import DTYPES, arrays, edges
from tests.engine.support import PROGRAMS, assert_matches_reference, assert_same_bits, reference
from tests.engine.support.random_programs import random_program

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
on_x86 = pytest.mark.skipif(toolchain.least_cpu() not in toolchain.X86, reason="needs x86_64")


@functools.cache
def expected(name):
    function, args = PROGRAMS[name]
    return reference(function, *args)


def assert_program_matches(name, *options, **keywords):
    function, args = PROGRAMS[name]
    assert_same_bits(ik.jit(function, *options, **keywords)(*args), expected(name))


# test_cuda.py runs the same programs on the simulator, against their goldens.
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda-simulated", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_fused_runs_match_the_reference(name, device):
    assert_program_matches(name, device)


@pytest.mark.parametrize(
    "name", ["edges-float32", "edges-float64", "bfloat16", *models.MODELS, "nested"]
)
def test_unfused_runs_match_the_reference(name):
    assert_program_matches(name, fuse=False)


@pytest.mark.parametrize("name", ["edges-float32", "edges-float64", "contraction-float64", "lstm"])
def test_the_oracle_matches_the_reference(name):
    assert_program_matches(name, "oracle")


@each_dtype
def test_the_composite_formula_stands_in_for_a_missing_kernel(dtype, monkeypatch):
    x = np.concatenate([*arrays("x", [(500,)], dtype, limit=20.0), edges(dtype)])
    (grad,) = arrays("grad", [x.shape], dtype)
    with_kernel = ik.jit(ik.silu_backward)(grad, x)
    kept = [r for r in dispatch.registrations() if (r.op, r.key) != ("silu_backward", "cpu")]
    monkeypatch.setattr(dispatch, "default_table", lambda: dispatch.build_table(kept))
    assert "silu_backward" not in str(ik.trace(ik.silu_backward, grad, x))
    assert_same_bits(ik.jit(ik.silu_backward)(grad, x), with_kernel)
    assert_same_bits(reference(ik.silu_backward, grad, x), with_kernel)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_and_their_gradients_match_the_reference(seed):
    function, inputs = random_program(seed)
    assert_matches_reference(function, *inputs, device="cuda-simulated" if seed % 4 == 0 else "cpu")


def test_a_chain_longer_than_one_kernel_matches_the_reference():
    def chain(x):
        while x.shape[0] > 1:
            a, b = ik.chunk(x, 2)
            for _ in range(12):
                a = a * 0.5 + b
            x = a
        for _ in range(120):
            x = x * x - 0.25
        return x

    assert_matches_reference(chain, *arrays("chain", [(8, 3)], limit=0.01))


def contractions(a, b, x):
    return (
        a @ b,
        apply("blocked_matmul", a, b),
        ik.sum(x, 0),
        ik.sum(x, 1),
        ik.sum(x),
        ik.max(x, 0),
        ik.max(x, 1),
    )


def layouts(x):
    spaced = np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3]
    return x, np.asfortranarray(x), spaced, x[::-1, ::-1].copy()[::-1, ::-1]


def assert_contractions_match(dtype, m, k, n, rows, columns):
    inputs = arrays("contractions", [(m, k), (k, n), (rows, columns)], dtype)
    wanted = reference(contractions, *inputs)
    function = ik.jit(contractions)
    for threads, given in enumerate(zip(*map(layouts, inputs), strict=True), 1):
        ik.set_num_threads(threads)
        assert_same_bits(function(*given), wanted)


@pytest.mark.parametrize(
    "sizes",
    [
        ("float32", 107, 530, 83, 2100, 37),
        ("float32", 5, 1100, 300, 37, 2100),
        ("float32", 59, 3, 1, 1, 1),
        ("float32", 1, 523, 4200, 1, 1),
        ("float32", 3, 300, 1500, 1, 1),
        ("float64", 1, 259, 70, 1, 1),
        ("float64", 50, 13, 35, 1025, 19),
        ("float64", 2, 530, 67, 33, 1100),
    ],
)
def test_strides_and_threads_change_no_sum_or_product(sizes):
    assert_contractions_match(*sizes)


def test_random_sizes_of_sums_and_products_match_the_reference():
    rng = random.Random(0)
    for _ in range(25):
        assert_contractions_match("float32", *(rng.randint(1, 70) for _ in range(5)))


@pytest.mark.parametrize(("rows", "width"), [(128, 300), (1055, 37), (2048 + 75, 19)])
def test_column_sums_fused_into_a_loop_match_the_reference(rows, width):
    def sums(x, y):
        kept, joined = x * y, ik.cat([x + y, x - y], 1)
        return (
            kept,
            ik.sum(kept, 0),
            ik.sum(joined, 0),
            ik.mean(joined * joined, 0),
            ik.max(kept, 0),
        )

    inputs = arrays("columns", [(rows, width), (width,)], "float64")
    graph = ik.trace(sums, *inputs, optimize=False)
    plan = devices.plan(graph, [(width, 1), (1,)], "cpu")
    sizes = [buffer.size for buffer in fuse_column_sums(plan).buffers()]
    assert max(sizes) < rows * width < max(buffer.size for buffer in plan.buffers())
    for threads in (1, 3):
        ik.set_num_threads(threads)
        assert_matches_reference(sums, *inputs)


@pytest.mark.parametrize("shape", [(256, 40), (2, 301, 33)])
def test_a_large_transposed_operand_matches_the_reference(shape):
    ik.set_num_threads(3)
    assert_matches_reference(lambda x: x.mT - x.reshape_as(x.mT), *arrays("turned", [shape]))


def test_reshapes_split_no_loop_and_copy_no_operand_of_a_product():
    def function(x, w, bias, keys):
        y = (x.reshape(-1, 8) @ w + bias).reshape(2, 3, 4, 8)
        y = y * ik.exp(y)
        return y.reshape(6, 4, 8) @ keys.permute(0, 2, 3, 1).reshape(6, 8, 5)

    inputs = arrays("reshapes", [(2, 12, 8), (8, 8), (8,), (2, 5, 3, 8)])
    graph = ik.trace(function, *inputs, optimize=False)
    plan = devices.plan(graph, [row_major(x.shape) for x in inputs], "cpu")
    assert [type(step).__name__ for step in plan.steps] == ["Matmul", "Map", "Matmul"]
    assert_matches_reference(function, *inputs)


def test_a_sum_of_three_levels_of_blocks_matches_the_reference():
    assert_matches_reference(ik.sum, *arrays("levels", [(1024 * 1024 + 7,)]))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_row_has_the_same_bits_in_any_batch_on_any_threads(threads):
    shapes = [(150, 70), (150, 301), (150, 301), (1204, 70), (1204, 301), (1204,), (1204,)]
    x, hx, cx, *weights = arrays("batch", shapes, limit=0.5)
    cell = ik.jit(lambda *args: [ik.softmax(y) for y in models.lstm_cell(*args)])
    ik.set_num_threads(1)
    rows = [cell(x[i : i + 1], hx[i : i + 1], cx[i : i + 1], *weights) for i in range(150)]
    ik.set_num_threads(threads)
    joined = [np.concatenate(side) for side in zip(*rows, strict=True)]
    assert_same_bits(cell(x, hx, cx, *weights), joined)


def assert_kernels_match(dtype):
    assert_program_matches(f"edges-{dtype}")
    assert_contractions_match(dtype, 13, 37, 70, 1030, 70)
    assert_contractions_match(dtype, 1, 267, 70, 2, 2)


@on_x86
@each_dtype
def test_baseline_x86_matches_the_reference(dtype, monkeypatch):
    monkeypatch.setenv("ISOARCH_KERNELS_CPU", "baseline")
    assert cpu.current_cpu().name == "baseline"
    assert_kernels_match(dtype)


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
@each_dtype
def test_clang_matches_the_reference_even_when_asked_for_fast_math(dtype, monkeypatch):
    monkeypatch.setenv("CC", "clang -ffast-math")
    assert_kernels_match(dtype)


@on_x86
def test_the_tiling_for_avx512_matches_the_reference_on_any_x86(monkeypatch):
    wide = toolchain.Cpu("wide", 64, 1, toolchain.least_cpu().flags)
    monkeypatch.setattr(cpu, "current_cpu", lambda: wide)
    assert_matches_reference(lambda x: ik.tanh(x) * x, edges("float32"))
    assert_contractions_match("float32", 13, 37, 70, 1030, 70)
    assert_contractions_match("float32", 1, 267, 70, 2, 2)


@on_x86
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_the_kernels_compile_for_avx512(dtype, monkeypatch):
    # Loading runs no vector instruction, so this needs no such processor.
    monkeypatch.setattr(cpu, "current_cpu", lambda: toolchain.X86[-1])
    for name in (
        f"edges-{dtype}",
        f"indexing-{dtype}",
        "float16" if dtype == "float32" else "int8",
    ):
        function, args = PROGRAMS[name]
        graph = ik.trace(function, *args, optimize=False)
        strides = [row_major(value.type.shape) for value in graph.inputs]
        assert devices.load(devices.plan(graph, strides, "cpu"), "cpu", single=False).plan.steps
