"""The C compiler, and the vector instructions that it may use."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch_kernels.errors import CompileError
from isoarch_kernels.runtime import cache

# These come after any flags in $CC, so they win.
FLAGS = (
    "-std=gnu11",
    "-O2",
    "-shared",
    "-fPIC",
    "-fno-fast-math",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fopenmp-simd",
    "-w",
)
# gcc would otherwise undo the interleaving of a loop's copies.
GCC_FLAGS = ("-fno-tree-ter", "-Wno-psabi")


@dataclass(frozen=True)
class Cpu:
    name: str
    vector_bytes: int
    interleave: int
    flags: tuple[str, ...] = ()


PORTABLE = Cpu("baseline", 16, 1)
_AVX2 = ("-march=x86-64", "-mtune=generic", "-mavx2", "-mfma")
# From least to most capable.
X86 = (
    Cpu("baseline", 16, 1, ("-march=x86-64", "-mno-avx", "-mno-fma")),
    Cpu("avx2", 32, 4, (*_AVX2, "-mno-avx512f")),
    Cpu("avx512", 64, 4, (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw")),
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # its version, target and configuration, in its own words

    @property
    def flags(self) -> tuple[str, ...]:
        return FLAGS if "clang" in self.identity else FLAGS + GCC_FLAGS

    def library(self, source: str, cpu: Cpu) -> Path:
        flags = (*self.flags, *cpu.flags)
        key = (*self.command, self.identity, *flags, os.uname().machine, cpu.name, source)
        return cache.fetch(key, ".so", lambda: self._build(source, flags))

    def load(self, source: str, cpu: Cpu) -> ctypes.PyDLL:
        path = self.library(source, cpu)
        try:
            return ctypes.PyDLL(str(path))
        except OSError as error:
            raise CompileError(
                f"can't load what `{shlex.join(self.command)}` built: {error}. CC must build for "
                f"{os.uname().machine}, and the kernel cache must not be mounted noexec."
            ) from None

    def _build(self, source: str, flags: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory(prefix="isoarch-") as folder:
            code, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")
            code.write_text(source, encoding="utf-8")
            said = _run(self.command, *flags, str(code), "-o", str(library), "-lm", "-pthread")
            if not library.exists():
                raise CompileError(f"`{shlex.join(self.command)}` built nothing. {said}".strip())
            return library.read_bytes()


def _run(command: Sequence[str], *args: str) -> str:
    try:
        done = subprocess.run(
            [*command, *args],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # With no PATH, gcc can't find its own parts.
            env={"PATH": os.defpath, **os.environ, "LC_ALL": "C"},
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise CompileError(
            f"can't run the C compiler `{command[0]}`: {error.strerror}. "
            "Install gcc or clang, or set CC to the compiler's command."
        ) from None
    if done.returncode:
        raise CompileError(
            f"the C compiler `{shlex.join(command)}` failed with status {done.returncode}. "
            f"CC must name gcc or clang.\n{done.stdout[:2000]}".strip()
        )
    return done.stdout


def compiler() -> Compiler:
    return _probe(os.environ.get("CC", "").strip() or "cc")


@functools.cache
def _probe(setting: str) -> Compiler:
    try:
        command = tuple(shlex.split(setting))
    except ValueError as error:
        raise CompileError(f"can't read CC={setting}: {error}") from None
    return Compiler(command, _run(command, "-v"))


def least_cpu() -> Cpu:
    return X86[0] if os.uname().machine == "x86_64" else PORTABLE


def choose_cpu(x86_level: int) -> Cpu:
    """The best that the processor has, unless ISOARCH_KERNELS_CPU sets a lower limit."""
    names = [cpu.name for cpu in X86]
    limit = os.environ.get("ISOARCH_KERNELS_CPU") or names[-1]
    if limit not in names:
        raise CompileError(f"ISOARCH_KERNELS_CPU is {limit!r}. Use one of {', '.join(names)}.")
    level = min(x86_level, names.index(limit))
    return X86[level] if level else least_cpu()
