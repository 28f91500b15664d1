"""A fused recurrent cell has the bits of its separate operators."""

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint

import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import fused, recurrent
from tests.engine.torch.support import digest


def derivatives(kind, dtype, order):
    """The weights and the first state are used twice, so the order of their gradients shows."""
    torch.manual_seed(0)
    layer = kind(3, 5, 2, bidirectional=True).to(dtype)
    x, start = (
        torch.randn(shape, dtype=dtype).requires_grad_() for shape in [(4, 2, 3), (4, 2, 5)]
    )
    variables = [x, start, *layer.parameters()]
    y, state = layer(x, (start, start) if kind is nn.LSTM else start)
    z, _ = layer(rnn.pack_padded_sequence(x, [4, 2]), state)
    found = [y, z.data, (y * y).sum() + z.data.sin().sum() + (start * start).sum()]
    for n in range(order, 0, -1):
        grads = torch.autograd.grad(found[-1], variables, create_graph=n > 1)
        found += [*grads, found[-1] + sum((g * g).sum() for g in grads)]
    return found


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize(
    ("dtype", "order"),
    [
        (torch.float32, 1),
        (torch.float32, 2),
        pytest.param(torch.bfloat16, 1, marks=pytest.mark.slow),
        pytest.param(torch.float16, 2, marks=pytest.mark.slow),
        pytest.param(torch.float64, 4, marks=pytest.mark.slow),
    ],
)
def test_results_and_derivatives_keep_their_bits(kind, dtype, order, monkeypatch):
    runs, run = [], fused._run
    monkeypatch.setattr(fused, "_run", lambda f, *rest: runs.append(f.__name__) or run(f, *rest))
    with ikt.same_bits():
        together = derivatives(kind, dtype, order)
        monkeypatch.setattr(recurrent, "_FUSED", {})
        apart = derivatives(kind, dtype, order)
    assert set(runs) == {"forward", "backward"}
    assert list(map(digest, together)) == list(map(digest, apart))


@pytest.mark.parametrize("options", [{"bias": False}, {"proj_size": 2}])
def test_unusual_and_frozen_layers_keep_their_bits(options, monkeypatch):
    with ikt.same_bits():
        layer, x = nn.LSTM(3, 5, **options), torch.randn(4, 1, 3, requires_grad=True)
        layer.weight_hh_l0.requires_grad_(False)
        together = torch.autograd.grad(layer(x)[1][1].sum(), x)
        monkeypatch.setattr(recurrent, "_FUSED", {})
        assert digest(together) == digest(torch.autograd.grad(layer(x)[1][1].sum(), x))


def test_checkpoints_and_transforms_give_the_same_gradient():
    with ikt.same_bits():
        layer, x = nn.GRU(3, 5), torch.randn(4, 2, 3, requires_grad=True)

        def loss(x):
            return layer(x)[0].sum()

        (plain,) = torch.autograd.grad(loss(x), x)
        (saved,) = torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x)
        assert digest(plain) == digest(saved) == digest(torch.func.grad(loss)(x))
