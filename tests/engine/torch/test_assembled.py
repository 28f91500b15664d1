"""Operators that the engine makes of others agree with PyTorch's kernels."""

import pytest
import torch

import isoarch_kernels.torch as ikt

from .scripts.common import fixed


@pytest.mark.parametrize("left", [(12, 12), (3, 12, 12)], ids=str)
@pytest.mark.parametrize("right", [(12, 12), (3, 12, 12)], ids=str)
def test_a_grouped_product_and_its_gradients(left, right):
    a, b = fixed(*left).requires_grad_(), fixed(*right, seed=1).requires_grad_()
    ends = None if a.ndim == b.ndim == 3 else torch.tensor([4, 4, 12], dtype=torch.int32)

    def results():
        product = torch._grouped_mm(a, b, ends)
        return product, torch.autograd.grad(product, (a, b), fixed(*product.shape, seed=2))

    with ikt.same_bits("reference"):
        ours = results()
    torch.testing.assert_close(ours, results())


def test_a_sparse_tensor_made_dense_adds_what_lies_at_one_position():
    with ikt.same_bits("reference"):
        places, values = [[0, 1, 0], [1, 0, 1]], [1.0, 2, 4]
        dense = torch.sparse_coo_tensor(places, values, check_invariants=True).to_dense()
    assert dense.tolist() == [[0, 5], [2, 0]]
