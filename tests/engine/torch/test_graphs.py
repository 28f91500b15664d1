"""The compile back end and `export`, against the same model run at once."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

from ..support import run_python
from .support import compiled, digest


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)

    def forward(self, tokens):
        x = self.norm(self.table(tokens).mT).mT
        x = F.dropout(x, 0.2, self.training).clone()
        x[:, 1:] *= 0.3
        return self.head(F.scaled_dot_product_attention(x, x, x, is_causal=True))


def trained(wrap):
    torch.manual_seed(0)
    model = Net()
    function, optimiser = wrap(model), torch.optim.AdamW(model.parameters())
    for length in (5, 7, 8):
        optimiser.zero_grad()
        function(torch.randint(9, (2, length))).square().mean().backward()
        optimiser.step()
    return model


def test_other_back_ends_and_ours_do_not_see_each_others_attention():
    def gradient(wrap):
        x = torch.linspace(-2, 2, 120).reshape(2, 3, 5, 4).requires_grad_()
        torch.compiler.reset()
        wrap(lambda x: x + F.scaled_dot_product_attention(x, x, x))(x).square().sum().backward()
        return digest(x.grad)

    stock = gradient(lambda f: f)
    for _ in range(2):
        assert gradient(lambda f: torch.compile(f, backend="aot_eager")) == stock
        with ikt.same_bits("reference"):
            assert gradient(compiled) == gradient(lambda f: f)


@pytest.mark.parametrize("device", ["reference", pytest.param("cpu", marks=pytest.mark.slow)])
def test_training_has_the_same_bits_compiled_at_any_length(device):
    with ikt.same_bits(device):
        eager, fast = (dict(trained(wrap).state_dict()) for wrap in (lambda model: model, compiled))
    assert digest(eager) == digest(fast)


def test_an_exported_model_gives_the_same_bits_where_there_is_no_pytorch(tmp_path):
    model, tokens = Net().eval(), torch.tensor([[1, 8, 0]])
    with ikt.same_bits():
        wanted = model(tokens)
    ikt.export(model, (tokens * 0,)).save(tmp_path / "net.ik")
    code = """
        import sys
        sys.modules["torch"] = None
        import numpy as np, isoarch_kernels as ik
        print(ik.load(sys.argv[1])(np.array([[1, 8, 0]])).tolist())
    """
    assert run_python(code, str(tmp_path / "net.ik")) == str(wanted.tolist())


def test_a_program_returns_a_tuple_when_the_model_does_and_owns_its_weights():
    weight = torch.ones(2000)
    program = ikt.export(lambda x: (x * weight,), (weight,))
    weight += 1
    (result,) = program(weight.numpy())
    assert result.tolist() == [2] * 2000


STATE = torch.zeros(2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: F.dropout(x), "random numbers"),
        (lambda x: x if x.sum() > 0 else -x, "depends on a tensor's values"),
        (lambda x: x[x > 0], "depends on a tensor's values|by a mask"),
        (lambda x: x + STATE[:].add_(x), "writes to its own state"),
        (
            lambda x: F.batch_norm(x[:, None], STATE[:1], STATE[1:], training=True),
            "writes",
        ),
        (lambda x: x.add_(1), "writes"),
        (lambda x: torch.special.airy_ai(x), "aten.special_airy_ai.default"),
        (lambda x: (x, "text"), "not a str"),
    ],
)
def test_what_a_program_can_not_hold_is_refused(model, message):
    with pytest.raises(ik.UnsupportedError, match=rf"test_graphs.py:\d+: .*({message})"):
        ikt.export(model, (torch.ones(2),))
    assert not STATE.any()


def test_the_back_end_is_an_error_outside_the_block():
    function = compiled(lambda x: x * 2)
    with pytest.raises(RuntimeError, match=r"UnsupportedError: .*only inside"):
        function(torch.ones(2))
    with ikt.same_bits("reference"):
        function(torch.ones(2))
    with pytest.raises(ik.UnsupportedError, match="only inside"):
        function(torch.ones(2))


def test_the_compiler_works_out_no_constant_with_pytorchs_kernels():
    def function(x):
        return [x * torch.tensor(n / 7).tanh().item() for n in range(1, 9)]

    one = torch.ones(())
    with ikt.same_bits("reference"):
        eager, fast = function(one), compiled(function)(one)
    assert digest(fast) == digest(eager) != digest(function(one))


def test_a_compiled_graph_names_the_line_of_what_it_can_not_run():
    unsupported, indexing = (lambda x: torch.special.airy_ai(x)), (lambda x: x[x.long() * 2])
    line = unsupported.__code__.co_firstlineno
    with ikt.same_bits("reference"):
        with pytest.raises(
            ik.UnsupportedError, match=f"test_graphs.py:{line}: aten.special_airy_ai"
        ):
            compiled(unsupported)(torch.ones(2))
        with pytest.raises(IndexError, match=f"test_graphs.py:{line}: index 2"):
            compiled(indexing)(torch.ones(2))


@pytest.mark.slow
def test_a_compiled_optimiser_is_refused():
    weight = nn.Parameter(torch.ones(2))
    weight.grad = torch.ones(2)
    with ikt.same_bits(), pytest.raises(ik.UnsupportedError, match="uncompiled"):
        compiled(torch.optim.Adam([weight]).step)()


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, pytest.param(torch.float16, marks=pytest.mark.slow)]
)
def test_gradients_in_half_precision_have_the_same_bits_compiled(dtype):
    layers = nn.LayerNorm(6), nn.GroupNorm(2, 4), nn.BatchNorm1d(4), nn.GELU(), nn.Linear(6, 5)
    model, x = nn.Sequential(*layers, nn.Softmax(-1)).to(dtype), torch.randn(3, 4, 6).to(dtype)
    with ikt.same_bits("reference"):
        eager, fast = (
            torch.autograd.grad(function(x).square().sum(), list(model.parameters()))
            for function in (model, compiled(model))
        )
    assert digest(eager) == digest(fast)


def test_what_a_model_keeps_while_it_is_exported_is_a_real_tensor():
    kept = {}

    def model(x, fails=False):
        table = kept.setdefault("table", torch.arange(4.0).sin())
        kept["last"] = (x * table).add_(1)
        return x.item() if fails else kept["last"] * 2

    x = torch.ones(4)
    with ikt.same_bits("reference"):
        model(x)
        wanted = digest(kept)
        kept.clear()
        program = ikt.export(model, (x,))
        assert ({type(y) for y in kept.values()}, digest(kept)) == ({torch.Tensor}, wanted)
        assert digest(program(x.numpy())) == digest(model(x))
        kept.clear()
        with pytest.raises(RuntimeError):
            ikt.export(model, (x, True))
        assert digest(kept) == wanted
