"""Each way to start a thread, a process or a compiler. All must give the hash of `work()`.

Run as a script, this prints what each way gives.
"""

import _thread
import asyncio
import atexit
import ctypes
import json
import multiprocessing
import os
import queue
import shlex
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import torch
from functorch.compile import aot_function, nop
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._mode_utils import no_dispatch

from tests.engine.torch.support import digest

X = torch.tensor([(i * 37 % 101 - 50) / 13 for i in range(600)]).reshape(3, 200)
CODE = "from tests.engine.torch.ways import work; print(work())"


def formula(x):
    return (x.sigmoid() * 3 + x.tanh()).softmax(-1)


class Formula(torch.nn.Module):
    def forward(self, x):
        return formula(x)


custom = torch.library.custom_op(
    "isoarch_tests::formula", formula, mutates_args=(), schema="(Tensor x) -> Tensor"
)
custom.register_fake(torch.empty_like)


class Branching(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x[0, 0] < 0, formula, torch.cos, (x,))


def looping(x):
    return torch.while_loop(
        lambda i, x: i < 1, lambda i, x: (i + 1, formula(x)), (torch.tensor(0), x)
    )


def work(*_):
    return digest(formula(X))


def waiting_for(start):
    results = queue.SimpleQueue()
    start(lambda *_: results.put(work()))
    return results.get(timeout=120)


def in_a_native_thread(function):
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)
    libc.pthread_create(ctypes.byref(thread), None, callback, None)
    libc.pthread_join(thread, None)


def in_a_pool(pool):
    with pool:
        return next(iter(pool.map(work, [0])))


def in_the_backward_pass():
    x, results = torch.ones(1, requires_grad=True), []
    x.register_hook(lambda _: results.append(work()))
    x.sum().backward()
    return results[0]


def in_inference_mode():
    with torch.inference_mode():
        return work()


def with_no_mode():
    with no_dispatch():
        return work()


class Subclass(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        with no_dispatch():
            return op(*args, **kwargs or {})


def thrice(function):
    """TorchScript optimises a function once it has seen it run."""
    return [digest(function(X)) for _ in range(3)][-1]


def forking(x):
    return torch.jit.wait(torch.jit.fork(formula, x))


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


def through_a_file(start):
    with tempfile.NamedTemporaryFile("r") as file:
        start(f"{shlex.join([sys.executable, '-c', CODE])} > {file.name}")
        return file.read().strip()


def spawn_a_shell(command):
    os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ), 0)


def context(method):
    return multiprocessing.get_context(method)


IN_THIS_PROCESS = {
    "Thread": lambda: waiting_for(lambda f: threading.Thread(target=f).start()),
    "Timer": lambda: waiting_for(lambda f: threading.Timer(0, f).start()),
    "_thread": lambda: waiting_for(lambda f: _thread.start_new_thread(f, ())),
    "a thread's thread": lambda: ThreadPoolExecutor().submit(IN_THIS_PROCESS["Thread"]).result(),
    "ThreadPoolExecutor": lambda: in_a_pool(ThreadPoolExecutor(1)),
    "ThreadPool": lambda: in_a_pool(ThreadPool(1)),
    "asyncio": lambda: asyncio.run(asyncio.to_thread(work)),
    "autograd": in_the_backward_pass,
    "inference_mode": in_inference_mode,
    "vmap": lambda: digest(torch.func.vmap(formula)(X)),
    "vjp": lambda: digest(torch.func.vjp(formula, X)[0]),
    "functionalize": lambda: digest(torch.func.functionalize(formula)(X)),
    "a subclass": lambda: digest(
        torch.Tensor._make_subclass(Subclass, X).sigmoid().mul(3).add(X.tanh()).softmax(-1)
    ),
    "Inductor": lambda: digest(torch.compile(formula)(X)),
    "fullgraph": lambda: digest(torch.compile(formula, fullgraph=True, mode="max-autotune")(X)),
    "aot_eager": lambda: digest(torch.compile(formula, backend="aot_eager")(X)),
    "a back end of one's own": lambda: digest(torch.compile(formula, backend=lambda *_: 0)(X)),
    "isoarch": lambda: digest(torch.compile(formula, backend="isoarch")(X)),
    "jit.script": lambda: thrice(torch.jit.script(formula)),
    "jit.trace": lambda: thrice(torch.jit.trace(formula, X)),
    "jit.fork": lambda: thrice(torch.jit.script(forking)),
    "fx": lambda: digest(torch.fx.symbolic_trace(formula)(X)),
    "make_fx": lambda: digest(make_fx(formula)(-X)(X)),
    "make_fx on fakes": lambda: digest(make_fx(formula, tracing_mode="fake")(-X)(X)),
    "aot_function": lambda: digest(aot_function(formula, nop)(X)),
    "torch.export": lambda: digest(torch.export.export(Formula(), (-X,)).module()(X)),
    "a strict export": lambda: digest(
        torch.export.export(Formula(), (-X,), strict=True).module()(X)
    ),
    "custom_op": lambda: digest(custom(X)),
    "cond": lambda: digest(Branching()(X)),
    "an exported cond": lambda: digest(torch.export.export(Branching(), (-X,)).module()(X)),
    "while_loop": lambda: digest(looping(X)[1]),
}
IN_A_CHILD = {
    "fork": lambda: in_a_pool(context("fork").Pool(1)),
    "spawn": lambda: in_a_pool(context("spawn").Pool(1)),
    "forkserver": lambda: in_a_pool(ProcessPoolExecutor(1, context("forkserver"))),
    "subprocess": lambda: output(sys.executable, "-c", CODE),
    "an environment of its own": lambda: output(
        sys.executable,
        "-c",
        CODE,
        env={k: v for k, v in os.environ.items() if k not in ("ISOARCH_SAME_BITS", "PYTHONPATH")},
    ),
    "os.system": lambda: through_a_file(os.system),
    "posix_spawn": lambda: through_a_file(spawn_a_shell),
    "spawnv": lambda: through_a_file(lambda c: os.spawnv(os.P_WAIT, "/bin/sh", ["sh", "-c", c])),
    "an import in a thread": lambda: output(
        sys.executable,
        "-c",
        "from concurrent.futures import ThreadPoolExecutor as P\n"
        f"P().submit(__import__, 'torch').result(); {CODE}",
    ),
    "torchrun": lambda: output(
        *(sys.executable, "-m", "torch.distributed.run", "--standalone", "--no-python"),
        *("--local-addr=127.0.0.1", sys.executable, "-c", CODE),
    ),
}
UNDER_THE_LAUNCHER = {
    "a native thread": lambda: waiting_for(in_a_native_thread),
    "no_dispatch": with_no_mode,
    # The rule for `fold` calls PyTorch's own kernels, to find where each element goes.
    "a rule's own calls": lambda: work(torch.nn.functional.fold(X[:, :2], (1, 4), (1, 3))),
}

if __name__ == "__main__":
    ways = IN_THIS_PROCESS | IN_A_CHILD | UNDER_THE_LAUNCHER
    found = {name: ways[name]() for name in sys.argv[1:] or ways}
    atexit.register(lambda: print(json.dumps(found | {"atexit": work()})))
    late = threading.Thread(
        target=lambda: threading.main_thread().join() or found.update(late=work())
    )
    late.start()
