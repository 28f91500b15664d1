"""One formula for each optimiser. PyTorch has up to three: plain, `foreach` and `fused`."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

import torch
from torch.optim import optimizer, swa_utils

from isoarch_kernels.torch import adam, assembled, powers, scope


def install(stack: contextlib.ExitStack) -> None:
    scope.wrap(stack, adam.MODULE, "_single_tensor_adam", adam.step)
    modules = [
        module for name, module in list(sys.modules.items()) if name.startswith("torch.optim.")
    ]
    for module in modules:
        for name in [name for name in vars(module) if name.startswith("_multi_tensor_")]:
            single = getattr(module, name.replace("multi", "single"))
            scope.replace(stack, module, name, scope.inside(single, getattr(module, name)))
            fused = functools.partial(_fused, single)
            scope.wrap(stack, module, name.replace("multi_tensor", "fused"), fused)
    scope.wrap(stack, swa_utils, "_get_foreach_kernels_supported_devices", lambda _: [])
    stack.enter_context(optimizer.register_optimizer_step_pre_hook(_before_step))
    stack.enter_context(optimizer.register_optimizer_step_post_hook(_after_step))


def _fused(
    single: Any, _: Any, *columns: list[Any], grad_scale: Any, found_inf: Any, **settings: Any
) -> None:
    """As a fused kernel does, it takes over GradScaler's part, and rounds 16-bit floats once."""
    if found_inf is not None and found_inf.item():
        return
    if grad_scale is not None:
        for gradient in columns[1]:
            assembled.unscale(gradient, grad_scale.double().reciprocal().float())
    settings |= {"grad_scale": None, "found_inf": None}
    # Its kernel has no other formula for CUDA graphs.
    settings |= {"capturable": False} if "capturable" in settings else {}
    if all(x.itemsize > 2 for x in columns[0]):
        single(*columns, **settings)
        return
    for i, weight in enumerate(columns[0]):
        rows = [
            [x if x is None or x.itemsize > 2 else x.float() for x in c[i : i + 1]] for c in columns
        ]
        single(*rows, **settings)
        for column, (new,) in (pair for pair in zip(columns, rows, strict=True) if pair[0]):
            if column[i] is None:
                column[i] = new.to(weight.dtype)
            elif new is not column[i] and column is not columns[1]:
                column[i].copy_(new)


def _before_step(stepping: Any, *_: Any) -> None:
    if scope.state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, powers.Exact)


def _after_step(stepping: Any, *_: Any) -> None:
    if scope.state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, float)
