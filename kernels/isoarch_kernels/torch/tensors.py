"""Running an executable on PyTorch's tensors."""

from __future__ import annotations

import array
import os
import struct
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from isoarch_kernels.core.dtypes import FLOAT64, INT64, Array
from isoarch_kernels.core.locations import prefixed
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.errors import BoundsError, KernelError, ShapeError, UnsupportedError
from isoarch_kernels.runtime import cuda
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Spec
from isoarch_kernels.torch.callers import users_line
from isoarch_kernels.torch.rules import matrices
from isoarch_kernels.torch.rules.table import dtype_of

LIBRARY_FOLDERS = (os.path.dirname(torch.__file__) + os.sep, "<")
CPU = torch.device("cpu")
empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu
_address = torch.Tensor.data_ptr
NUMBER_SPECS = {float: Spec(FLOAT64, ()), int: Spec(INT64, ())}


class _ShapeError(ShapeError, RuntimeError):
    """PyTorch raises a RuntimeError for wrong shapes."""


class _LinAlgError(BoundsError, torch.linalg.LinAlgError):  # type: ignore[misc]
    """Programs catch this to try again, as with more jitter on the diagonal."""


def located(error: KernelError, operator: Any, where: object = None) -> KernelError:
    """The error, with the user's line and PyTorch's name for the operator."""
    source = where or users_line()
    if isinstance(error, TypeError):
        # PyTorch's `+` and `@` would hide a TypeError behind "unsupported operand types".
        error = UnsupportedError(str(getattr(error, "cause", error)).partition(". Convert")[0])
    if isinstance(error, ShapeError):
        error = _ShapeError(str(getattr(error, "cause", error)))
    is_aten = isinstance(operator, torch._ops.OpOverload) and operator.namespace == "aten"
    if isinstance(error, BoundsError) and is_aten and operator._opname in matrices.RULES:
        error = _LinAlgError(str(getattr(error, "cause", error)))
    return prefixed(error, f"{source}: {operator}")


def spec(x: Any) -> Spec:
    if x.layout is not torch.strided or x.is_nested:
        raise UnsupportedError(f"the engine has no {'nested' if x.is_nested else x.layout} tensors")
    if x.is_complex():
        dtype_of(x.dtype)
        return spec(torch.view_as_real(x))
    shape = tuple(x.shape)
    if x.is_contiguous():
        return Spec(dtype_of(x.dtype), shape)
    strides = tuple([0 if n == 1 else step for n, step in zip(shape, x.stride(), strict=True)])
    return Spec(dtype_of(x.dtype), shape, strides)


def resolved(x: Any) -> Any:
    """A tensor may be only marked as conjugated or negated. This one holds its values."""
    return x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x


def order_of(shape: Sequence[int], strides: Sequence[int]) -> Shape | None:
    """The axes from the outermost in memory, or None if that is their own order."""
    moving = [i for i, size in enumerate(shape) if size > 1]
    ranked = iter(sorted(moving, key=lambda i: -strides[i]))
    order = tuple(next(ranked) if i in moving else i for i in range(len(shape)))
    return None if order == tuple(range(len(shape))) or 0 in shape else order


def strides_in(order: Shape | None, shape: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * max(shape[axis], 1)
    return strides


def _is_dense(x: Any) -> bool:
    wanted = strides_in(order_of(x.shape, x.stride()), x.shape)
    return all(n == 1 or a == b for n, a, b in zip(x.shape, x.stride(), wanted, strict=True))


def check_overlap(targets: Sequence[Any], operands: Sequence[Any], may_coincide: bool) -> None:
    """PyTorch's own check, which like this one looks only at tensors with no gaps."""
    for target in targets:
        for x in operands:
            start, other = target.data_ptr(), x.data_ptr()
            if not (start < other + x.nbytes and other < start + target.nbytes):
                continue
            coincides = (start, target.nbytes, target.stride()) == (other, x.nbytes, x.stride())
            is_allowed = (coincides and may_coincide) or not torch._C._is_alias_of(x, target)
            if (
                not is_allowed
                and x.numel()
                and target.numel()
                and _is_dense(x)
                and _is_dense(target)
            ):
                raise RuntimeError(
                    "unsupported operation: some elements of the input tensor and the written-to "
                    "tensor refer to a single memory location. Please clone() the tensor before "
                    "performing the operation."
                )


def engine_device(place: Any, chosen: str) -> str:
    """Where the engine computes for tensors that lie at `place`."""
    if place == CPU or place.type == "cpu":
        return chosen
    if place.type != "cuda" or place.index not in (0, None):
        raise UnsupportedError(f"the engine runs on the CPU and on cuda:0, and not on {place}")
    return "cuda"


def as_array(x: Any) -> Array:
    """A view of a CPU tensor, as the engine holds its dtype."""
    x = torch.view_as_real(x.detach()) if x.is_complex() else x.detach()
    result: Array = (x.view(torch.uint16) if x.dtype is torch.bfloat16 else x).numpy()
    return result


def _reach(x: Any) -> int:
    last = sum((n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True))
    return last + 1 if x.numel() else 0


def _span(x: Any) -> Any:
    """The memory that a tensor reaches, so that a copy of it has the same strides."""
    return x.as_strided((_reach(x),), (1,))


def set_apart(inputs: Sequence[Any], written: Collection[int]) -> list[Any]:
    """The inputs, with a copy in place of each written one whose memory another may reach."""
    found = list(inputs)
    spans = [(_address(x), _reach(x) * x.itemsize) for x in inputs] if written else []
    for i in written:
        x, (start, size) = inputs[i], spans[i]
        if sum(-length < other - start < size for other, length in spans) > 1:
            found[i] = _span(x).clone().as_strided(x.shape, x.stride())
    return found


def empty(shape: Shape, strides: Shape, dtype: Any, place: Any) -> Any:
    if place is CPU or place == CPU:
        # Inductor's allocator, which goes round the dispatcher.
        return empty_on_cpu(shape, strides, dtype)
    return torch.empty_strided(shape, strides, dtype=dtype, device=place)


def run(
    executable: Executable,
    place: Any,
    inputs: Sequence[Any],
    numbers: Sequence[float],
    outputs: Sequence[Any],
) -> None:
    """Fill dense tensors at `place`. The graph's inputs are the tensors, and then the numbers."""
    launch, is_host = executable.launch, place == CPU or place.type == "cpu"
    if launch is None or is_host != (executable.device == "cpu"):
        arrays = [*(as_array(x.cpu()) for x in inputs), *map(np.array, numbers)]
        for x, result in zip(outputs, executable.call(tuple(arrays)), strict=True):
            memory = x.as_strided((x.numel(),), (1,))
            held = memory if is_host else torch.empty_like(memory, device=CPU)
            np.copyto(as_array(held).reshape(-1), result.reshape(-1))
            if not is_host:
                memory.copy_(held)
        return
    if is_host and not numbers:
        launch((*map(_address, inputs), *map(_address, outputs)))
        return
    kinds = "".join(["d" if type(x) is float else "q" for x in numbers])
    words = array.array("q", struct.pack(kinds, *numbers))
    if is_host:
        start = words.buffer_info()[0]
        addresses: Iterable[int] = range(start, start + 8 * len(words), 8)
    else:
        if torch.cuda.current_stream(0).cuda_stream:
            raise UnsupportedError("the engine runs on CUDA's default stream alone")
        inputs = [x if x.is_cuda else _span(x).to(place) for x in inputs]
        upload = cuda.gpu("cuda").upload
        put = [upload(np.array(word, np.int64), INT64) for word in words]
        addresses = [word.memory.address for word in put]
    launch((*map(_address, inputs), *addresses, *map(_address, outputs)))
