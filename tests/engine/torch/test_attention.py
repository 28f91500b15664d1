"""Attention as one operator has the bits and the layout of its formula in PyTorch's operators."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import attention

attend = F.scaled_dot_product_attention


def tensors(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(x, generator=generator).to(dtype).requires_grad_() for x in shapes]


def split_heads(*given):
    return attend(*(x.transpose(1, 2) for x in given), is_causal=True, enable_gqa=True)


MASK = torch.arange(42).reshape(6, 7) % 3 > 0
SHAPES = [(2, 2, 6, 4), (2, 2, 7, 4), (2, 2, 7, 3)]
CASES = {
    "mask": (lambda *given: attend(*given, MASK), tensors(*SHAPES)),
    "added": (lambda *given: attend(*given, MASK[:, :1] * 0.3, scale=2.0), tensors(*SHAPES)),
    "itself": (lambda x: attend(x, x, x, is_causal=True) + x, tensors((2, 9, 4))),
    "shared": (lambda q, x: attend(q, x, x) + x[..., :6, :], tensors((2, 3, 6, 4), (2, 1, 7, 4))),
    "broadcast": (attend, tensors((2, 3, 6, 4), (1, 1, 7, 4), (1, 3, 7, 3), dtype=torch.bfloat16)),
    "groups": (split_heads, tensors((2, 5, 4, 8), *[(2, 5, 2, 8)] * 2, dtype=torch.bfloat16)),
}


def outcomes(function, given, order):
    with torch.no_grad():
        found = [function(*given)]
    found.append(function(*given))
    for left in reversed(range(order)):
        loss = sum((x * x).sum() for x in found[1:])
        found += torch.autograd.grad(loss, given, create_graph=left > 0)
    return found


def assert_same(found, wanted):
    assert [x.squeeze().stride() for x in found[:2]] == [x.squeeze().stride() for x in wanted[:2]]
    assert repr([x.tolist() for x in found]) == repr([x.tolist() for x in wanted])


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives_are_those_of_the_formula(name, order, monkeypatch):
    with ikt.same_bits():
        found = outcomes(*CASES[name], order)
        monkeypatch.setattr(attention, "_fits", lambda *_: False)
        assert_same(found, outcomes(*CASES[name], order))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_no_scores_are_kept_for_the_gradient(is_compiled):
    given, kept = tensors((1, 200, 2, 2), (1, 200, 1, 2), (1, 200, 1, 2)), []
    function = torch.compile(split_heads, backend="isoarch") if is_compiled else split_heads
    with ikt.same_bits():
        assert_same(outcomes(function, given, 1), outcomes(split_heads, given, 1))
        with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda x: x):
            function(*given)
    assert 0 < max(x.untyped_storage().nbytes() for x in kept) <= given[0].nbytes


def test_a_backward_pass_under_autocast_has_the_weights_of_the_forward_pass(monkeypatch):
    def gradients(given=CASES["mask"][1]):
        result = attend(*given)
        with torch.autocast("cpu"):
            return torch.autograd.grad(result, given, result.detach())

    with ikt.same_bits():
        found = gradients()
        monkeypatch.setattr(attention, "_fits", lambda *_: False)
        assert all(map(torch.equal, found, gradients()))


def test_another_mode_sees_operators_that_it_knows():
    with ikt.same_bits(), FlopCounterMode(display=False) as counter:
        attend(*tensors(*SHAPES))
    assert counter.get_total_flops() == 2 * 4 * 6 * 7 * (4 + 3)
