"""The dispatch mode that sends each of PyTorch's operators to the engine."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from isoarch_kernels.errors import KernelError, UnsupportedError
from isoarch_kernels.runtime.devices import check_device
from isoarch_kernels.torch import composites, eager, routes, tensors
from isoarch_kernels.torch.rules import table

aten = torch.ops.aten
Tensor = torch.Tensor
_Handler = Callable[["SameBits", Any, Sequence[Any], dict[str, Any]], Any]

_META = torch.device("meta")
# By the overload's id, since its hash is computed in Python. `table.operator` keeps it alive.
_handlers: dict[int, _Handler] = {}
_runners: dict[int, eager.Runner] = {}

# These allocate, copy, or report on a tensor, and a graph has no use for them.
_NO_ARITHMETIC = {
    *(
        "_local_scalar_dense",
        "resize",
        "resize_as",
        "set",
        "empty_permuted",
        "_efficientzerotensor",
    ),
    *(
        "nonzero",
        "nonzero_static",
        "masked_select",
        "as_strided",
        "as_strided_scatter",
        "_chunk_cat",
    ),
    *(
        "is_pinned",
        "_pin_memory",
        "record_stream",
        "is_same_size",
        "is_set_to",
        "_has_same_storage_numel",
    ),
    *(
        "sym_size",
        "sym_stride",
        "sym_numel",
        "sym_storage_offset",
        "sym_is_contiguous",
        "_resize_output",
    ),
    *("_assert_async", "_assert_scalar", "_assert_tensor_metadata", "_is_all_true", "_is_any_true"),
    *("_has_compatible_shallow_copy_type", "tril_indices", "triu_indices", "repeat_interleave"),
}


def _tensors(values: Sequence[Any]) -> list[Any]:
    found = []
    for x in values:
        if isinstance(x, Tensor):
            found.append(x)
        elif isinstance(x, list | tuple):
            found += [item for item in x if isinstance(item, Tensor)]
    return found


def _pytorchs(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return op(*args, **kwargs)


def _engines(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    first = args[0] if args else None
    if first.is_meta if isinstance(first, Tensor) else kwargs.get("device") == _META:
        return op(*args, **kwargs)
    runner = _runners.get(id(op))
    if runner is None:
        found = table.operator(op)
        if found.rule is None:
            raise UnsupportedError("the engine has no rule for it")
        runner = _runners[id(op)] = eager.Runner(found)
    return runner(args, kwargs, mode.device)


def _moving(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """PyTorch may move data, but not convert it."""
    given = _tensors([*args, *kwargs.values()])
    if all(x.dtype is given[0].dtype or x.is_meta for x in given):
        return op(*args, **kwargs)
    if op is aten.copy_.default and args[0].device != args[1].device:
        return op(
            args[0], _converting(mode, aten._to_copy.default, args[1:2], {"dtype": args[0].dtype})
        )
    return _engines(mode, op, args, kwargs)


def _converting(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    (x,), dtype = args, kwargs.get("dtype")
    if dtype is None or dtype is x.dtype:
        return op(x, **kwargs)
    here = {name: value for name, value in kwargs.items() if name in ("dtype", "memory_format")}
    result = _engines(mode, op, args, here)
    return result if kwargs.get("device", x.device) == x.device else op(result, **kwargs)


def _masked(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Indexing, where a mask stands for the positions at which it holds."""
    x, indices, *rest = args
    if not any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices):
        return _engines(mode, op, args, kwargs)
    positions: list[Any] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            positions.append(index)
        elif index.shape != x.shape[len(positions) : len(positions) + index.ndim]:
            raise IndexError(f"The mask's shape {list(index.shape)} does not match {list(x.shape)}")
        else:
            positions += index.nonzero().unbind(1)
    return _engines(mode, op, (x, positions, *rest), kwargs)


def _again(function: Callable[..., Any]) -> _Handler:
    """For a function of other operators, which go to the engine in their turn."""

    def handler(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with mode:
            return function(*args, **kwargs)

    return handler


def _each(op: Any) -> Callable[..., Any]:
    """A `_foreach_` operator, one tensor at a time."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")
    single = torch.linalg.vector_norm if name == "norm" else getattr(aten, name, None)
    if single is None or op._overloadname.endswith("out"):
        raise UnsupportedError("the engine has no rule for it")

    def loop(*args: Any, **kwargs: Any) -> Any:
        results = []
        for i in range(len(_first_list(args))):
            given = [x[i] if isinstance(x, list | tuple) else x for x in args]
            if name.startswith("addc") and len(given) == 4:
                value = given.pop()
                kwargs["value"] = value[i].item() if isinstance(value, Tensor) else value
            results.append(single(*given, **kwargs))
        return None if name.endswith("_") else results

    return loop


def _first_list(args: Sequence[Any]) -> Any:
    return next(x for x in args if isinstance(x, list | tuple))


_IN_OTHER_OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.equal.default: lambda a, b: a.shape == b.shape and bool((a == b).all()),
    aten.allclose.default: lambda *args, **kwargs: bool(torch.isclose(*args, **kwargs).all()),
}


def _handler(op: Any) -> _Handler:
    found = table.operator(op)
    if op in composites.OURS or op in _IN_OTHER_OPERATORS:
        return _again(composites.OURS.get(op) or _IN_OTHER_OPERATORS[op])
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"):
        # These arrive whole only in inference mode.
        return _again(functools.partial(routes.composite, op))
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    if (
        op.namespace == "profiler"
        or (op.namespace == "aten" and is_view)
        or found.name in _NO_ARITHMETIC
    ):
        return _pytorchs
    if op.name().startswith("aten::_foreach_"):
        return _again(_each(op))
    if op is aten._to_copy.default:
        return _converting
    if found.name in ("index", "index_put", "_index_put_impl"):
        return _masked
    return _moving if found.rule and found.rule.moves else _engines


class SameBits(routes.Mode):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """torch.compile then traces without this mode, and runs what it made with it."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and any(
            kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types
        ):
            return NotImplemented
        try:
            handler = _handlers.get(id(op)) or _handlers.setdefault(id(op), _handler(op))
            return handler(self, op, args, kwargs or {})
        except KernelError as error:
            raise tensors.located(error, op) from None

    # Dynamo must not trace this method at a graph break. Later releases see to that themselves.
    if not hasattr(routes.Mode, "_should_skip_dynamo"):
        __torch_dispatch__ = torch._disable_dynamo(__torch_dispatch__)


@contextlib.contextmanager
def same_bits(device: str = "cpu") -> Iterator[None]:
    """Inside the block, each of PyTorch's operators runs in the engine, or only moves data.

    Any other raises UnsupportedError. `device` is where the engine computes for CPU tensors.
    Tensors on a GPU are computed there.
    """
    with routes.pinned(check_device(device)), SameBits(device):
        yield
