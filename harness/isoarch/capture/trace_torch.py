"""Tracing PyTorch: an FX module node by node, and anything else operator by operator."""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module
from types import FrameType
from typing import Any

from isoarch.capture.trace import ARGUMENT, CONSTANT, RESULT, Tape, place

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_UNINITIALISED = re.compile(r"(aten\.)?(new_)?empty(_like|_strided|_permuted)?")


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    ours = any(kind.__module__.startswith("torch.") for kind in type(fn).__mro__)
    return ours or bool(_tensors(args))


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    fx = import_module("torch.fx")
    if type(fn).__name__ == "ExportedProgram":
        fn = fn.module()
    if isinstance(fn, fx.GraphModule):
        _record_nodes(tape, fx, fn, args)
    else:
        _record_operators(tape, fn, args)


def _tensors(nest: Any) -> list[Any]:
    leaves, _ = import_module("torch.utils._pytree").tree_flatten(nest)
    return [leaf for leaf in leaves if isinstance(leaf, sys.modules["torch"].Tensor)]


def _is_users(file: str) -> bool:
    folders = (os.path.dirname(sys.modules[name].__file__ or "") for name in ("torch", "isoarch"))
    return not file.startswith(("<", *(folder + os.sep for folder in folders)))


def _settled(name: str, result: Any) -> Any:
    """Memory that nothing has written yet would give another digest on every run."""
    return result.zero_() if _UNINITIALISED.fullmatch(name) else result


def _record_nodes(tape: Tape, fx: Any, module: Any, args: tuple[Any, ...]) -> None:
    numbers: dict[Any, int] = {}

    class Recording(fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            name = _node_name(module, node)
            result = _settled(name, super().run_node(node))
            inputs = [numbers[each] for each in node.all_input_nodes]
            numbers[node] = tape.add(name, inputs, result, _node_source(node))
            return result

    Recording(module).run(*args)


def _node_name(module: Any, node: Any) -> str:
    if node.op == "call_module":
        return f"{node.target}:{type(module.get_submodule(node.target)).__name__}"
    fixed = {"placeholder": ARGUMENT, "get_attr": CONSTANT, "output": RESULT}
    name = fixed.get(node.op) or getattr(node.target, "__name__", node.target)
    return str(name).removesuffix(".default")


def _node_source(node: Any) -> str:
    frames = [frame for frame in _FRAME.findall(node.stack_trace or "") if _is_users(frame[0])]
    # Only export, torch.compile and a Tracer with record_stack_traces keep the lines.
    return place(*frames[-1]) if frames else f"node {node.name}"


def _record_operators(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    # Each tensor is kept, so that its id is never another's.
    known: dict[int, tuple[Any, int]] = {}

    def number_of(tensor: Any, role: str) -> int:
        if id(tensor) not in known:
            known[id(tensor)] = tensor, tape.add(role, (), tensor)
        return known[id(tensor)][1]

    class Recording(import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(
            self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = str(operator.overloadpacket)
            inputs = [number_of(tensor, CONSTANT) for tensor in _tensors((args, kwargs))]
            result = _settled(name, operator(*args, **kwargs or {}))
            number = tape.add(name, inputs, result, _calling_line())
            known.update({id(tensor): (tensor, number) for tensor in _tensors(result)})
            return result

    for tensor in _tensors(args):
        number_of(tensor, ARGUMENT)
    with Recording():
        result = fn(*args)
    tape.add(RESULT, [number_of(tensor, CONSTANT) for tensor in _tensors(result)], result)


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno) if frame else ""
