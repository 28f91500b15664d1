"""The work that the engine's benchmarks time, written once for every framework, and the timer."""

import math
import os
import time
from types import SimpleNamespace

import numpy as np
import torch

import isoarch_kernels as ik

ROUNDS = 8
SECONDS_A_ROUND = 0.03
# Short, so that some batches run undisturbed on a shared machine.
SECONDS_A_BATCH = 0.001
# Long enough for the last contender's threads to stop spinning.
REST_SECONDS = 0.02
# On a busy machine, and with one thread, CPU time leaves out the turns of other programs.
clock = time.thread_time if os.environ.get("CPU_TIME") else time.perf_counter


def jax_namespace():
    import jax

    return SimpleNamespace(sigmoid=jax.nn.sigmoid, tanh=jax.numpy.tanh, chunk=jax.numpy.split)


def gated_update(lib, gates, cx):
    i, f, g, o = lib.chunk(gates, 4, 1)
    cy = lib.sigmoid(f) * cx + lib.sigmoid(i) * lib.tanh(g)
    return lib.sigmoid(o) * lib.tanh(cy), cy


def lstm_pointwise(lib, wx, uh, cx, bias):
    return gated_update(lib, wx + uh + bias, cx)


def milstm_pointwise(lib, wx, uh, cx, alpha, beta_i, beta_h, bias):
    return gated_update(lib, alpha * wx * uh + beta_i * wx + beta_h * uh + bias, cx)


def lstm_cell(lib, x, hx, cx, w_ih, w_hh, b_ih, b_hh):
    if lib is torch:
        return torch.lstm_cell(x, (hx, cx), w_ih, w_hh, b_ih, b_hh)
    return gated_update(lib, x @ w_ih.T + hx @ w_hh.T + b_ih + b_hh, cx)


POINTWISE = {"LSTM": lstm_pointwise, "MiLSTM": milstm_pointwise}
PASSES = {"forward": False, "forward and backward": True}


def random_arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def cell_inputs(cell, batch, hidden):
    """The gradients of the cell's two results, then its arguments."""
    state, gates, bias = (batch, hidden), (batch, 4 * hidden), (4 * hidden,)
    if cell is lstm_cell:
        arrays = random_arrays(*[state] * 5, *[(4 * hidden, hidden)] * 2, bias, bias)
        return [*arrays[:5], *(w / np.float32(math.sqrt(hidden)) for w in arrays[5:])]
    biases = [bias] * (1 if cell is lstm_pointwise else 4)
    return random_arrays(state, state, gates, gates, state, *biases)


def with_backward(vjp, forward):
    """The results and every argument's gradient, in a framework that has `vjp`."""

    def both(dh, dc, *args):
        results, pull_back = vjp(forward, *args)
        return (*results, *pull_back((dh, dc)))

    return both


def engine_call(cell, arrays, backward, device="cpu", ik=ik):
    def forward(*args):
        return cell(ik, *args)

    function = ik.jit(with_backward(ik.vjp, forward) if backward else forward, device)
    args = arrays if backward else arrays[2:]
    return lambda: function(*args)


def torch_call(cell, arrays, backward, wrap=lambda f: f, device="cpu"):
    dh, dc, *args = (torch.tensor(x, device=device) for x in arrays)
    forward = wrap(lambda *args: cell(torch, *args))
    if not backward:
        return lambda: forward(*args)
    args = [x.requires_grad_() for x in args]

    def both():
        results = forward(*args)
        return (*results, *torch.autograd.grad(results, args, (dh, dc)))

    return both


def as_numpy(result):
    items = result if isinstance(result, tuple) else [result]
    return [np.asarray(x.detach().cpu() if isinstance(x, torch.Tensor) else x) for x in items]


def best_seconds(calls, wait=lambda: None, rest=REST_SECONDS, agreeing=None):
    """Each contender's time for one call: its best batch, over rounds in which they take turns.

    They, or the first `agreeing` of them, must first agree on the answer.
    """
    answers = [as_numpy(call()) for call in calls[:agreeing]]
    for answer in answers[1:]:
        for ours, theirs in zip(answers[0], answer, strict=True):
            assert abs(ours - theirs).max() <= 1e-4 * abs(theirs).max()
    del answers

    def seconds(call, count):
        wait()
        start = clock()
        for _ in range(count):
            call()
        wait()
        return (clock() - start) / count

    best = [seconds(call, 1) for call in calls]
    for _ in range(ROUNDS if sum(best) < 0.1 else ROUNDS // 2):
        for i, call in enumerate(calls):
            time.sleep(rest)
            end = time.perf_counter() + SECONDS_A_ROUND
            while time.perf_counter() < end:
                best[i] = min(best[i], seconds(call, math.ceil(SECONDS_A_BATCH / best[i])))
    return best


def print_header(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_row(labels, seconds):
    """The engine's time, then how many times longer each peer takes."""
    ratios = [f"{peer / seconds[0]:.2f}×" for peer in seconds[1:]]
    cells = [*map(str, labels), f"{seconds[0] * 1e6:,.1f} µs", *ratios]
    print(f"| {' | '.join(cells)} |", flush=True)
