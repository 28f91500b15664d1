"""What happens inside `same_bits()`, and what is refused there."""

import math
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch import scope
from suite.inputs import arrays

from ..support import run_python
from .support import digest

X, Y = map(torch.from_numpy, arrays("block", [(4, 6), (4, 6)]))


def test_operators_give_the_engines_bits():
    with ikt.same_bits():
        got = X.exp(), X.sum(1), torch.add(X, Y, alpha=0.3), X @ Y.T
    x, y = X.numpy(), Y.numpy()
    assert digest(got) == digest(
        ik.exp(x), ik.sum(x, 1), x + y * np.float32(0.3), ik.matmul(x, y.T)
    )


def written(x, y):
    x, out = x.clone(), torch.empty(0)
    x[1:3, ::2] *= y[0, :3]
    x.T[0].add_(1)
    x.add_(x[:1].clone()).clamp_(max=2)
    x[x < 0] = 0.5
    x[[0, 0, 3]] += 1
    x.view(-1)[5:9].copy_(torch.arange(4))
    torch._foreach_copy_([x[2]], [y[2].half()])
    torch.mul(x, y, out=out)
    return x, out, torch.max(x, 0, out=(torch.empty(6), torch.empty(6, dtype=torch.long)))[1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda-simulated", marks=pytest.mark.slow)])
def test_writes_in_place_and_through_views_are_pytorchs(device):
    with ikt.same_bits(device):
        got = written(X, Y)
    assert digest(got) == digest(written(X, Y))


def test_types_are_promoted_as_in_pytorch():
    dtypes = [torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float16, torch.float64]
    tensors = [torch.tensor(values).to(t) for t in dtypes for values in (3, [1, 100, 7])]
    pairs = [(a, b) for a in tensors[1::2] for b in (*tensors, True, 3, 2.5)]
    with ikt.same_bits("reference"):
        got = [(a * b, a / b, a < b) for a, b in pairs]
    for results, (a, b) in zip(got, pairs, strict=True):
        torch.testing.assert_close(results, (a * b, a / b, a < b))


def test_a_result_keeps_its_operands_layout():
    with ikt.same_bits():
        result = X.T * 2 + 1
    assert (result.stride(), digest(result)) == ((1, 6), digest(X.T * 2 + 1))


def test_a_new_number_compiles_nothing(monkeypatch):
    with ikt.same_bits():
        X.clone().add_(Y, alpha=0.1)
        monkeypatch.setattr(ik.runtime.toolchain.Compiler, "load", None)
        result = X[:3].clone().add_(Y[:3], alpha=0.5)
    assert digest(result) == digest(X[:3] + Y[:3] / 2)


def test_ties_keep_their_order():
    x = torch.tensor([1.0, 3, 3, 0, 3, 1])
    with ikt.same_bits("reference"):
        got = x.sort(descending=True)[1], x.topk(2)[1], x.topk(2, largest=False)[1], x.argmax()
    assert [y.tolist() for y in got] == [[1, 2, 4, 0, 5, 3], [1, 2], [3, 0], 1]


def test_every_route_to_a_result_gives_the_same_bits():
    q, k, v = (torch.from_numpy(x) for x in arrays("routes", [(2, 2, 5, 4)] * 3))
    with ikt.same_bits("reference"):
        assert digest(F.linear(X, Y, Y[:, 0])) == digest(X @ Y.T + Y[:, 0])
        causal = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        mask = torch.ones(5, 5, dtype=torch.bool).tril()
        for given in (mask, torch.where(mask, 0, -math.inf)):
            assert digest(F.scaled_dot_product_attention(q, k, v, given)) == digest(causal)
        with torch.inference_mode():
            assert digest(F.scaled_dot_product_attention(q, k, v, mask)) == digest(causal)
        last = q.contiguous(memory_format=torch.channels_last)
        assert digest(F.conv2d(last, k, padding=1)) == digest(F.conv2d(q, k, padding=1))


def test_cumprods_gradient_is_the_exact_one_rounded_once_even_at_zeros():
    x = torch.cat([X, Y], 1).index_fill(1, torch.tensor([3]), 0).requires_grad_()
    (truth,) = torch.autograd.grad(x.double().cumprod(1).sum(), x)
    with ikt.same_bits("reference"):
        (found,) = torch.autograd.grad(x.cumprod(1).sum(), x)
    assert found.tolist() == truth.tolist()


def test_an_lstm_agrees_with_pytorchs():
    lstm = torch.nn.LSTM(6, 5, 2, bidirectional=True, proj_size=3)
    with ikt.same_bits("reference"):
        got = lstm(X[None])
    torch.testing.assert_close(got, lstm(X[None]))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda x: torch.special.airy_ai(x, out=x),
            "aten.special_airy_ai.out: the engine has no rule",
        ),
        (lambda x: x.to(torch.uint32), "aten._to_copy.default: .* no torch.uint32"),
        (lambda x: x.add_(x.view(torch.uint32)), "aten.add_.Tensor: .* no torch.uint32"),
        (lambda x: torch.randn(3, device="mps"), "aten.randn.default: .* not on mps"),
        (lambda x: x.add_(SPARSE), "aten.add_.Tensor: .* no torch.sparse_coo tensors"),
        (lambda x: torch._foreach_addcdiv_([x], [x], [x.view(torch.uint32)]), "aten._foreach_"),
    ],
)
def test_what_is_unsupported_names_itself_and_the_line_and_changes_nothing(use, message):
    x = X.clone()
    line = rf"test_block.py:{use.__code__.co_firstlineno}: "
    with ikt.same_bits(), pytest.raises(ik.UnsupportedError, match=line + message):
        use(x)
    assert digest(x) == digest(X)


SPARSE = X.to_sparse()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, i: F.embedding(i, x), "index 4 is out of range"),
        (lambda x, i: F.embedding(-i, x), "index -[14] is out of range"),
        (lambda x, i: x.index_put_((i,), x[:2] + 1), "index 4 is out of range"),
        (lambda x, i: x.index_add_(0, i, x[:2].clone()), "index 4 is out of range"),
        (lambda x, i: F.cross_entropy(x[:2, :4], i), "index 4 is out of range"),
        (lambda x, i: i // (i - 1), "integer division by zero"),
        (lambda x, i: x.multinomial(1), "the weights must be finite"),
    ],
)
def test_a_value_out_of_range_is_an_error_and_changes_nothing(use, message):
    x = X.clone()
    with ikt.same_bits("reference"), pytest.raises(IndexError, match=rf"test_block.py:.*{message}"):
        use(x, torch.tensor([1, 4]))
    assert digest(x) == digest(X)


def test_pytorchs_own_errors_stay():
    with ikt.same_bits(), pytest.raises(RuntimeError, match=r"cast|in-place"):
        torch.arange(3).add_(0.5)
    with ikt.same_bits(), pytest.raises(RuntimeError, match=r"dtypes differ|same dtype"):
        X @ Y.T.double()


def test_pytorch_is_as_it_was_after_the_block_and_in_threads_that_were_running():
    def stock():
        torch.manual_seed(0)
        x = X.clone().requires_grad_()
        gradient = torch.autograd.grad(x.cumprod(1).trace(), x)
        drawn = torch.nn.init.trunc_normal_(Y.clone())
        return digest(F.dropout(X), F.scaled_dot_product_attention(X, Y, Y), gradient, drawn)

    before, elsewhere = stock(), []
    is_open = threading.Event()
    thread = threading.Thread(target=lambda: is_open.wait() and elsewhere.append(stock()))
    thread.start()
    with pytest.raises(KeyError), ikt.same_bits("reference"):
        with ikt.same_bits("reference"):
            is_open.set()
            thread.join()
        raise KeyError(stock() != before or pytest.fail("the block had no effect"))
    assert elsewhere == [stock()] == [before]
    assert torch.backends.mkldnn.enabled


@pytest.mark.parametrize(("module", "is_covered"), [("tqdm._monitor", False), ("other", True)])
def test_only_tqdms_endless_monitor_starts_outside_the_engine(module, is_covered):
    seen = []
    members = {"__module__": module, "run": lambda _: seen.append(scope.device())}
    with ikt.same_bits("reference"):
        thread = type("TMonitor", (threading.Thread,), members)()
        thread.start()
        thread.join()
    assert seen == ["reference" if is_covered else None]


@pytest.mark.slow
def test_the_runner_puts_a_whole_script_in_the_block(tmp_path):
    (tmp_path / "helper.py").write_text("SEED = 3")
    script = "import sys, torch, helper; torch.manual_seed(helper.SEED)\n"
    (tmp_path / "s.py").write_text(script + "print(__name__, sys.argv[1:], torch.rand(1).item())")
    code = "import runpy; runpy.run_module('isoarch_kernels.torch', run_name='__main__')"
    with ikt.same_bits():
        torch.manual_seed(3)
        wanted = f"__main__ ['--device', '--', '-h'] {torch.rand(1).item()}"
    assert run_python(code, str(tmp_path / "s.py"), "--device", "--", "-h") == wanted


def test_the_rest_of_the_engine_does_not_import_pytorch():
    assert run_python("import sys, isoarch_kernels; print('torch' in sys.modules)") == "False"
