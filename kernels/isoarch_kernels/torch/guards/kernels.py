"""A last guard, in place of PyTorch's own kernels, for operators that no mode saw.

They come from threads that Python did not start, or that ran before PyTorch was imported, and from
code that turns dispatch modes off, as tensor subclasses do.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from types import FrameType
from typing import Any

import torch

from isoarch_kernels.torch import collectives, mode, routes, scope

_OURS = os.path.dirname(mode.__file__) + os.sep
_THEIRS = os.path.dirname(torch.__file__) + os.sep
# These only pass a call on.
_BETWEEN = (
    *(f"{_THEIRS}{name}.py" for name in ("_ops", "_tensor", "_compile", "_dynamo/eval_frame")),
    routes.__file__,
    scope.__file__,
)
# These call PyTorch's kernels on purpose: to move data, count, try a call or lay out numbers.
_TRUSTED = (
    collectives.__file__,
    *(f"{_OURS}{name}.py" for name in ("mode", "eager", "trials", "adam", "backend", "exporting")),
    f"{_OURS}rules{os.sep}",
    f"{_THEIRS}_tensor_str.py",
    __file__,
)


def _kernel(name: str, theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    caller: FrameType | None = sys._getframe().f_back
    while caller and caller.f_code.co_filename in _BETWEEN:
        caller = caller.f_back
    if caller and caller.f_code.co_filename.startswith(_TRUSTED):
        return theirs(*args, **kwargs)
    return mode.SameBits(scope.device() or "cpu").run(routes.operator(name), args, kwargs)


def _with_a_mode(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Python, False)
        )
        if not scope.active_mode():
            stack.enter_context(mode.SameBits(scope.device() or "cpu"))
        return method(*args, **kwargs)


def _install(stack: contextlib.ExitStack) -> None:
    group = getattr(torch.distributed, "ProcessGroup", None)
    for name in (name for name in dir(group) if "reduce" in name and not name.endswith("__")):
        scope.wrap(stack, group, name, _with_a_mode)
    for key in ("CPU", "CUDA") if torch.version.cuda else ("CPU",):
        names = [name for name in torch._C._dispatch_get_all_op_names() if mode.computes(name, key)]
        routes.override(stack, {name: functools.partial(_kernel, name) for name in names}, (key,))


GUARD = scope.Shared(_install)
