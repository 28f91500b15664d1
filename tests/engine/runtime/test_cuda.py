"""The CUDA back end without a GPU: compiled, audited and simulated. None of this is a GPU run."""

import importlib.util
import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.codegen import cuda as codegen
from isoarch_kernels.runtime import cuda, nvidia
from isoarch_kernels.runtime.simulator import SimulatedDriver
from suite.inputs import arrays
from tests.engine.plugins import stand_in
from tests.engine.support import (
    PROGRAMS,
    assert_matches_reference,
    assert_same_bits,
    blocked_matmul,
    module_of,
    reference,
    run_python,
)

SIMULATED = "cuda-simulated"
needs_nvrtc = pytest.mark.skipif(
    not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")),
    reason="needs the cuda extra",
)


def products(a, b, turned_a, turned_b):
    return a @ b, turned_a.T @ turned_b.T


def product_inputs(m, k, n, dtype="float32"):
    return arrays("products", [(m, k), (k, n), (k, m), (n, k)], dtype)


def test_the_source_holds_no_sizes():
    small, large = (module_of(products, product_inputs(n, n + 1, n + 2)) for n in (5, 1300))
    assert small.source == large.source
    assert [[x.choice for x in module.launches] for module in (small, large)] == [[0, 0], [1, 1]]


def inexact_instructions(ptx):
    """Those that approximate, flush, or lack the rounding mode that forbids contraction."""
    opcodes = re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.]+)[\s;]", ptx, re.MULTILINE)
    floats = [opcode.split(".") for opcode in opcodes if re.search(r"\.b?f(16|32|64)", opcode)]
    assert "ret" in opcodes
    rounded = {"add", "sub", "mul", "div", "rcp", "fma", "sqrt"}
    exact = {"ld", "st", "mov", "selp", "setp", "set", "neg", "abs", "cvt", "copysign"}
    return sorted(
        ".".join(parts)
        for parts in floats
        if {"approx", "ftz", "full", "sat"} & set(parts)
        or not (parts[0] in exact or (parts[0] in rounded and "rn" in parts))
    )


@pytest.fixture(scope="module")
def simulated_suite(tmp_path_factory):
    """Run the suite on the simulator: pytest's last line, and all the CUDA source that it ran."""
    folder = tmp_path_factory.mktemp("sources")
    code = """
        import pathlib, sys, pytest, isoarch_kernels as ik
        from isoarch_kernels.runtime import cuda
        def generate(plan, real=cuda.generate, folder=pathlib.Path(sys.argv[1])):
            module = real(plan)
            (folder / f"{hash(module.source)}.cu").write_text(module.source)
            return module
        cuda.generate = generate
        ik.jit = lambda fn, device, real=ik.jit: real(fn, "cuda-simulated")
        files = [f"kernels/suite/test_{name}.py" for name in ("models", "operations")]
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *files]))
    """
    summary = run_python(code, str(folder)).splitlines()[-1]
    return summary, [path.read_text() for path in sorted(folder.iterdir())]


def test_the_simulated_suite_matches_the_shared_goldens(simulated_suite):
    summary, sources = simulated_suite
    assert re.match(r"\d+ passed in", summary)
    assert len(sources) > 20


def assert_ptx_is_exact(source):
    # For a real architecture NVRTC also assembles the PTX, so this checks the whole compile.
    ptx = nvidia.compile_source(source, "sm_90", "PTX").decode()
    assert set(re.findall(r"\.entry (\w+)", ptx)) == set(re.findall(r"kernel_\d+", source))
    assert inexact_instructions(ptx) == []


@needs_nvrtc
@pytest.mark.parametrize(
    "name",
    ["edges-float32", "edges-float64", "indexing-float64", "int8"],
)
def test_each_kind_of_kernel_compiles_and_its_ptx_is_exact(name):
    assert_ptx_is_exact(module_of(*PROGRAMS[name]).source)


@needs_nvrtc
def test_products_of_one_row_of_windows_and_of_bfloat16_compile_and_their_ptx_is_exact():
    def everything(x):
        half = ik.cast(ik.cast(x, "bfloat16").T, "float32")
        windows = apply("windows", x, dim=1, size=3, step=1, dilation=1).mT.reshape(120, 38)
        wide = ik.cast(x, "float64")
        return (
            blocked_matmul(x[:1], half),
            x.reshape(-1)[:120] @ windows,
            blocked_matmul(wide[:2].reshape(80), wide.reshape(80, 20)),
        )

    assert_ptx_is_exact(module_of(everything, arrays("rows", [(40, 40)])).source)


@needs_nvrtc
def test_long_scatters_and_scans_compile_and_their_ptx_is_exact():
    def both(x, index):
        return apply("scatter_add", x, index, x, dim=0), ik.cumsum(index, 0)

    assert_ptx_is_exact(module_of(both, [np.zeros(300, "float32"), np.arange(300)]).source)


@needs_nvrtc
@pytest.mark.slow
def test_every_kernel_of_the_suite_compiles_and_its_ptx_is_exact(simulated_suite):
    for source in simulated_suite[1]:
        assert_ptx_is_exact(source)


@needs_nvrtc
@pytest.mark.parametrize(
    ("expression", "found"),
    [("expf(*x)", "ex2.approx.ftz.f32"), ("x[0] * x[1]", "mul.f32"), ("fmaxf(*x, 1)", "max.f32")],
)
def test_the_audit_catches_ordinary_cuda(expression, found, monkeypatch):
    monkeypatch.setattr(nvidia, "OPTIONS", ())
    source = f"__global__ void k(float *x) {{ *x = {expression}; }}"
    assert found in inexact_instructions(nvidia.compile_source(source, "sm_90", "PTX").decode())


@needs_nvrtc
def test_a_compile_error_shows_the_log():
    with pytest.raises(ik.CompileError, match=r"(?s)sm_90.*undefined_name"):
        nvidia.compile_source("__global__ void k() { undefined_name(); }", "sm_90")


@pytest.mark.parametrize(
    ("enough_tiles", "sizes"),
    [(1, (130, 19, 131)), (1, (128, 16, 128)), (999, (70, 33, 65)), (1, (65, 3, 9, "float64"))],
)
def test_simulated_tiles_match_the_reference(enough_tiles, sizes, monkeypatch):
    monkeypatch.setattr(codegen, "ENOUGH_TILES", enough_tiles)
    assert_matches_reference(products, *product_inputs(*sizes), device=SIMULATED)


@pytest.mark.parametrize("enough_tiles", [1, 999])
def test_simulated_tiles_of_a_blocked_product_match_the_cpu(enough_tiles, monkeypatch):
    monkeypatch.setattr(codegen, "ENOUGH_TILES", enough_tiles)
    args = product_inputs(66, 530, 67)[:2]
    assert_same_bits(ik.jit(blocked_matmul, SIMULATED)(*args), ik.jit(blocked_matmul)(*args))


def test_simulated_kernels_loop_when_the_grid_is_smaller_than_the_work(monkeypatch):
    monkeypatch.setattr(codegen, "MAX_BLOCKS", 2)

    def everything(x):
        return x * x, ik.sum(x, 0), ik.max(x, 1), ik.sum(x), x[:200] @ x[:9].T

    assert_matches_reference(everything, *arrays("grid", [(1100, 11)]), device=SIMULATED)


def sabotage(monkeypatch, old, new):
    def generate(plan):
        module = codegen.generate(plan)
        assert old in module.source
        return replace(module, source=module.source.replace(old, new))

    monkeypatch.setattr(cuda, "generate", generate)


def test_the_simulator_notices_a_missing_or_divergent_barrier(monkeypatch):
    inputs = product_inputs(20, 40, 20)[:2]
    sabotage(monkeypatch, "__syncthreads();", "")
    assert (ik.jit(ik.matmul, SIMULATED)(*inputs) != reference(ik.matmul, *inputs)).any()
    sabotage(monkeypatch, "__syncthreads();", "if (thread) __syncthreads();")
    with pytest.raises(ik.DeviceError, match="did not all reach the same barrier"):
        ik.jit(ik.matmul, SIMULATED)(*inputs)


def test_the_simulator_notices_a_write_outside_a_buffer(monkeypatch):
    own = cuda.Gpu(SIMULATED, SimulatedDriver())
    monkeypatch.setattr(cuda, "gpu", lambda name: own)
    sabotage(monkeypatch, "(p1 + ", "(p1 + 1 + ")
    with pytest.raises(ik.DeviceError, match="wrote outside its buffer"):
        ik.jit(ik.neg, SIMULATED)(np.ones(64, "float32"))


def test_values_stay_on_the_device_between_kernels_and_calls(monkeypatch):
    function, (weights, *data) = PROGRAMS["training"]
    step = ik.jit(function, SIMULATED)
    wanted = step(step(weights, *data)[1], *data)
    weights, data = ([ik.to_device(x, SIMULATED) for x in xs] for xs in (weights, data))
    with monkeypatch.context() as patch:
        for copy in ("upload", "download"):
            patch.setattr(cuda.gpu(SIMULATED).driver, copy, None)
        loss, weights = step(step(weights, *data)[1], *data)
    assert_same_bits((loss.numpy(), [np.asarray(w) for w in weights]), wanted)


def test_a_python_number_reaches_the_device_with_no_upload(monkeypatch):
    scale, x = ik.jit(lambda x, y: x * y, SIMULATED), ik.to_device(np.ones(3), SIMULATED)
    scale(x, 2.5)
    monkeypatch.setattr(cuda.gpu(SIMULATED).driver, "upload", None)
    assert scale(x, -0.1).numpy().tolist() == [-0.1] * 3


@pytest.fixture(scope="module")
def through_bindings(tmp_path_factory):
    """Run code whose `cuda` device is NVIDIA's bindings, on top of stand_in_driver.c."""
    folder = tmp_path_factory.mktemp("driver")
    stand_in.build(folder)
    prelude = """
        import os, numpy as np, isoarch_kernels as ik
        from isoarch_kernels.runtime import cuda
        from tests.engine.plugins import stand_in
        from tests.engine.support import PROGRAMS, assert_matches_reference
        stand_in.pytest_configure()
    """
    return lambda code, **env: run_python(prelude + code, LD_LIBRARY_PATH=str(folder), **env)


@needs_nvrtc
def test_a_call_leaves_the_thread_on_the_gpu_that_it_had(through_bindings):
    code = """
        from cuda.bindings import driver
        driver.cuCtxSetCurrent(driver.CUcontext(1234))
        ik.jit(ik.neg, "cuda")(ik.to_device(np.ones(3))).numpy()
        os.environ["FAIL"] = "cuLaunchKernel"
        try:
            ik.jit(ik.neg, "cuda")(1.0)
        except ik.DeviceError:
            print(int(driver.cuCtxGetCurrent()[1]))
    """
    assert through_bindings(code) == "1234"


SUPPORTED = {11: [35, 80], 12: [50, 60, 61, 70, 75, 80, 86, 90], 13: [75, 80, 86, 90, 100, 120]}


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "chosen"),
    [(90, 13, 13, "sm_90"), (70, 13, 12, "sm_70"), (61, 12, 12, "sm_61"), (89, 12, 12, "sm_86")],
)
def test_kernels_are_compiled_for_the_gpus_own_generation(gpu, driver, nvrtc, chosen):
    assert nvidia.choose_architecture(gpu, driver, nvrtc, SUPPORTED[nvrtc]) == chosen


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "reason"),
    [
        (70, 13, 13, r"this sm_70 GPU.*isoarch\[cuda12\]"),
        (90, 12, 13, r"needs driver 580.*isoarch\[cuda12\]"),
        (80, 11, 12, "needs driver 525.*Update the driver"),
        (35, 12, 12, "least is sm_50"),
        (120, 13, 12, r"this sm_120 GPU.*isoarch\[cuda\]"),
        (80, 13, 11, "not 12 or 13"),
    ],
)
def test_a_gpu_that_cannot_run_our_kernels_is_unavailable(gpu, driver, nvrtc, reason):
    with pytest.raises(ik.DeviceError, match=f"^cuda is unavailable: .*{reason}"):
        nvidia.choose_architecture(gpu, driver, nvrtc, SUPPORTED[nvrtc])


@needs_nvrtc
def test_the_drivers_own_answers_decide_whether_the_gpu_is_usable(through_bindings):
    code = """
        for name, value in [("STAND_IN_SM", "35"), ("STAND_IN_CUDA", "11080")]:
            os.environ[name] = value
            try:
                ik.jit(ik.neg, "cuda")(1.0)
            except ik.DeviceError as error:
                print(error.__isoarch_unavailable__)
    """
    old_gpu, old_driver = through_bindings(code).splitlines()
    assert "this sm_35 GPU" in old_gpu
    assert "this driver is for CUDA 11" in old_driver


@needs_nvrtc
def test_launches_through_the_real_bindings_match_the_reference_in_any_thread(through_bindings):
    code = """
        import concurrent.futures
        function, args = PROGRAMS["lstm"]
        assert_matches_reference(function, *args, device="cuda")
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(assert_matches_reference, function, *args, device="cuda").result()
        captured = np.arange(3.0)
        assert_matches_reference(lambda x, y: (x * captured, y), 2.0, np.zeros(0), device="cuda")
        print(ik.to_device(captured).__cuda_array_interface__["shape"])
        from isoarch.capture.arrays import capture_array
        for device in ("cuda", "cuda-simulated"):
            print(capture_array(ik.to_device(captured, device))[0].on_device)
    """
    assert through_bindings(code).split() == ["(3,)", "True", "False"]


@needs_nvrtc
def test_every_driver_fault_is_reported(through_bindings):
    calls = re.findall(r'"(cu[A-Z]\w+)"', Path(nvidia.__file__).read_text())
    code = f"""
        for call in {calls}:
            os.environ["FAIL"] = call
            cuda.gpu.cache_clear()
            try:
                ik.jit(ik.neg, "cuda")(1.0)
                ik.to_device(np.ones(1 << 20))
            except ik.DeviceError as error:
                print(error)
    """
    lines = through_bindings(code).splitlines()
    assert len(lines) == len(calls) > 10
    for call, line in zip(calls, lines, strict=True):
        assert f"{call} failed with CUDA_ERROR_ILLEGAL_ADDRESS: the stand-in's text" in line


@needs_nvrtc
def test_pooled_memory_is_given_back_before_running_out(through_bindings):
    code = """
        for size in (300_000, 400_000, 200_000, 500_000):
            assert ik.to_device(np.ones(size)).numpy().sum() == size
        try:
            ik.to_device(np.ones(600_000))
        except ik.DeviceError as error:
            print(error)
    """
    assert through_bindings(code).startswith("cuda: out of memory")


@needs_nvrtc
def test_the_engine_and_pytorch_each_use_the_memory_that_the_other_freed(through_bindings):
    """The stand-in has 4 MB, so no two of these arrays fit at once."""
    code = """
        import sys, types
        ik.to_device(np.ones(300_000))
        cache = stand_in.CachingAllocator(cuda.gpu("cuda").driver)
        sys.modules["torch"] = types.SimpleNamespace(cuda=cache)
        total = ik.jit(lambda x: ik.sum(x), "cuda")
        for size in (400_000, 280_000, 450_000, 330_000):
            assert total(np.ones(size)) == size
            cache.caching_allocator_delete(cache.caching_allocator_alloc(8 * size + 1, 0, 0))
        try:
            ik.to_device(np.ones(600_000))
        except ik.DeviceError as error:
            print(error)
    """
    assert through_bindings(code).startswith("cuda: out of memory")


def test_the_stand_in_for_pytorchs_cache_has_pytorchs_interface():
    real = pytest.importorskip("torch").cuda
    assert issubclass(real.OutOfMemoryError, RuntimeError)
    for name in ("is_available", "caching_allocator_alloc", "caching_allocator_delete"):
        ours, theirs = (getattr(x, name) for x in (stand_in.CachingAllocator(None), real))
        assert [*inspect.signature(ours).parameters] == [*inspect.signature(theirs).parameters]


def test_without_a_gpu_cuda_is_unavailable_and_nothing_else_runs_instead():
    code = """
        import isoarch_kernels as ik
        try:
            ik.jit(ik.neg, "cuda")(1.0)
        except ik.DeviceError as error:
            print(error)
    """
    assert run_python(code, CUDA_VISIBLE_DEVICES="").startswith("cuda is unavailable: ")
