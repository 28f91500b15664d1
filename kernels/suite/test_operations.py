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
