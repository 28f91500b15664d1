"""What a prober needs of PyTorch: module paths, float64 runs, and overwriting a result."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from isoarch.capture.prober import FrameworkCall, Prober, StepContext
from isoarch.capture.raw import host_order

_PYTREE = "torch.utils._pytree"


def tensors(nest: Any) -> list[Any]:
    leaves, _ = import_module(_PYTREE).tree_flatten(nest)
    return [leaf for leaf in leaves if isinstance(leaf, sys.modules["torch"].Tensor)]


@contextlib.contextmanager
def module_paths(wanted: bool) -> Iterator[list[str]]:
    """The paths of the modules now running, innermost last, from the outermost one."""
    stack, names, hooks = [""], {}, import_module("torch.nn.modules.module")

    def enter(module: Any, args: Any) -> None:
        if len(stack) == 1:
            names.update({id(each): name for name, each in module.named_modules() if name})
        stack.append(names.get(id(module), type(module).__name__))

    def leave(module: Any, args: Any, result: Any) -> None:
        stack.pop()

    with contextlib.ExitStack() as handles:
        if wanted:
            handles.callback(hooks.register_module_forward_pre_hook(enter).remove)
            handles.callback(hooks.register_module_forward_hook(leave).remove)
        yield stack


def operation(function: Any, args: Any, kwargs: Any, module: str) -> StepContext:
    """Made before the call, which may write to its arguments."""
    torch = sys.modules["torch"]
    schema = getattr(function, "_schema", None)
    if schema is None or any(
        each.alias_info and each.alias_info.is_write for each in schema.arguments
    ):
        args, kwargs = _mapped((args, kwargs), lambda tensor: tensor.detach().clone())

    def precise() -> list[Any]:
        if any("seeded" in str(tag) for tag in getattr(function, "tags", ())):
            return []
        if any(each.dtype in (torch.float64, torch.complex128) for each in tensors((args, kwargs))):
            return []
        wide, options = import_module(_PYTREE).tree_map(_widened, (args, kwargs))
        is_module = isinstance(function, torch.nn.Module)
        # It may draw random numbers, which the trace's own must not notice.
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            return tensors(
                (copy.deepcopy(function).double() if is_module else function)(*wide, **options)
            )

    def calls() -> list[FrameworkCall]:
        if schema is not None:
            return [_call(function, args, kwargs)]
        made = []

        class Listing(import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
            def __torch_dispatch__(
                self, op: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                if not getattr(op, "is_view", False):
                    made.append(_call(op, *_mapped((args, kwargs or {}), torch.clone)))
                return op(*args, **kwargs or {})

        with torch.random.fork_rng(devices=[]), torch.no_grad(), Listing():
            function(*args, **kwargs)
        return made

    return StepContext("torch", module, precise, calls)


def probe(
    prober: Prober | None, number: int, result: Any, about: StepContext | None = None
) -> None:
    """Results are overwritten in place, so that every view and holder of them follows."""
    torch, results = sys.modules["torch"], tensors(result)
    imposed = prober.step(number, results, about or StepContext()) if prober else None
    for tensor, (_, data) in zip(results, imposed or (), strict=False):
        if data:
            raw = bytearray(host_order(data, tensor.element_size(), tensor.is_complex()))
            # An expanded view can't be written, and has its base's bits already.
            with contextlib.suppress(RuntimeError):
                tensor.data.copy_(torch.frombuffer(raw, dtype=tensor.dtype).reshape(tensor.shape))


def _mapped(nest: Any, change: Any) -> Any:
    kind = sys.modules["torch"].Tensor
    return import_module(_PYTREE).tree_map(lambda x: change(x) if isinstance(x, kind) else x, nest)


def _widened(item: Any) -> Any:
    torch = sys.modules["torch"]
    if isinstance(item, torch.dtype):
        return torch.float64 if item.is_floating_point else item
    if not isinstance(item, torch.Tensor):
        return item
    wide = torch.complex128 if item.is_complex() else torch.float64
    return item.detach().to(wide) if item.is_floating_point() or item.is_complex() else item.clone()


def _call(operator: Any, args: Any, kwargs: Any) -> FrameworkCall:
    torch, inputs = sys.modules["torch"], []

    def written(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            inputs.append(item.detach())
            return {"input": len(inputs) - 1}
        if isinstance(item, list | tuple):
            return list(map(written, item))
        if isinstance(item, float):
            return {"code": f"float({repr(item)!r})"}
        if isinstance(item, torch.device):
            return {"code": "DEVICE"}
        return item if type(item) is int else {"code": repr(item)}

    arguments, options = written(args), {name: written(item) for name, item in kwargs.items()}
    layouts = [sorted(range(t.dim()), key=lambda axis: -t.stride(axis)) for t in inputs]
    return FrameworkCall(f"torch.ops.{operator}", arguments, options, inputs, layouts)
