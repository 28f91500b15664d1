"""Writing results into the memory of arguments that the caller has given up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.executable import Executable, Runner
from isoarch_kernels.runtime.results import allocator


def _extent(x: Any) -> tuple[int, int]:
    """The first byte, and the byte after the last."""
    if isinstance(x, DeviceArray):
        return x.memory.address, x.memory.address + x.type.nbytes
    reaches = [(n - 1) * stride for n, stride in zip(x.shape, x.strides, strict=True)]
    start = x.ctypes.data
    below, above = (sum(n for n in reaches if (n < 0) == sign) for sign in (True, False))
    return start + below, start + above + x.itemsize


def _overlapping(arrays: Sequence[Any]) -> set[int]:
    found: set[int] = set()
    run: list[int] = []
    reach = 0
    for (start, end), i in sorted((_extent(x), i) for i, x in enumerate(arrays)):
        run = [*run, i] if start < reach else [i]
        reach = max(reach, end)
        found.update(run[-2:] if len(run) > 1 else ())
    return found


def donating(executable: Executable, single: bool) -> Runner:
    """An argument is left alone if it is read-only, or shares memory with anything else read."""
    launch, on_host = executable.launch, executable.device == "cpu"
    assert launch is not None

    def run(arrays: tuple[Any, ...]) -> Any:
        if not on_host and not all(_lies_on(x, executable.device) for x in arrays):
            return executable.call(arrays)
        others = [x for x in executable.constants if isinstance(x, DeviceArray) != on_host]
        shared = _overlapping([*arrays, *others])
        results = []
        for i, kind in enumerate(executable.results):
            given = executable.reuse.get(i)
            if given is not None and given not in shared and _is_writable(arrays[given]):
                results.append(arrays[given])
            elif on_host:
                make, arguments = allocator(kind)
                results.append(make(*arguments))
            else:
                results.append(arrays[0].memory.gpu.empty(kind))
        launch(tuple(x.ctypes.data if on_host else x.memory.address for x in (*arrays, *results)))
        return results[0] if single else tuple(results)

    return run


def _lies_on(x: Any, device: str) -> bool:
    return isinstance(x, DeviceArray) and x.memory.gpu.name == device


def _is_writable(x: Any) -> bool:
    return not isinstance(x, np.ndarray) or x.flags.writeable
