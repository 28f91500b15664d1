"""Captures an FX graph in the notation of `print_readable`, with what that leaves out.

The graph is printed here, from its nodes. PyTorch's own text changes with its version and with
environment variables, and a golden must not.
"""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from isoarch.capture.live_fx_notation import BINARY, CAPTURED, IN_PLACE, LIFTED, UNARY
from isoarch.capture.live_fx_objects import Describer, annotation, qualified_name
from isoarch.capture.objects import digest_of

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_NUMBERED = re.compile(r"_(?:tensor_constant|param_constant|frozen_param)\d+")
_MISSING = object()


def capture(obj: Any) -> str | None:
    """A `GraphModule`, an `fx.Graph`, an `ExportedProgram`, or an unflattened one."""
    torch = sys.modules["torch"]
    fx = sys.modules.get("torch.fx")
    if fx is None:
        return None
    if isinstance(obj, getattr(sys.modules.get("torch.export"), "ExportedProgram", ())):
        lines = _program(obj)
    elif isinstance(obj, fx.Graph):
        lines = _Printer(obj, obj.owning_module).root(_specs_of(obj))
    elif isinstance(obj, torch.nn.Module) and (graph := _graph_of(obj)) is not None:
        lines = _Printer(graph, obj).root(_specs_of(graph))
    else:
        return None
    return "\n".join(lines) + "\n"


def _graph_of(module: Any) -> Any:
    """The graph that a module runs. Having a field named `graph` is not enough."""
    fx = sys.modules["torch.fx"]
    interpreted = type(module).__name__ in ("UnflattenedModule", "InterpreterModule")
    graph = module.graph if interpreted or isinstance(module, fx.GraphModule) else None
    return graph if isinstance(graph, fx.Graph) else None


def _specs_of(graph: Any) -> tuple[Any, Any]:
    info = getattr(getattr(graph, "_codegen", None), "pytree_info", None)
    return (info.in_spec, info.out_spec) if info else (None, None)


def _tree(spec: Any) -> str:
    """How arguments or results nest: `tuple(*, dict['y'](*))`."""
    if spec.type is None:
        return "*"
    children = spec.children() if hasattr(spec, "children") else spec.children_specs
    context = "" if spec.context in (None, []) else _context(spec.context)
    return f"{spec.type.__name__}{context}({', '.join(map(_tree, children))})"


def _context(context: Any) -> str:
    """A dict's keys, or whatever else a container keeps beside its children."""
    if isinstance(context, list | tuple):
        return f"[{', '.join(map(_context, context))}]"
    if context is None or type(context) in (str, int, bool):
        return ascii(context)
    fields = getattr(context, "_fields", None)
    return digest_of(fields or context, code=False) or "hidden()"


def _nesting(in_spec: Any, out_spec: Any) -> dict[str, str]:
    """The pytree specs, unless they only say that everything is positional and flat."""
    found = {}
    if in_spec and not re.fullmatch(r"tuple\(tuple\([*, ]*\), dict\(\)\)", _tree(in_spec)):
        found["in_spec"] = _tree(in_spec)
    if out_spec and not re.fullmatch(r"\*|tuple\(\*(?:, \*)+\)", _tree(out_spec)):
        found["out_spec"] = _tree(out_spec)
    return found | ({"hidden": "yes"} if "hidden()" in "".join(found.values()) else {})


def _program(program: Any) -> list[str]:
    printer = _Printer(program.graph, program.graph_module)
    signature = program.graph_signature
    data = {**getattr(program, "constants", {}), **program.state_dict}
    for path, value in data.items():
        printer.describer.notice(value, path)
    body = printer.root((program.call_spec.in_spec, program.call_spec.out_spec))
    ranges = sorted(f"{symbol}: {bounds}" for symbol, bounds in program.range_constraints.items())
    return [
        "ExportedProgram:",
        *body,
        "Graph signature:",
        "# inputs",
        *(_spec(spec, data, printer.describer) for spec in signature.input_specs),
        "# outputs",
        *(_spec(spec, {}, printer.describer) for spec in signature.output_specs),
        f"Range constraints: {{{', '.join(ranges)}}}",
    ]


def _spec(spec: Any, data: dict[str, Any], describer: Describer) -> str:
    text = f"{spec.arg.name}: {spec.kind.name}"
    if spec.target is not None:
        text += f" target={spec.target!a}"
    if getattr(spec, "persistent", None) is not None:
        text += f" persistent={spec.persistent}"
    if getattr(spec.arg, "value", None) is not None:
        text += f" value={spec.arg.value!a}"
    if spec.kind.name in LIFTED and spec.target in data:
        described = describer.attribute(data[spec.target])
        if "hidden" not in described:
            text += "".join(f" {key}={value}" for key, value in described.items())
    return text


def _fetch(module: Any, target: str) -> Any:
    for name in target.split("."):
        module = getattr(module, name, _MISSING)
    return module


def _path(base: str, target: str) -> str:
    for name in target.split("."):
        odd = not re.fullmatch(r"[^\W\d]\w*", name)
        base = f'getattr({base}, "{name}")' if odd else f"{base}.{name}"
    return base


def _source(node: Any) -> str | None:
    """The innermost line outside PyTorch, if there is one."""
    frames = list(map(":".join, _FRAME.findall(getattr(node, "stack_trace", None) or "")))
    own = [frame for frame in frames if not re.search(r"(?:^|/)torch/", frame)]
    return (own or frames)[-1] if frames else None


class _Printer:
    def __init__(self, graph: Any, module: Any) -> None:
        self._graph = graph
        self._module = module
        self.describer = Describer()
        self._uses: Counter[int] = Counter()
        self._count(graph, module, "")

    def _count(self, graph: Any, module: Any, path: str) -> None:
        """A submodule's graph may run many times, so what it uses counts as used again."""
        for node in graph.nodes:
            if node.op in ("get_attr", "call_module"):
                found = _fetch(module, node.target)
                self._uses[id(found)] += 2 if path else 1
                if _graph_of(found) is None:
                    self.describer.notice(found, path + node.target)
        for name, child in self._children(graph, module).items():
            self._count(_graph_of(child), child, f"{path}{name}.")

    def _children(self, graph: Any, module: Any) -> dict[str, Any]:
        """The submodules that have graphs, by the name that this graph knows them by."""
        named = [n.target for n in graph.nodes if n.op in ("get_attr", "call_module")]
        found = {target: _fetch(module, target) for target in named}
        found |= dict(sorted(getattr(module, "_modules", {}).items()))
        return {name: child for name, child in found.items() if _graph_of(child) is not None}

    def root(self, specs: tuple[Any, Any]) -> list[str]:
        about = _nesting(*specs) | self.describer.hooks(self._module)
        name = type(self._module).__name__ if self._module is not None else "GraphModule"
        return list(self._class(self._graph, self._module, re.sub(r"[\s(]", "_", name), about))

    def _class(self, graph: Any, module: Any, name: str, about: dict[str, str]) -> Iterator[str]:
        yield f"class {name}(torch.nn.Module):"
        inputs = [node for node in graph.nodes if node.op == "placeholder"]
        yield f"    def forward({', '.join(['self', *map(self._parameter, inputs)])}):"
        source = None
        for node in graph.nodes:
            if node.op == "placeholder":
                continue
            if node.op != "output" and _source(node) != source:
                source = _source(node)
                yield f"        # File: {source}" if source else "        # No stacktrace found"
            described = about if node.op == "output" else self._described(node, module)
            if described:
                yield f"        {CAPTURED}{json.dumps(described)}"
            yield f"        {self._statement(node, module)}"
        for target, child in self._children(graph, module).items():
            lines = self._class(_graph_of(child), child, target, {})
            yield from (f"    {line}" for line in lines)

    def _parameter(self, node: Any) -> str:
        stars = node.target[: len(node.target) - len(node.target.lstrip("*"))]
        default = f" = {self.describer.argument(node.args[0])}" if node.args else ""
        return f"{stars}{self._result(node)}{default}"

    def _result(self, node: Any, value: Any = None) -> str:
        name, type = self.describer.argument(node), annotation(node, value)
        return f'{name}: "{type}"' if type else name

    def _described(self, node: Any, module: Any) -> dict[str, str]:
        if node.op == "call_function":
            return self.describer.function(node.target)
        if node.op == "call_method" or (found := _fetch(module, node.target)) is _MISSING:
            return {}
        if _graph_of(found) is not None:
            return self.describer.hooks(found)
        if node.op == "call_module":
            reused = {"reused": "yes"} if self._uses[id(found)] > 1 else {}
            return self.describer.layer(found) | reused
        described = self.describer.attribute(found)
        # Tracing numbers its constants as it meets them, so the number is only a name.
        numbered = _NUMBERED.fullmatch(node.target) and self._uses[id(found)] == 1
        return described | ({"anonymous": "yes"} if numbered and "hidden" not in described else {})

    def _statement(self, node: Any, module: Any) -> str:
        args = [self.describer.argument(arg) for arg in node.args]
        if node.op == "output":
            return f"return {args[0]}"
        result = self._result(node)
        kwargs = [f"{key} = {self.describer.argument(arg)}" for key, arg in node.kwargs.items()]
        if node.op == "get_attr":
            typed = self._result(node, _fetch(module, node.target))
            return f"{typed} = {_path('self', node.target)}"
        if node.op == "call_module":
            callee = _path("self", node.target)
        elif node.op == "call_method":
            callee = _path(args.pop(0), node.target)
        elif not kwargs and (statement := _operator(node.target, result, args)):
            return statement
        else:
            callee = qualified_name(node.target)
            if not callee.startswith("torch."):
                callee = re.sub(r"\W", "_", callee)
        return f"{result} = {callee}({', '.join(args + kwargs)})"


def _operator(target: Any, result: str, args: list[str]) -> str | None:
    name = target.__name__ if getattr(target, "__module__", None) == "_operator" else ""
    if len(args) == 1 and name in UNARY:
        return f"{result} = {UNARY[name]}{args[0]}"
    if len(args) == 2 and name in BINARY:
        return f"{result} = {args[0]} {BINARY[name]} {args[1]}"
    if len(args) == 2 and name in IN_PLACE:
        return f"{args[0]} {IN_PLACE[name]} {args[1]};  {result} = {args[0]}"
    if len(args) == 2 and name == "getitem":
        return f"{result} = {args[0]}[{args[1]}]"
    if len(args) == 3 and name == "setitem":
        return f"{args[0]}[{args[1]}] = {args[2]};  {result} = {args[0]}"
    return None
