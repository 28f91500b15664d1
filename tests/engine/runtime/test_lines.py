"""Sorts, scans, scatters and integer reductions give numpy's results on every back end."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.codegen.cuda import THREADS
from isoarch_kernels.primitives import lines
from isoarch_kernels.primitives.indexing import LONG_LINE
from suite.inputs import edges, operands
from tests.engine.support import assert_matches_reference, module_of

each_device = pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def keys(count):
    """A line of each kind: ties, every width of key, and both orders."""
    rng = np.random.default_rng(count)
    lines = [rng.integers(-limit, limit, count) for limit in (2, 1 << 31, MOST)]
    lines += [rng.choice([LEAST, MOST, 0, -1, 1 << 60], count), np.zeros(count, np.int64)]
    # Keys that tie in their first digits, and then again in their next.
    lines.append(sum(rng.integers(0, 2, count) << shift for shift in (62, 33, 2, 1, 0)))
    return np.stack([*lines, np.arange(count) << 16, -np.arange(count)])


@each_device
@pytest.mark.parametrize("count", [1, 2, 3, 24, 25, 64, 300])
def test_a_sort_and_its_first_positions_are_stable(device, count):
    x = keys(count)
    wanted = x.argsort(1, kind="stable")
    for first in (None, 0, 1, (count + 6) // 7, count):
        rows, columns = ik.jit(
            lambda x, y, first=first: [
                apply("argsort", x, dim=1, first=first),
                apply("argsort", y, dim=0, first=first),
            ],
            device,
        )(x, x.T.copy())
        np.testing.assert_array_equal(rows, wanted[:, :first])
        np.testing.assert_array_equal(columns.T, wanted[:, :first])


@each_device
def test_one_traced_sort_serves_other_lengths(device):
    function = ik.jit(ik.argsort, device)
    for count in (40, 33, 64, 65, 7):
        np.testing.assert_array_equal(function(keys(count)), keys(count).argsort(kind="stable"))


def test_a_sort_has_no_more_positions_than_elements():
    with pytest.raises(ik.ShapeError, match="does not have 4 positions"):
        apply("argsort", keys(3), dim=1, first=4)


def test_on_a_gpu_a_long_sort_has_a_thread_for_each_element():
    launches = module_of(ik.argsort, [np.arange(64 * THREADS)]).launches
    assert {launch.blocks for launch in launches} == {64}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("threads", [1, 3])
def test_lines_taken_in_strips_match_the_reference(dtype, threads):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 19, 1100)).astype(dtype)
    x[0, 5:7, :300] = rng.choice(edges(dtype), (2, 300))
    index = rng.integers(-1, 20, x.shape)

    def function(x, index):
        shared = index[:, :, :1].expand(x.shape)
        return [ik.cumsum(x, 1), apply("cumprod", x[:, :, ::2], dim=1)] + [
            apply(name, x, places, x, dim=1)
            for name in ("scatter", "scatter_add")
            for places in (index, shared)
        ]

    ik.set_num_threads(threads)
    assert_matches_reference(function, x, index)


@each_device
def test_integer_reductions_and_running_maxima_are_exact(device):
    x = keys(1100)

    def function(x):
        totals = [reduce(x, axis) for reduce in (ik.sum, ik.max) for axis in (0, 1, None)]
        return [*totals, ik.argmax(x, 1), apply("records", x[:, :9], dim=1, is_max=True)[0]]

    wanted = [reduce(x, axis) for reduce in (np.sum, np.max) for axis in (0, 1, None)]
    wanted += [x.argmax(1), np.maximum.accumulate(x[:, :9], 1)]
    for got, expected in zip(ik.jit(function, device)(x), wanted, strict=True):
        np.testing.assert_array_equal(got, expected)


@each_device
def test_a_sum_over_axes_that_are_apart_matches_the_reference(device):
    x = np.random.default_rng(0).normal(size=(3, 2, 32, 64)).astype("float32")
    assert_matches_reference(lambda x: ik.sum(x, (0, 2, 3)), x, device=device)


def test_on_a_gpu_a_long_sum_of_integers_has_many_blocks():
    assert module_of(ik.sum, [np.zeros(1 << 20, np.int64)]).launches[0].blocks >= 128


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("terms", [2, 3, 12, 13, 70])
def test_sums_and_maxima_of_short_rows_of_odd_values_match_the_reference(dtype, terms):
    rng = np.random.default_rng(terms)
    kinds = [edges(dtype), np.array([-0.0, -0.0, -0.0, 0.0], dtype), rng.normal(size=99)]
    x = np.concatenate([rng.choice(values, (37, terms)) for values in kinds[:2]])
    x = np.concatenate([x, rng.choice(kinds[2], (37, terms)).astype(dtype)])
    assert_matches_reference(lambda x: (ik.sum(x, 1), ik.max(x, 1)), x)


def odd_values(shape, dtype, seed=0):
    """Mostly plain numbers with many ties, so that a NaN does not spoil every line."""
    rng = np.random.default_rng(seed)
    odd = np.concatenate([edges(dtype), np.array([0.0, -0.0, np.nan, -np.nan] * 9, dtype)])
    plain = np.where(rng.random(shape) < 0.5, rng.normal(size=shape), rng.integers(-1, 2, shape))
    return np.where(rng.random(shape) < 0.03, rng.choice(odd, shape), plain.astype(dtype))


@each_device
def test_each_sample_of_a_shortcut_matches_its_formula(device):
    samples = [(op, sample) for op in lines.PRIMITIVES for sample in op.samples[-2:]]

    def function(given):
        return [apply(op.name, *x, **s.attrs) for (op, s), x in zip(samples, given, strict=True)]

    given = [operands(op, sample, "float32") for op, sample in samples]
    assert_matches_reference(function, given, device=device)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
@pytest.mark.parametrize("dim", [0, 1])
def test_shortcuts_match_their_formulas_on_odd_values(dtype, dim):
    x = odd_values((19, 37), dtype)
    index = np.random.default_rng(0).integers(-1, 20, x.shape)

    def function(x, index):
        wide = {"dim": dim, "dtype": dtype}
        return [
            apply("wide_scan", x, scan="cumsum", only_last=False, **wide),
            apply("wide_scan", x, scan="cumprod", only_last=True, **wide),
            apply("records", x, dim=dim, is_max=bool(dim)),
            apply("records", x[:, ::2], dim=1, is_max=False),
            apply("scatter_extreme", x, index, -x, dim=dim, is_max=bool(dim)),
            apply("scatter_extreme", x, index[:, :1].expand(x.shape), -x, dim=0, is_max=bool(dim)),
            apply("transfer", x, index[:, 0], x[::-1], index[:, 1], x[:, dim]),
        ]

    ik.set_num_threads(1 + dim)
    assert_matches_reference(function, x, index)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "bool"])
def test_narrow_values_are_moved_and_added_where_they_lie(dtype):
    x = odd_values((19, 37), "float32")
    index = np.random.default_rng(0).integers(0, 19, (19, 1))

    def function(x, index):
        x, index = ik.cast(x, dtype), index.expand(x.shape)
        moved = [apply(name, x, index, x, dim=0) for name in ("overwrite", "scatter_add")]
        return [ik.cast(y, "float32") for y in (*moved, apply("gather", x, index, dim=0))]

    assert_matches_reference(function, x, index)


def test_a_long_index_is_checked_though_it_is_not_copied():
    function = ik.jit(lambda i: apply("check_index", i, size=5, negative=False) + 1)
    index = np.arange(1 << 15) % 5
    np.testing.assert_array_equal(function(index), index + 1)
    index[-1] = 5
    with pytest.raises(ik.BoundsError, match="index 5 is out of range"):
        function(index)


def long_lines(x, index, whole):
    shared = index[:1].expand(x.shape)
    scatters = [
        apply(name, x[:, :9], places, x, dim=1)
        for name in ("scatter", "scatter_add")
        for places in (index, shared)
    ]
    return [*scatters, ik.cumsum(whole, 0), apply("cumprod", whole, dim=0)]


@pytest.mark.parametrize("count", [LONG_LINE + 3, pytest.param(8300, marks=pytest.mark.slow)])
def test_on_a_gpu_long_scatters_and_scans_of_integers_match_the_reference(count):
    rng = np.random.default_rng(0)
    given = odd_values((2, count), "float32"), rng.integers(-1, 11, (2, count))
    whole = rng.integers(LEAST, MOST, (count, 2)) | 1
    assert_matches_reference(long_lines, *given, whole, device="cuda-simulated")


def test_on_a_gpu_no_thread_takes_the_whole_of_a_long_scatter_or_scan_of_integers():
    index = np.zeros(64 * THREADS, np.int64)
    scatter = module_of(lambda i: apply("scatter_add", i, i, i, dim=0), [index])
    assert {launch.blocks for launch in scatter.launches} == {64}
    assert module_of(lambda i: ik.cumsum(i, 0), [index]).launches[2].blocks == 2
