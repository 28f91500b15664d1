"""Many terms of a gradient as one tensor, which are added to autograd's running total in turn.

A sum of the terms would have other bits whenever the total already holds something, and a tensor
for each term would take much memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

aten = torch.ops.aten


class Terms(torch.Tensor):  # type: ignore[misc]
    """Return it after another gradient for the same input, so that it is added at once.

    `added_to` takes a total that is like `model`, or None, and gives a new tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl
    added_to: Callable[[Any], Any]

    def __new__(cls, model: Any, added_to: Callable[[Any], Any]) -> Any:
        options = {"dtype": model.dtype, "device": model.device}
        made = torch.Tensor._make_wrapper_subclass(cls, model.shape, **options)
        made.added_to = added_to
        return made

    @classmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in (aten.add.Tensor, aten.add_.Tensor) and type(args[1]) is cls and not kwargs:
            total, terms = args
            is_alike = (total.shape, total.dtype) == (terms.shape, terms.dtype)
            if type(total) is torch.Tensor and is_alike:
                result = terms.added_to(total)
                return result if op is aten.add.Tensor else total.copy_(result)
        # Anomaly detection and hooks look at it.
        args, kwargs = pytree.tree_map_only(cls, lambda x: x.added_to(None), (args, kwargs or {}))
        return op(*args, **kwargs)
