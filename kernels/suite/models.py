"""The models that the suite records. tests/engine checks these very cases against PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import isoarch_kernels as ik

from .inputs import arrays, uniform

BATCH, INPUT, HIDDEN = 3, 10, 20
GATES = 4 * HIDDEN


def gated_update(gates, cx):
    ingate, forgetgate, cellgate, outgate = ik.chunk(gates, 4, 1)
    cy = ik.sigmoid(forgetgate) * cx + ik.sigmoid(ingate) * ik.tanh(cellgate)
    hy = ik.sigmoid(outgate) * ik.tanh(cy)
    return hy, cy


def lstm_cell(x, hx, cx, w_ih, w_hh, b_ih, b_hh):
    return gated_update(x @ w_ih.T + hx @ w_hh.T + b_ih + b_hh, cx)


def milstm_cell(x, hx, cx, w_ih, w_hh, alpha, beta_i, beta_h, bias):
    wx, uh = x @ w_ih.T, hx @ w_hh.T
    return gated_update(alpha * wx * uh + beta_i * wx + beta_h * uh + bias, cx)


def attention_block(x, w_qkv, scale, shift, mask):
    batch, length, width = x.shape
    query, key, value = (
        ik.transpose(ik.reshape(part, (batch, length, 2, -1)), 1, 2)
        for part in ik.chunk(ik.layer_norm(x, scale, shift) @ w_qkv, 3, 2)
    )
    heads = ik.attention(query, key, value, mask > -0.5)
    return (x + ik.reshape(ik.transpose(heads, 1, 2), (batch, length, width)),)


def shared_views(x, y):
    """Values that are used both directly and through views."""
    product = x * y
    flat = product.view(-1)
    turned = product.t().reshape_as(x)
    return flat * flat, turned.view_as(x) + product, ik.tanh(y).expand_as(x)


@dataclass(frozen=True)
class Model:
    forward: Callable
    shapes: dict
    results: tuple
    fixed: int = 0  # this many arguments, from the last, have no gradient

    @property
    def variables(self):
        return list(self.shapes)[: len(self.shapes) - self.fixed]

    def inputs(self, dtype):
        return arrays(self.forward.__name__, self.shapes.values(), dtype, limit=1.0)

    def output_grads(self, dtype):
        shapes = [value.type.shape for value in ik.trace(self.forward, *self.inputs(dtype)).outputs]
        return arrays("output grads", shapes, dtype)

    def backward(self, inputs, output_grads):
        count = len(self.variables)
        _, pull_back = ik.vjp(lambda *free: self.forward(*free, *inputs[count:]), *inputs[:count])
        return pull_back(output_grads)


_CELL = {
    "x": (BATCH, INPUT),
    "hx": (BATCH, HIDDEN),
    "cx": (BATCH, HIDDEN),
    "w_ih": (GATES, INPUT),
    "w_hh": (GATES, HIDDEN),
}
MODELS = {
    "lstm": Model(lstm_cell, _CELL | dict.fromkeys(["b_ih", "b_hh"], (GATES,)), ("hy", "cy")),
    "milstm": Model(
        milstm_cell,
        _CELL | dict.fromkeys(["alpha", "beta_i", "beta_h", "bias"], (GATES,)),
        ("hy", "cy"),
    ),
    "attention": Model(
        attention_block,
        {"x": (2, 5, 8), "w_qkv": (8, 24), "scale": (8,), "shift": (8,), "mask": (5, 5)},
        ("y",),
        fixed=1,
    ),
    "views": Model(shared_views, {"x": (3, 4), "y": (4,)}, ("squares", "turned", "spread")),
}


def silu_backward_composite(grad, x):
    s = ik.sigmoid(x)
    return grad * s * (1 + x * (1 - s))


def silu_derivatives(x):
    """The first three. The second and third go through silu_backward's composite formula."""
    found, function = [], ik.silu
    for _ in range(3):
        function = ik.grad(lambda x, inner=function: ik.sum(inner(x)))
        found.append(function(x))
    return found


TRAINING_STEPS, LEARNING_RATE = 40, 0.5


def training_problem():
    """Weights, and sequences labelled by whether their first and last items agree in sign."""
    weights = arrays("weights", [(24, 2), (24, 6), (24,), (6,), (6,), (6, 2)], limit=0.75)
    sequences = uniform("sequences", (2, 12, 2))
    agree = (sequences[0, :, 0] > 0) == (sequences[-1, :, 0] > 0)
    return weights, sequences, (agree[:, None] == [False, True]).astype("float32")


def training_loss(weights, sequences, labels):
    w_ih, w_hh, bias, scale, shift, w_out = weights
    h, c = gated_update(sequences[0] @ w_ih.T + bias, 0.0)
    for x in sequences[1:]:
        h, c = gated_update(x @ w_ih.T + h @ w_hh.T + bias, c)
    logits = ik.silu(ik.layer_norm(h, scale, shift)) @ w_out
    return -ik.mean(ik.sum(labels * ik.log_softmax(logits, 1), 1))


def training_step(weights, sequences, labels):
    loss, grads = ik.value_and_grad(training_loss)(weights, sequences, labels)
    return loss, [w - LEARNING_RATE * g for w, g in zip(weights, grads, strict=True)]


def train(device):
    """The loss before each step, and the final weights."""
    step = ik.jit(training_step, device=device)
    weights, sequences, labels = training_problem()
    losses = []
    for _ in range(TRAINING_STEPS):
        loss, weights = step(weights, sequences, labels)
        losses.append(loss)
    return losses, weights
