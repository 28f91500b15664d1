"""Logs of passes from runs with and without `-g`."""

import pytest

import isoarch
from tests.harness.support.compilers import c_program, clang

SUM = "int sum(int *p, int n) { int s = 0; while (1) { s += *p++; if (!n--) return s; } }\n"


def log(source, *flags):
    return clang(source, "-O1", "-S", "-mllvm", "-print-after-all", *flags)[1]


@pytest.mark.parametrize("source", [SUM, pytest.param(c_program(1), marks=pytest.mark.slow)])
def test_debug_information_is_blamed_on_no_pass(source):
    assert isoarch.compare(log(source), log(source, "-g")).verdict == "identical"


def test_a_module_with_an_inlined_loop_is_the_same_with_debug_information():
    def module(*flags):
        source = (
            "void tick(int);\n"
            "void once(int n) {\n#pragma clang loop unroll(disable)\nwhile (n--) tick(n); }\n"
            "void twice(int a, int b) { once(a); once(b); }\n"
        )
        return clang(source, "-O2", "-S", "-emit-llvm", *flags)[0]

    assert isoarch.compare(module(), module("-g")).verdict == "identical"
    hinted = module("-g").replace(b"unroll.disable", b"unroll.full")
    assert isoarch.compare(module(), hinted).verdict == "different"


def dumps(*, first=5, second=5, op="add", debug="", attributes="nounwind", group=0):
    return "".join(
        f"*** IR Dump After {name} on f ***\n; Function Attrs: {own}\n"
        f"define i32 @f(ptr %p) #{group} {{\n  %x = load i32, ptr %p{debug}, !tbaa !{first}\n"
        f"  %y = load i32, ptr %p{debug}, !tbaa !{tag}\n"
        f"  %r = {step} i32 %x, %y{debug}\n  ret i32 %r\n}}\n"
        for name, step, tag, own in (("A", "add", first, "nounwind"), ("B", op, second, attributes))
    )


@pytest.mark.parametrize(
    ("edit", "blamed"),
    [({}, None), ({"op": "sub"}, "B"), ({"second": 30}, "B"), ({"attributes": "cold"}, "B")],
)
def test_beside_debug_information_the_guilty_pass_is_still_named(edit, blamed):
    numbers = {"first": 21, "second": 21, "group": 3, "debug": ", !dbg !9"}
    assert isoarch.compare(dumps(), dumps(**numbers | edit)).first_pass == blamed


@pytest.mark.parametrize(
    ("old", "new"), [("#0 {", "#1 {"), ("ret i32 %r", "ret i32 %r, !llvm.loop !7")]
)
def test_two_logs_with_debug_information_count_in_attributes_and_loops(old, new):
    text = dumps(debug=", !dbg !9")
    assert isoarch.compare(text, text.replace("!9", "!12")).verdict == "identical"
    assert isoarch.compare(text, text.replace(old, new)).first_pass == "A"


def machine_code(opcode, debug):
    record = '  DBG_VALUE $edi, $noreg, !"x", !DIExpression(), debug-location !7; a.c:1\n' * debug
    place = ", debug-location !8; a.c:2:3" * debug
    return (
        "# *** IR Dump After Peephole (peephole-opt) ***:\n# Machine code for function f: IsSSA\n"
        f"bb.0:\n{record}  %1:gr32 = {opcode} %0:gr32, 3{place}\n"
        "# End machine code for function f.\n"
    )


def test_machine_code_counts_but_for_its_locations():
    plain = machine_code("ADD32ri", False)
    assert isoarch.compare(plain, machine_code("ADD32ri", True)).verdict == "identical"
    assert isoarch.compare(plain, machine_code("SUB32ri", True)).first_pass == "Peephole"
