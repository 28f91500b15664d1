"""Running one kernel for many steps, with no tensor made for a step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.core.shapes import Shape, row_major
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.runtime.devices import INTERPRETERS
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer
from isoarch_kernels.torch import scope, tensors
from isoarch_kernels.torch.rules import table

Function = Callable[..., Sequence[Term]]
_strides = functools.lru_cache(1 << 10)(row_major)


def lone_mode() -> scope.Mode | None:
    """The engine's mode, unless a tracer, a transform, autocast or a hook has a part too."""
    is_watched = (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() != 1
        or torch._C._len_torch_function_stack()
        or torch._C._get_tracing_state()
        or torch._C._is_any_autocast_enabled()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._autograd._top_saved_tensors_default_hooks(True)
    )
    return None if is_watched else scope.active_mode()


def are_plain(given: Sequence[Any]) -> bool:
    dtype, place = given[0].dtype, given[0].device
    return (dtype.is_floating_point and place.type in ("cpu", "cuda")) and all(
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and (x.dtype, x.device) == (dtype, place)
        and torch._C._has_storage(x)
        and x.data_ptr()
        and not x.is_neg()
        for x in given
    )


class Loop:
    """For operands with the dtype and place of `model`. No mode may be active.

    A row stands for one step's operand. On a CPU it is an address, so the loop keeps its tensor.
    """

    def __init__(self, model: Any, device: str) -> None:
        self.dtype, self.place = model.dtype, tensors.CPU if model.is_cpu else model.device
        self.device = tensors.engine_device(self.place, device)
        self.kept: list[Any] = []

    def empty(self, *shape: int) -> Any:
        return tensors.empty(shape, _strides(shape), self.dtype, self.place)

    def row(self, x: Any) -> Any:
        self.kept.append(x := x.contiguous())
        return x.data_ptr() if self.device == "cpu" else x

    def rows(self, x: Any, count: int) -> Sequence[Any]:
        """Its matrices, which may be just itself."""
        whole = self.row(x)
        if self.device == "cpu":
            return range(whole, whole + x.nbytes, x.nbytes // count)
        return list(whole.detach().view(count, *x.shape[-2:]))

    def kernel(
        self,
        function: Function,
        settings: tuple[Any, ...],
        shapes: tuple[Shape, ...],
        donated: tuple[int, ...] = (),
    ) -> Executable:
        """The function takes the settings, and then a term of each shape."""
        return _kernel(function, settings, donated, self.device, self.dtype, shapes)

    def run(self, kernel: Executable, *columns: Sequence[Any]) -> None:
        """Each input has a column of rows, and then each result."""
        count = len(kernel.results)
        for rows in zip(*columns, strict=True):
            if self.device == "cpu" and kernel.launch:
                kernel.launch(rows)
            else:
                tensors.run(kernel, self.place, rows[:-count], (), rows[-count:])


@functools.lru_cache(1 << 12)
def _kernel(
    function: Function,
    settings: tuple[Any, ...],
    donated: tuple[int, ...],
    device: str,
    dtype: Any,
    shapes: tuple[Shape, ...],
) -> Executable:
    specs = [Spec(table.dtype_of(dtype), tuple(shape)) for shape in shapes]
    return _specializer(function, settings, donated, device).get(specs)


@functools.cache
def _specializer(
    function: Function, settings: tuple[Any, ...], donated: tuple[int, ...], device: str
) -> Specializer:
    def build(kinds: list[Type], _: list[int]) -> Built:
        builder = dispatch.builder(Source("a fused kernel", 0))
        inputs = [builder.input(kind) for kind in kinds]
        return Built(builder.finish(inputs, function(*settings, *inputs)), device, donated=donated)

    return Specializer(build, symbolic=device not in INTERPRETERS)
