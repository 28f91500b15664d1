"""Graph text 1 and 2, as releases stored it in goldens."""

import re

import pytest

import isoarch
from tests.harness.support import SAMPLES, compilers, samples
from tests.harness.support.graphs import edited

STORED = SAMPLES / "graph-text-2"
CONSTRUCTORS = """\
@first = global ptr @one, section ".init_array"
@second = global ptr @two, section ".init_array"
declare void @one()
declare void @two()
"""
WHOLE = {
    "llvm": samples.LLVM,
    "llvm-constructors": CONSTRUCTORS,
    "mlir": compilers.mlir_module(
        ['cf.assert %b0, "zero"', "%q = arith.divsi %i0, %i1 : index", "vector.print %q : index"]
    ),
    "triton": samples.TRITON,
    "tvm": samples.TVM,
}
LACKING = {
    "llvm-assembly": 'module asm "call f"\ndefine internal void @f() {\n  ret void\n}\n',
    "llvm-long-assembly": 'module asm(target_cpu: "x86-64")\n  "nop"\ndeclare void @f()\n',
    "llvm-opaque": "%Qubit = type opaque\ndeclare void @f(%Qubit*)\n",
    "mlir-ports": "hw.module @m(in %a : i1, out b : i1) {\n  hw.output %a : i1\n}\n",
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_golden_that_holds_everything_still_passes(name):
    assert isoarch.compare(STORED / f"{name}.txt", WHOLE[name]).verdict == "identical"


def test_a_golden_gets_todays_rules_of_order():
    first, second, _ = CONSTRUCTORS.split("\n", 2)
    swapped = edited(CONSTRUCTORS, f"{first}\n{second}", f"{second}\n{first}")
    assert isoarch.compare(STORED / "llvm-constructors.txt", swapped).verdict == "different"


@pytest.mark.parametrize("name", LACKING)
def test_a_golden_that_lacks_something_opens_and_says_to_accept_it_again(name):
    result = isoarch.compare(STORED / f"{name}.txt", LACKING[name])
    assert result.verdict == "different"
    assert any("accept it again" in warning for warning in result.warnings)
    assert isoarch.compare(isoarch.canonical_text(LACKING[name]), LACKING[name]).warnings == ()


@pytest.mark.parametrize("file", sorted((SAMPLES / "graph-text-1").iterdir()), ids=lambda p: p.stem)
def test_graph_text_of_version_1_opens_and_never_passes_by_what_it_lacks(file):
    today = isoarch.canonical_text(file)
    assert re.search(r"^end$", today, re.M)
    result = isoarch.compare(file, today.replace("; hidden", ""), ignore_hidden=True)
    if file.stem.startswith("whole"):
        assert result.verdict.within("reordered")
    else:
        assert (result.verdict, result.explain()[2]) == ("undecided", "Accept it again.")
