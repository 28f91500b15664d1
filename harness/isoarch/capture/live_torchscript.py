"""Captures a live TorchScript graph, with the callees and constants that its text hides."""

from __future__ import annotations

import re
import struct
import sys
from collections.abc import Iterator
from enum import Enum
from typing import Any

from isoarch.capture.bits import EXACT_MARK, tensor_token
from isoarch.capture.torch_objects import overlaps, python_kernels, tensors_in, torch_digest

_UNKNOWN = "<Unknown>"


def capture(obj: object) -> str | None:
    torch = sys.modules["torch"]
    module = None
    live: Any = obj
    if isinstance(obj, torch.jit.ScriptModule):
        if not live._c._has_method("forward"):
            raise TypeError("this scripted module has no forward(). Pass one of its methods.")
        graph, module = live.graph, live._c
    elif isinstance(obj, torch._C.ScriptMethod):
        graph, module = live.graph, live.owner
    elif isinstance(obj, torch.jit.ScriptFunction):
        graph = live.graph
    elif isinstance(obj, torch._C.Graph):
        graph = live
    else:
        return None
    graph = _inlined(graph)
    if _runs_python_on(graph, module):
        graph = _with_unknown(graph, "python_method")
    # Calling a module runs its own hooks outside its graph. Those of its layers are inside.
    if isinstance(obj, torch.jit.ScriptModule) and (live._forward_hooks or live._forward_pre_hooks):
        graph = _with_unknown(graph, "hooks")
    return _text(_with_python_operators(graph), module)


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)


def _printed_nodes(graph: Any) -> Iterator[Any]:
    """In the order of the text, where subgraphs follow their graph."""
    nodes = list(_nodes(graph))
    yield from nodes
    for node in nodes:
        if node.hasAttribute("Subgraph") and node.kind() != "prim::PythonOp":
            yield from _printed_nodes(node.g("Subgraph"))


def _inlined(graph: Any) -> Any:
    nodes = list(_nodes(graph))
    calls = any(node.kind() in ("prim::CallFunction", "prim::CallMethod") for node in nodes)
    # Inlining a fallback would run the optimiser on it.
    if not calls or any(node.hasAttribute("fallback") for node in nodes):
        return graph
    graph = graph.copy()
    sys.modules["torch"]._C._jit_pass_inline(graph)
    for node in list(_nodes(graph)):
        function = node.kind() == "prim::Constant" and node.hasAttribute("name")
        if function and not node.output().uses():
            node.destroy()
    return graph


def _text(graph: Any, module: Any) -> str:
    text = str(graph)
    attributes = _attributes(graph, module) if module is not None else {}
    nodes = list(_printed_nodes(graph))
    shared = _shared(attributes, nodes)
    parts, position = [], 0
    for node in nodes:
        value = _spelled(attributes[node][0]) if node in attributes else _constant(node)
        if node in shared:
            value = f"{value or _spelled(node.output().toIValue())}, shared={shared[node]}"
        if value is None:
            continue
        old = str(node).rstrip("\n")
        start = text.find(old, position)
        if start < 0:
            raise TypeError(f"can't find this node in the graph's own text: {old}")
        head = old[: old.index(f" = {node.kind()}[") + len(node.kind()) + 4]
        name = f'name="{node.s("name")}", ' if node in attributes else ""
        tail = re.search(r"\](\((?:%[^()]*)?\)[^\n]*)\Z", old)
        parts += [text[position:start], f"{head}{name}value={value}]{tail[1] if tail else '()'}"]
        position = start + len(old)
    return "".join([*parts, text[position:], EXACT_MARK, "\n"])


def _attributes(graph: Any, module: Any) -> dict[Any, tuple[object, str]]:
    """What each `prim::GetAttr` of the module or a submodule finds now, and its path there."""
    owners = {next(graph.inputs()).unique(): (module, "")}
    found = {}
    for node in _nodes(graph):
        if node.kind() == "prim::GetAttr" and node.input().unique() in owners:
            owner, path = owners[node.input().unique()]
            value, path = owner.getattr(node.s("name")), f"{path}.{node.s('name')}"
            if isinstance(value, sys.modules["torch"]._C.ScriptModule):
                owners[node.output().unique()] = value, path
            else:
                found[node] = value, path
    return found


def _shared(attributes: dict[Any, tuple[object, str]], nodes: list[Any]) -> dict[Any, str]:
    """For each attribute or constant that overlaps another: all those, with their offsets."""
    held = {node: list(tensors_in(*attribute)) for node, attribute in attributes.items()}
    constants = [node for node in nodes if node.kind() == "prim::Constant" and _has_tensors(node)]
    for number, node in enumerate(constants):
        held[node] = list(tensors_in(node.output().toIValue(), f"constant{number}"))
    found = overlaps({path: tensor for pairs in held.values() for path, tensor in pairs})
    groups = {node: {found[p] for p, _ in pairs if p in found} for node, pairs in held.items()}
    return {node: _spelled(sorted(texts)) for node, texts in groups.items() if texts}


def _has_tensors(node: Any) -> bool:
    return node.attributeNames() == ["value"] and "Tensor" in str(node.output().type())


def _with_python_operators(graph: Any) -> Any:
    """With one more node for each custom operator that is written in Python."""
    for name in sorted({node.kind() for node in _printed_nodes(graph)}):
        if (kernels := python_kernels(name)) is None:
            continue
        if digest := torch_digest(kernels):
            graph = graph.copy()
            graph.appendNode(
                graph.create("isoarch::operator", 0).s_("name", name).s_("code", digest)
            )
        else:
            graph = _with_unknown(graph, "python_operator")
    return graph


def _runs_python_on(graph: Any, module: Any) -> bool:
    """Whether Python code is handed the module, and so may use weights that no node fetches."""
    calls = (node for node in _nodes(graph) if node.kind() == "prim::PythonOp")
    types = (value.type() for node in calls for value in node.inputs())
    return module is not None and any(type.kind() == "ClassType" for type in types)


def _with_unknown(graph: Any, what: str) -> Any:
    """A copy with one more node, which says that the graph is not all that runs."""
    graph = graph.copy()
    node = graph.create(f"isoarch::{what}", 0)
    node.t_("hidden", sys.modules["torch"].zeros(100))  # Too large to print: `<Tensor>`.
    graph.appendNode(node)
    return graph


def _constant(node: Any) -> str | None:
    """A constant's exact text, or None if what PyTorch prints is exact already."""
    if node.attributeNames() != ["value"] or node.kindOf("value") not in ("t", "ts", "ival"):
        return None
    if node.kindOf("value") == "t":
        return _tensor(node.t("value"), str(node))
    if re.fullmatch(r"(List\[)*(int|float|bool|str)\]*", str(node.output().type())):
        return None
    return _spelled(node.output().toIValue()) if node.kind() == "prim::Constant" else None


def _tensor(tensor: Any, line: str) -> str | None:
    token = tensor_token(tensor)
    printed = line.partition("[value=")[2].rpartition("]()")[0]
    if token is None:
        return _UNKNOWN
    if tensor.is_complex() or tensor.dim():
        return token
    if printed.startswith("{") and (number := tensor.item()) == number:
        same = tensor.new_tensor(float(printed[1:-1]), dtype=sys.modules["torch"].float64)
        exact = not tensor.is_floating_point() or same.to(tensor.dtype).item() == number
        return None if exact else f"{{{number!r}}}"
    return token


def _spelled(value: object) -> str:
    if isinstance(value, sys.modules["torch"].Tensor):
        return tensor_token(value) or _UNKNOWN
    if isinstance(value, list | tuple):
        inner = ", ".join(map(_spelled, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spelled(k)}: {_spelled(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}({_spelled(value.value)})"
    if isinstance(value, float | complex) and value != value:
        return f"nan_bits({struct.pack('>dd', value.real, value.imag).hex()})"
    if value is None or isinstance(value, bool | int | float | complex):
        return repr(value)
    return f'"{value}"' if isinstance(value, sys.modules["torch"].device) else _UNKNOWN
