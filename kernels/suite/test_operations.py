import numpy as np
import pytest

import isoarch_kernels as ik

from . import table
from .inputs import DTYPES, arrays

pytestmark = pytest.mark.same_everywhere
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


@each_dtype
@pytest.mark.parametrize("family", table.FAMILIES)
def test_values_and_gradients(golden, target, family, dtype):
    results = ik.jit(table.run_family, device=target.device)(table.family_inputs(family, dtype))
    for name, values in results.items():
        golden.array(table.joined(values, dtype), name=name)


@each_dtype
def test_edge_values(golden, target, dtype):
    results = ik.jit(table.at_edges, device=target.device)(*table.edge_inputs(dtype))
    for name, values in results.items():
        golden.array(values, name=name, nan_bits=True)


def long_sums(x):
    return ik.sum(x, 0), ik.sum(x.reshape(5, -1), 1), ik.sum(x), ik.max(x, 0)


@each_dtype
def test_sums_of_many_blocks(golden, target, dtype):
    (x,) = arrays("long", [(2100, 5)], dtype)
    golden.array(table.joined(ik.jit(long_sums, device=target.device)(x), dtype))


@pytest.fixture
def three_threads():
    before = ik.get_num_threads()
    ik.set_num_threads(3)
    yield
    ik.set_num_threads(before)


@each_dtype
def test_matmul_of_many_blocks_on_threads(golden, target, dtype, three_threads):
    a, b = arrays("product", [(13, 1030), (1030, 25)], dtype)
    matmul = ik.jit(ik.matmul, device=target.device)
    product = matmul(a, b)
    assert matmul(np.asfortranarray(a), np.asfortranarray(b)).tobytes() == product.tobytes()
    assert matmul(a[4], b).tobytes() == product[4].tobytes()
    golden.array(product)


def test_any_byte_order_and_strides(golden, target):
    (x,) = arrays("layout", [(6, 7)])
    function = ik.jit(lambda x: ik.tanh(x) * x, device=target.device)
    layouts = [x.astype("<f4"), x.astype(">f4"), np.asfortranarray(x), x[::-1].copy()[::-1]]
    results = [function(layout) for layout in layouts]
    assert all(result.tobytes() == results[0].tobytes() for result in results)
    golden.array(results[0])


@each_dtype
def test_edge_values_of_special_functions(golden, target, dtype):
    results = ik.jit(table.special_at_edges, device=target.device)(*table.special_inputs(dtype))
    for name, values in results.items():
        golden.array(values, name=name, nan_bits=True)


@pytest.mark.parametrize("dtype", table.INTEGERS)
def test_integer_arithmetic(golden, target, dtype):
    golden.array(ik.jit(table.integer_arithmetic, target.device)(*table.integer_inputs(dtype)))


@pytest.mark.parametrize("dtype", table.HALVES)
def test_half_precision(golden, target, dtype):
    results = ik.jit(table.half_arithmetic, target.device)(*table.half_inputs(), dtype)
    golden.array(results, nan_bits=True)


def test_an_index_out_of_range_is_an_error(target):
    with pytest.raises(ik.BoundsError, match="index -4 is out of range for an axis of size 3"):
        ik.jit(ik.take, target.device)(np.ones(3), np.array([0, -4, 2]))


def test_new_sizes_are_bound_at_the_call(golden, target):
    function = ik.jit(
        lambda x: ik.mean(x[1:] @ x.T, 0) * ik.arange(x.shape[0], dtype="f4"), target.device
    )
    golden.array(
        table.joined([function(*arrays("sizes", [(n, 3)])) for n in (5, 9, 40)], "float32")
    )
