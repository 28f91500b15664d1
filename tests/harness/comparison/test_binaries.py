"""Objects, executables, archives and bitcode are explained by section and symbol."""

import random
import subprocess
from functools import cache

import pytest

from isoarch.comparison.binaries import compare_binaries
from isoarch.record.values import Check
from tests.harness.cli.test_outputs import under_run
from tests.harness.support.compilers import clang, tool

pytest.importorskip("capstone")

OLD = """
int puts(const char *);
__attribute__((noinline)) int helper(int x) { return x + 3; }
int greet(int x) { puts("hello, world"); return helper(x) + 1; }
int (*const table[])(int) = {greet};
int main(int n) { return greet(n); }
"""
NEW = OLD.replace("x + 3", "x * x * x * x * x + 3").replace("hello, world", "hello, all")
MULTIPLIES = {
    "x86_64-linux-gnu": "imul",
    "i686-linux-gnu": "imul",
    "aarch64-linux-gnu": "mul",
    "thumbv7-linux-gnueabihf": "mul",
    "armv7-linux-gnueabihf": "mul",
    "powerpc64le-linux-gnu": "mullw",
    "s390x-linux-gnu": "ms",
    "riscv64-linux-gnu": "mul",
}


@cache
def built(source, *flags):
    return clang(source, "-O1", "-c", *flags)[0]


def archive(folder, **members):
    folder.mkdir()
    for name, data in members.items():
        (folder / name).write_bytes(data)
    subprocess.run([tool("llvm-ar"), "rc", "lib.a", *members], cwd=folder, check=True)
    return (folder / "lib.a").read_bytes()


def assert_names_the_function_and_the_string(found, multiply):
    assert found.verdict == "different"
    assert found.explain()[0].startswith("helper (.text): differs in")
    assert {c.b.function for c in found.changes if c.b} == {"helper", None}
    assert any(c.b and c.b.text.startswith(multiply) for c in found.changes)
    assert found.explain()[1].startswith(".rodata")
    assert {'- "hello, world"', '+ "hello, all"'} < set(found.explain())


@pytest.mark.parametrize("target", MULTIPLIES)
def test_an_object_of_any_architecture_shows_its_instructions_and_strings(target):
    a, b = (built(source, f"--target={target}") for source in (OLD, NEW))
    assert_names_the_function_and_the_string(compare_binaries(a, b), MULTIPLIES[target])


def test_in_an_executable_what_only_moved_is_not_listed(tmp_path):
    programs = []
    for source in (OLD, NEW):
        command = [tool("clang"), "-xc", "-w", "-O1", "-fPIE", "-pie", "-", "-o", tmp_path / "a"]
        subprocess.run(command, input=source.encode(), check=True)
        programs.append((tmp_path / "a").read_bytes())
    assert_names_the_function_and_the_string(compare_binaries(*programs), ("imul", "mul", "ms"))


def test_a_call_of_another_function_is_shown_though_its_bytes_are_the_same():
    found = compare_binaries(built(OLD), built(OLD.replace("puts", "putz")))
    assert found.explain()[0] == "greet (.text): differs in 1 instruction"
    assert "putz" in found.changes[0].b.text


def test_constants_in_sections_of_their_own_are_paired_whatever_their_numbers():
    def constants(*texts):
        lines = [f'.section .rodata..Lanon.{n},"a"\n.ascii "{t}"\n' for n, t in enumerate(texts)]
        return clang("".join(lines), "-xassembler", "-c")[0]

    found = compare_binaries(constants("first", "second"), constants("added", "first", "second"))
    assert [(c.a, c.b.text) for c in found.changes] == [(None, '"added"')]


def test_an_archive_names_its_members(tmp_path):
    a = archive(tmp_path / "a", x=built(OLD), same=b"1", gone=b"2", too=b"3")
    b = archive(tmp_path / "b", x=built(NEW), same=b"1")
    explained = compare_binaries(a, b).explain()
    assert explained[:2] == ["gone: removed", "too: removed"]
    assert explained[2].startswith("x: helper (.text): differs")


def test_bitcode_shows_its_ir_and_is_different_even_where_that_is_not():
    tool("llvm-dis")
    old, new = built(OLD, "-emit-llvm"), built(NEW, "-emit-llvm")
    found = compare_binaries(old, new)
    assert found.changes[0].b.function == "helper"
    assert "mul" in found.changes[0].b.text
    debug = compare_binaries(old, built(OLD, "-emit-llvm", "-g"))
    assert debug.verdict == "different"
    assert debug.explain()[0].endswith("the IR is identical")


def test_without_llvm_dis_bitcode_is_shown_as_bytes(monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = compare_binaries(b"BC\xc0\xde\0\1", b"BC\xc0\xde\0\2")
    assert (found.verdict, "offset 5" in found.explain()[0]) == ("different", True)
    assert "llvm-dis is not installed" in found.warnings[0]


def test_any_changed_byte_is_different_and_explained_however_it_damages_the_file(tmp_path):
    rng = random.Random(2)
    for data in (built(OLD), archive(tmp_path / "a", x=built(OLD))):
        assert compare_binaries(data, data).verdict == "identical"
        for _ in range(60):
            other = bytearray(data)
            other[rng.randrange(len(data))] ^= rng.randrange(1, 256)
            found = compare_binaries(data, bytes(other[: rng.choice([None, None, None, -200])]))
            assert found.verdict == "different"
            assert found.explain()


SCALE = "double scale(double x) { return x * 1.37; }"


@pytest.mark.parametrize("flags", [(), ("-emit-llvm",)])
def test_one_function_counts_with_the_constants_that_it_uses(flags):
    def verdict(a, b, function):
        return compare_binaries(built(a, *flags), built(b, *flags), function).verdict

    if flags:
        tool("llvm-dis")
    assert verdict(OLD, OLD.replace("hello, ", ""), "helper") == "identical"
    assert verdict(OLD, OLD.replace("world", "wOrld"), "greet") == "different"
    assert verdict(SCALE, SCALE.replace("37", "38"), "scale") == "different"


def test_one_function_counts_with_the_types_that_it_catches():
    source = "void g(); int f() { try { g(); } catch (int) { return 1; } return 0; }"
    a, b = (built(text, "-xc++") for text in (source, source.replace("(int)", "(long)")))
    assert compare_binaries(a, b, "f").verdict == "different"


def test_a_function_in_a_member_that_one_archive_lacks_is_different(tmp_path):
    one = archive(tmp_path / "a", first=built(OLD))
    two = archive(tmp_path / "b", first=built(OLD), second=built(SCALE))
    found = [compare_binaries(one, two, name).verdict for name in ("scale", "main")]
    assert found == ["different", "identical"]


def test_only_the_changes_of_one_function_are_shown():
    assert {
        c.b.function for c in compare_binaries(built(OLD), built(NEW), "helper").changes if c.b
    } == {"helper"}


def test_what_a_command_wrote_is_explained_alike():
    found = under_run({"a.o": built(OLD)}, {"a.o": built(NEW)}, Check())["a.o"]
    assert not found.passed
    assert found.detail[0].startswith("helper (.text)")
