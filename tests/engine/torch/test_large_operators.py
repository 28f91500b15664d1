"""The ways that rules take only for some sizes give what their plain ways do."""

import math

import pytest
import torch
import torch.nn.functional as F

import isoarch_kernels.torch as ikt

from .support import digest


def gradient(function, x, seed):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, seed)[0]


@pytest.mark.parametrize("padding", [None, 3])
def test_a_narrow_table_of_which_few_rows_are_used_has_the_wide_gradient_rounded(padding):
    generator = torch.Generator().manual_seed(0)
    index = torch.randint(5, (2, 9), generator=generator) * 3
    seed = torch.randn(2, 9, 7, generator=generator).bfloat16()
    table = torch.zeros(999, 7)
    with ikt.same_bits("reference"):
        narrow, wide = (
            gradient(lambda x: F.embedding(index, x, padding), table.to(dtype), seed.to(dtype))
            for dtype in (torch.bfloat16, torch.float32)
        )
        assert digest(narrow) == digest(wide.bfloat16())


@pytest.mark.parametrize("counts", [(2, 2), (2, 3), (12, 7)])
def test_adaptive_pools_are_pytorchs_whether_or_not_their_windows_are_even(counts):
    x = torch.randint(-2, 1, (3, 12, 14), generator=torch.Generator().manual_seed(0)).float()
    x[1, 2, 3:5], x[2, :6] = torch.nan, -torch.inf
    seed = torch.full((3, *counts), -0.0)
    seed[0] = 3

    def results():
        slopes = gradient(lambda x: F.adaptive_avg_pool2d(x, counts), x, seed)
        pooled = F.adaptive_avg_pool2d(x, counts), *F.adaptive_max_pool2d(x, counts, True)
        return *pooled, slopes, slopes.signbit()

    with ikt.same_bits("reference"):
        ours = results()
    torch.testing.assert_close(ours, results(), equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "dim", "dtype"),
    [
        ((3, 11), -1, torch.float32),
        ((4, 3), 0, torch.bfloat16),
        ((3, 1), 1, torch.float64),
    ],
)
def test_cumprods_gradient_is_the_same_in_one_graph_as_operator_by_operator(shape, dim, dtype):
    values = [1.7, -0.3, 0.9, -0.0, 1e-40, 3.1, 0.7, 0.0, 1.1, -2.3, 0.6, 5.0, torch.inf]
    pool = torch.tensor(values * 3, dtype=dtype)
    x = pool[: math.prod(shape)].reshape(shape).requires_grad_()
    seed = pool[3:][: x.numel()].reshape(shape)
    with ikt.same_bits(device="reference"):
        expected = torch.autograd.grad(x.cumprod(dim), x, seed, create_graph=True)
    with ikt.same_bits():
        assert digest(torch.autograd.grad(x.cumprod(dim), x, seed)) == digest(expected)
