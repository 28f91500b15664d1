"""A repeated call skips Python, and a call that differs in any way does not take its kernel."""

import contextlib
import copy
import gc
import sys
import weakref

import pytest
import torch

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import adam, backend, eager, mode, replays
from tests.engine.torch.support import compiled, digest

SQUARE = torch.arange(16.0).reshape(4, 4) / 7 - 1
WHOLE = torch.arange(16, dtype=torch.int32).reshape(4, 4)


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or function(*given))
    return calls


@contextlib.contextmanager
def forgetting():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mode, "_runners", {})
        patch.setattr(replays.Replays, "remember", lambda *_: None)
        yield


def outcome(call):
    try:
        made = call()
    except (RuntimeError, IndexError, OverflowError, ik.KernelError) as error:
        return type(error), str(error)
    made = made if isinstance(made, tuple) else (made,)
    return digest(made), [x.stride() for x in made]


def with_default(dtype, call):
    torch.set_default_dtype(dtype)
    try:
        return call()
    finally:
        torch.set_default_dtype(torch.float32)


def added_in_place(first, second):
    x = SQUARE.flatten().clone()
    x[first : first + 4].add_(x[second : second + 4])
    return x


def multiplied(*others):
    return [lambda x=x: SQUARE * x for x in others]


ALIKE = {
    "layouts": multiplied(SQUARE, SQUARE.T, SQUARE[0], SQUARE[:, 0], SQUARE[0].expand(4, 4)),
    "dtypes": multiplied(SQUARE, SQUARE.view(torch.int32), SQUARE.to_sparse(), SQUARE[:0]),
    "marks": multiplied(SQUARE, SQUARE._neg_view()),
    "conjugates": [lambda z=z: z.sum() for z in (SQUARE * (1 + 2j), (SQUARE * (1 + 2j)).conj())],
    "numbers": [lambda n=n: WHOLE * n for n in (2, 3, 1, True, 1.0, 0.0, -0.0, 1 << 40, 1 << 70)],
    "ranges": [lambda n=n: WHOLE.add(WHOLE, alpha=n) for n in (2, 1 << 40, 1, 0.5)],
    "settings": [lambda n=n: torch.full((2,), n) for n in (0.0, -0.0, 0, False)],
    "keywords": [
        *(lambda how=how: WHOLE.div(-3, rounding_mode=how) for how in ("floor", "trunc", None)),
        *(lambda kind=kind: WHOLE.sum(0, dtype=kind) for kind in (torch.int32, torch.int64)),
    ],
    "axes": [lambda axes=axes: SQUARE.amax(axes) for axes in ([0], [1], [0, 1])],
    "absences": [lambda: SQUARE.clamp(0.5, None), lambda: SQUARE.clamp(None, 0.5)],
    "default dtypes": [
        lambda kind=kind: with_default(kind, lambda: WHOLE / 3)
        for kind in (torch.float32, torch.float64)
    ],
    "autocast": [lambda: SQUARE @ SQUARE, torch.autocast("cpu")(lambda: SQUARE @ SQUARE)],
    "overlaps": [lambda n=n: added_in_place(4, n) for n in (8, 0, 1, 7, 4)],
    "bounds": [lambda n=n: SQUARE[torch.tensor([n])] for n in (1, 4)],
    "random keys": [
        lambda: torch.manual_seed(1) and (torch.rand(3), torch.rand(3), SQUARE.clone().uniform_()),
        lambda: torch.rand(3, generator=torch.Generator().manual_seed(2)),
    ],
    "several results": [lambda x=x: tuple(x.max(0)) for x in (SQUARE, -SQUARE)],
}


@pytest.mark.parametrize("calls", ALIKE.values(), ids=ALIKE)
def test_calls_that_are_nearly_alike_keep_their_own_results_and_errors(calls):
    with ikt.same_bits():
        found = list(map(outcome, calls * 2))
        with forgetting():
            assert found == list(map(outcome, calls)) * 2


def test_only_the_first_of_like_calls_is_prepared_in_python(monkeypatch):
    monkeypatch.setattr(mode, "_runners", {})
    slow = counted(monkeypatch, eager.Runner, "__call__")
    with ikt.same_bits():
        for n in (2.0, 3.0, 4.0):
            x = (SQUARE * n).add_(SQUARE)
            x.max(0)
    assert (len(slow), x._version) == (3, 1)
    with ikt.same_bits("reference"):
        SQUARE * 2.0
    assert len(slow) == 4


def test_a_repeated_call_holds_on_to_nothing():
    x, number = SQUARE.clone(), float("2.5")
    with ikt.same_bits():
        x * number
        before = sys.getrefcount(x), sys.getrefcount(number)
        made = [weakref.ref(x * number) for _ in range(3)]
        gc.collect()
        assert (sys.getrefcount(x), sys.getrefcount(number)) == before
    assert [ref() for ref in made] == [None] * 3


def test_a_graph_of_many_inputs_repeats_with_new_values_and_new_random_keys(monkeypatch):
    def function(given):
        return torch.stack(given).sum(0) + torch.rand(4), given[0].unsqueeze(0)

    slow = counted(monkeypatch, backend._Compiled, "_launch")
    with ikt.same_bits():
        rounds = [[SQUARE[0] * n + i for i in range(40)] for n in (2, 3, 4)]
        found = []
        for run in (function, compiled(function)):
            torch.manual_seed(0)
            found.append([digest(run(given)) for given in rounds])
    assert (found[0], len(slow)) == (found[1], 1)


@pytest.mark.parametrize("change", ["nothing", "shared", "negated"])
def test_adam_repeats_its_kernel_only_on_ordinary_tensors(change, monkeypatch):
    def trained():
        weight = torch.nn.Parameter(SQUARE.clone())
        optimiser = torch.optim.Adam([weight])
        for step in range(3):
            weight.grad = SQUARE * 3
            if step == 2 and change != "nothing":
                weight.grad = weight.data if change == "shared" else weight.grad._neg_view()
            optimiser.step()
        return digest(weight, copy.copy(optimiser.state[weight]))

    with ikt.same_bits():
        fused = trained()
        monkeypatch.setattr(adam, "_update", lambda *_: False)
        assert fused == trained()


@pytest.mark.parametrize("op", mode._VIEW_METHODS, ids=str)
def test_a_view_by_its_method_is_pytorchs_own(op):
    settings = {"t": (), "detach": (), "transpose": (0, 1), "select": (0, 1), "permute": ([1, 0],)}
    settings |= dict.fromkeys(["squeeze", "unsqueeze"], (0,))

    def facts():
        x = torch.ones(5, 4, requires_grad=True)[1:]
        y = op(x, *settings.get(op._opname, ([1, 4, 4],)))
        return y.shape, y.stride(), y.storage_offset(), y._is_view(), type(y.grad_fn)

    with ikt.same_bits():
        ours = facts()
    assert ours == facts()
