"""The dispatch mode that sends each of PyTorch's operators to the engine."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily

from isoarch_kernels.errors import KernelError, UnsupportedError
from isoarch_kernels.torch import (
    assembled,
    collectives,
    composites,
    copies,
    counting,
    deferred,
    eager,
    refusals,
    routes,
    scope,
    tensors,
    user_code,
)
from isoarch_kernels.torch.replays import UNKNOWN
from isoarch_kernels.torch.rules import table

aten = torch.ops.aten
Tensor = torch.Tensor
_Handler = Callable[["SameBits", Any, Sequence[Any], dict[str, Any]], Any]

_Key = torch._C.DispatchKey
eval_frame = torch._C._dynamo.eval_frame
_META = torch.device("meta")
_count_modes = torch._C._len_torch_dispatch_stack
# By the overload's function in C++, since its own hash is computed in Python.
_handlers: dict[object, _Handler] = {}
_runners: dict[object, eager.Runner] = {}
_checks: dict[str, Callable[..., Any]] = {}

_OF_OTHERS = counting.OPERATORS | assembled.OPERATORS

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
    *("_sparse_coo_tensor_with_dims_and_tensors", "sparse_dim", "dense_dim", "_nnz"),
    *("_pack_padded_sequence", "_new_zeros_with_same_feature_meta", "_linalg_check_errors"),
}


_Base = torch._C.TensorBase
# A method reads its arguments in half the time that an overload takes.
_VIEW_METHODS = {
    aten.view.default: _Base.view,
    aten._unsafe_view.default: _Base.view,
    aten.t.default: _Base.t,
    aten.transpose.int: _Base.transpose,
    aten.permute.default: _Base.permute,
    aten.expand.default: _Base.expand,
    aten.select.int: _Base.select,
    aten.squeeze.dim: _Base.squeeze,
    aten.unsqueeze.default: _Base.unsqueeze,
    aten.detach.default: _Base.detach,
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
    return op._op(*args, **kwargs)


def _engines(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    runner = _runners.get(op._op)
    if runner and (result := runner.replays.run(args, kwargs, mode.device)) is not UNKNOWN:
        return result
    first = args[0] if args else None
    if first.is_meta if isinstance(first, Tensor) else kwargs.get("device") == _META:
        if (kwargs.get("device") or _META) == _META:
            return op(*args, **kwargs)
        # As in `rand_like(x, device="cpu")`, where only the model is a meta tensor.
        args = torch.empty_like(args[0], device=kwargs["device"]), *args[1:]
    if runner is None:
        found = table.operator(op)
        if found.rule is None:
            raise UnsupportedError(refusals.NO_RULE)
        runner = _runners[op._op] = eager.Runner(found)
    return runner(args, kwargs, mode.device)


def _moving(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """PyTorch may move data, but not convert it."""
    given = _tensors([*args, *kwargs.values()] if kwargs else args)
    for x in given:
        if x.dtype is not given[0].dtype and not x.is_meta:
            break
    else:
        return copies.move(op._op, args, kwargs, given)
    if op is aten.copy_.default and args[0].device != args[1].device:
        return op(
            args[0], _converting(mode, aten._to_copy.default, args[1:2], {"dtype": args[0].dtype})
        )
    return _engines(mode, op, args, kwargs)


def _converting(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    (x,), dtype = args, kwargs.get("dtype")
    if dtype is None or dtype is x.dtype:
        return op._op(x, **kwargs)
    if len(kwargs) == 1:
        return _engines(mode, op, args, kwargs)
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


def _heeding(key: Any) -> Any:
    """Inside a mode, PyTorch would ignore that a tensor is marked as conjugated or negated."""
    return torch._C._SetExcludeDispatchKeyGuard(key, False)


def _again(function: Callable[..., Any]) -> _Handler:
    """For a function of other operators, which go to the engine in their turn."""

    def handler(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with mode, _heeding(_Key.Conjugate), _heeding(_Key.Negative):
            return function(*args, **kwargs)

    return handler


def _extensions(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    key = user_code.python_kernel(op, args, kwargs)
    if key is None:
        return _engines(mode, op, args, kwargs)
    with mode, torch.no_grad(), _heeding(_Key.Conjugate), _heeding(_Key.Negative):
        return op._op_dk(key, *args, **kwargs)


def _collective(name: str) -> _Handler:
    if name in collectives.REDUCTIONS:
        return lambda mode, *call: collectives.reduction(mode.run, *call)
    if name in collectives.BARRIERS:
        return lambda mode, *call: collectives.barrier(*call)
    return _pytorchs if name in collectives.MOVE_ONLY else _engines


def _convolving(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """TorchScript's tracer records no convolution until PyTorch's kernel calls this other one."""
    if not torch._C._get_tracing_state():
        return _engines(mode, op, args, kwargs)
    with mode, torch._C._SetExcludeDispatchKeyGuard(torch._C._parse_dispatch_key("Tracer"), False):
        return aten._convolution(*args, False, False, True, True)


def _is_view(op: Any) -> bool:
    return bool(op.namespace == "aten" and (op.is_view or torch.Tag.inplace_view in op.tags))


def _handler(op: Any) -> _Handler:
    found = table.operator(op)
    if ours := composites.OURS.get(op) or composites.WITHOUT_GRADIENT.get(op):
        return _again(ours)
    if op in _OF_OTHERS:
        return _again(_OF_OTHERS[op])
    if op.namespace == "c10d":
        return _collective(op.overloadpacket.__name__)
    if op.namespace == "_c10d_functional":
        return _again(functools.partial(collectives.functional, op))
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"):
        # These arrive whole only in inference mode.
        return _again(functools.partial(composites.composite, op))
    if method := _VIEW_METHODS.get(op):
        return lambda mode, op, args, kwargs: method(*args, **kwargs)
    if op.namespace == "profiler" or _is_view(op) or found.name in _NO_ARITHMETIC:
        return _pytorchs
    if op.namespace != "aten" and not found.rule:
        return _extensions
    if op.name().startswith("aten::_foreach_"):
        return _again(composites.each(op))
    if op is aten.convolution.default:
        return _convolving
    if op is aten._to_copy.default:
        return _converting
    if found.name in ("index", "index_put", "_index_put_impl"):
        return _masked
    return _moving if found.rule and found.rule.moves else _engines


def computes(name: str, key: str) -> bool:
    """Whether PyTorch's kernel at this dispatch key does arithmetic for the operator."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    namespace, rest = name.split("::")
    if namespace == "c10d":
        # A kernel in Python would hold the GIL, which gloo's threads wait for under their lock.
        return False
    plain = table.functional_name(rest.partition(".")[0])
    rule = table.RULES.get(plain) if namespace == "aten" else None
    if rule:
        explicit = (key, "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
        return not rule.moves and any(map(has_kernel, explicit))
    if not has_kernel(key) or plain in _NO_ARITHMETIC:
        return False
    return not _is_view(routes.operator(name))


@contextlib.contextmanager
def checking(checks: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Meanwhile, a check takes its operator's calls, with a function that runs it first."""
    with contextlib.ExitStack() as stack:
        # Autograd sees a composite operator first, but sees neither factories nor inference mode.
        routes.override(stack, dict(checks))
        stack.callback(_handlers.clear)
        for name, check in checks.items():
            _checks[name] = check
            stack.callback(_checks.pop, name)
        _handlers.clear()
        yield


def _checked_handler(op: Any) -> _Handler:
    if not isinstance(op, torch._ops.OpOverload):
        raise UnsupportedError(refusals.NO_RULE)
    handler, check = _handler(op), _checks.get(op.name())
    if check is None:
        return handler

    def checked(mode: SameBits, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return check(lambda *given, **named: handler(mode, op, given, named), *args, **kwargs)

    return checked


class SameBits(scope.Mode):
    """It calls `on_first` before its first operator, and `on_subclass` for a tensor subclass."""

    supports_higher_order_operators = True  # so that they are refused like any other
    on_first: Callable[[], object] | None = None
    on_subclass: Callable[[], object] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """See below."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """torch.compile then traces without this mode, and runs what it made with it."""
        return True

    def run(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if args and type(args[0]) in routes.NUMBERS and not _tensors(args):
            # torch.jit.trace checks its constants so.
            args = routes.with_tensors(op, args)
        try:
            key = getattr(op, "_op", None)
            handler = _handlers.get(key) or _handlers.setdefault(key, _checked_handler(op))
            return handler(self, op, args, kwargs)
        except KernelError as error:
            failure = tensors.located(error, op)
        if not isinstance(failure, UnsupportedError):
            raise failure
        return refusals.refuse(op, vars(failure)["cause"], lambda: op(*args, **kwargs))

    def _give_way(self, op: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """PyTorch keeps its tracers' modes beneath all others, where they would record our steps.

        So such a mode gets the operator first, and what it then computes comes back to us.
        """
        below = _get_current_dispatch_mode()
        if self.is_closed or isinstance(below, FakeTensorMode | scope.Mode):
            return op(*args, **kwargs)
        if not isinstance(op, torch._ops.OpOverload):
            # On fake tensors nothing is computed, so the tracer may have its functions too.
            is_fake = torch._guards.detect_fake_mode(args)
            return op(*args, **kwargs) if is_fake else self.run(op, args, kwargs)
        with _pop_mode_temporarily(), self:
            return below.__torch_dispatch__(op, types, args, kwargs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.is_closed or _count_modes():
            return self._give_way(op, types, args, kwargs or {})
        if self.on_first:
            self.on_first()
            self.on_first = None
        if types and any(
            kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types
        ):
            if self.on_subclass and types != (deferred.Terms,):
                self.on_subclass()
            return NotImplemented
        return self.run(op, args, kwargs or {})


# Dynamo must not trace this method at a graph break, nor what it calls. Marking its code costs
# nothing, where PyTorch's wrapper would take as long as a small kernel.
eval_frame.set_code_exec_strategy(
    SameBits.__torch_dispatch__.__code__,
    eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP),
)
