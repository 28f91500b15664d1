"""Runs an operator of PyTorch's that only moves data, without waking its threads for little.

After a loop, OpenMP's threads spin for milliseconds, on the cores that the engine's threads need.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

# With fewer elements, PyTorch takes one thread itself. With more, its threads repay their spinning.
_FEWEST, _MOST = 1 << 15, 1 << 22
# Unlike `torch.set_num_threads`, it is quick, and holds for the calling thread alone.
_set_threads = getattr(ctypes.PyDLL(torch._C.__file__), "omp_set_num_threads", None)


def move(
    op: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], tensors: Sequence[Any]
) -> Any:
    count = sum(map(torch._C.TensorBase.numel, tensors))
    if not (_FEWEST <= count <= _MOST and _set_threads):
        return op(*args, **kwargs)
    threads = torch.get_num_threads()
    _set_threads(1)
    try:
        return op(*args, **kwargs)
    finally:
        _set_threads(threads)
