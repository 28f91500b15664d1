"""Operators in C++ that claim to be made of others. PyTorch runs them before any mode sees them.

An extension's operator that names no device is of this kind, whatever it does with its tensors.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import torch
from torch.utils import _pytree as pytree

from isoarch_kernels.torch import mode, refusals, scope

_KEY = "CompositeImplicitAutograd"
# Those of ATen's own that read their tensors' memory.
_DIRECT = ("fbgemm_", "quantized_", "choose_qparams", "_rowwise_prune", "_saturate_weight")
# PyTorch's own, which only call other operators or unpack weights.
_KNOWN = ("c10d_functional", "inductor", "mkldnn", "profiler", "quantized", "sparse")


def _is_opaque(name: str) -> bool:
    namespace, rest = name.split("::")
    if namespace == "aten":
        return rest.startswith(_DIRECT)
    in_python = {f"{namespace}/{rest}/{key}" for key in (_KEY, "")}
    return namespace not in _KNOWN and in_python.isdisjoint(torch.library._impls)


def _refuse(name: str, run: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One that takes no floats, such as an image's decoder, only loads data."""
    if any(
        torch.is_tensor(x) and x.is_floating_point() for x in pytree.tree_leaves((args, kwargs))
    ):
        return refusals.refuse(name, refusals.NO_RULE, lambda: run(*args, **kwargs))
    return run(*args, **kwargs)


def install(stack: contextlib.ExitStack) -> None:
    seen: set[str] = set()
    find = torch._ops._OpNamespace.__getattr__

    def refuse_new() -> None:
        new = set(torch._C._dispatch_get_registrations_for_dispatch_key(_KEY)) - seen
        seen.update(new)
        opaque = {name: functools.partial(_refuse, name) for name in new if _is_opaque(name)}
        stack.enter_context(mode.checking(opaque))

    def find_and_refuse(namespace: Any, name: str) -> Any:
        """PyTorch calls this at an operator's first use."""
        found = find(namespace, name)
        if namespace.name not in ("aten", "prims", *_KNOWN):
            refuse_new()
        return found

    refuse_new()
    scope.replace(stack, torch._ops._OpNamespace, "__getattr__", find_and_refuse)
