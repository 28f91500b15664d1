"""MLIR as it is usually printed: any dialect, with branches, and Triton's."""

import pytest

import isoarch
from tests.harness.support import compilers
from tests.harness.support.graphs import edited, error_of, nodes, verdict
from tests.harness.support.samples import TRITON

UNKNOWN = """\
#layout = #acme.layout<{rows = 4}>
module {
  acme.kernel @k(%in: !acme.stream<f32, #layout>, %n: index) attributes {fast} {
    %a, %b = acme.split [%n x 2] %in : !acme.stream<f32, #layout>
    %r = acme.fold %item from %a upto %n {
      %t = acme.mix "a } %b // c" %item, %b {gain = 0.5 : f32}
      acme.next %t
    } otherwise {
      acme.next %b
    } {unroll = 2}
    acme.emit %r
        into %in
    acme.jump ^out(%r : f32)
  ^out(%last: f32):
    acme.halt %last
  }
}
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("#layout", "#rows", "identical"),
        ("acme.next %t", 'acme.next   %t loc("a.py":1:2) // note', "identical"),
        ("%r\n        into", "%r into", "identical"),
        ("%item", "%each", "renamed"),
        ("^out", "^bb1", "renamed"),
        ("%in", "%source", "renamed"),
        ("rows = 4", "rows = 8", "different"),
        ("%item, %b {", "%b, %item {", "different"),
        ("%b // c", "%a // c", "different"),
        ("otherwise", "finally", "different"),
        ("unroll = 2", "unroll = 4", "different"),
        ("into %in", "onto %in", "different"),
    ],
)
def test_an_unknown_dialect_gets_an_exact_verdict(old, new, expected):
    assert verdict(UNKNOWN, edited(UNKNOWN, old, new).replace("%sourceto", "into")) == expected


@pytest.mark.parametrize("text", [UNKNOWN, TRITON], ids=["unknown", "triton"])
def test_any_changed_token_changes_the_hash_or_is_refused(text):
    usual, count = isoarch.graph_hash(text), 0
    for line, other in compilers.token_edits(text, r"^#loc|^\s*module"):
        try:
            assert isoarch.graph_hash(other) != usual, line
            count += 1
        except isoarch.InputError:
            pass
    assert count > 30


def swapped(text, first, second):
    (a,), (b,) = ([line for line in text.split("\n") if mark in line] for mark in (first, second))
    return edited(text, f"{a}\n{b}", f"{b}\n{a}")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("%pid =", "%range =", "reordered"),
        ("%x = tt.load", "%y = tt.load", "reordered"),
        ("tt.store", "%more =", "reordered"),
        ("%old = tt.load", "tt.store", "different"),
    ],
)
def test_tritons_operations_swap_only_where_memory_allows(first, second, expected):
    assert verdict(TRITON, swapped(TRITON, first, second)) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("arith.mulf %x, %y", "arith.mulf %y, %x", "commuted"),
        ("arith.cmpi slt, %pid, %n", "arith.cmpi slt, %n, %pid", "different"),
        ("^work, ^skip", "^skip, ^work", "different"),
        ("1.000000e+00", "1.0", "identical"),
        ("1.000000e+00", "1.00000012", "different"),
        ("sizePerThread = [1]", "sizePerThread = [2]", "different"),
    ],
)
def test_only_content_decides_in_triton(old, new, expected):
    assert verdict(TRITON, edited(TRITON, old, new)) == expected


def test_blocks_may_stand_in_any_order():
    skip = "  ^skip:\n    tt.return\n"
    moved = edited(TRITON, skip, "").replace("  ^work:", skip + "  ^work:")
    assert (verdict(TRITON, moved), isoarch.graph_hash(moved)) == (
        "reordered",
        isoarch.graph_hash(TRITON),
    )


def test_a_warning_in_a_log_and_a_located_argument_are_no_part_of_the_graph():
    warning = "in.mlir:3:5: warning: slow\n    %z = arith.mulf %a, %b : f32\n    ^\n"
    located = edited(TRITON, "scf.for %k =", 'scf.for %k loc("a"("b.py":1:1)) =')
    assert verdict(TRITON, warning + located + warning, graphs_only=True) == "identical"


def test_a_location_gives_the_source():
    assert {node.source for node in nodes(TRITON)} == {None, "kernel.py:9"}


def module(*lines):
    return compilers.mlir_module(lines)


def test_a_verdict_that_rests_on_an_unknown_operation_names_it():
    lines = "%a = arith.mulf %f0, %f1 : f32", "%b = acme.scale %f0, %f1 : f32"
    for other in (module(*lines[::-1]), module(lines[0], "%b = acme.scale %f1, %f0 : f32")):
        result = isoarch.compare(module(*lines), other)
        assert result.verdict == "different"
        assert result.explain()[-1].endswith("never moves: acme.scale")


@pytest.mark.parametrize(
    ("target", "expected"), [("%a", "different"), ("%v", "different"), ("%m0", "reordered")]
)
def test_a_load_crosses_only_a_store_to_other_storage(target, expected):
    type = "memref<4xf32>"
    start = f"%a = memref.alloc() : {type}", f"%v = memref.cast %a : {type} to {type}"
    pair = f"%x = memref.load %a[%i0] : {type}", f"memref.store %f0, {target}[%i0] : {type}"
    assert verdict(module(*start, *pair), module(*start, *pair[::-1])) == expected


V = "!torch.vtensor<[4],f32>"


@pytest.mark.parametrize(
    ("operation", "alpha", "expected"),
    [
        ("add.Tensor {}, %k", 1, "commuted"),
        ("add.Tensor {}, %k", 2, "different"),
        ("mul.Tensor {}", 1, "commuted"),
        ("sub.Tensor {}, %k", 1, "different"),
    ],
)
def test_torch_operands_commute_as_in_aten(operation, alpha, expected):
    def text(operands, types):
        extra = ", !torch.int" if "%k" in operation else ""
        return (
            f"func.func @f(%x: {V}, %y: {V.replace('4', '1')}) -> {V} {{\n"
            f"  %k = torch.constant.int {alpha}\n"
            f"  %z = torch.aten.{operation.format(operands)} : {', '.join(types)}{extra} -> {V}\n"
            f"  return %z : {V}\n}}\n"
        )

    types = V, V.replace("4", "1")
    assert verdict(text("%x, %y", types), text("%y, %x", types[::-1])) == expected


def test_functions_may_call_themselves_and_one_another():
    def calls(**callees):
        line = "func.func private @{}() {{\n  call @{}() : () -> ()\n  return\n}}\n"
        return "".join(line.format(*pair) for pair in callees.items())

    assert verdict(calls(f="f"), calls(g="g")) == "renamed"
    assert verdict(calls(f="g", g="f"), calls(g="f", f="g")) == "reordered"
    assert verdict(calls(f="g", g="f"), calls(f="f", g="g")) == "different"


def test_a_graph_region_may_use_a_value_above_its_definition():
    text = """hw.module @m(in %c: i1) {
      %q = seq.reg %d, %c : i1
      %d = comb.not %q : i1
      hw.output %q : i1
    }"""
    assert verdict(text, text.replace("%d", "%e")) == "renamed"
    assert verdict(text, text.replace("reg %d", "reg %q")) == "different"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mulf %x, %y", "mulf %x, %z", ':15: the value "z" is not defined'),
        ("to %n step", "to %m step", ':16: the value "m" is not defined'),
        ("^work, ^skip", "^work, ^gone", ":9: the block ^gone is not defined"),
        ("#blocked = ", "#other = ", ":6: the alias #blocked is not defined"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    assert message in str(error_of(edited(TRITON, old, new)))


def test_a_module_that_is_cut_short_anywhere_is_refused():
    for end in range(TRITON.index("tt.func"), TRITON.rindex("}"), 5):
        assert error_of(TRITON[:end]).line, TRITON[end - 30 : end]
