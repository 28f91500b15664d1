"""Recurrent layers and cells, in the order of arithmetic that PyTorch has on a CPU.

On a GPU it would fuse each cell, and multiply the inputs one step at a time.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from isoarch_kernels.torch import fused
from isoarch_kernels.torch.cells import Formula

aten = torch.ops.aten
# A cell takes the input's product, the state's product and the state, and gives the next state.
_State = tuple[Any, ...]
_Cell = Callable[[Any, Any, _State], _State]


def _lstm(given: Any, held: Any, state: _State) -> _State:
    enter, forget, new, leave = (given + held).chunk(4, -1)
    c = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * c.tanh(), c


def _gru(given: Any, held: Any, state: _State) -> _State:
    given, held = given.chunk(3, -1), held.chunk(3, -1)
    reset, update = ((held[i] + given[i]).sigmoid() for i in (0, 1))
    new = (given[2] + held[2] * reset).tanh()
    return ((state[0] - new) * update + new,)


_CELLS: dict[str, _Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda given, held, _: ((held + given).tanh(),),
    "rnn_relu": lambda given, held, _: ((held + given).relu(),),
}
# Inside a layer, no other code sees a step's results.
_FUSED = {
    (cell, has_bias): Formula(cell, {"lstm": (1, 0), "gru": (0, 0)}.get(name, (0,)), has_bias)
    for name, cell in _CELLS.items()
    for has_bias in (False, True)
}


def _step(cell: _Cell, x: Any, start: Any, w_ih: Any, w_hh: Any, *biases: Any) -> Any:
    b_ih, b_hh = (*biases, None, None)[:2]
    state = tuple(start) if cell is _lstm else (start,)
    if any(h.shape != (x.size(0), w_hh.size(1)) for h in state):
        raise RuntimeError(
            f"Expected a hidden state of shape {[x.size(0), w_hh.size(1)]}, "
            f"but got {[list(h.shape) for h in state]}"
        )
    # Where x is the state too, the order of the products is that in which its gradients add up.
    if cell is _gru:
        given, held = F.linear(x, w_ih, b_ih), F.linear(state[0], w_hh, b_hh)
    else:
        held, given = F.linear(state[0], w_hh, b_hh), F.linear(x, w_ih, b_ih)
    state = cell(given, held, state)
    return state if cell is _lstm else state[0]


def _run(
    cell: _Cell, given: Any, state: _State, order: int, weights: Sequence[Any], *projection: Any
) -> tuple[list[Any], _State]:
    """`given` has one step's product, or those of several steps with as many rows."""
    formula, device = _FUSED.get((cell, len(weights) > 1)), None
    outputs: list[Any] = []
    if formula and not (projection and given.ndim > 2):
        device = fused.device_for(formula, given, state, weights)
    if formula and device:
        outputs, state = fused.steps(formula, device, given, state, weights, order)
    elif given.ndim > 2:
        for one in given.unbind()[::order]:
            made, state = _run(cell, one, state, order, weights, *projection)
            outputs += made
        return outputs, state
    else:
        state = cell(given, F.linear(state[0], *weights), state)
    state = (F.linear(state[0], *projection), *state[1:]) if projection else state
    return [*outputs[:-1], state[0]], state


def _runs(products: Any, sizes: list[int], order: int) -> list[Any]:
    """A packed batch's steps, in turn, with neighbours of as many rows together.

    The first stays apart. Adding up the gradients of two parts turns -0 to 0, as in PyTorch.
    """
    places = list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))[::order]
    runs = []
    for (rows, _), run in itertools.groupby(places, lambda x: (x[1], x is places[0])):
        starts = [start for start, _ in run]
        part = products.narrow(0, min(starts), len(starts) * rows)
        runs.append(part.unflatten(0, (len(starts), rows)) if len(starts) > 1 else part)
    return runs


def _direction(
    cell: _Cell, runs: Sequence[Any], start: _State, *rest: Any
) -> tuple[list[Any], _State]:
    """The outputs and the last state. In a packed batch, rows end early, or start late."""
    rows = runs[0].size(-2)
    state = start if rows == start[0].size(0) else tuple(h[:rows] for h in start)
    outputs, ended = [], []
    for given in runs:
        before, rows = rows, given.size(-2)
        if rows < before:
            ended.append(tuple(h[rows:] for h in state))
            state = tuple(h[:rows] for h in state)
        elif rows > before:
            pairs = zip(state, start, strict=True)
            state = tuple(torch.cat([h, first[before:rows]]) for h, first in pairs)
        made, state = _run(cell, given, state, *rest)
        outputs += made
    return outputs, tuple(map(torch.cat, zip(state, *ended[::-1], strict=True))) if ended else state


def _autocast(x: Any, dtype: Any) -> Any:
    return x if x.dtype is torch.float64 else x.to(dtype)


def _layers(
    cell: _Cell, x: Any, sizes: list[int] | None, start: Any, weights: Sequence[Any], *settings: Any
) -> Any:
    """`sizes` has the rows in each step of a packed batch."""
    has_biases, layers, dropout, train, is_bidirectional = settings
    start = start if cell is _lstm else [start]
    if x.size(0) == 0:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    directions, finals = 1 + is_bidirectional, []
    each = len(weights) // (layers * directions)
    is_plain_lstm = cell is _lstm and sizes is None
    if is_plain_lstm and each % 2 == 0 and torch.is_autocast_enabled(x.device.type):
        # With no projection, PyTorch casts the whole layer, its state included.
        start = [_autocast(h, torch.get_autocast_dtype(x.device.type)) for h in start]
    start = start if is_plain_lstm else [h.unbind() for h in start]
    for layer in range(layers):
        sides = []
        for i in range(layer * directions, (layer + 1) * directions):
            w_ih, w_hh, *rest = weights[i * each : (i + 1) * each]
            b_ih, b_hh, *projection = rest if has_biases else (None, None, *rest)
            first = tuple(h.select(0, i) if is_plain_lstm else h[i] for h in start)
            products = F.linear(x.contiguous() if is_plain_lstm else x, w_ih, b_ih)
            held, order = [w_hh, b_hh][: 1 + has_biases], -1 if i % directions else 1
            runs = _runs(products, sizes, order) if sizes else [products]
            outputs, last = _direction(cell, runs, first, order, held, *projection)
            is_stacked = not sizes and len(outputs) == x.size(0)
            side = (torch.stack if is_stacked else torch.cat)(outputs[::order])
            sides.append(side if sizes or is_stacked else side.unflatten(0, x.shape[:2]))
            finals.append(last)
        x = torch.dropout(torch.cat(sides, -1), dropout, train and layer < layers - 1)
    return x, *map(torch.stack, zip(*finals, strict=True))


def _padded(cell: _Cell, x: Any, *rest: Any) -> Any:
    *given, batch_first = rest
    y, *finals = _layers(cell, x.transpose(0, 1) if batch_first else x, None, *given)
    return y.transpose(0, 1) if batch_first else y, *finals


def _packed(cell: _Cell, x: Any, sizes: Any, *rest: Any) -> Any:
    return _layers(cell, x, sizes.tolist(), *rest)


OURS: dict[Any, Callable[..., Any]] = {
    op: functools.partial(function, cell)
    for name, cell in _CELLS.items()
    for op, function in [
        (getattr(aten, name).input, _padded),
        (getattr(aten, name).data, _packed),
        (getattr(aten, f"{name}_cell").default, _step),
    ]
}
