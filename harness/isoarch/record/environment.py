"""What a target says about itself."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Container

LIBRARIES = ("numpy", "scipy", "torch", "jax", "jaxlib", "cupy", "onnx", "tvm", "triton", "numba")
"""Those whose versions a golden keeps, since they are known to move bits."""


def system_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        versions["libc"] = os.confstr("CS_GNU_LIBC_VERSION") or ""
    return versions


def library_versions(ignored: Container[str] = ()) -> dict[str, str]:
    """Of the packages that are loaded by now. A numeric library is never ignored."""
    versions = {}
    for name, module in list(sys.modules.items()):
        plain = "." not in name and name[:1] != "_" and name not in sys.stdlib_module_names
        if plain and (name in LIBRARIES or name not in ignored):
            # A module's own __getattr__ may warn, or import more.
            version = getattr(module, "__dict__", {}).get("__version__")
            if isinstance(version, str):
                versions[name] = str(version)
    return dict(sorted(versions.items()))


def compiler_version() -> str:
    return first_line(shlex.split(os.environ.get("CC") or "cc"))


def first_line(command: list[str]) -> str:
    """The first line that `command --version` prints."""
    try:
        done = subprocess.run([*command, "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return "none"
    return done.stdout.partition("\n")[0].strip() or "unknown"


def cpu_model() -> str:
    """Under an emulator it is the host's."""
    return _cpu_fact("model name", "cpu", "CPU part", "processor 0") or "unknown"


def cpu_features() -> tuple[str, ...]:
    """Under an emulator they are the host's. POWER lists none: its model says what it has."""
    return tuple(sorted(_cpu_fact("flags", "Features", "features", "isa").split()))


def _cpu_fact(*keys: str) -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            for line in file:
                key, _, value = line.partition(":")
                if key.strip() in keys:
                    return value.strip()
    except OSError:
        pass
    return ""


def find_gpu() -> str:
    """The first CUDA device's name. Raises LookupError with the reason if it can't be used."""
    import ctypes

    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise LookupError("no NVIDIA driver (libcuda.so.1) on this machine") from None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    # A driver also lists a GPU that is broken, full or reserved. Only a context shows it to work.
    # One from before CUDA 11 lacks this call, and is left for the tests' own library to refuse.
    if not status and hasattr(driver, "cuDevicePrimaryCtxRelease_v2"):
        status = driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)
        status = status or driver.cuDevicePrimaryCtxRelease_v2(device)
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        cause = (text.value or b"no description").decode(errors="replace")
        raise LookupError(f"the NVIDIA driver finds no usable GPU: {cause} (CUDA error {status})")
    return name.value.decode(errors="replace")
