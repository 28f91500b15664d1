"""From a functional FX graph of ATen operators to the engine's graph."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import FLOAT32, INT64
from isoarch_kernels.core.locations import find_source
from isoarch_kernels.core.nodes import Source
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import greater, lesser
from isoarch_kernels.errors import KernelError, UnsupportedError
from isoarch_kernels.primitives.formulas import Selection, cast, flat
from isoarch_kernels.torch import tensors
from isoarch_kernels.torch.rules import parts, table
from isoarch_kernels.torch.rules.table import Expected

aten = torch.ops.aten
_CHECK_ERRORS = aten._linalg_check_errors.default
# These make no node. So `detach` keeps a norm's statistics in float32, whatever PyTorch expects.
_NO_WORK: dict[Any, Callable[..., Any]] = {
    aten.sym_size.int: lambda x, dim: x.shape[dim],
    aten.detach.default: lambda x: x,
    aten.sym_numel.default: lambda x: x.size,
    aten._assert_tensor_metadata.default: lambda *args, **kwargs: None,
    # The operator whose result this checks is told to check it itself.
    _CHECK_ERRORS: lambda *args, **kwargs: None,
    torch.sym_max: greater,
    torch.sym_min: lesser,
    torch.sym_float: float,
    torch.sym_int: int,
    torch.sym_not: lambda x: not x,
    torch.sym_sum: lambda *terms: sum(terms[0] if len(terms) == 1 else terms),
}
_ON_STORAGE = {
    *(aten.sym_stride.int, aten.sym_storage_offset.default),
    *(aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default),
}
_ADVICE = "Keep it out of the graph, and call it uncompiled."
_PYTHONS = ("_operator", "operator", "math", "builtins")


def is_operator(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def is_random(node: Node) -> bool:
    rule = table.operator(node.target).rule if is_operator(node) else None
    return bool(rule and rule.random)


def source_of(node: Node) -> Source:
    """The user's innermost line, from the trace that PyTorch kept."""
    places = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    for file, line in reversed(places):
        if not file.startswith(tensors.LIBRARY_FOLDERS):
            return Source(os.path.basename(file), int(line))
    return find_source(skipped=tensors.LIBRARY_FOLDERS)


def _example(size: Any) -> int:
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def example_layout(value: Any) -> tuple[list[int], list[int]]:
    """A traced tensor's shape and strides, in the call that was traced."""
    return list(map(_example, value.shape)), list(map(_example, value.stride()))


def _dense_order(node: Node) -> Shape:
    """The order in memory of the tensor that a node takes, whose storage must be just itself."""
    value = node.all_input_nodes[0].meta["val"]
    shape, strides = example_layout(value)
    order = tensors.order_of(shape, strides)
    pairs = zip(shape, strides, tensors.strides_in(order, shape), strict=True)
    if _example(value.storage_offset()) or any(n > 1 and a != b for n, a, b in pairs):
        raise UnsupportedError("a graph can't address the storage of a view")
    return order or tuple(range(len(shape)))


def _in_storage(node: Node, x: Term, *args: Any) -> Any:
    """The operators that speak of strides. Autograd uses them for writes through views."""
    order = _dense_order(node)
    if node.target is aten.sym_stride.int:
        return tensors.strides_in(order, x.shape)[args[0]]
    if node.target is aten.sym_storage_offset.default:
        return 0
    values, (shape, strides, *offset) = (
        (args[0], args[1:]) if isinstance(args[0], Term) else (None, args)
    )
    turned, places = (
        x.permute(order),
        x.builder.full(tuple(shape), sum(filter(None, offset)), INT64),
    )
    for axis, stride in enumerate(strides):
        places = places + places.positions(axis) * stride
    storage, selection = flat(turned), Selection((x.size,), {0: places}, negative=False)
    if values is None:
        return selection.read(storage)
    result = selection.write(storage, cast(values, x.dtype), accumulate=False).reshape(turned.shape)
    return result.permute([order.index(i) for i in range(x.ndim)])


def _expected(node: Node) -> list[Expected | None]:
    made = node.meta["val"]
    results = made if isinstance(made, list | tuple) else [made]
    if not all(x is None or isinstance(x, torch.Tensor) for x in results):
        raise UnsupportedError("a graph can't hand a tensor's value to Python")
    found = table.operator(node.target)
    return [
        None if x is None else Expected(table.result_dtype(found, i, x.dtype), x.ndim)
        for i, x in enumerate(results)
    ]


def lower(
    builder: Builder, module: Any, inputs: Sequence[Any], keys: Sequence[Term] = ()
) -> dict[Node, Any]:
    """Each node's terms, or its number. `keys` has one for each random operator, in order."""
    known: dict[Node, Any] = {}
    constants: dict[int, Term] = {}
    unused, unused_keys = iter(inputs), iter(keys)
    for node in module.graph.nodes:
        builder.fixed_source = source_of(node)
        try:
            if node.op == "placeholder":
                known[node] = next(unused)
            elif node.op == "get_attr":
                x = torch.fx.graph_module._get_attr(module, node.target)
                # A weight that is tied to another is copied once.
                if id(x) not in constants:
                    constants[id(x)] = _constant(builder, x)
                known[node] = constants[id(x)]
            elif node.op != "output":
                key = next(unused_keys) if is_random(node) else None
                known[node] = _call(builder, node, known, key)
        except UnsupportedError as error:
            advised = UnsupportedError(f"{getattr(error, 'cause', error)}. {_ADVICE}")
            raise tensors.located(advised, node.target, builder.fixed_source) from None
        except KernelError as error:
            raise tensors.located(error, node.target, builder.fixed_source) from None
    return known


def _constant(builder: Builder, x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        raise UnsupportedError("a graph can't hold control flow")
    x = tensors.resolved(x)
    held = builder.constant(tensors.as_array(x.cpu()), tensors.spec(x).dtype)
    return parts.taken(held, x.is_complex())


def _checks_errors(node: Node) -> bool:
    """A compiled graph wraps the check, to keep it in order."""
    is_wrapped = node.target is torch.ops.higher_order.with_effects
    return (node.args[1] if is_wrapped else node.target) is _CHECK_ERRORS


def _call(builder: Builder, node: Node, known: dict[Node, Any], key: Term | None) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
    if node.target in _NO_WORK:
        return _NO_WORK[node.target](*args, **kwargs)
    if _checks_errors(node):
        # The token that orders effects is an empty tensor.
        return builder.full((0,), 0, FLOAT32), None
    if is_operator(node) and any(_checks_errors(x) for info in node.users for x in info.users):
        kwargs = {**kwargs, "check_errors": True}
    if node.target in _ON_STORAGE and parts.has_complex(args):
        return parts.on_each(functools.partial(_in_storage, node), *args, *kwargs.values())
    if node.target in _ON_STORAGE:
        return _in_storage(node, *args, *kwargs.values())
    if not is_operator(node):
        if getattr(node.target, "__module__", None) not in _PYTHONS:
            raise UnsupportedError("the engine has no rule for it")
        return node.target(*args, **kwargs)
    found = table.operator(node.target)
    if found.rule is None:
        raise UnsupportedError("the engine has no rule for it")
    if kwargs.get("generator") is not None:
        raise UnsupportedError("a graph can't hold a generator")
    results, updates = table.apply(
        builder, found, found.arguments(args, kwargs), _expected(node), key
    )
    if found.written or updates:
        raise UnsupportedError("it writes to a tensor that outlives the graph")
    return results if isinstance(node.meta["val"], list | tuple) else results[0]
