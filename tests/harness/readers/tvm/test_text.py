"""The TVMScript reader, on a module written for these tests."""

import pytest

import isoarch
from tests.harness.support import compilers
from tests.harness.support.graphs import edited, error_of, verdict
from tests.harness.support.samples import TVM


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("        cls = Module\n", "        cls = Module  # why\n\n", "identical"),
        ('{"a": 1, "b": 2}', '{"b": 2,\n   "a": 1}', "identical"),
        ("lv1", "other", "renamed"),
        ("v_i", "row", "renamed"),
        ("scale", "times", "renamed"),
        ('"compute"', '"T_add"', "renamed"),
        ("size", "m", "renamed"),
        ("R.output(gv, lv2)", "R.output(lv2, gv)", "reordered"),
        ("R.add(lv, lv1)", "R.add(lv1, lv)", "commuted"),
        ("A[v_i] * T.float32(2.0)", "T.float32(2.0) * A[v_i]", "commuted"),
        (
            "(A[v_i] * T.float32(2.0)) * tmp[0]",
            "A[v_i] * (T.float32(2.0) * tmp[0])",
            "reassociated",
        ),
        ("def main", "def entry", "different"),
        ("2.0", "2.0000002", "different"),
        ("R.exp(x)", "R.exp(y)", "different"),
        ("range(size)", "T.parallel(size)", "different"),
        ("r = lv2", "r = gv", "different"),
        ("private=True", "", "different"),
    ],
)
def test_only_content_decides(old, new, expected):
    result = isoarch.compare(TVM, edited(TVM, old, new))
    assert result.verdict == expected
    assert expected != "different" or 0 < len(result.changes) <= 3


def swapped(first, second):
    (a,), (b,) = ([line for line in TVM.split("\n") if mark in line] for mark in (first, second))
    return edited(TVM, f"{a}\n{b}", f"{b}\n{a}")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("R.exp(x)", "R.call_tir", "reordered"),
        ("tmp[0] = ", "B[0] = ", "reordered"),
        ("B[0] = ", "B[1] = ", "different"),
        ('R.print(gv, format="a")', 'R.print(gv, format="b")', "different"),
    ],
)
def test_statements_swap_only_where_effects_allow(first, second, expected):
    assert verdict(TVM, swapped(first, second)) == expected


def test_functions_may_stand_in_any_order():
    head, first, second = TVM.split("    @")
    moved = "    @".join([head, second, first])
    assert (verdict(TVM, moved), isoarch.graph_hash(moved)) == (
        "reordered",
        isoarch.graph_hash(TVM),
    )


def test_any_changed_token_changes_the_hash_or_is_refused():
    usual, count = isoarch.graph_hash(TVM), 0
    for line, text in compilers.token_edits(TVM, r"^#|TypeVar|sblock|Module|ir_module|_: "):
        try:
            assert isoarch.graph_hash(text) != usual, line
            count += 1
        except isoarch.InputError:
            pass
    assert count > 60


OLDER = """@R.function
def main(x: R.Tensor(("n", "m * 2"), dtype="float32")) -> R.Tensor(("n",), dtype="float32"):
    n = T.int64()
    m = T.int64()
    y: R.Tensor((n,), dtype="float32") = R.sum(x, axis=[1])
    return y
"""


def test_sizes_that_are_written_as_strings_are_variables():
    assert (
        verdict(OLDER, OLDER.replace('"n"', '"k"').replace("n =", "k =").replace("(n,", "(k,"))
        == "renamed"
    )
    assert verdict(OLDER, OLDER.replace("(n,", "(m,")) == "different"


def test_setting_a_variable_is_not_making_a_new_one():
    text = """
    @T.prim_func
    def f(A: T.Buffer((4,))):
        s = A[0]
        for i in range(4):
            {} = s + 1
        A[0] = s
    """
    assert verdict(text.format("s"), text.format("t")) == "different"


def test_metadata_is_hidden_unless_it_is_shown():
    text = edited(TVM, "R.exp(x)", 'R.add(x, metadata["relax.expr.Constant"][0])')
    shown = [f'metadata = tvm.ir.load_json("""{{\n "b64": "{n}"\n}}""")\n{text}' for n in "AB"]
    assert (verdict(text, text), verdict(shown[0], shown[0]), verdict(*shown)) == (
        "undecided",
        "identical",
        "different",
    )


def test_the_text_is_never_run(tmp_path):
    call = f"T.evaluate(open({str(tmp_path / 'x')!r}, 'w'))"
    assert "is not defined" in str(error_of(edited(TVM, "B[1] = A[0]", call)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("R.exp(x)", "R.exp(z)", ':25: the value "z" is not defined'),
        ("cls.scale", "cls.gone", ":26: the function gone is not defined"),
        ("B[1] = A[0]", "B[1] = A[v_i]", ':14: the value "v_i" is not defined'),
        ("B[1] = A[0]", "B[1] = A[0] +", ":14: invalid syntax"),
        ("    @R.function\n", "", ":20: expected a function of the module"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    assert message in str(error_of(edited(TVM, old, new)))


def test_a_relax_function_that_is_cut_short_anywhere_is_refused():
    for end in range(TVM.index("@R.function") + 3, TVM.rindex("return") + 5, 3):
        assert error_of(TVM[:end]).line, TVM[end - 30 : end]
