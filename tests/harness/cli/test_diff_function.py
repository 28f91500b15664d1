"""`isoarch diff --function`."""

import pytest

from isoarch.cli.pairs import diff_files, diff_folders
from isoarch.errors import IsoarchError
from isoarch.record.values import Check
from tests.harness.cli.test_diff_files import diff
from tests.harness.comparison.diff.test_changes import sigmoid_backward
from tests.harness.support.graphs import edited

MODULE = """\
@text = private constant [2 x i8] c"a\\00"
define internal i32 @helper(i32 %x) {
  %y = add i32 %x, 1
  ret i32 %y
}
define internal i32 @spin(i32 %x) {
  %y = call i32 @spin(i32 7)
  ret i32 %y
}
define i32 @_ZN3idx5widenEc(i8 %c) {
  %x = sext i8 %c to i32
  %y = call i32 @helper(i32 %x)
  %z = call i32 @spin(i32 %y)
  ret i32 %z
}
define ptr @name() {
  ret ptr @text
}
"""
GAS = ".text\nf:\n jmp .L1\n.L1:\n ret\n.size f, .-f\ng:\n jmp .L2\n.L2:\n ret\n.size g, .-g\n"


@pytest.fixture
def only(tmp_path):
    def compare(name, a, b):
        (tmp_path / "a").write_text(a)
        (tmp_path / "b").write_text(b)
        return diff_files(str(tmp_path / "a"), str(tmp_path / "b"), Check(function=name))

    return compare


def test_the_command_and_its_json_keep_to_one_function(workspace):
    workspace.write("a", MODULE)
    workspace.write("b", MODULE.replace("sext", "zext").replace("add", "sub"))
    code, report = diff(workspace, "a", "b", "--function", "widen")
    (change,) = report["changes"]
    assert (code, change["a"]["function"], change["b"]["function"]) == (1, *["_ZN3idx5widenEc"] * 2)
    assert diff(workspace, "a", "b", "--function", "name")[0] == 0
    ran = workspace.isoarch("diff", "a", "b", "--function", "widn")
    assert (ran.code, 'Did you mean "widen"?' in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "differing"),
    [
        ("add", "sub", ["helper"]),
        ("i32 7", "i32 8", ["spin"]),
        ('c"a', 'c"b', ["name"]),
        ("call i32 @helper", "call i32 @spin", ["widen"]),
        ("@name", "@other", ["name"]),
    ],
)
def test_a_function_counts_with_its_data_but_not_the_bodies_that_it_calls(
    only, old, new, differing
):
    other = edited(MODULE, old, new)
    names = ["helper", "spin", "widen", "name"]
    assert [name for name in names if not only(name, MODULE, other).finding.passed] == differing


def test_in_assembly_the_numbers_of_its_labels_do_not_count(only):
    other = GAS.replace(".L2", ".L3").replace("f:\n", "f:\n nop\n")
    assert [only(name, GAS, other).finding.passed for name in "fg"] == [False, True]


def test_a_subgraph_is_a_function(only):
    a, b = sigmoid_backward("%grad, %out", "%3, %2"), sigmoid_backward("%2, %out", "%3, %grad")
    assert only("prim::FusionGroup_0", a, b).finding.verdict == "reassociated"


def test_in_a_log_it_is_the_first_pass_that_changes_this_function(only):
    def log(*operations):
        return "".join(
            f"*** IR Dump After {step} on {name} ***\n"
            f"define i32 @{name}(i32 %x) {{\n  %y = {op} i32 %x, 1\n  ret i32 %y\n}}\n"
            for (step, name), op in zip(["Af", "Ag", "Bg"], operations, strict=True)
        )

    a, b = log("add", "add", "add"), log("sub", "add", "sub")
    assert [only(name, a, b).first_pass for name in "fg"] == ["A", "B"]


@pytest.mark.parametrize("text", [MODULE, GAS, "plain text\n"])
def test_a_function_that_is_nowhere_is_an_error_even_in_equal_files(only, text):
    with pytest.raises(IsoarchError, match='defines a function "absent"'):
        only("absent", text, text)


def test_a_file_that_lost_the_function_differs_though_another_file_still_has_it(tmp_path):
    for name, text in {"a/x.s": GAS, "b/x.s": GAS, "a/y.s": GAS, "b/y.s": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = diff_folders(str(tmp_path / "a"), str(tmp_path / "b"), Check(function="g"))
    assert found.files["y.s"].finding.verdict == found.finding.verdict == "different"


def test_in_folders_only_the_files_that_have_it_count(tmp_path):
    for name, text in {"a/m": MODULE, "b/m": MODULE, "a/n": "1", "b/n": "2", "a/g": GAS}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    folders = str(tmp_path / "a"), str(tmp_path / "b")
    assert diff_folders(*folders, Check(function="widen")).finding.passed
    assert not diff_folders(*folders, Check(function="g")).finding.passed
    with pytest.raises(IsoarchError):
        diff_folders(*folders, Check(function="absent"))
