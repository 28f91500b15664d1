"""What a diff of two modules leads with, and what it pairs."""

import random
import re

import pytest

import isoarch
from tests.harness.support.compilers import c_program, clang


def function(name, *steps, linkage=""):
    lines = [f"  %v{i + 1} = {step.replace('_', f'%v{i}', 1)}" for i, step in enumerate(steps)]
    return "\n".join(
        [f"define {linkage}i32 @{name}(i32 %v0) {{", *lines, f"  ret i32 %v{len(steps)}", "}\n"]
    )


def sides(a, b):
    return [(c.a and c.a.function, c.b and c.b.function) for c in isoarch.compare(a, b).changes]


ADD, MUL, XOR = "add i32 _, 1", "mul i32 _, 3", "xor i32 _, 5"


def test_two_functions_that_swap_bodies_are_each_compared_with_their_namesake():
    a = function("f", ADD, MUL) + function("g", XOR, MUL)
    b = function("g", ADD, MUL) + function("f", XOR, MUL)
    assert sorted(sides(a, b)) == [("f", "f"), ("g", "g")]


def test_a_public_function_of_another_name_is_one_removed_and_one_added():
    a, b = function("f", ADD), function("g", ADD)
    assert set(sides(a, b)) == {("f", None), (None, "g")}
    assert set(isoarch.compare(a, b).explain()[:2]) == {"f: removed", "g: added"}


def test_a_renamed_private_function_is_no_change():
    def module(name, step):
        call = f"call i32 @{name}(i32 _)"
        return function(name, XOR, linkage="internal ") + function("f", call, step)

    assert sides(module("x", ADD), module("y", MUL)) == [("f", "f")]


def test_rust_functions_are_paired_whatever_their_hashes():
    def module(hash, step):
        return function(f"_ZN1r3one17h{hash}E", step) + function(f"_ZN1r3two17h{hash}E", XOR)

    found = isoarch.compare(module("0" * 16, ADD), module("1" * 16, MUL))
    assert found.explain()[0] == "r::one: differs in 1 instruction, signature"
    assert all(c.a.function[:9] == c.b.function[:9] for c in found.changes)


def test_no_change_joins_two_functions_however_they_are_edited():
    rng = random.Random(1)

    def module():
        names = rng.sample("abcdef", 5)
        return "".join(
            function(n, *rng.choices([ADD, MUL, XOR], k=rng.randint(1, 5))) for n in names
        )

    pairs = [pair for _ in range(40) for pair in sides(module(), module()) if all(pair)]
    assert len(pairs) > 100
    assert all(old == new for old, new in pairs)


def test_mlir_functions_are_paired_by_name_too():
    def module(**operations):
        return "".join(
            f"func.func @{name}(%x: f32) -> f32 {{\n"
            f"  %y = math.{op} %x : f32\n  return %y : f32\n}}\n"
            for name, op in operations.items()
        )

    a, b = module(f="exp", g="sin"), module(g="exp", f="cos")
    assert sorted(sides(a, b)) == [("f", "f"), ("g", "g")]
    assert "f: differs in 1 instruction" in isoarch.compare(a, b).explain()[:2]


LOADS = """\
@text = private constant [2 x i8] c"a\\00"
define i32 @_Z5firstPi(ptr %p) nounwind {
  %x = load i32, ptr %p, !range !0
  ret i32 %x
}
define i32 @_Z4lastPi(ptr %p) {
  %x = load i32, ptr @text
  %y = add i32 %x, 1
  ret i32 %y
}
!0 = !{i32 0, i32 9}
"""


def test_instructions_come_before_data_metadata_and_attributes():
    other = LOADS.replace("nounwind", "cold").replace("9}", "7}").replace('"a', '"b')
    other = other.replace("add", "sub")
    for first in (LOADS, isoarch.canonical_text(LOADS)):
        found = isoarch.compare(first, other)
        assert found.explain()[:2] == [
            "last(int*): differs in 1 instruction",
            "first(int*): differs in metadata, attributes",
        ]
        assert [change.b.line for change in found.changes] == [8, 1, 3, 2]
        assert found.changes[0].a.function == "_Z4lastPi"
        assert "  attributes: nounwind against cold" in found.explain()


def test_typed_pointers_come_after_what_really_changed():
    found = isoarch.compare(LOADS.replace("ptr %p", "i32* %p"), LOADS.replace("add", "sub"))
    assert found.explain()[1] == "first(int*): differs in pointers' types"
    assert "sub" in found.changes[0].b.text


WIDEN = "int widen(char *c) { return *c; }\nshort twice(int x) { return 2 * x; }\n"


def test_between_targets_their_own_attributes_are_one_line_and_one_change():
    a, b = (
        clang(WIDEN, "-O1", "-S", "-emit-llvm", f"--target={machine}-linux-gnu")[0]
        for machine in ("x86_64", "powerpc64le")
    )
    found = isoarch.compare(a, b)
    head, target, _, old, new = found.explain()
    assert head == "widen: differs in 1 instruction"
    assert re.fullmatch("target triple: x86_64.* against powerpc64le.*target-cpu.*", target)
    assert ("sext" in old, "zext" in new) == (True, True)
    assert len(found.changes) == 2
    assert "signext" in found.changes[1].b.text


def test_on_one_target_an_extension_is_not_folded():
    a = "define i8 @f(i8 signext %x) {\n  ret i8 %x\n}\n"
    explained = isoarch.compare(a, a.replace("signext", "zeroext")).explain()
    assert explained[0] == "f: differs in attributes"


def test_another_processor_alone_is_still_different():
    a = 'define void @f() "target-features"="+fxsr,+sse2" {\n  ret void\n}\n'
    found = isoarch.compare(a, a.replace("sse2", "avx"))
    assert (found.verdict, found.explain()) == (
        "different",
        ["target-features: +sse2 against +avx"],
    )


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_between_levels_of_optimisation_every_pair_is_within_one_function(seed):
    a, b = (clang(c_program(seed), level, "-S", "-emit-llvm")[0] for level in ("-O0", "-O1"))
    pairs = [pair for pair in sides(a, b) if all(pair)]
    assert pairs
    assert all(old == new for old, new in pairs)
