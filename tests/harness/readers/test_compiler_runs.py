"""Pairs that isoarch calls the same are compiled and run, and must do the same.

The edits are blind: they know nothing of what may move. Some must change the output, or the
programs would prove nothing.
"""

import random
import re
import subprocess

import pytest

import isoarch
from tests.harness.support.compilers import run

pytestmark = pytest.mark.slow

RUNTIME = r"""
#include <stdio.h>
__attribute__((constructor(101))) static void start(void) { setbuf(stdout, NULL); }
void printI64(long value) { printf("%ld ", value); }
void printNewline(void) {}
"""


def filled(templates, pools, rng, count):
    """Lines in which each capital is replaced by a recent value of that kind."""
    lines = []
    for number in range(count):
        kind, template = rng.choice(templates)
        chosen = {name: rng.choice(pool[-4:]) for name, pool in pools.items()}
        line = re.sub(r"\b[A-Z]\b", lambda m: rng.choice(pools[m[0]][-4:]), template)
        lines += line.format(new=f"%v{number}", **{k.lower(): v for k, v in chosen.items()}).split(
            "\n"
        )
        pools.get(kind, []).append(f"%v{number}")
    return lines


_LLVM_LINES = [
    *(("I", f"{{new}} = {op} i64 I, I") for op in ("add", "sub", "mul", "xor")),
    ("I", "{new} = call i64 @llvm.smax.i64(i64 I, i64 I)"),
    ("I", "{new} = load i64, ptr P"),
    ("I", "{new} = load i64, ptr P"),
    ("", "store i64 I, ptr P"),
    ("", "store i64 I, ptr P"),
    ("I", "{new} = atomicrmw add ptr P, i64 I seq_cst"),
    ("P", "{new} = getelementptr i64, ptr P, i64 0"),
    ("", "call void @printI64(i64 I)"),
    ("I", "{new} = call i64 @bump(ptr P)"),
    ("I", "call void @refuse(i64 {i})\n{new} = udiv i64 I, {i}"),
    ("I", '{new} = call i64 asm "movq left(%rip), $0", "=r"()'),
]
_LLVM = """\
@left = internal global i64 3
@right = internal global i64 5
@llvm.used = appending global [2 x ptr] [ptr @left, ptr @right], section "llvm.metadata"
@first = global ptr @one, section ".init_array", align 8
@second = global ptr @two, section ".init_array", align 8
declare void @printI64(i64)
declare void @exit(i32)
declare i64 @llvm.smax.i64(i64, i64)
define internal void @one() {
  store i64 7, ptr @right
  ret void
}
define internal void @two() {
  store i64 9, ptr @right
  ret void
}
define internal i64 @bump(ptr %p) {
  %old = atomicrmw add ptr %p, i64 1 monotonic
  ret i64 %old
}
define internal void @refuse(i64 %x) {
  %zero = icmp eq i64 %x, 0
  br i1 %zero, label %stop, label %go
stop:
  call void @exit(i32 3)
  unreachable
go:
  ret void
}
define i32 @main() {
  %cell = alloca i64
  store i64 11, ptr %cell
  %start = load i64, ptr @right
  call void @printI64(i64 %start)
BODY
  ret i32 0
}
"""


def llvm_program(rng):
    pools = {"I": ["%start", "2"], "P": ["%cell", "@left", "@right"]}
    lines = filled(_LLVM_LINES, pools, rng, 16)
    lines += [f"%end{n} = load i64, ptr {pointer}" for n, pointer in enumerate(pools["P"][:3])]
    lines += [f"call void @printI64(i64 {v})" for v in (*pools["I"], "%end0", "%end1", "%end2")]
    return _LLVM.replace("BODY", "\n".join(lines))


M = "memref<2xi64>"
_MLIR_LINES = [
    *(("I", f"{{new}} = arith.{op} I, I : i64") for op in ("addi", "subi", "muli", "xori")),
    ("I", f"{{new}} = memref.load M[X] : {M}"),
    ("I", f"{{new}} = memref.load M[X] : {M}"),
    ("", f"memref.store I, M[X] : {M}"),
    ("", f"memref.store I, M[X] : {M}"),
    ("", f"memref.copy %m2, %m0 : {M} to {M}"),
    ("", f"linalg.fill ins(I : i64) outs(M : {M})"),
    ("", f"linalg.add ins(M, M : {M}, {M}) outs(M : {M})"),
    ("I", f"{{new}} = memref.atomic_rmw addi I, M[X] : (i64, {M}) -> i64"),
    ("M", f"{{new}} = memref.cast M : {M} to {M}"),
    ("M", f"{{new}} = arith.select B, M, M : {M}"),
    ("M", f"{{new}} = memref.get_global @g : {M}"),
    ("M", f"{{new}} = func.call @same(M) : ({M}) -> {M}"),
    ("I", "{new} = func.call @peek() : () -> i64"),
    ("B", "{new} = arith.cmpi slt, I, I : i64"),
    ("", f"scf.if B {{{{ memref.store I, M[X] : {M} }}}}"),
    ("", "vector.print I : i64"),
    (
        "I",
        '{new}c = arith.cmpi ne, {i}, %zero : i64\ncf.assert {new}c, "zero"\n'
        "{new} = arith.divui I, {i} : i64",
    ),
]
_MLIR = f"""\
memref.global @g : {M} = dense<[3, 5]>
func.func private @same(%m: {M}) -> {M} {{
return %m : {M}
}}
func.func private @peek() -> i64 {{
%x = arith.constant 0 : index
%m = memref.get_global @g : {M}
%v = memref.load %m[%x] : {M}
return %v : i64
}}
func.func @work(%m0: {M}, %m1: {M}, %i0: i64, %zero: i64, %b0: i1) {{
%x0 = arith.constant 0 : index
%x1 = arith.constant 1 : index
%m2 = memref.alloca() : {M}
linalg.fill ins(%i0 : i64) outs(%m2 : {M})
BODY
return
}}
func.func @main() -> i32 {{
%m = memref.get_global @g : {M}
%seven = arith.constant 7 : i64
%zero = arith.constant 0 : i64
%true = arith.constant true
func.call @work(%m, %m, %seven, %zero, %true) : ({M}, {M}, i64, i64, i1) -> ()
%status = arith.constant 0 : i32
return %status : i32
}}
"""
_TO_LLVM = [
    "--convert-linalg-to-loops",
    "--convert-scf-to-cf",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def mlir_program(rng):
    pools = {"I": ["%zero", "%i0"], "M": ["%m0", "%m1", "%m2"], "X": ["%x0", "%x1"], "B": ["%b0"]}
    lines = filled(_MLIR_LINES, pools, rng, 16)
    for number, cell in enumerate(["%m0[%x0]", "%m0[%x1]", "%m2[%x0]", "%m2[%x1]"]):
        lines.append(f"%end{number} = memref.load {cell} : {M}")
        pools["I"].append(f"%end{number}")
    lines += [f"vector.print {value} : i64" for value in pools["I"]]
    return _MLIR.replace("BODY", "\n".join(lines))


def from_mlir(text):
    lowered = run("mlir-opt", *_TO_LLVM, input=text)
    assert not lowered.returncode, lowered.stderr
    return run("mlir-translate", "--mlir-to-llvmir", input=lowered.stdout).stdout


def edits(text, rng):
    """Move a line a little, swap two operands, or swap two private names outside strings."""
    lines = text.split("\n")
    yield re.sub(r"@(left|right)", lambda m: "@left" if m[1] == "right" else "@right", text)
    for at, line in enumerate(lines):
        rest = lines[:at] + lines[at + 1 :]
        if not re.match(r" *(?:ret|br|unreach|[{}]|define|func\.func|\w+:|$)", line):
            for place in {at + 1, at + rng.randrange(2, 5)}:
                if not any(
                    re.match(r" *(?:ret|br|unreach|}|.*\{$)", each) for each in rest[at:place]
                ):
                    yield "\n".join([*rest[:place], line, *rest[place:]])
        swapped = re.sub(r"(%[a-z]+\d*), (%v\d+)(?= : i64$|$)", r"\2, \1", line)
        if swapped != line:
            yield "\n".join([*rest[:at], swapped, *rest[at:]])


@pytest.fixture(scope="module")
def behaviour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    runtime, program = str(folder / "runtime.o"), str(folder / "program")
    assert not run("clang", "-c", "-xc", "-", "-o", runtime, input=RUNTIME).returncode

    def of(llvm):
        built = run("clang", "-w", runtime, "-xir", "-", "-o", program, input=llvm)
        assert not built.returncode, built.stderr
        done = subprocess.run([program], capture_output=True, timeout=60)
        return done.returncode, done.stdout

    return of


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("program", "to_llvm"), [(llvm_program, str), (mlir_program, from_mlir)], ids=["llvm", "mlir"]
)
def test_programs_that_are_called_the_same_do_the_same(program, to_llvm, seed, behaviour):
    if program is llvm_program and "x86_64" not in run("clang", "-dumpmachine").stdout:
        pytest.skip("its assembly is x86_64's")
    rng = random.Random(seed)
    text = program(rng)
    same, others = [], []
    for other in dict.fromkeys(edits(text, rng)):
        try:
            verdict = isoarch.compare(text, other).verdict
        except isoarch.InputError:
            continue
        (same if verdict.within("commuted") else others).append(other)
    usual = behaviour(to_llvm(text))
    assert len(same) > 10
    for other in same:
        assert behaviour(to_llvm(other)) == usual, other
    assert any(behaviour(to_llvm(other)) != usual for other in others)
