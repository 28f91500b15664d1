"""Nothing in the process, or in a Python that it starts, computes outside the engine."""

import _thread
import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
from _thread import start_new_thread
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch.guards import children

from ..support import ROOT
from . import ways
from .support import digest
from .ways import X, formula, output, work

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def stock():
    return work()


@pytest.fixture(scope="module")
def engines(stock):
    with ikt.same_bits("reference"):
        found = work()
    assert found != stock
    return found


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.parametrize(
    "name",
    [*ways.IN_THIS_PROCESS, *(pytest.param(x, marks=pytest.mark.slow) for x in ways.IN_A_CHILD)],
)
def test_what_starts_in_a_block_is_in_the_engine(name, engines, stock):
    with ikt.same_bits("reference"):
        assert (ways.IN_THIS_PROCESS | ways.IN_A_CHILD)[name]() == engines
    assert work() == stock


def launched(*names, **env):
    command = sys.executable, "-m", "isoarch_kernels.torch", "--device=reference", ways.__file__
    return json.loads(output(*command, *names, env=os.environ | env | {"PYTHONPATH": str(ROOT)}))


def test_the_launcher_covers_children_and_every_thread_until_the_interpreter_exits(engines):
    names = "subprocess", *ways.UNDER_THE_LAUNCHER
    found = launched(*names, ATEN_CPU_CAPABILITY="default")
    assert found == dict.fromkeys([*names, "late", "atexit"], engines)


@pytest.mark.slow
@pytest.mark.parametrize("level", [{}, {"ATEN_CPU_CAPABILITY": "default"}], ids=["best", "least"])
def test_under_the_launcher_every_way_gives_one_hash_at_each_cpu_level(level, engines):
    found = launched(**level)
    assert found == dict.fromkeys([*found, *ways.IN_THIS_PROCESS, *ways.IN_A_CHILD], engines)


def test_work_in_a_pool_follows_whoever_hands_it_over(engines, stock):
    with ThreadPoolExecutor(1) as old, ThreadPool(1) as older, ThreadPoolExecutor(1) as new:
        old.submit(int).result()
        with ikt.same_bits("reference"):
            inside = [old.submit(work).result(), new.submit(work).result(), older.apply(work)]
            inside += [*older.map(work, [0]), *older.imap(func=work, iterable=[0])]
            inside += older.imap(str, map(work, [0]))
        outside = [old.submit(work).result(), new.submit(work).result(), older.apply(work)]
        assert (set(inside), set(outside)) == ({engines}, {stock})
        assert torch.backends.mkldnn.enabled


def test_a_thread_that_outlives_its_block_stays_in_the_engine(engines, stock):
    is_closed, results = threading.Event(), []
    with ikt.same_bits("reference"):
        thread = threading.Thread(target=lambda: is_closed.wait() and results.append(work()))
        thread.start()
    assert (work(), torch.backends.mkldnn.enabled) == (stock, True)
    is_closed.set()
    thread.join()
    assert results == [engines]


def test_a_thread_that_outlives_its_block_may_begin_with_attention():
    layer, is_closed = torch.nn.MultiheadAttention(4, 2, batch_first=True).eval(), threading.Event()
    x, results = X[None, :, :4], []

    @torch.no_grad()
    def attend():
        results.append(digest(layer(x, x, x, need_weights=False)[0]))

    with ikt.same_bits("reference"):
        attend()
        thread = threading.Thread(target=lambda: is_closed.wait() and attend())
        thread.start()
    is_closed.set()
    thread.join()
    assert results == results[:1] * 2


def stream():
    with ikt.same_bits("reference"):
        while True:
            yield work()


@pytest.mark.parametrize("first", [0, 1])
def test_blocks_that_overlap_on_one_thread_may_close_in_any_order(first, engines, stock):
    streams = [stream(), stream()]
    assert list(map(next, streams)) == [engines] * 2
    streams.pop(first).close()
    assert next(streams[0]) == engines
    streams[0].close()
    assert (work(), torch.backends.mkldnn.enabled) == (stock, True)


def test_a_block_may_overlap_another_dispatch_mode(engines, stock):
    items = stream()
    with FlopCounterMode(display=False):
        next(items)
    assert next(items) == engines
    with FlopCounterMode(display=False) as counter:
        items.close()
        assert work(X @ X.T) == stock
    assert counter.get_total_flops() == 2 * 3 * 200 * 3


def test_a_generators_block_holds_on_its_own_thread_and_is_an_error_on_another(engines, stock):
    def twice():
        with ikt.same_bits("reference"):
            yield from (work() for _ in range(2))

    with ThreadPoolExecutor(1) as pool:
        items = twice()
        assert [pool.submit(next, items, 0).result() for _ in range(3)] == [engines, engines, 0]
        pool.submit(next, items := twice()).result()
        with pytest.raises(ik.UnsupportedError, match="another thread resumed"):
            list(items)
        assert pool.submit(work).result() == stock


def test_the_decorator_covers_a_body_that_runs_after_the_call(engines, stock):
    inside = ikt.same_bits("reference")

    def steps():
        yield (yield work()), work()

    async def task(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        return work()

    async def async_steps():
        try:
            yield (yield await task(1)), work()
        except KeyError:
            yield work()

    async def main():
        items = inside(async_steps)()
        assert [await anext(items), work(), await items.asend(1)] == [engines, stock, (1, engines)]
        assert [await items.athrow(KeyError()), await anext(items, None)] == [engines, None]
        return await asyncio.gather(inside(task)(1), inside(lambda: task(3))())

    assert asyncio.run(main()) == [engines] * 2
    for items in (inside(steps)(), inside(lambda: steps())()):
        assert [next(items), work(), items.send(1)] == [engines, stock, (1, engines)]
    assert [inside(work)(), work()] == [engines, stock]


def test_a_name_that_was_bound_before_the_block_is_in_the_engine_or_refused(engines, stock):
    with ThreadPoolExecutor(1) as pool, ThreadPool(1) as older:
        submit, apply_async = pool.submit, older.apply_async
        # Another test's thread may still be in the engine, and keep the wrappers in place.
        start, system = map(inspect.unwrap, (_thread.start_new_thread, os.system))
        assert submit(work).result() == stock
        with ikt.same_bits("reference"):
            assert [submit(work).result(), apply_async(work).get()] == [engines] * 2
            assert ways.waiting_for(lambda f: start_new_thread(f, ())) == engines
            uses = [lambda: system("true")]
            uses += [lambda: start(work, ())] if sys.version_info >= (3, 12) else []
            for use in uses:
                with pytest.raises(ik.UnsupportedError, match="bound before the block"):
                    use()
        assert [submit(work).result(), system("true")] == [stock, 0]


def test_a_block_inside_another_draws_the_same_numbers():
    with ikt.same_bits("reference"):
        torch.manual_seed(0)
        once = torch.rand(3)
        with ikt.same_bits("reference"):
            torch.manual_seed(0)
            assert torch.rand(3).tolist() == once.tolist()


def test_a_child_that_never_imports_pytorch_is_untouched(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("own = True")
    code = """if True:
        import sitecustomize, sys
        print(sitecustomize.own, sys.path, sorted(sys.modules.keys() & {"torch", "numpy"}))
    """
    options = {"env": {"PYTHONPATH": str(tmp_path)}, "stderr": subprocess.STDOUT}
    with ikt.same_bits():
        inside = output(sys.executable, "-c", code, **options)
        assert output(sys.executable, "-c", "", stderr=subprocess.STDOUT) == ""
    assert inside == output(sys.executable, "-c", code, **options)


@pytest.mark.slow
def test_a_child_that_ignores_pythonpath_enters_through_the_pth_file(engines):
    code = f"import site, sys; site.addpackage({children.STARTUP!r}, 'isoarch_same_bits.pth', None)"
    with ikt.same_bits("reference"):
        found = output(sys.executable, "-I", "-c", f"{code}; sys.path.append('.'); {ways.CODE}")
    assert found == engines


@pytest.mark.slow
def test_a_fork_server_serves_only_its_own_side_of_a_block(engines, stock):
    def served():
        return ways.in_a_pool(ProcessPoolExecutor(1, ways.context("forkserver")))

    assert served() == stock
    with ikt.same_bits("reference"):
        assert served() == engines
    assert served() == stock


def test_what_was_compiled_before_the_block_is_not_run_in_it(engines):
    function = torch.compile(lambda x: formula(x), backend=lambda *_: lambda x: [x])
    assert digest(function(X)) == digest(X)
    with ikt.same_bits("reference"):
        assert digest(function(X)) == engines
    assert digest(function(X)) == digest(X)


def test_torchscript_has_eagers_gradient_though_it_was_optimised_before_the_block():
    def cell(x):
        return x.sigmoid() * x.tanh() * x

    def gradient(function):
        x = X.clone().requires_grad_()
        return digest(torch.autograd.grad(function(x), x, X))

    scripted = torch.jit.script(cell)
    for _ in range(3):
        gradient(scripted)
    with ikt.same_bits("reference"):
        assert {gradient(scripted) for _ in range(3)} == {gradient(cell)}


def test_operators_that_compute_by_themselves_are_refused():
    with ikt.same_bits("reference"), pytest.raises(ik.UnsupportedError, match="no rule"):
        torch.fbgemm_pack_gemm_matrix_fp16(X)


@pytest.mark.slow
def test_code_that_inductor_made_is_refused(tmp_path):
    program = torch.export.export(torch.nn.Sigmoid(), (X,))
    package = torch._inductor.aoti_compile_and_package(program, package_path=f"{tmp_path}/m.pt2")
    ahead = torch._inductor.aoti_load_package(package)
    direct = torch._inductor.compile(torch.fx.symbolic_trace(formula), [X])
    for function in (ahead, direct):
        with ikt.same_bits(), pytest.raises(ik.UnsupportedError, match="Inductor: its kernels"):
            function(X)
        assert function(X).shape == X.shape


EXTENSION = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
double first(const at::Tensor& x) { return x.data_ptr<float>()[0] / 3; }
TORCH_LIBRARY(isoarch_native, m) { m.def("first", first); }
"""


@pytest.mark.slow
def test_an_extensions_operator_that_names_no_device_is_refused(tmp_path):
    (tmp_path / "e.cpp").write_text(EXTENSION)
    home = os.path.dirname(torch.__file__)
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{home}/include", f"-L{home}/lib", "-ltorch_cpu"]
    subprocess.run(["c++", "e.cpp", *flags, "-o", "e.so"], cwd=tmp_path, check=True)
    with ikt.same_bits():
        torch.ops.load_library(tmp_path / "e.so")
        for is_inference in (False, True):
            with torch.inference_mode(is_inference), pytest.raises(ik.UnsupportedError):
                torch.ops.isoarch_native.first(X.clone())
    assert torch.ops.isoarch_native.first(X) == pytest.approx(X[0, 0].item() / 3)
