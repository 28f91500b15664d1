"""Each operator keeps the bits that it had in release 0.2.0, forward and backward."""

import pytest
import torch
import torch.nn.functional as F

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import gradients
from isoarch_kernels.torch.releases import digests, refusal
from isoarch_kernels.torch.releases.inputs import Inputs
from isoarch_kernels.torch.releases.probes import PROBES
from isoarch_kernels.torch.rules import table

from .support import digest

pytestmark = pytest.mark.filterwarnings("ignore")


def test_every_rule_has_a_digest_and_keeps_it(monkeypatch):
    applied, apply = set(), table.apply

    def noting(builder, found, *rest):
        applied.add(found.rule)
        return apply(builder, found, *rest)

    monkeypatch.setattr(table, "apply", noting)
    digests.eager._specializer.cache_clear()
    monkeypatch.setattr("isoarch_kernels.torch.mode._runners", {})
    assert digests.differences() == {}
    assert [name for name, rule in table.RULES.items() if rule not in applied] == []
    assert {name for name, cases in digests.stored().items() if cases} == set(PROBES)


@pytest.fixture
def at_ties(monkeypatch):
    """As under PyTorch 2.14."""
    monkeypatch.setattr(gradients, "OURS", gradients.OURS | gradients.AT_TIES)


def test_our_gradients_at_ties_keep_the_digests(at_ties):
    assert digests.differences(["clamp", "clamp_min", "clamp_max", "fmax", "fmin"]) == {}
    x, y = Inputs("float32 edges").pairs()
    with ikt.same_bits("reference"):
        for name in ("clamp_min", "clamp_max"):
            results = getattr(x, name)(y.detach()), getattr(x.clone(), f"{name}_")(y.detach())
            assert "Clamp" not in "".join(result.grad_fn.name() for result in results)
            apart, in_place = (digest(z, torch.autograd.grad(z, x, y)) for z in results)
            assert apart == in_place


def test_our_gradients_at_ties_serve_every_kind_of_derivative(at_ties):
    def derivatives():
        x = torch.tensor([[0.25, 2, -1, 0.5]] * 2)

        def function(x):
            return (x.clamp(0, 1) ** 2 + x.clone().clamp_min_(0) * x.fmax(1 - 2 * x)).sum()

        return (
            torch.func.vmap(torch.func.grad(function))(x),
            torch.func.hessian(function)(x[0]),
            torch.func.jvp(function, (x,), (x,)),
        )

    with ikt.same_bits("reference"):
        ours = derivatives()
    torch.testing.assert_close(ours, derivatives())


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBES)
def test_compiled_kernels_give_the_digests(name):
    assert digests.differences([name], "cpu") == {}


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch on a GPU")
@pytest.mark.parametrize("name", PROBES)
def test_tensors_on_a_gpu_give_the_digests(name):
    # An older PyTorch lacks a few gradients, on any device.
    assert digests.differences([name], "cuda", "cuda") == digests.differences([name])


def test_what_differs_under_a_release_is_refused_and_nothing_else(monkeypatch):
    found = {
        "log10": {"float64 edges": "gradient"},
        "linear": {"bfloat16": "result"},
        "tanh": {"float64": "second derivative"},
        "rand": {"float32": "result"},
        "SGD": {"float32": "result"},
    }
    monkeypatch.setattr(refusal, "differences", lambda: found)
    x = torch.ones(2, 2, requires_grad=True)
    with ikt.same_bits("reference"):
        half, double = x.bfloat16(), x.double()
        x.log10(), double.detach().log10(), F.linear(x, x), torch.optim.Adam([x]).step()
        x.tanh().sum().backward()
        for use in (
            lambda: torch.autograd.grad(x.tanh().sum(), x, create_graph=True),
            double.log10,
            double.clone().log10_,
            lambda: F.linear(half, half),
            torch.inference_mode()(lambda: F.linear(half.clone(), half.clone())),
            lambda: torch.rand(2),
            torch.optim.SGD([x]).step,
        ):
            with pytest.raises(
                ik.UnsupportedError, match="has other bits than the engine promises"
            ):
                use()
    assert double.log10().requires_grad
    with pytest.raises(ik.UnsupportedError, match="has other bits"):
        ikt.export(lambda x: F.linear(x, x), (half,))


@pytest.mark.slow
def test_a_release_that_we_have_not_checked_is_probed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOARCH_CACHE", str(tmp_path))
    monkeypatch.setattr(refusal, "CHECKED", ("0",))
    assert refusal.differences.__wrapped__() == {}
    assert len(list(tmp_path.rglob("*.json"))) == 1
    monkeypatch.setattr(refusal, "_measure", None)
    assert refusal.differences.__wrapped__() == {}
