"""The six verdicts, hidden data, and the reported faults."""

import csv

import pytest

import isoarch
from tests.harness.support.programs import graph, verdict

ONE = "k:int = 1; "


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("t17 = relu(x); return t17", "t42 = relu(x); return t42", "renamed"),
        ("a = neg(x); b = exp(y); return a, b", "b = exp(y); a = neg(x); return a, b", "reordered"),
        ("a = mul(x, y); return a", "a = mul(y, x); return a", "commuted"),
        ("a = eq(x, y); return a", "a = eq(y, x); return a", "commuted"),
        ("a = lt(x, y); return a", "a = lt(y, x); return a", "different"),
        ("a = mm(x, y); return a", "a = mm(y, x); return a", "different"),
        ("a = maximum(x, y); return a", "a = maximum(y, x); return a", "different"),
        ("a = mul_(x, y); return a", "a = mul_(y, x); return a", "different"),
        ("a = mul(x, y, z); return a", "a = mul(y, x, z); return a", "different"),
        ("return x, y", "return y, x", "different"),
        ("return x", "a = neg(x); return x", "different"),
        ("a = neg(x); return a, a", "a = neg(x); b = neg(x); return a, b", "different"),
        ("a, b = chunk(x); return a", "a, b = chunk(x); return b", "different"),
        ("a:float = nan; return a", "a:float = nan; return a", "identical"),
        ("a:float = 0.5; return a", "a:float = 0.50; return a", "identical"),
        ("a:float = 0.; return a", "a:float = -0.; return a", "different"),
        ("a:float = 1; return a", "a:int = 1; return a", "different"),
    ],
)
def test_each_small_edit_gets_its_verdict(a, b, expected):
    assert verdict(a, b) == expected


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (
            "a = add(x, y, k); b = add(a, z, k)",
            "a = add(x, z, k); b = add(a, y, k)",
            "reassociated",
        ),
        ("a = mm(x, y); b = mm(a, z)", "a = mm(y, z); b = mm(x, a)", "reassociated"),
        ("a = mm(x, y); b = mm(a, z)", "a = mm(x, z); b = mm(a, y)", "different"),
        ("a = mul(x, x); b = mul(a, y)", "a = mul(x, y); b = mul(a, y)", "different"),
        ("a = mul(x, y); b = add(a, z, k)", "a = mul(x, z); b = add(a, y, k)", "different"),
        ("a = div(x, y); b = div(a, z)", "a = div(y, z); b = div(x, a)", "different"),
        (
            "a = mul(x, y); b = mul(a, z); c = neg(a)",
            "a = mul(x, z); b = mul(a, y); c = neg(a)",
            "different",
        ),
        (
            "a = mul(x, y); w = neg_(x); b = mul(a, z)",
            "a = mul(z, y); w = neg_(x); b = mul(a, x)",
            "different",
        ),
    ],
)
def test_only_a_sum_or_product_of_the_same_terms_is_reassociated(a, b, expected):
    assert verdict(f"{ONE}{a}; return b", f"{ONE}{b}; return b") == expected


@pytest.mark.parametrize(
    ("op", "type", "expected"),
    [
        ("mul", "Tensor", "commuted"),
        ("mul", "Half(4)", "commuted"),
        ("mul", "ComplexFloat(4)", "different"),
        ("add", "int", "commuted"),
        ("add", "int[]", "different"),
        ("add", "Tensor[]", "different"),
        ("add", "str", "different"),
        ("maximum", "Long(4)", "commuted"),
        ("maximum", "Tensor", "different"),
        ("__and__", "Bool(4)", "commuted"),
    ],
)
def test_commuting_depends_on_the_type(op, type, expected):
    assert verdict(f"a = {op}(x, y); return a", f"a = {op}(y, x); return a", type) == expected


def test_a_half_tensor_does_not_commute_with_a_wider_scalar():
    a, b = (f"s:Float() = sum(y); a = mul({terms}); return a" for terms in ("x, s", "s, x"))
    assert verdict(a, b, "Half(4)") == "different"


def test_white_space_comments_and_locations_are_identical():
    a = graph("a = neg(x); return a")
    b = a.replace("neg(%x)", "neg( %x ), scope: Net # net.py:3:1\n\n  # why").replace(
        "(4)", "( 4 )"
    )
    assert isoarch.compare(a, b).verdict == "identical"


def test_the_gravest_verdict_of_several_graphs_counts():
    plain, swapped = graph("a = mul(x, y); return a"), graph("a = mul(y, x); return a")
    comparison = isoarch.compare(f"{plain}then\n{plain}", f"{plain}then\n{swapped}")
    assert (comparison.verdict, comparison.changes[0].b.line) == ("commuted", 6)
    comparison = isoarch.compare(plain, plain + plain)
    assert (comparison.verdict, comparison.changes[0].a) == ("different", None)


HIDING = graph("w = <Tensor>; a = mul(x, w); return a")


def test_graphs_that_agree_but_hide_data_are_undecided():
    comparison = isoarch.compare(HIDING, HIDING)
    assert comparison.verdict == "undecided"
    assert "<text>:2" in comparison.explain()[0]
    assert "live object" in comparison.explain()[-1]
    assert isoarch.compare(HIDING, HIDING.replace("mul", "div")).verdict == "different"
    assert isoarch.compare(isoarch.canonical_text(HIDING), HIDING).verdict == "undecided"


def test_ignoring_hidden_data_says_so():
    comparison = isoarch.compare(HIDING, HIDING, ignore_hidden=True)
    assert comparison.verdict == "identical"
    assert "only what is visible" in comparison.warnings[0]


def test_a_graph_that_hides_data_has_no_hash_unless_told():
    with pytest.raises(isoarch.InputError, match="<text>:2: the text hides data"):
        isoarch.graph_hash(HIDING)
    assert isoarch.graph_hash(HIDING, ignore_hidden=True).startswith("g2:")


@pytest.mark.parametrize(
    ("old", "new", "warned"),
    [
        ("<function f at 0x7f3a1c2b9d30>", "<function f at 0x7f01e4409d30>", True),
        ("140234567890112", "139934567890112", True),
        ("1024", "2048", False),
    ],
)
def test_an_address_in_an_attribute_differs_with_a_warning(old, new, warned):
    a, b = (graph(f'a = my::call[callback="{text}"](x); return a') for text in (old, new))
    comparison = isoarch.compare(a, b)
    assert comparison.verdict == "different"
    assert any("address" in warning for warning in comparison.warnings) == warned


def test_every_listed_case_holds(shared):
    with (shared / "cases/graphs.tsv").open() as file:
        expected = {row["case"]: row["verdict"] for row in csv.DictReader(file, delimiter="\t")}
    folder = shared / "cases/graphs"
    found = {
        case: isoarch.compare(folder / f"{case}.a.txt", folder / f"{case}.b.txt").verdict
        for case in expected
    }
    assert found == expected


def test_the_ppc64le_bug_is_reordered_inside_the_fusion_group(shared):
    derived = sorted((shared / "corpus/seed_pair").rglob("*.derived.expect"))
    assert len(derived) == 5
    for ppc64le in derived:
        name = ppc64le.name.replace("before.ppc64le.derived", "before")
        x86 = ppc64le.with_name(name.replace("ppc64le.derived", "x86"))
        comparison = isoarch.compare(x86, ppc64le)
        assert comparison.verdict == "reordered"
        assert all("in prim::FusionGroup_" in line for line in comparison.explain()[:20:2])


@pytest.mark.parametrize("cell", ["lstm", "milstm"])
def test_its_fix_is_reassociated_in_three_places(shared, cell):
    folder = shared / "corpus/seed_pair"
    comparison = isoarch.compare(folder / f"{cell}.before.expect", folder / f"{cell}.after.expect")
    assert comparison.verdict == "reassociated"
    assert [line[:2] for line in comparison.explain()] == ["in", "- ", "+ "] * 3


REPORTS = {
    "torch-logs": "reordered",
    "triton-ttir": "identical",
    "onnx-ir-text": "reordered",
    "jaxpr-axis-set": "identical",
    "mhlo-pointer": "different",
}


@pytest.mark.parametrize("name", REPORTS)
def test_each_reported_pair_gets_its_answer(shared, name):
    pair = sorted((shared / f"cases/reported/dump-{name}").iterdir())
    assert isoarch.compare(*pair).verdict == REPORTS[name]
