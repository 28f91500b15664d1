"""Each process that starts in the engine is told so. `startup/` has the child's side."""

from __future__ import annotations

import _posixsubprocess
import contextlib
import functools
import os
import shlex
import subprocess
from collections.abc import Mapping
from multiprocessing import forkserver
from typing import Any

from isoarch_kernels.torch import refusals, scope
from isoarch_kernels.torch.guards import aliases
from isoarch_kernels.torch.startup import isoarch_maths

VARIABLE = "ISOARCH_SAME_BITS"
STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup")
_PASSED_ON = (isoarch_maths.VARIABLE, refusals.SURVEY)
_ENVIRONMENT = 5  # its place among the arguments of `fork_exec`


def environment(given: Mapping[Any, Any], device: str) -> dict[str, str]:
    """The variables to set, for a child that would otherwise have these."""
    paths = os.fsdecode(given.get("PYTHONPATH", "")).split(os.pathsep)
    others = [path for path in paths if path != STARTUP] if paths != [""] else []
    passed = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    return passed | {VARIABLE: device, "PYTHONPATH": os.pathsep.join([STARTUP, *others])}


def _extended(given: Mapping[Any, Any] | None) -> dict[str, str]:
    pairs = (os.environ if given is None else given).items()
    named = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
    return named | environment(named, scope.device() or "cpu")


def _fork_exec(fork_exec: Any, *args: Any) -> Any:
    given = args[_ENVIRONMENT]
    named = _extended(None if given is None else dict(x.split(b"=", 1) for x in given))
    entries = [os.fsencode(f"{name}={value}") for name, value in named.items()]
    return fork_exec(*args[:_ENVIRONMENT], entries, *args[_ENVIRONMENT + 1 :])


def _with_environment(start: Any, path: Any, argv: Any, env: Any, **options: Any) -> Any:
    return start(path, argv, _extended(env), **options)


def _system(system: Any, command: Any) -> Any:
    added = environment(os.environ, scope.device() or "cpu")
    settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in added.items())
    return system(f"export {settings}; {os.fsdecode(command)}")


@functools.cache
def _server(device: str | None, process: int) -> forkserver.ForkServer:
    return forkserver.ForkServer()


def _connect(_: Any, fds: Any) -> Any:
    """A fork server's children are as it was started, so the engine has servers of its own."""
    server = _server(scope.device(), os.getpid())
    server.set_forkserver_preload(vars(forkserver)["_forkserver"]._preload_modules)
    return server.connect_to_new_process(fds)


def install(stack: contextlib.ExitStack) -> None:
    scope.wrap(stack, _posixsubprocess, "fork_exec", _fork_exec)
    scope.wrap(stack, subprocess, "_fork_exec", _fork_exec)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        aliases.wrap_builtin(stack, os, name, _with_environment)
    aliases.wrap_builtin(
        stack, os, "execv", lambda _, path, argv: os.execve(path, argv, os.environ)
    )
    aliases.wrap_builtin(stack, os, "system", _system)
    scope.wrap(stack, forkserver, "connect_to_new_process", _connect)
