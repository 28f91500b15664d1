"""What a target says about itself."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys

LIBRARIES = ("numpy", "scipy", "torch", "jax", "jaxlib", "cupy", "onnx", "tvm", "triton", "numba")


def describe() -> dict[str, str]:
    """The machine, and the numeric libraries that are loaded by now."""
    facts = {"machine": platform.machine(), "python": platform.python_version()}
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        facts["libc"] = os.confstr("CS_GNU_LIBC_VERSION") or ""
    for name in LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            facts[name] = str(version)
    return facts


def hardware() -> dict[str, str]:
    """The CPU and the C compiler. Under an emulator the CPU is the host's."""
    return {"cpu": _cpu_model(), "compiler": first_line(shlex.split(os.environ.get("CC") or "cc"))}


def first_line(command: list[str]) -> str:
    """The first line that `command --version` prints."""
    try:
        done = subprocess.run([*command, "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return "none"
    return done.stdout.partition("\n")[0].strip() or "unknown"


def _cpu_model() -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            for line in file:
                key, _, value = line.partition(":")
                if key.strip() in ("model name", "cpu", "CPU part", "processor 0"):
                    return value.strip()
    except OSError:
        pass
    return "unknown"


def find_gpu() -> str:
    """The first CUDA device's name. Raises LookupError with the reason if it can't be used."""
    import ctypes

    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise LookupError("no NVIDIA driver (libcuda.so.1) on this machine") from None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    context = ctypes.c_void_p()
    # A driver also lists a GPU that is broken, full or reserved. Only a context shows it to work.
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        or driver.cuDevicePrimaryCtxRelease_v2(device)
    )
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        cause = (text.value or b"no description").decode(errors="replace")
        raise LookupError(f"the NVIDIA driver finds no usable GPU: {cause} (CUDA error {status})")
    return name.value.decode(errors="replace")
