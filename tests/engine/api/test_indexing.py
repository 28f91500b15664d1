"""Indexing, padding and the operations on positions, against numpy."""

import itertools

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from suite.inputs import arrays
from tests.engine.support import assert_matches_reference, assert_same_bits, reference

(X,) = arrays("indexing", [(4, 5, 6)])
ROWS, PAIR = np.array([[3, -1], [0, 3]]), np.array([1, -2], "int32")
each_device = pytest.mark.parametrize("device", ["cpu", "cuda-simulated", "reference"])
s = np.s_
KEYS = [s[::2], s[::-1, 1::3], s[..., 4:0:-2], s[9:, ::-1], s[ROWS], s[:, PAIR], s[ROWS, PAIR]]
KEYS += [s[ROWS, :, PAIR], s[1, :, PAIR], s[:, 1, ROWS], s[None, PAIR, None, ROWS], s[[0, 0], ::2]]
KEYS += [s[:, PAIR, ..., PAIR], s[np.array(2)], s[PAIR[:0]]]


@each_device
def test_indexing_is_numpys(device):
    got = ik.jit(lambda x: [x[key] for key in KEYS], device)(X)
    assert_same_bits(got, [X[key] for key in KEYS])


def test_every_small_slice_is_numpys():
    bounds = [None, -7, -2, 0, 3, 7]
    keys = list(itertools.starmap(slice, itertools.product(bounds, bounds, [None, 2, -1, -3])))
    x = np.arange(5.0)
    assert_same_bits(reference(lambda x: [x[key] for key in keys], x), [x[key] for key in keys])


def test_the_functions_are_numpys():
    along = np.array([[[0, 5, -1]]])
    pairs = [
        (ik.permute(X[:, :4, :4], (1, 2, 0)), X[:, :4, :4].transpose(1, 2, 0)),
        (ik.pad(X, 1), np.pad(X, 1)),
        (
            ik.pad(X[0] > 0, [(0, 2), (3, 0)], True),
            np.pad(X[0] > 0, [(0, 2), (3, 0)], constant_values=1),
        ),
        (ik.pad(PAIR, (1, 2), 7), np.pad(PAIR, (1, 2), constant_values=7)),
        (ik.take(X, ROWS, -1), X.take(ROWS, -1)),
        (ik.take(X, 1), X[1]),
        (ik.take_along_axis(X, along), np.take_along_axis(X, along, -1)),
        (ik.arange(9, -3, -4), np.arange(9, -3, -4)),
        (ik.arange(3, dtype="float32"), np.arange(3, dtype="float32")),
        (ik.cumsum(X, 1), X.cumsum(1)),
        (ik.cumsum(X > 0), (X > 0).cumsum()),
        (ik.argmax(X.round(), 1), X.round().argmax(1)),
        (ik.argmax([1, np.nan, np.inf, np.nan]), np.array(1)),
        (ik.argsort(X.round(), 0), X.round().argsort(0, kind="stable")),
        (ik.argsort([0.0, np.nan, -0.0, 1, 0.0], descending=True), np.array([1, 3, 0, 2, 4])),
    ]
    assert_same_bits(*zip(*pairs, strict=True))


@each_device
def test_scatter_add_adds_in_the_order_of_the_index(device):
    index = np.random.default_rng(0).integers(-5, 5, (30, 10))
    (updates,) = arrays("updates", [(4, 30, 10, 6)], limit=1e3)
    wanted = X.copy()
    np.add.at(wanted, s[:, index], updates)
    for threads in (1, 3):
        ik.set_num_threads(threads)
        assert_same_bits(ik.jit(ik.scatter_add, device)(X, index, updates, 1), wanted)


@each_device
@pytest.mark.parametrize("wrong", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_names_its_line(wrong, device):
    index = np.array([0] * 20 + [wrong])
    uses = [
        lambda x, i: x[:, i],
        lambda x, i: x[0, i, 0 * i],
        lambda x, i: ik.scatter_add(x, i, 1, 1),
    ]
    for use in uses:
        message = rf"test_indexing.py:\d+: index {wrong} is out of range for an axis of size 5"
        function = ik.jit(use, device)
        with pytest.raises(ik.BoundsError, match=message):
            function(X, index)
        assert function(X, index * 0).size


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
def test_an_unchecked_index_still_touches_no_other_memory(device):
    def unchecked(x, index):
        return apply("gather", x, index, dim=0), apply("scatter_add", x, index, x[:3], dim=0)

    assert_matches_reference(unchecked, X[0, 0], np.array([-(2**62), 6, 2**62]), device=device)


def test_a_long_sort_and_scan_match_the_reference():
    ik.set_num_threads(3)
    (x,) = arrays("long", [(5, 3001)], limit=200.0)
    assert_matches_reference(lambda x: (ik.argsort(ik.round(x)), ik.cumsum(x.T, 0)), x)
