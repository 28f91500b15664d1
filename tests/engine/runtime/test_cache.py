import ctypes
import os
import re
import shutil
import subprocess

import pytest

from isoarch_kernels.codegen import c
from isoarch_kernels.runtime import cache, toolchain
from tests.engine.support import output_of, run_python, start_python

SOURCE = "int answer(void) { return 42; }"
NEGATE = "import isoarch_kernels as ik; print(ik.neg(2.0))"
CPU = toolchain.least_cpu()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOARCH_CACHE", str(tmp_path))
    return tmp_path / "kernels"


def test_the_folder_follows_the_environment(tmp_path, folder, monkeypatch):
    assert cache.folder() == folder
    monkeypatch.delenv("ISOARCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.folder() == tmp_path / "isoarch" / "kernels"


def test_the_compiler_works_with_no_path(folder, monkeypatch):
    monkeypatch.delenv("PATH")
    monkeypatch.delenv("CC", raising=False)
    assert toolchain.compiler().load("int f(void) { return 7; }", toolchain.least_cpu()).f() == 7


def test_a_sound_entry_is_built_once(folder):
    path = cache.fetch(["key"], ".so", lambda: b"first")
    assert cache.fetch(["key"], ".so", lambda: b"second") == path
    assert path.read_bytes().startswith(b"first")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data[:4200] + bytes([data[4200] ^ 1]) + data[4201:],
        lambda data, other: other,
    ],
    ids=["emptied", "truncated", "one bit", "another entry"],
)
def test_a_corrupt_entry_is_rebuilt(folder, damage):
    compiler = toolchain.compiler()
    path, other = (compiler.library(SOURCE.replace("42", n), CPU) for n in ("42", "7"))
    damaged = damage(path.read_bytes(), other.read_bytes())
    path.write_bytes(damaged)
    assert ctypes.CDLL(compiler.library(SOURCE, CPU)).answer() == 42
    assert path.read_bytes() != damaged


def test_the_key_covers_the_compiler_the_flags_the_cpu_and_the_source(folder):
    usual = toolchain.compiler()
    upgraded = toolchain.Compiler(usual.command, usual.identity + " 99")
    flagged = toolchain.Compiler((*usual.command, "-g"), usual.identity)
    paths = [compiler.library(SOURCE, CPU) for compiler in (usual, upgraded, flagged)]
    paths.append(usual.library(SOURCE, toolchain.Cpu(CPU.name, 16, 1, (*CPU.flags, "-O1"))))
    paths.append(usual.library(SOURCE, toolchain.Cpu("other", 16, 1, CPU.flags)))
    paths.append(usual.library(SOURCE + "\n", CPU))
    assert len(set(paths)) == len(paths)


def test_concurrent_writers_all_succeed_and_leave_only_whole_entries(folder):
    writers = [start_python(NEGATE) for _ in range(4)]
    assert [output_of(writer) for writer in writers] == ["-2.0"] * 4
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert {path.suffix for path in before} == {".so"}
    assert run_python(NEGATE) == "-2.0"
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_a_cache_that_can_not_be_written_is_only_a_warning(folder):
    folder.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="can't write the kernel cache"):
        assert toolchain.compiler().load(SOURCE, CPU).answer() == 42


@pytest.mark.skipif(
    CPU not in toolchain.X86 or not shutil.which("objdump"), reason="needs x86 objdump"
)
@pytest.mark.parametrize("itemsize", [4, 8])
def test_baseline_code_has_no_avx_and_no_fma_from_the_c_library(itemsize):
    source = c.Unit.plain_matmul(itemsize).source(CPU.vector_bytes, CPU.interleave)
    path = toolchain.compiler().library(source, CPU)
    listing = subprocess.run(["objdump", "-d", path], capture_output=True, text=True).stdout
    assert "ik_matmul" in listing
    assert not re.search(r"\tv[a-z]+|<fmaf?@", listing)


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setenv("ISOARCH_KERNELS_CACHE_MB", "1")

    def fetch(key):
        return cache.fetch([key], ".so", lambda: bytes(400_000))

    used_again, forgotten = fetch("a"), fetch("b")
    (folder / "notes.txt").write_text("not an entry")
    for age, path in enumerate([folder / "notes.txt", used_again, forgotten]):
        os.utime(path, (age, age))
    kept = {fetch("a"), fetch("c"), folder / "notes.txt"}
    assert set(folder.iterdir()) == kept
