"""Which pass is blamed, in logs that print the module before each pass."""

from isoarch import compare
from isoarch.comparison.passes import first_pass


def log(*dumps):
    return "".join(
        f"// -----// IR Dump Before {heading} ('builtin.module' operation) //----- //\n"
        f"module {{\n  func.func @f() -> i32 {{\n    %0 = arith.constant {value} : i32\n"
        "    return %0 : i32\n  }\n}\n"
        for heading, value in dumps
    ).encode()


def lowered(warps, value):
    return log(("Unroll: unroll", 1), (f"Lower: lower{{warps={warps}}}", 1), ("CSE: cse", value))


def test_a_pass_with_other_options_is_blamed_for_its_own_output():
    assert first_pass(lowered(4, 4), lowered(2, 2)).first_pass == "Lower"


def test_options_that_change_no_output_differ_and_blame_no_pass():
    found = compare(lowered(4, 4), lowered(2, 4))
    assert (found.verdict, found.first_pass) == ("different", None)
    assert "warps=2" in "\n".join(found.explanation)
    assert first_pass(lowered(4, 4), lowered(2, 4)) is None


def test_a_pass_that_only_one_run_has_is_blamed_and_not_the_one_before_it():
    shorter = log(("Unroll: unroll", 1), ("CSE: cse", 4))
    assert first_pass(lowered(4, 4), shorter).first_pass == "Lower"
    assert first_pass(shorter, lowered(4, 4)).first_pass == "Lower"
