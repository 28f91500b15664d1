"""What a jitted function takes and returns, and where it can be called from."""

import collections
import concurrent.futures
import platform
import re

import numpy as np
import pytest

import isoarch_kernels as ik
from suite.inputs import arrays
from tests.engine.support import (
    ROOT,
    assert_matches_reference,
    assert_same_bits,
    reference,
    run_python,
)

(X,) = arrays("calls", [(5, 37)])
each_device = pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])


def mixed(x):
    return x * x + 1, ik.sum(x, 0), x @ x.T, x


def unaligned(x):
    copy = np.empty(x.nbytes + 1, "u1")[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    assert not copy.flags.aligned
    return copy


def record_field(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", "u1")])
    records["value"] = x
    return records["value"]


@each_device
def test_layout_and_byte_order_do_not_matter_to_one_cached_function(device):
    function, wanted = ik.jit(mixed, device), reference(mixed, X)
    read_only = np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)
    swapped = X.astype(X.dtype.newbyteorder())
    swapped_back = swapped.astype(swapped.dtype.newbyteorder())
    for x in (
        np.asfortranarray(X),
        swapped,
        swapped_back,
        unaligned(X),
        record_field(X),
        read_only,
    ):
        assert_same_bits(function(X), wanted)
        assert_same_bits(function(x), wanted)
    spread = np.broadcast_to(X[0], X.shape)
    assert_same_bits(function(spread), function(spread.copy()))


@each_device
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_empty_arrays_work(shape, device):
    def everything(x):
        pieces = ik.cat([*ik.chunk(x + 1, 2, 1), x], 1) * 2
        return mixed(x), ik.mean(x), pieces, ik.grad(lambda x: ik.sum(x.T @ x))(x)

    assert_matches_reference(everything, np.zeros(shape, "float32"), device=device)


def test_results_are_fresh_contiguous_arrays():
    def repeats(x):
        y = x + 1
        return x, y, y, y.T, y.reshape(-1), y[1:], np.ones(2)

    function = ik.jit(repeats)
    results = [X, *function(X), *function(X)]
    for i, a in enumerate(results):
        assert type(a) is np.ndarray
        assert a.flags.c_contiguous
        assert a.flags.writeable
        assert not any(np.shares_memory(a, b) for b in results[:i])


def test_a_large_results_memory_is_reused_only_when_no_view_of_it_is_left():
    negate, x = ik.jit(ik.neg), np.ones(100_003)
    view = negate(x)[:5]
    address = view.ctypes.data
    other = negate(x * 2)
    assert other.ctypes.data != address
    assert other.flags.writeable
    assert (view == -1).all()
    del view
    assert negate(x).ctypes.data == address


def test_a_function_is_traced_again_for_a_new_dtype_but_not_for_a_new_size():
    traces = []

    @ik.jit
    def scaled(x, rate, axis=0):
        traces.append(axis)
        return ik.sum(x * rate, axis)

    for rate in (0.1, 0.2):
        assert_same_bits(scaled(X, rate), ik.sum(X * np.float32(rate), 0))
    assert scaled(X, 0.1, axis=1).shape == (5,)
    assert scaled(X[:2], 0.1, axis=1).shape == (2,)
    assert scaled(X.astype("float64"), 0.1).dtype == "float64"
    assert scaled(X, 0.3).dtype == "float32"
    assert traces == [0, 1, 0]


def test_a_number_takes_the_dtype_of_the_array_beside_it():
    def step(x, rate):
        return x * (1 - rate) + np.float64(0.5) * x + ik.where(x > 0, 1.0, 0.1)

    wanted = X * np.float32(1 - 0.1) + np.float32(0.5) * X + np.where(X > 0, 1, 0.1).astype("f4")
    assert_same_bits(ik.jit(step)(X, 0.1), wanted)


def test_a_number_is_still_a_number_to_the_power_of_zero():
    assert_same_bits(reference(lambda x, rate: x * rate**0, X, 0.5), X)


def test_a_numpy_integer_serves_wherever_an_int_does():
    def uses(x, one):
        chosen = ik.where(x > 0, x.astype("int32"), one)
        return chosen, x[one, one::one], ik.grad(lambda a, b: ik.sum(a * b), one)(x, -x)

    assert_same_bits(reference(lambda x: uses(x, np.int64(1)), X), reference(uses, X, 1))


def test_settings_that_print_alike_are_not_confused():
    x = X.astype("float64")
    for eps in (0.1, np.float32(0.1), np.array(0.1), np.array(0.1 + 1e-10)):
        assert_same_bits(
            ik.layer_norm(x, eps=eps), reference(ik.layer_norm, x, None, None, float(eps))
        )


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_the_host_takes_an_array_that_is_on_a_gpu(device):
    given = ik.to_device(X, "cuda-simulated")
    assert_same_bits(ik.jit(mixed, device)(given), reference(mixed, X))


def test_containers_keep_their_types_and_jit_nests():
    Pair = collections.namedtuple("Pair", "a b")
    inner = ik.jit(lambda pair: {"sum": pair.a + pair.b, "rest": [None, Pair(pair.b, pair.a)]})
    assert_same_bits(ik.jit(inner)(Pair(X, -X)), {"sum": X - X, "rest": [None, Pair(-X, X)]})
    assert ik.jit(lambda x: None)(X) is None


def test_calls_from_several_threads_give_the_same_bits():
    ik.set_num_threads(3)
    function = ik.jit(lambda x: ik.sum((x @ x.T) * 0.5, 0))
    inputs = arrays("threads", [(n, 90) for n in range(100, 108)])
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        got = list(pool.map(function, inputs * 40))
    ik.set_num_threads(1)
    assert_same_bits(got, [function(x) for x in inputs] * 40)


def test_threads_work_again_after_a_fork_in_the_middle_of_a_call():
    code = """
        import os, threading, numpy as np, isoarch_kernels as ik
        ik.set_num_threads(3)
        x, product = np.ones((200, 200), "float32"), ik.jit(ik.matmul)
        product(x, x)
        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                product(x, x)
        threading.Thread(target=keep_busy).start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                right = (product(x, x) == 200).all()
                os._exit(len(os.listdir("/proc/self/task")) if right else 99)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="")
        stop.set()
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1") == "33333"


def test_the_default_thread_count_is_omp_num_threads():
    code = "import isoarch_kernels as ik; print(ik.get_num_threads())"
    assert run_python(code, OMP_NUM_THREADS="5,2") == "5"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the x86 control register")
def test_subnormals_survive_a_library_that_turns_on_flush_to_zero():
    code = """
        import numpy as np, isoarch_kernels as ik
        from isoarch_kernels.runtime import toolchain
        x = np.full(100000, 1e-39, "float32")
        source = "void flush(void) { __builtin_ia32_ldmxcsr(0x9fc0); }"
        toolchain.compiler().load(source, toolchain.least_cpu()).flush()
        ik.set_num_threads(2)
        doubled = ik.jit(lambda x: x + x)(x)
        print((doubled.view("u4") == 2 * x.view("u4")).all(), (x + x).view("u4").any())
        for device in ("cpu", "reference"):
            print(ik.jit(lambda x: x * 1e-40, device)(np.float32(1)).view("u4"))
    """
    assert run_python(code).split() == ["True", "False", "71362", "71362"]


def test_the_manuals_example_runs(capsys):
    page = (ROOT / "docs/reference/engine.md").read_text()
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page)
    exec(example, {})
    assert "prim::FusedConcat" in capsys.readouterr().out
