"""Operators that run the user's own Python, whose operators then go to the engine in their turn."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

import torch
from torch._library import custom_ops
from torch.utils import _pytree as pytree

from isoarch_kernels.torch import scope

_KEYS = torch._C.DispatchKey
_FOR_ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def _key(op: Any, args: Any, kwargs: dict[str, Any]) -> str | None:
    """That of the kernel which PyTorch would choose."""
    devices = [x.device for x in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    kinds = {torch.device(x).type for x in [*devices, kwargs.get("device") or "cpu"]}
    own = "Meta" if "meta" in kinds else "CUDA" if "cuda" in kinds else "CPU"
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return next((key for key in (own, *_FOR_ANY_DEVICE) if has_kernel(op.name(), key)), None)


def python_kernel(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The dispatch key of the kernel for this call, if that is written in Python."""
    key = _key(op, args, kwargs)
    namespace, name = op.name().split("::")
    is_python = (
        op.name() in custom_ops.OPDEFS or f"{namespace}/{name}/{key}" in torch.library._impls
    )
    return getattr(_KEYS, key) if key and is_python else None


def _is_traced() -> bool:
    tracers = torch._C._TorchDispatchModeKey.__members__.values()
    return torch.compiler.is_compiling() or any(map(torch._C._get_dispatch_mode, tracers))


def _cond(theirs: Any, op: Any, pred: Any, yes: Any, no: Any, operands: Any) -> Any:
    transforms = [x.key() for x in torch._C._functorch.get_interpreter_stack() or ()]
    if _is_traced() or torch._C._functorch.TransformType.Vmap in transforms:
        return theirs(op, pred, yes, no, operands)
    return (yes if pred else no)(*operands)


def _while(
    theirs: Any, op: Any, test: Any, body: Any, carried: Any, fixed: Any, **rest: Any
) -> Any:
    if _is_traced() or rest:
        return theirs(op, test, body, carried, fixed, **rest)
    while test(*carried, *fixed):
        carried = body(*carried, *fixed)
    return tuple(carried)


def install(stack: contextlib.ExitStack) -> None:
    """PyTorch would trace both branches for the gradient. Autograd can follow the one that runs."""
    for module, kind, ours in (("cond", "CondOp", _cond), ("while_loop", "WhileLoopOp", _while)):
        owner = getattr(importlib.import_module(f"torch._higher_order_ops.{module}"), kind)
        scope.wrap(stack, owner, "__call__", ours)
