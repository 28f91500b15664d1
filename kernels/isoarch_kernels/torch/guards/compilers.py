"""PyTorch's compilers make kernels of their own, which no dispatch mode sees."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import weakref
from typing import Any

import torch

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch import refusals, scope

# The methods that run compiled code, by the class's path. A build may lack some.
_RUNNERS = {
    "torch._inductor.output_code:CompiledFxGraph": ("Inductor", "__call__"),
    "torch._C:_aoti.AOTIModelPackageLoader": ("AOTInductor", "run", "boxed_run"),
    "torch._C:_aoti.AOTIModelContainerRunnerCpu": ("AOTInductor", "run"),
    "torch._C:_aoti.AOTIModelContainerRunnerCuda": ("AOTInductor", "run"),
    "torch._C:_nativert.PyModelRunner": ("NativeRT", "run", "__call__"),
    "torch._C:StaticModule": ("Static Runtime", "__call__", "runAsync"),
    "torch._C:_CUDAGraph": ("a CUDA graph", "replay"),
    "triton.runtime.jit:JITFunction": ("Triton", "run"),
}


def _refuse(name: str, run: Any, /, *args: Any, **kwargs: Any) -> Any:
    cause, advice = "its kernels compute outside the engine", "Call the model, or torch.compile."
    return refusals.refuse(name, cause, lambda: run(*args, **kwargs), advice)


def _is_ours(callback: Any) -> bool:
    while inner := getattr(callback, "_torchdynamo_orig_backend", None):
        callback = inner
    backend = getattr(callback, "compiler_fn", callback)
    return getattr(backend, "__module__", None) == "isoarch_kernels.torch.backend"


def _choose_callback(choose: Any, callback: Any) -> Any:
    """With any other back end the function runs uncompiled, so each operator reaches the engine.

    Dynamo asks at each call, so this holds for code that it compiled before the block too.
    """
    chosen = choose(callback)
    # torch.export uses Dynamo only to trace.
    if chosen is None or _is_ours(chosen) or torch.compiler.is_exporting():
        return chosen
    # With `fullgraph=True`, PyTorch would complain that it had compiled nothing.
    if set_count := getattr(torch._C._dynamo.eval_frame, "set_fullgraph_compiled_frame_count", 0):
        set_count(-1)  # type: ignore[operator]
    return None


def _run_script(
    seen: weakref.WeakSet[Any], call: Any, script: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Unoptimised, TorchScript calls just the operators that were written."""
    if script not in seen:
        # A method of a class in C++ has no graph, and so no cache.
        with contextlib.suppress(RuntimeError):
            script._debug_flush_compilation_cache()
        seen.add(script)
    with torch.jit.optimized_execution(False):
        return call(script, *args, **kwargs)


def install(stack: contextlib.ExitStack) -> None:
    frames = importlib.import_module("torch._dynamo.eval_frame")
    if not hasattr(frames, "_callback_from_stance"):
        raise UnsupportedError(
            f"the engine can't guard torch.compile in PyTorch {torch.__version__}"
        )
    scope.wrap(stack, frames, "_callback_from_stance", _choose_callback)
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        scope.wrap(stack, kind, "__call__", functools.partial(_run_script, weakref.WeakSet()))
    importlib.import_module("torch._inductor.output_code")
    # Dynamo has imported Triton, if there is one.
    for path, (name, *methods) in _RUNNERS.items():
        module, attributes = path.split(":")
        kind = sys.modules.get(module)
        for attribute in attributes.split("."):
            kind = getattr(kind, attribute, None)
        for method in methods:
            if kind and method in vars(kind):
                scope.wrap(stack, kind, method, functools.partial(_refuse, name))
