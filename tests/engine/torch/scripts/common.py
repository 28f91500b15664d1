"""What lets a script's results be compared with stock PyTorch's, which draws other numbers."""

import atexit
import functools
import json

import numpy as np
import torch


def fixed(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).random(shape) * 2 - 1, dtype=torch.float32)


def with_fixed_weights(model):
    for i, (_, x) in enumerate(sorted(model.named_parameters())):
        if x.is_floating_point():
            x.data.copy_(fixed(*x.shape, seed=i) * 0.2 + (x.ndim == 1) * 0.5)
    return model


@functools.cache
def _results():
    found = {}
    atexit.register(lambda: print("\n" + json.dumps(found)))
    return found


def report(name, *values, within=1e-4):
    """`within` is the distance from stock PyTorch, as a share of the largest; None if drawn."""
    flat = [
        x if isinstance(x, str) else torch.as_tensor(x).detach().flatten().tolist() for x in values
    ]
    _results()[name] = {"values": flat, "within": within}
