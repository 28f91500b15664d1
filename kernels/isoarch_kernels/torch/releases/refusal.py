"""Under a release that we have not checked, refuse the operators whose digests differ."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.optim import optimizer
from torch.utils import _pytree as pytree

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.runtime import cache
from isoarch_kernels.torch import mode, scope, tensors
from isoarch_kernels.torch.guards.children import VARIABLE
from isoarch_kernels.torch.refusals import SURVEY
from isoarch_kernels.torch.releases.inputs import CASES, PARTS

# Under these, every probe that PyTorch itself can run has its stored digest.
CHECKED = ("2.13.0",)
_FRONT_END = Path(__file__).parents[1]
Differences = dict[str, dict[str, str]]


def _measure() -> bytes:
    """In a process of its own, which has none of the program's settings."""
    environment = {
        name: value for name, value in os.environ.items() if name not in (VARIABLE, SURVEY)
    }
    # It must find this very PyTorch, and this very engine.
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-P", "-m", "isoarch_kernels.torch.releases.digests"]
    ran = subprocess.run(command, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    if ran.returncode:
        problem = ran.stderr.decode(errors="replace")[-2000:]
        raise UnsupportedError(
            f"the engine could not check PyTorch {torch.__version__}:\n{problem}"
        )
    return ran.stdout.splitlines()[-1]


@functools.cache
def differences() -> Differences:
    if torch.__version__.partition("+")[0] in CHECKED:
        return {}
    files = sorted(path for path in _FRONT_END.rglob("*") if path.suffix in (".py", ".json"))
    key = [torch.__version__, torch.version.git_version, os.uname().machine]
    entry = cache.fetch([*key, *(path.read_text("utf-8") for path in files)], ".json", _measure)
    found: Differences = json.loads(entry.read_bytes()[: -cache.DIGEST_BYTES])
    return found


def _refuse(name: str, part: str) -> NoReturn:
    cause = (
        f"under PyTorch {torch.__version__} its {part} has other bits than the engine promises. "
        f"Use PyTorch {CHECKED[-1]}, or a newer isoarch."
    )
    raise tensors.located(UnsupportedError(cause), name)


def _dtypes(cases: Any) -> set[Any]:
    return {getattr(torch, CASES[case][0]) for case in cases}


def _check(name: str, cases: dict[str, str], run: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call passes only if its dtypes are among those that were seen to agree."""
    operands = [x for x in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    result, gradient, second = (_dtypes(x for x in cases if cases[x] == part) for part in PARTS)
    if result and not (operands and {x.dtype for x in operands} <= _dtypes(CASES) - result):
        _refuse(name, PARTS[0])
    if torch.is_grad_enabled() and gradient & {x.dtype for x in operands if x.requires_grad}:
        _refuse(name, PARTS[1])
    made = run(*args, **kwargs)
    # The second derivative has a digest in one dtype, which stands for all.
    for x in pytree.tree_leaves(made) if second or torch.float64 in gradient else ():
        if node := getattr(x, "grad_fn", None):
            node.register_prehook(
                lambda _: _refuse(name, PARTS[2]) if torch.is_grad_enabled() else None
            )
    return made


def _install(stack: contextlib.ExitStack) -> None:
    found = differences()
    if not found:
        return

    def before_step(stepping: Any, *_: Any) -> None:
        for kind in type(stepping).__mro__:
            is_theirs = getattr(torch.optim, kind.__name__, None) is kind
            if is_theirs and kind.__name__ in found and scope.device():
                _refuse(kind.__name__, "step")

    checks = {
        op: functools.partial(_check, f"aten.{name}", found[name])
        for op in torch._C._dispatch_get_all_op_names()
        if (name := op.removeprefix("aten::").partition(".")[0]) in found
        or (name := name.removesuffix("_")) in found
    }
    stack.enter_context(mode.checking(checks))
    stack.enter_context(optimizer.register_optimizer_step_pre_hook(before_step))


GUARD = scope.Shared(_install)
