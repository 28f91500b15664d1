"""One formula for each optimiser. PyTorch has two, and picks the `foreach` one on a GPU."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import torch
from torch.optim import optimizer, swa_utils

from isoarch_kernels.torch import adam, powers, scope


def install(stack: contextlib.ExitStack) -> None:
    scope.wrap(stack, adam.MODULE, "_single_tensor_adam", adam.step)
    modules = [
        module for name, module in list(sys.modules.items()) if name.startswith("torch.optim.")
    ]
    for module in modules:
        for name in [name for name in vars(module) if name.startswith("_multi_tensor_")]:
            single = getattr(module, name.replace("multi", "single"))
            scope.replace(stack, module, name, scope.inside(single, getattr(module, name)))
    scope.wrap(stack, swa_utils, "_get_foreach_kernels_supported_devices", lambda _: [])
    stack.enter_context(optimizer.register_optimizer_step_pre_hook(_before_step))
    stack.enter_context(optimizer.register_optimizer_step_post_hook(_after_step))


def _before_step(stepping: Any, *_: Any) -> None:
    if scope.state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, powers.Exact)


def _after_step(stepping: Any, *_: Any) -> None:
    if scope.state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, float)
