"""Products that read their operands in place, or never hold all their terms, keep their bits."""

import math
import shutil
from functools import partial

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.codegen import cuda as codegen
from isoarch_kernels.codegen.c import Unit
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.primitives import attention
from isoarch_kernels.runtime import devices, toolchain
from isoarch_kernels.schedule.memory import lay_out
from suite.inputs import arrays
from tests.engine.support import assert_same_bits, blocked_matmul, module_of

SIMULATED = "cuda-simulated"
on_x86 = pytest.mark.skipif(toolchain.least_cpu() not in toolchain.X86, reason="needs x86_64")
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
SETTINGS = {
    "avx2": (("ISOARCH_KERNELS_CPU", "avx2"), on_x86),
    "baseline": (("ISOARCH_KERNELS_CPU", "baseline"), on_x86),
    "clang": (("CC", "clang"), needs_clang),
}


@pytest.fixture(
    params=[
        pytest.param(None, id="default"),
        *(pytest.param(x, id=n, marks=[m, pytest.mark.slow]) for n, (x, m) in SETTINGS.items()),
    ]
)
def each_cpu(request, monkeypatch):
    if request.param:
        monkeypatch.setenv(*request.param)


def check(function, *cases, device="cpu"):
    """The oracle is the reference interpreter, with its products in plain C."""
    ours, oracle = ik.jit(function, device), ik.jit(function, "oracle")
    for args in cases:
        wanted = oracle(*args)
        for threads in (1, 3) if device == "cpu" else (1,):
            ik.set_num_threads(threads)
            assert_same_bits(ours(*args), wanted)


def plan_of(function, *args):
    graph = ik.trace(function, *args, optimize=False)
    return devices.plan(graph, [row_major(x.type.shape) for x in graph.inputs], "cpu")


def changed(x, place, value):
    x = x.copy()
    x[place] = value
    return x


def attend(query, key, value, grad, *mask, is_causal=True):
    given, settings = (query, key, value, *mask), {"scale": 0.3, "is_causal": is_causal}
    return apply("attention", *given, **settings), *apply(
        "attention_backward", *given, grad, **settings
    )


def heads(rows, keys, depth=5, width=3, dtype="float32", count=1):
    shapes = [(rows, depth), (keys, depth), (keys, width), (rows, width)]
    return arrays("heads", [(count, *shape) for shape in shapes], dtype)


@pytest.mark.usefixtures("each_cpu")
def test_attention_in_blocks_has_the_bits_of_its_formula():
    check(attend, heads(270, 300, 20, 67), heads(5, 7, count=4), heads(270, 40), heads(1, 70, 32))
    check(attend, heads(800, 530, count=2))
    check(partial(attend, is_causal=False), heads(7, 2100))


@pytest.mark.usefixtures("each_cpu")
def test_keys_that_attention_skips_still_pass_on_nans_and_the_sign_of_zero():
    q, k, v, g = heads(260, 270)
    # Weights below a half make the least subnormal underflow to -0, and a hidden +0 undoes that.
    tiny = changed(np.full_like(v, -1e-45), (0, slice(260, None)), 1)
    check(
        attend,
        (q, k, tiny, g),
        (q, k, v, changed(np.full_like(g, -1e-45), (0, slice(256)), -0.0)),
        (q * 1e-44, np.abs(k) * 1e-44, v, g),
        (q, k, changed(v, (0, 265, 1), math.inf), g),
        (q, changed(k, (0, 265, 1), math.nan), v, g),
        (changed(q, (0, 3, 1), math.nan), k, v, g),
        (q, k, v, changed(g, (0, 3, 1), math.inf)),
        (q, k, changed(v, (0, 265), 1e30), g * 1e20),
        (q * 50, k * 50, v, g),
    )


@pytest.mark.usefixtures("each_cpu")
def test_masked_attention_has_the_bits_of_its_formula():
    given, (noise,) = heads(260, 70), arrays("mask", [(1, 260, 70)])
    padded = changed(changed(noise > 0, (..., slice(40, None)), False), (0, 2), False)
    added = changed(changed(noise, (0, 3), -math.inf), (0, 4, 69), math.inf)
    # Only the first block of rows sees the last keys, so their gradient's -0 meets a later +0.
    late = changed(np.ones_like(padded), (0, slice(256, None), slice(40, None)), False)
    tiny = changed(np.full_like(given[3], -1e-45), (0, slice(256, None)), 1)
    masks = padded, np.asfortranarray(padded), added
    for is_causal in (False, True):
        cases = [*((*given, mask) for mask in masks), (*given[:3], tiny, late)]
        check(partial(attend, is_causal=is_causal), *cases)


def test_attention_takes_no_workspace_for_its_scores():
    assert lay_out(plan_of(attend, *heads(4096, 4096))).workspace_bytes == 0


def test_a_gpu_attends_to_a_block_of_rows_at_a_time_with_the_same_bits(monkeypatch):
    def gradients(*given):
        return apply("attention_backward", *given, scale=1.0, is_causal=True)

    def workspace(rows):
        graph = ik.trace(gradients, *heads(rows, rows, 64, 64), optimize=False)
        strides = [row_major(x.type.shape) for x in graph.inputs]
        return lay_out(devices.plan(graph, strides, "cuda")).workspace_bytes

    given = heads(260, 33)
    wanted = ik.jit(attend)(*given)
    monkeypatch.setattr(attention, "MOST_SCORES", 0)
    assert_same_bits(ik.jit(attend, SIMULATED)(*given), wanted)
    assert workspace(2048) < 2.3 * workspace(1024)


def correlate(x, weight, grad, step=1, dilation=1):
    """A convolution in groups, and the product that gives its weight's gradient."""
    groups, _, channels, *kernel = weight.shape
    for dim, size in enumerate(kernel, 2):
        x = apply("windows", x, dim=dim, size=size, step=step, dilation=dilation)
    columns = x.permute(0, 1, 4, 5, 2, 3).reshape(
        x.shape[0], groups, channels * math.prod(kernel), -1
    )
    rows = weight.reshape(groups, weight.shape[1], -1)
    grad = grad[..., : columns.shape[-1]]
    return blocked_matmul(rows, columns), rows @ columns, blocked_matmul(grad, columns.mT)


def images(groups, outputs, channels, height, width, kernel=(3, 3), dtype="float32"):
    shapes = [(2, groups * channels, height, width), (groups, outputs, channels, *kernel)]
    return arrays("images", [*shapes, (2, groups, outputs, height * width)], dtype)


@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize("settings", [{}, {"step": 2}, {"step": 3, "dilation": 2}], ids=str)
def test_windows_that_are_read_in_place_give_the_same_product(settings):
    x, *rest = images(3, 1, 1, 9, 40)
    special = changed(changed(x, (0, 0, 4, 39), math.nan), (1, 2, 0, 0), math.inf), *rest
    cases = images(1, 7, 31, 9, 21), images(2, 2, 30, 7, 7), images(2, 1, 1, 50, 60), special
    check(partial(correlate, **settings), *cases, images(1, 1, 1, 5, 6, (2, 2)))


@pytest.mark.usefixtures("each_cpu")
def test_windows_that_are_not_packed_give_the_same_product():
    x, *rest = images(1, 13, 30, 5, 34)
    special = changed(changed(x * 1e-40, (0, 0, 4, 33), math.nan), (1, 2, 0, 0), math.inf), *rest
    check(correlate, special, images(1, 8, 2, 70, 33), images(2, 2, 3, 4, 200))


@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [((3, 3), {"step": 2}), pytest.param((5, 4), {}, marks=pytest.mark.slow)],
    ids=str,
)
def test_lines_of_a_depthwise_convolution_that_share_their_loads_keep_their_bits(kernel, settings):
    x, *rest = images(3, 1, 1, 23, 41, kernel)
    special = changed(changed(x * 1e-40, (0, 0, 22, 40), math.nan), (1, 2, 8, 0), math.inf), *rest
    function = partial(correlate, **settings)
    assert Unit.of(plan_of(function, *special).steps[0]).name == "stencil"
    check(function, special, images(2, 1, 1, 9, 7, kernel), (x * -0.0, *rest))


@pytest.mark.usefixtures("each_cpu")
def test_a_right_operand_that_few_rows_read_in_place_gives_the_same_product():
    sizes = [(1, 7, 64), (8, 20, 128), (17, 33, 192), (32, 16, 64), (33, 16, 64), (15, 530, 128)]
    cases = [arrays("unpacked", [(m, k), (k, n)]) for m, k, n in sizes]
    a, b = cases[-1]
    cases += [
        (np.asfortranarray(a), b[::-1, 3:67]),
        (changed(a * 1e-30, (14, 0), math.inf), changed(b * 1e-15, (0, 127), 0)),
        (changed(-np.abs(a) * 1e-30, (3, 529), math.nan), np.abs(b) * 1e-30),
    ]
    check(lambda a, b: (blocked_matmul(a, b) * 3, a @ b), *cases)


@pytest.mark.usefixtures("each_cpu")
def test_a_few_last_columns_keep_their_bits():
    sizes = [(128, 272, 49), (32, 16, 68), (104, 528, 3), (64, 32, 18), (8, 5, 48)]
    cases = [arrays("thin", [(m, k), (k, n)]) for m, k, n in sizes]
    a, b = cases[0]
    special = changed(a * 1e-30, (127, 0), math.inf), changed(b * 1e-15, (0, 48), 0)
    check(lambda a, b: (blocked_matmul(a, b), a @ b), *cases, special)


def test_windows_are_not_copied_on_any_device():
    given = images(1, 7, 3, 9, 21)
    assert [type(step).__name__ for step in plan_of(correlate, *given).steps] == ["Matmul"] * 3
    assert len(module_of(correlate, given).launches) == 3
    check(correlate, given, images(2, 1, 1, 5, 12), device=SIMULATED)


@pytest.mark.parametrize("limit", [0.0, -0.0, 6.0, -1e-45, math.inf, math.nan])
def test_a_constant_limit_gives_what_a_variable_one_does(limit):
    def limited(x, y):
        return ik.maximum(x, y), ik.minimum(x, y)

    x = np.array([0.0, -0.0, 6, -6, 1e-45, -1e-45, math.inf, -math.inf, math.nan], "float32")
    wanted = ik.jit(limited, "reference")(x, np.full_like(x, limit))
    assert_same_bits(ik.jit(lambda x: limited(x, limit))(x), wanted)


def test_a_value_that_is_only_padded_is_not_copied():
    def function(x, y):
        return ik.pad(ik.cat([x * y, x + y], 1), [(0, 0), (1, 2), (2, 1)], 7), ik.sum(x - y, 0)

    given = arrays("padded", [(3, 4, 5), (5,)])
    plan = plan_of(function, *given)
    assert max(x.size for x in plan.buffers()) == given[0].size
    check(function, given)
    shifted = ik.jit(lambda x: ik.pad(x[1:] * 2, [(1, 0)], 7), donate=[0])(given[1].copy())
    assert_same_bits(shifted, changed(given[1] * 2, 0, 7))


def spread(x, weight, groups, steps, dilations, before, more):
    axes = zip(x.shape[2:], weight.shape[2:], steps, dilations, before, strict=True)
    sizes = [
        (n - 1) * step + (k - 1) * apart + 1 - 2 * cut + more for n, k, step, apart, cut in axes
    ]
    settings = {"steps": steps, "dilations": dilations, "before": before, "groups": groups}
    return apply("spread", x, weight, sizes=sizes, **settings)


@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ([(2, 3, 30, 21), (3, 45, 3, 3)], (1, (1, 1), (1, 1), (1, 1), 0)),
        ([(1, 260, 5, 9), (260, 2, 4, 3)], (1, (2, 3), (1, 2), (1, 0), 1)),
        ([(2, 4, 7, 19), (4, 1, 2, 5)], (4, (3, 1), (1, 2), (0, 2), 2)),
        ([(2, 4, 50), (4, 3, 16)], (2, (20,), (1,), (4,), 0)),
    ],
)
def test_a_transposed_convolution_has_the_bits_of_its_formula(shapes, settings):
    x, weight = arrays("spread", shapes)
    special = changed(x, (0, 0, ..., -1), math.inf), weight * 1e-42
    check(lambda *given: spread(*given, *settings), (x, weight), special)


@pytest.mark.slow
@pytest.mark.usefixtures("each_cpu")
def test_these_kernels_have_the_same_bits_in_float64():
    check(attend, heads(270, 300, 20, 35, "float64"))
    check(partial(correlate, step=2), *(images(2, n, 30, 9, 21, dtype="float64") for n in (1, 7)))
    given = arrays("spread", [(1, 5, 5, 9), (5, 2, 4, 3)], "float64")
    check(lambda *given: spread(*given, 1, (2, 3), (1, 2), (1, 0), 1), given)


@pytest.mark.usefixtures("each_cpu")
def test_a_long_dot_product_adds_its_blocks_in_order():
    cases = [arrays("dot", [(n,), (n,)]) for n in (257, 4096, 200_001, 9001)]
    a, b = cases[-1]
    tiny = -np.abs(a) * 1e-30, np.abs(b) * 1e-30
    check(blocked_matmul, *cases, tiny, (changed(a, -1, math.inf), changed(b, -1, 0)))


def halves(*given):
    return [ik.jit(lambda x: ik.cast(x, "bfloat16"))(x) for x in given]


def of_halves(a, b):
    """In float32, so that no rounding to bfloat16 hides a difference."""
    a, b = ik.cast(a, "float32"), ik.cast(b, "float32")
    return blocked_matmul(a, b), a @ b


def factors(m, k, n):
    """In both layouts, and starting at an odd address."""
    a, b, turned = halves(*arrays("factors", [(m, k), (k, n), (n + 1, k)]))
    return [(a, b), (a, turned[1:].T), (a, turned.ravel()[1 : 1 + n * k].reshape(n, k).T)]


@pytest.mark.usefixtures("each_cpu")
def test_bfloat16_that_is_widened_in_the_product_gives_the_same_bits():
    pytest.importorskip("ml_dtypes")
    sizes = [(1, 590, 133), (3, 301, 70), (13, 530, 75), (7, 259, 9), (5, 2, 3)]
    check(of_halves, *(case for size in sizes for case in factors(*size)))
    a, b = factors(13, 40, 9)[0]
    check(of_halves, (np.asfortranarray(a), b))


@pytest.mark.usefixtures("each_cpu")
def test_every_float16_is_widened_in_the_product_to_the_same_value():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    a, b = (x.astype(np.float16) for x in arrays("float16", [(13, 301), (70, 301)]))
    cases = [
        (a[:1, :1], every[None]),
        (a, b.T * np.float16(1e-4)),
        (a[:1], b.T),
        (a[:2], b.T.copy()),
    ]
    assert plan_of(of_halves, a, b.T).steps[-1].reads[1].dtype.name == "float16"
    check(of_halves, *cases)
    check(lambda a, b: of_halves(a, b)[0], (a[:1, :1], every[None, ::7]), device=SIMULATED)


@on_x86
def test_a_bfloat16_product_has_the_same_bits_without_avx_or_fma(monkeypatch):
    pytest.importorskip("ml_dtypes")
    monkeypatch.setenv("ISOARCH_KERNELS_CPU", "baseline")
    check(lambda a, b: of_halves(a, b)[0], factors(3, 19, 9)[1])


@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize("rows", [1, 13])
def test_bfloat16_products_keep_subnormals_infinities_and_nans(rows):
    pytest.importorskip("ml_dtypes")
    a, b = arrays("specials", [(rows, 64), (70, 64)])
    scales = [(-130, 100), (100, -130), (-64, -64), (-50, -75), (-75, -50), (-45, -45), (62, 64)]
    cases = [(np.ldexp(a, i), np.ldexp(b, j)) for i, j in scales]
    for value in (math.inf, -math.inf, math.nan, -0.0):
        cases += [(changed(a, (-1, 5), value), b), (a, changed(b, (3, slice(4, 6)), value))]
    given = [(x, y.T) for x, y in (halves(*case) for case in cases)]
    check(of_halves, *given, (a, given[-1][1]))


def test_no_device_widens_a_products_right_operand_beforehand():
    pytest.importorskip("ml_dtypes")
    cases = [*factors(1, 300, 9)[:2], *factors(5, 40, 9)[:2]]
    steps = plan_of(of_halves, *cases[0]).steps
    assert [step.reads[-1].dtype.name for step in steps[1:]] == ["bfloat16"] * 2
    check(of_halves, *cases, device=SIMULATED)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_table_is_not_widened_for_the_rows_that_are_taken(dtype):
    pytest.importorskip("ml_dtypes")

    def look_up(table, index):
        return ik.take(ik.cast(table, "float32"), index)

    (table,) = arrays("table", [(500, 21)])
    given = ik.jit(lambda x: ik.cast(x, dtype))(changed(table, 7, math.nan)), np.array([7, 499])
    assert lay_out(plan_of(look_up, *given)).workspace_bytes < table.nbytes / 10
    check(look_up, given)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_a_product_with_one_row_fills_a_gpu(dtype):
    def products(a, b, turned):
        return blocked_matmul(a, b), blocked_matmul(a, turned.T), a @ b

    wide = module_of(products, arrays("row", [(1, 768), (768, 768), (768, 768)], dtype))
    assert min(launch.blocks for launch in wide.launches) >= 0.9 * codegen.ENOUGH_TILES
    a, *rest = arrays("rows", [(2, 2310), (2310, 11), (11, 2310)], dtype)
    check(products, (a, *rest), (a * 1e-30, *(x * 1e-30 for x in rest)), device=SIMULATED)


def test_a_long_product_with_few_results_fills_a_gpu():
    assert module_of(blocked_matmul, arrays("dot", [(1 << 16,)] * 2)).launches[0].blocks > 200
    a, b = arrays("long", [(2, 2, 8200), (8200, 3)])
    tiny = -np.abs(a) * 1e-30, np.abs(b) * 1e-30
    check(blocked_matmul, (a, b), tiny, device=SIMULATED)
