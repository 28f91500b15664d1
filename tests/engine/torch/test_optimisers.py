"""An optimiser's step has one result, whichever way it is taken."""

import pytest
import torch

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import adam
from isoarch_kernels.torch.releases.probes import OPTIMISERS
from suite.inputs import arrays

from .support import digest

X, Y = map(torch.from_numpy, arrays("block", [(4, 6), (4, 6)]))


def test_adams_powers_are_the_engines_and_its_settings_stay_floats(monkeypatch):
    weight, powers = torch.nn.Parameter(X.clone()), []
    weight.grad, optimiser = Y, torch.optim.Adam([weight], betas=(0.75, 0.25))
    monkeypatch.setattr(ik.api.functional, "pow", lambda *given: powers.append(given) or 0.5)
    with ikt.same_bits("reference"):
        optimiser.step()
    assert powers == [(0.75, 1), (0.25, 1)]
    assert list(map(type, optimiser.param_groups[0]["betas"])) == [float, float]


@pytest.mark.parametrize("kind", OPTIMISERS.split())
def test_foreach_which_is_the_default_on_a_gpu_changes_no_bit(kind):
    options = {"Adam": {"amsgrad": True}, "SGD": {"momentum": 0.9}}.get(kind, {})
    options |= {} if kind == "Rprop" else {"weight_decay": 0.1}

    def stepped(foreach):
        weight = torch.nn.Parameter(X.clone())
        optimiser = getattr(torch.optim, kind)([weight], lr=0.1, foreach=foreach, **options)
        for _ in range(7):
            weight.grad = Y * weight.detach()
            optimiser.step()
        return digest(weight)

    with ikt.same_bits("reference"):
        assert stepped(True) == stepped(False)


ADAMS = {
    "plain": ("Adam", {}),
    "decoupled": ("AdamW", {"lr": 0.3}),
    "everything": ("Adam", {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    "short memory": ("AdamW", {"betas": (0.3, 0.7), "eps": 1e-3, "foreach": True, "lr": 1}),
}


@pytest.mark.parametrize(
    "device", ["cpu", "reference", pytest.param("cuda-simulated", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("kind", "options"), ADAMS.values(), ids=ADAMS)
def test_adam_in_one_kernel_has_the_bits_of_pytorchs_operators(kind, options, device, monkeypatch):
    starts = [X, X.double(), X[0, 0], X.T, X.bfloat16(), X[:0]]

    def stepped(device):
        weights = [torch.nn.Parameter(x.clone()) for x in starts]
        optimiser = getattr(torch.optim, kind)(weights, **options)
        with ikt.same_bits(device):
            for scale in (3, -0.01, 1):
                for weight in weights:
                    weight.grad = weight.detach() * scale
                optimiser.step()
        return digest(weights, list(optimiser.state.values()))

    update, taken = adam._update, []
    monkeypatch.setattr(adam, "_update", lambda *given: taken.append(update(*given)) or taken[-1])
    fused = stepped(device)
    assert taken[:5] == [True, True, True, False, False]
    monkeypatch.setattr(adam, "_update", lambda *given: False)
    assert fused == stepped("reference")


def test_autograd_knows_that_adam_changed_a_weight():
    weight = torch.nn.Parameter(X.clone())
    weight.grad = Y
    with ikt.same_bits():
        loss = (weight * weight).sum()
        torch.optim.Adam([weight]).step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
