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


FUSED = {
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "SGD": {"momentum": 0.9, "nesterov": True},
    "Adagrad": {"lr_decay": 0.1},
}


def scaled_steps(kind, dtype, **options):
    """The second gradient overflows, and the scale grows after two that don't."""
    weight, scales = torch.nn.Parameter(X.to(dtype, copy=True)), []
    optimiser = getattr(torch.optim, kind)(
        [weight], 0.1, weight_decay=0.1, **FUSED[kind], **options
    )
    scaler = torch.amp.GradScaler("cpu", 64.0, growth_interval=2)
    for factor in (1, float("inf"), 0.5, 0.25, 1):
        optimiser.zero_grad()
        scaler.scale((weight * weight * Y).sum() * factor).backward()
        scaler.step(optimiser)
        scaler.update()
        scales.append(scaler.get_scale())
    assert scales == [64, 32, 32, 64, 64]
    return weight.detach()


@pytest.mark.parametrize("kind", FUSED)
def test_fused_changes_no_bit_also_where_a_scaler_skips_a_step(kind):
    with ikt.same_bits("reference"):
        fused, plain = (scaled_steps(kind, torch.float32, fused=x) for x in (True, False))
    assert digest(fused) == digest(plain)
    torch.testing.assert_close(fused, scaled_steps(kind, torch.float32, fused=True))


@pytest.mark.parametrize("kind", FUSED)
def test_a_fused_step_in_bfloat16_rounds_once(kind):
    def stepped(dtype, fused):
        weight = torch.nn.Parameter(X.bfloat16().to(dtype))
        weight.grad = Y.bfloat16().to(dtype)
        optimiser = getattr(torch.optim, kind)([weight], 0.1, fused=fused, **FUSED[kind])
        optimiser.step()
        state = [x for name, x in optimiser.state[weight].items() if name != "step"]
        assert {x.dtype for x in state} == {dtype}
        return digest([x.bfloat16() for x in (weight, *state)])

    with ikt.same_bits("reference"):
        assert stepped(torch.bfloat16, True) == stepped(torch.float32, False)
