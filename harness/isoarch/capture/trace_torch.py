"""Tracing PyTorch: an FX module node by node, and anything else operator by operator."""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module
from types import FrameType
from typing import Any

from isoarch.capture.probe_torch import module_paths, operation, probe, tensors
from isoarch.capture.prober import StepContext
from isoarch.capture.torch_objects import tensors_in
from isoarch.capture.trace import ARGUMENT, CONSTANT, RESULT, STRUCTURE, WRITTEN, Tape, place

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_UNINITIALISED = re.compile(r"(aten\.)?(new_)?empty(_like|_strided|_permuted)?")


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    ours = any(kind.__module__.startswith("torch.") for kind in type(fn).__mro__)
    return ours or bool(tensors(args))


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    fx = import_module("torch.fx")
    if type(fn).__name__ == "ExportedProgram":
        fn = fn.module()
    if isinstance(fn, fx.GraphModule) and not _has_hooks(fn):
        _record_nodes(tape, fx, fn, args)
    else:
        _record_operators(tape, fn, args)


def _has_hooks(module: Any) -> bool:
    """An interpreter would skip them. Those that export adds only check the inputs."""
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    return any(getattr(hook, "__module__", "") != "torch.export._unlift" for hook in hooks)


def _is_users(file: str) -> bool:
    folders = (os.path.dirname(sys.modules[name].__file__ or "") for name in ("torch", "isoarch"))
    return not file.startswith(("<", *(folder + os.sep for folder in folders)))


def _settled(name: str, result: Any) -> Any:
    """Memory that nothing has written yet would give another digest on every run."""
    return result.zero_() if _UNINITIALISED.fullmatch(name) else result


class _State:
    """The tensors that outlive the call, so that what it leaves in them is recorded too."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._seen: dict[int, tuple[Any, tuple[str, str], list[int]]] = {}

    def watch(self, tensor: Any, inputs: list[int], bits: tuple[str, str] | None = None) -> None:
        self._seen[id(tensor)] = tensor, bits or self._tape.describe(tensor), inputs

    def is_watched(self, tensor: Any) -> bool:
        return id(tensor) in self._seen

    def finish(self) -> None:
        for tensor, before, inputs in self._seen.values():
            if self._tape.describe(tensor) != before:
                self._tape.add(WRITTEN, inputs, tensor)


def _record_nodes(tape: Tape, fx: Any, module: Any, args: tuple[Any, ...]) -> None:
    numbers: dict[Any, int] = {}
    state = _State(tape)
    for tensor in [*tensors(args), *(tensor for _, tensor in tensors_in(module, ""))]:
        state.watch(tensor, [])

    class Recording(fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            name = _node_name(module, node)
            about = self._operation(node) if tape.prober and node.op.startswith("call") else None
            result = _settled(name, super().run_node(node))
            inputs = [numbers[each] for each in node.all_input_nodes]
            numbers[node] = tape.add(name, inputs, result, _node_source(node))
            probe(tape.prober, numbers[node], result, about)
            return result

        def _operation(self, node: Any) -> StepContext:
            function, paths = node.target, [*node.meta.get("nn_module_stack", {}).values()]
            if node.op == "call_module":
                function, paths = module.get_submodule(node.target), [[node.target]]
            elif node.op == "call_method":
                function = getattr(sys.modules["torch"].Tensor, node.target, None)
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            return operation(function, args, kwargs, str(paths[-1][0]) if paths else "")

    result = Recording(module).run(*args)
    # An exported program's last node gives a flat tuple, from which its keys are then restored.
    if tape.lines and tape.describe(result)[1] != tape.last[1]:
        tape.add(STRUCTURE, [len(tape.lines) - 1], result)
    state.finish()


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
    state = _State(tape)

    def number_of(tensor: Any, role: str) -> int:
        if id(tensor) not in known:
            known[id(tensor)] = tensor, tape.add(role, (), tensor)
            probe(tape.prober, known[id(tensor)][1], tensor)
            state.watch(tensor, [known[id(tensor)][1]], tape.last)
        return known[id(tensor)][1]

    class Recording(import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(
            self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = str(operator.overloadpacket)
            inputs = [number_of(tensor, CONSTANT) for tensor in tensors((args, kwargs))]
            about = operation(operator, args, kwargs or {}, paths[-1]) if tape.prober else None
            result = _settled(name, operator(*args, **kwargs or {}))
            line = _calling_line()
            # The profiler's handles, which every optimiser makes, hold nothing of the result.
            number = tape.add(name, inputs, None if name.startswith("profiler.") else result, line)
            probe(tape.prober, number, result, about)
            steps = {id(tensor): (tensor, number) for tensor in tensors(result)}
            for tensor in _written(operator, args, kwargs or {}):
                if id(tensor) not in steps:
                    before = known[id(tensor)][1]
                    steps[id(tensor)] = tensor, tape.add(WRITTEN, [number, before], tensor, line)
                    probe(tape.prober, steps[id(tensor)][1], tensor, StepContext(module=paths[-1]))
                if state.is_watched(tensor):
                    state.watch(tensor, [steps[id(tensor)][1]])
            known.update(steps)
            return result

    for tensor in tensors(args):
        number_of(tensor, ARGUMENT)
    with module_paths(bool(tape.prober)) as paths, Recording():
        result = fn(*args)
    tape.add(RESULT, [number_of(tensor, CONSTANT) for tensor in tensors(result)], result)
    state.finish()


def _written(operator: Any, args: Any, kwargs: Any) -> list[Any]:
    """The tensors that an operator changes. Batch norm's schema leaves out its statistics."""
    schema = operator._schema.arguments
    given = {**dict(zip([each.name for each in schema], args, strict=False)), **kwargs}
    training = given.get("training") or given.get("use_input_stats")
    names = [
        each.name
        for each in schema
        if (each.alias_info and each.alias_info.is_write)
        or (training and each.name.startswith("running_"))
    ]
    return tensors([given.get(name) for name in names])


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno) if frame else ""
