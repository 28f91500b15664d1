"""A fused recurrent cell has the bits of its separate operators."""

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import fused, loops, recurrent
from tests.engine.torch.support import digest


def derivatives(kind, dtype, order):
    """The weights and the first state are used twice, so the order of their gradients shows."""
    torch.manual_seed(0)
    layer = kind(3, 5, 2, bidirectional=True).to(dtype)
    x, start = (
        torch.randn(shape, dtype=dtype).requires_grad_() for shape in [(7, 2, 3), (4, 2, 5)]
    )
    variables = [x, start, *layer.parameters()]
    y, state = layer(x, (start, start) if kind is nn.LSTM else start)
    z, _ = layer(rnn.pack_padded_sequence(x, [7, 4]), state)
    found = [y, z.data, (y * y).sum() + z.data.sin().sum() + (start * start).sum()]
    for n in range(order, 0, -1):
        grads = torch.autograd.grad(found[-1], variables, create_graph=n > 1)
        found += [*grads, found[-1] + sum((g * g).sum() for g in grads)]
    return found


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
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
    runs, kernel = set(), loops._kernel
    monkeypatch.setattr(loops, "_kernel", lambda f, *rest: runs.add(f.__name__) or kernel(f, *rest))
    # An LSTM's steps in float32 then take nodes of four and three.
    monkeypatch.setattr(fused, "MOST_BYTES", 4 * 20 * 5 * 4)
    with ikt.same_bits():
        together = derivatives(kind, dtype, order)
        monkeypatch.setattr(recurrent, "_FUSED", {})
        apart = derivatives(kind, dtype, order)
    assert runs == ({"forward", "step_back", "weight_term"} if order == 1 else {"forward"})
    assert list(map(digest, together)) == list(map(digest, apart))


def gradients(layer, x, loss):
    variables = [x, *(w for w in layer.parameters() if w.requires_grad)]
    return torch.autograd.grad(loss(layer(x)), variables, allow_unused=True)


def without_gradients(layer, x):
    with torch.no_grad():
        return layer(x)


def frozen(layer, x):
    layer.weight_hh_l0.requires_grad_(False)
    return gradients(layer, x, lambda y: y[0].sum())


def replaced_meanwhile(layer, x):
    y, weight = layer(x)[0], layer.weight_hh_l0
    weight.data = weight.data * 0.5
    return torch.autograd.grad(y.sum(), [x, weight])


def checked_for_nans(layer, x):
    with torch.autograd.set_detect_anomaly(True):
        return gradients(layer, x, lambda y: y[0].sum())


def batched(layer, x):
    y = layer(x)[0]
    seeds = torch.stack([y.detach(), y.detach().sin()])
    return torch.autograd.grad(y, [x, layer.weight_hh_l0], seeds, is_grads_batched=True)


def penalised(layer, x):
    variables = [x, *layer.parameters()]
    y = layer(x)[0]
    grads = torch.autograd.grad((y * y).sum(), variables, create_graph=True)
    return torch.autograd.grad(sum((g * g).sum() for g in grads), variables)


def opened_twice(layer, x):
    y, weight = layer(x)[0], layer.weight_hh_l0
    a, b = (torch.autograd.grad(y, weight, seed, create_graph=True)[0] for seed in (y, y.sin()))
    return torch.autograd.grad((a * b).sum() + y.sum(), [x, weight])


USES = {
    "outputs": lambda *given: gradients(*given, lambda y: (y[0] * y[0]).sum()),
    "last state": lambda *given: gradients(*given, lambda y: y[1][-1].sum()),
    "negative zeros": lambda *given: gradients(*given, lambda y: (y[0] * -0.0).sum()),
    "decay": lambda layer, x: gradients(
        layer, x, lambda y: y[0].sum() + sum(w.sin().sum() for w in layer.parameters())
    ),
    "one step": lambda layer, x: gradients(layer, x[:1], lambda y: y[0].sum()),
    **{f.__name__: f for f in (without_gradients, checked_for_nans, batched, penalised)},
    **{f.__name__: f for f in (opened_twice, replaced_meanwhile, frozen)},
}


@pytest.mark.filterwarnings("ignore:.*Anomaly")
@pytest.mark.parametrize(
    ("kind", "options", "device"),
    [
        (nn.LSTM, {}, "cpu"),
        (nn.LSTM, {"bias": False, "batch_first": True}, "reference"),
        (nn.LSTM, {"proj_size": 2}, "reference"),
        (nn.RNN, {"nonlinearity": "relu", "bias": False}, "reference"),
        pytest.param(nn.GRU, {"bias": False, "batch_first": True}, "cpu", marks=pytest.mark.slow),
        pytest.param(nn.LSTM, {"proj_size": 2}, "cpu", marks=pytest.mark.slow),
    ],
)
def test_each_use_of_an_unusual_layer_keeps_its_bits(kind, options, device, monkeypatch):
    def results():
        torch.manual_seed(0)
        layer, x = kind(3, 5, **options), torch.randn(4, 2, 3, requires_grad=True)
        made = {name: tree_leaves(use(layer, x)) for name, use in USES.items()}
        return {name: [x if x is None else digest(x) for x in made[name]] for name in made}

    with ikt.same_bits(device):
        together = results()
        monkeypatch.setattr(recurrent, "_FUSED", {})
        assert together == results()


def test_a_weights_terms_are_added_up_with_no_tensor_for_each(monkeypatch):
    sizes, empty = [], loops.Loop.empty
    monkeypatch.setattr(
        loops.Loop, "empty", lambda *given: sizes.append(given[1:]) or empty(*given)
    )
    with ikt.same_bits():
        layer = nn.LSTM(3, 5)
        layer(torch.randn(50, 2, 3))[0].sum().backward()
    assert 0 < sizes.count((20, 5)) <= 3
    assert type(layer.weight_hh_l0.grad) is torch.Tensor


def test_checkpoints_and_transforms_give_the_same_gradient():
    with ikt.same_bits():
        layer, x = nn.GRU(3, 5), torch.randn(4, 2, 3, requires_grad=True)

        def loss(x):
            return layer(x)[0].sum()

        (plain,) = torch.autograd.grad(loss(x), x)
        (saved,) = torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x)
        assert digest(plain) == digest(saved) == digest(torch.func.grad(loss)(x))
