"""Captures a live TorchScript graph, with the callees and constants that its text hides."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from enum import Enum
from typing import Any

from isoarch.capture.bits import tensor_token
from isoarch.capture.raw import storage_address

EXACT_MARK = "# isoarch: the constants above are exact"
"""The last line of a capture. Without it, a number of six digits is taken to be rounded."""

_UNKNOWN = "<Unknown>"
_WHOLE_NUMBERS = re.compile(r"[-\d ]*\[ [\w.]+\{[\d,]*\} \]")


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
    return _text(graph, module)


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
    parts, position = [], 0
    for node in _printed_nodes(graph):
        value = attributes.get(node) or _constant(node)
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


def _attributes(graph: Any, module: Any) -> dict[Any, str]:
    """The value that each `prim::GetAttr` of the module or a submodule finds now."""
    torch = sys.modules["torch"]
    owners = {next(graph.inputs()).unique(): module}
    found = {}
    for node in _nodes(graph):
        if node.kind() == "prim::GetAttr" and node.input().unique() in owners:
            value = owners[node.input().unique()].getattr(node.s("name"))
            if isinstance(value, torch._C.ScriptModule):
                owners[node.output().unique()] = value
            else:
                found[node] = value
    return _with_sharing(found, _paths(graph))


def _paths(graph: Any) -> dict[int, str]:
    """How the module reaches each attribute: `.layer.weight`."""
    paths: dict[int, str] = {}
    for node in _nodes(graph):
        if node.kind() == "prim::GetAttr":
            paths[node.output().unique()] = (
                f"{paths.get(node.input().unique(), '')}.{node.s('name')}"
            )
    return paths


def _with_sharing(found: dict[Any, object], paths: dict[int, str]) -> dict[Any, str]:
    """Spell each value, and name the attributes on one storage: a write to one changes all."""
    holders: dict[int, set[str]] = {}
    for node, value in found.items():
        if address := storage_address(value):
            holders.setdefault(address, set()).add(paths[node.output().unique()])
    values = {}
    for node, value in found.items():
        sharers = sorted(holders.get(storage_address(value), ()))
        shared = f", shared={_spelled(sharers)}" if len(sharers) > 1 else ""
        values[node] = _spelled(value) + shared
    return values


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
    if tensor.is_complex():
        return token
    if printed.startswith("{") and (number := tensor.item()) == number:
        same = tensor.new_tensor(float(printed[1:-1]), dtype=sys.modules["torch"].float64)
        exact = not tensor.is_floating_point() or same.to(tensor.dtype).item() == number
        return None if exact else f"{{{number!r}}}"
    # Whole numbers are printed in full, but as doubles.
    return (
        None if _WHOLE_NUMBERS.fullmatch(printed) and not re.search(r"\d{10}", printed) else token
    )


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
    if value is None or isinstance(value, bool | int | float | complex):
        return repr(value)
    return f'"{value}"' if isinstance(value, sys.modules["torch"].device) else _UNKNOWN
