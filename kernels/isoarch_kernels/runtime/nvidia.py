"""NVRTC and the CUDA driver, through NVIDIA's own bindings. Every status is checked."""

from __future__ import annotations

import importlib
import os
import platform
from typing import Any

from isoarch_kernels.codegen.cuda import Module
from isoarch_kernels.errors import CompileError, DeviceError
from isoarch_kernels.runtime import cache

OPTIONS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
LEAST_DRIVER = {12: 525, 13: 580}
"""For each major version of CUDA that we support, the first driver that runs its code."""
_PACKAGED_FOR = ("x86_64", "aarch64")
_INSTALL = (
    "Install the extra isoarch[cuda], or isoarch[cuda12] for a driver before 580 "
    "or a GPU before Turing"
)


class Unavailable(DeviceError):
    """This machine can't run our kernels on a GPU, which is no fault of the program."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"cuda is unavailable: {reason}")
        # The harness reports a test that raises this as not run on the GPU, not as failed.
        self.__isoarch_unavailable__ = reason


def _bindings(name: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        machine = platform.machine()
        advice = _INSTALL if machine in _PACKAGED_FOR else f"NVIDIA has no wheel for {machine}"
        raise Unavailable(f"{error}. {advice}") from None


def _nvrtc(name: str, *args: Any) -> list[Any]:
    function = getattr(_bindings("nvrtc"), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:
        raise Unavailable(f"can't load NVRTC: {error}. {_INSTALL}") from None
    if int(status):
        raise CompileError(f"{name} failed with {status.name}")
    return list(results)


def _output(program: Any, kind: str) -> bytes:
    (size,) = _nvrtc(f"nvrtcGet{kind}Size", program)
    data = bytearray(size)
    _nvrtc(f"nvrtcGet{kind}", program, data)
    return bytes(data)


def compile_source(source: str, architecture: str, kind: str = "CUBIN") -> bytes:
    """Machine code, or with kind="PTX" assembly, for a GPU such as "sm_90". It needs no GPU."""
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *OPTIONS)]
    (program,) = _nvrtc("nvrtcCreateProgram", source.encode(), b"kernels.cu", 0, [], [])
    try:
        try:
            _nvrtc("nvrtcCompileProgram", program, len(options), options)
        except CompileError as error:
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise CompileError(f"{error}, compiling for {architecture}:\n{log[:2000]}") from None
        return _output(program, kind)
    finally:
        _nvrtc("nvrtcDestroyProgram", program)


def cubin(module: Module, architecture: str) -> bytes:
    # Machine code, not PTX: a driver that is older than NVRTC can't compile its PTX.
    key = (f"nvrtc {_nvrtc('nvrtcVersion')}", architecture, *OPTIONS, module.source)
    path = cache.fetch(key, ".cubin", lambda: compile_source(module.source, architecture))
    return path.read_bytes()[: -cache.DIGEST_BYTES]


def choose_architecture(gpu: int, driver: int, nvrtc: int, supported: list[int]) -> str:
    """What to compile for. `gpu` is 90 for sm_90; `driver` and `nvrtc` are major versions."""
    if nvrtc not in LEAST_DRIVER:
        raise Unavailable(f"NVRTC is from CUDA {nvrtc}, not 12 or 13. {_INSTALL}")
    if driver < nvrtc:
        raise Unavailable(
            f"CUDA {nvrtc} needs driver {LEAST_DRIVER[nvrtc]} or later, and this driver is for "
            f"CUDA {driver}. {_INSTALL if driver in LEAST_DRIVER else 'Update the driver'}"
        )
    # Machine code also runs on the later GPUs of its own generation.
    fitting = [each for each in supported if each // 10 == gpu // 10 and each <= gpu]
    if not fitting:
        advice = _INSTALL if gpu >= 50 else "The least is sm_50 (Maxwell)"
        raise Unavailable(f"CUDA {nvrtc}'s NVRTC can't compile for this sm_{gpu} GPU. {advice}")
    return f"sm_{max(fitting)}"


class NvidiaDriver:
    """The first visible GPU, in its primary context, which PyTorch and CuPy use too."""

    def __init__(self) -> None:
        self._api = api = _bindings("driver")
        self._process = os.getpid()
        self._stream = api.CUstream(0)
        self._modules: dict[str, dict[str, Any]] = {}
        try:
            self._check("cuInit", 0)
            device = self._check("cuDeviceGet", 0)
            self._architecture = self._architecture_of(device)
            self._context = self._check("cuDevicePrimaryCtxRetain", device)
        except Unavailable:
            raise
        except RuntimeError as error:
            raise Unavailable(str(error)) from None

    def _architecture_of(self, device: Any) -> str:
        attributes = self._api.CUdevice_attribute
        major, minor = (
            self._check("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        driver = self._check("cuDriverGetVersion") // 1000
        nvrtc, _ = _nvrtc("nvrtcVersion")
        (supported,) = _nvrtc("nvrtcGetSupportedArchs")
        return choose_architecture(10 * major + minor, driver, nvrtc, supported)

    def _check(self, name: str, *args: Any) -> Any:
        return self._result(name, *getattr(self._api, name)(*args))

    def _result(self, name: str, status: Any, value: Any = None) -> Any:
        if int(status):
            _, text = self._api.cuGetErrorString(status)
            raise DeviceError(f"{name} failed with {status.name}: {(text or b'?').decode()}")
        return value

    def __enter__(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive fork. Start processes with the spawn method.")
        self._check("cuCtxPushCurrent", self._context)

    def __exit__(self, *error: object) -> None:
        status, _ = self._api.cuCtxPopCurrent()
        # After a fault every call fails, and the first failure says most.
        if error[0] is None:
            self._result("cuCtxPopCurrent", status)

    def allocate(self, size: int) -> int | None:
        status, address = self._api.cuMemAlloc(size)
        if status == self._api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return None
        return int(self._result("cuMemAlloc", status, address))

    def free(self, address: int) -> None:
        self._check("cuMemFree", address)

    # Both copies are ordered with the launches, and are done with host memory when they return.
    def upload(self, target: int, source: int, size: int) -> None:
        self._check("cuMemcpyHtoD", target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._check("cuMemcpyDtoH", target, source, size)

    def load(self, module: Module) -> dict[str, Any]:
        if module.source not in self._modules:
            handle = self._check("cuModuleLoadData", cubin(module, self._architecture))
            self._modules[module.source] = {
                name: self._check("cuModuleGetFunction", handle, name.encode())
                for name in module.kernels
            }
        return self._modules[module.source]

    def launch(self, kernel: Any, blocks: int, threads: int, arguments: int) -> None:
        grid, block = (blocks, 1, 1), (threads, 1, 1)
        self._check("cuLaunchKernel", kernel, *grid, *block, 0, self._stream, arguments, 0)

    def synchronize(self) -> None:
        self._check("cuCtxSynchronize")
