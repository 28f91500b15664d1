"""NVRTC and the CUDA driver, through NVIDIA's own bindings. Every status is checked."""

from __future__ import annotations

import importlib
import os
from typing import Any

from isoarch_kernels.codegen.cuda import Module
from isoarch_kernels.errors import CompileError, DeviceError
from isoarch_kernels.runtime import cache

OPTIONS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
_INSTALL = "It needs the extra isoarch[cuda]: pip install 'cuda-core[cu13]'"


def _bindings(name: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise DeviceError(f"cuda is unavailable: {error}. {_INSTALL}") from None


def _nvrtc(name: str, *args: Any) -> list[Any]:
    function = getattr(_bindings("nvrtc"), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:
        raise DeviceError(f"cuda is unavailable: can't load NVRTC: {error}. {_INSTALL}") from None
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


class NvidiaDriver:
    """The first visible GPU, in its primary context, which PyTorch and CuPy use too."""

    def __init__(self) -> None:
        self._api = api = _bindings("driver")
        self._process = os.getpid()
        self._stream = api.CUstream(0)
        self._modules: dict[str, dict[str, Any]] = {}
        try:
            self._check("cuInit", 0)
        except RuntimeError as error:
            raise DeviceError(f"cuda is unavailable: {error}") from None
        device = self._check("cuDeviceGet", 0)
        attributes = api.CUdevice_attribute
        major, minor = (
            self._check("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self._architecture = f"sm_{major}{minor}"
        self._context = self._check("cuDevicePrimaryCtxRetain", device)

    def _check(self, name: str, *args: Any) -> Any:
        return self._result(name, *getattr(self._api, name)(*args))

    def _result(self, name: str, status: Any, value: Any = None) -> Any:
        if int(status):
            _, text = self._api.cuGetErrorString(status)
            raise DeviceError(f"{name} failed with {status.name}: {(text or b'?').decode()}")
        return value

    def activate(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive fork. Start processes with the spawn method.")
        self._check("cuCtxSetCurrent", self._context)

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
                for name in dict.fromkeys(launch.kernel for launch in module.launches)
            }
        return self._modules[module.source]

    def launch(self, kernel: Any, blocks: int, threads: int, arguments: int) -> None:
        grid, block = (blocks, 1, 1), (threads, 1, 1)
        self._check("cuLaunchKernel", kernel, *grid, *block, 0, self._stream, arguments, 0)

    def synchronize(self) -> None:
        self._check("cuCtxSynchronize")
