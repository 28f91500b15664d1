"""Dtypes, strides, versions and errors are PyTorch's. opinfo.py checks every operator for these."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import routes
from suite.inputs import arrays

from .support import compiled, digest

pytestmark = pytest.mark.filterwarnings("ignore")
(X,) = map(torch.from_numpy, arrays("like", [(2, 4, 4, 4)]))


def both(function):
    with ikt.same_bits("reference"):
        ours = function()
    return ours, function()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_number_is_rounded_as_the_tensor_was_before_they_are_compared(dtype):
    def compared():
        x, results = torch.tensor([0.1, 0.3, 0.9], dtype=dtype), []
        for c in (0.1, 0.3, torch.tensor(0.9, dtype=torch.float64)):
            results += [x == c, x != c, x <= c, x >= c, x < c, x > c, x % c == 0, c // x]
            results += [torch.isin(x, c), torch.bucketize(c, x), F.hardshrink(x, c)]
            results += [torch.searchsorted(x, c, right=True)]
        return digest(results)

    ours, theirs = both(compared)
    assert ours == theirs


def test_channels_last_passes_through_a_network():
    layers = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    layers += nn.ConvTranspose2d(4, 4, 2), nn.GroupNorm(2, 4), nn.Upsample(4)
    x = X.contiguous(memory_format=torch.channels_last)
    ours, theirs = both(lambda: [layer(x).stride() for layer in layers])
    assert ours == theirs


def test_attention_and_a_resized_out_have_pytorchs_strides():
    def strides():
        x = X[0, 0].T
        results = [torch.add(x, 1, out=torch.empty(size)) for size in (0, (4, 4))]
        for q in (X, X.transpose(1, 2), X.permute(2, 0, 1, 3), X.mT, X[:1].expand(2, 4, 4, 4)):
            for options in ({}, {"is_causal": True}, {"dropout_p": 0.5}, {"attn_mask": x > 0}):
                results.append(F.scaled_dot_product_attention(q, q, q, **options))
            results.append(F.scaled_dot_product_attention(q, q, q[..., :2]))
        return [y.stride() for y in results]

    ours, theirs = both(strides)
    assert ours == theirs


def test_the_querys_layout_changes_no_bit_of_what_follows_attention():
    def run(x):
        torch.manual_seed(0)
        y = F.dropout(F.scaled_dot_product_attention(x.requires_grad_(), x, x))
        return digest(y, y.sum(), torch.autograd.grad(y, x, y))

    with ikt.same_bits("reference"):
        assert run(X.transpose(1, 2)) == run(X.transpose(1, 2).contiguous())


def test_tensors_with_no_values_pass_through():
    def kinds():
        x = torch.ones(2, device="meta")
        results = [10000**x, torch.tensor(2.0) * x, torch.where(torch.tensor(True), x, 0)]
        with FakeTensorMode():
            fake = torch.ones(3) * 2
        return [(type(y), y.device, y.shape) for y in [*results, fake, fake.exp()]]

    ours, theirs = both(kinds)
    assert ours == theirs


def test_a_meta_tensor_as_a_model_brings_no_numbers_of_pytorchs():
    with ikt.same_bits("reference"):
        torch.manual_seed(0)
        drawn = torch.randn_like(X.to("meta"), device="cpu")
        torch.manual_seed(0)
        assert digest(drawn) == digest(torch.randn_like(X))


def test_a_foreach_write_counts_as_a_write():
    weight = nn.Parameter(X.clone())
    with ikt.same_bits("reference"):
        loss = (weight * weight).sum()
        torch._foreach_mul_([weight.detach()], 2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: x[1:].add_(x[:-1]),
        lambda x: x[:2, :2].copy_(x[2:, 2:]).mul_(x.add_(x.T)[0, 0]),
        lambda x: torch.exp(x[1:], out=x[:-1]),
        lambda x: x.index_add_(0, torch.arange(4), x),
        lambda x: torch._foreach_add_([x[1:]], [x[:-1]]),
        lambda x: torch._foreach_add_([x, x], [x]),
        lambda x: x[:1].clamp_min_(x.clone()),
        lambda x: x.long().logit_(),
        lambda x: x.uniform_(1, 0),
        lambda x: x.abs().multinomial(5),
        lambda x: x.half().masked_fill(x > 0, -1e4).masked_fill(x > 0, -1e9),
        lambda x: x.half().index_fill(0, torch.tensor([0]), 1e9),
        lambda x: x.long() ** -1,
        lambda x: x.abs().byte().clamp(2, 3).clamp(-1, 300),
        lambda x: F.linear(x, x, x[0].double()),
        lambda x: F.layer_norm(x, (4,), x[0].double()),
        lambda x: F.group_norm(x, 2, x[0].double()),
        lambda x: F.cross_entropy(x, torch.arange(4).int()),
        lambda x: x.index_put_((torch.tensor([0]),), x[:1].double()),
        lambda x: x.add(x, alpha=True),
        lambda x: x.long().add(x.long(), alpha=0.5),
    ],
)
def test_a_call_that_pytorch_refuses_is_refused(wrong):
    with pytest.raises(RuntimeError):
        wrong(X[0, 0].clone())
    with ikt.same_bits("reference"), pytest.raises(RuntimeError) as raised:
        wrong(X[0, 0].clone())
    assert raised.type is RuntimeError


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell])
def test_recurrent_layers_have_pytorchs_dtypes_under_autocast(kind):
    layer = kind(4, 4)
    with ikt.same_bits("reference"), torch.autocast("cpu", torch.bfloat16):
        found = {x.dtype for x in pytree.tree_leaves(layer(X[0, 0]))}
    assert found == {torch.bfloat16 if kind is nn.LSTM else torch.float32}


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_packed_batch_agrees_with_pytorchs(kind):
    layer = kind(4, 3, bidirectional=True)

    def run():
        y, last = layer(pack_padded_sequence(X[0], [2, 4, 1, 2], enforce_sorted=False))
        return y.data, last, torch.autograd.grad(y.data.sum(), list(layer.parameters()))

    torch.testing.assert_close(*both(run))


def test_compiled_gradients_are_eagers_under_autocast():
    layer = nn.Linear(4, 4)

    def gradient(wrap):
        with torch.autocast("cpu", torch.bfloat16):
            y = wrap(lambda x: layer(layer(x)))(X)
        return digest(torch.autograd.grad(y.float().square().sum(), layer.weight))

    with ikt.same_bits("reference"):
        assert gradient(compiled) == gradient(lambda function: function)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "aten":
            self.seen.append(str(op))
        return op(*args, **kwargs or {})


@pytest.mark.parametrize(
    "kind", [nn.GRU, nn.RNN, nn.LSTM, nn.GRUCell, nn.LSTMCell, nn.RNNCell, nn.RMSNorm]
)
def test_a_layer_reaches_the_same_operators_on_a_gpu(kind):
    def reached(place):
        layer = kind(4, 4)
        with routes.SWITCHES.held(), routes.pinned("cpu"), FakeTensorMode(), torch.no_grad():
            x = torch.empty(3, 4, device=place)
            for name, weight in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(torch.empty(weight.shape, device=place), False))
            with Operators() as operators:
                layer(x)
        return operators.seen

    assert reached("cuda") == reached("cpu")
