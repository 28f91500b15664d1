"""What may move, commute and regroup in FX's code."""

import pytest

import isoarch
from tests.harness.support.graphs import verdict
from tests.harness.support.programs import fx_code
from tests.harness.support.samples import FX_PROGRAM


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a = x.sin()", "b = y.cos()", "reordered"),
        ("a = x.sin()", "b = y.add_(1)", "different"),
        ("a = t.sin()", "b = y.add_(1)", "reordered"),
        ("a = t.sin()", "b = view.mul_(2)", "different"),
        ("a = t.sin()", "view += 1;  b = view", "different"),
        ("a = t.sin()", "view[0] = y;  b = view", "different"),
        ("a = t.sin()", "b = torch.add(x, y, out = view)", "different"),
        ("a = t.sin()", "b = torch.max(x, 0, out = (y, view))", "different"),
        ("a = t.sin()", "b = torch.relu_(input = view)", "different"),
        ("a = t.sin()", "b = torch.ops.aten.add.out(x, y, out = view)", "different"),
        ("a = t.sin()", "b = torch.ops.aten._foreach_add_.Scalar([y, view], 1)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.relu(view, inplace = True)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.elu(view, 1.0, True)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.relu(view, inplace = False)", "reordered"),
        ("a = t.sin()", "b = torch.nn.functional.embedding(y, t, max_norm = 1.0)", "different"),
        (
            "a = t.sin()",
            "b = torch.nn.functional.batch_norm(y, t, t, None, None, True)",
            "different",
        ),
        ("a = t.sin()", "b = torch.nn.functional.batch_norm(y, t, t)", "reordered"),
        ("a = t.sin()", "b = mine(y)", "different"),
        ("a = t.sin()", "b = torch.ops.mine.op.default(y)", "different"),
        ("a = t.sin()", "b = torch._C._set_grad_enabled(False)", "different"),
        ("a = torch.rand_like(x)", "b = y.bernoulli()", "different"),
        ("a = torch.rand_like(x)", "b = torch.nn.functional.dropout(y)", "different"),
        ("a = torch.rand_like(x)", "b = torch.nn.functional.dropout(y, 0.5, False)", "reordered"),
        ("a = torch.rand_like(x)", "b = y.sin()", "reordered"),
    ],
)
def test_two_lines_may_swap_only_if_neither_affects_the_other(first, second, expected):
    start = ("t = x.exp()", "view = t[slice(None, 2, None)]")
    a, b = (fx_code(*start, *pair, "return (a, b)") for pair in ((first, second), (second, first)))
    assert verdict(a, b) == expected


@pytest.mark.parametrize(
    "alias",
    [
        "t.T",
        "t.float()",
        "t.contiguous()",
        "t.to(torch.float32)",
        "+t",
        "torch.flatten(t)",
        "t.data",
    ],
)
def test_write_through_what_may_be_the_same_tensor_keeps_its_place(alias):
    start, lines = ("t = x.exp()", f"v = {alias}"), ("a = t.sin()", "b = v.zero_()")
    a, b = (fx_code(*start, *order, "return a") for order in (lines, lines[::-1]))
    assert verdict(a, b) == "different"


def test_effects_of_a_branch_count_where_it_runs():
    other = '            r: "f32[s0, 2]" = torch.ops.aten.rand_like.default(x)\n'
    fetched, ran = "            cond = ", "            getitem: "
    before, after = (FX_PROGRAM.replace(at, other + at, 1) for at in (fetched, ran))
    assert verdict(before, after) == "reordered"
    drawing = [text.replace("aten.sin", "aten.randn_like") for text in (before, after)]
    assert verdict(*drawing) == "different"


@pytest.mark.parametrize(
    ("template", "type", "expected"),
    [
        ("{} + {}", "", "commuted"),
        ("{} * {}", "f32[2]", "commuted"),
        ("{}.mul({})", "", "commuted"),
        ("torch.ops.aten.add.Tensor({}, {}, alpha = 1)", "", "commuted"),
        ("torch.maximum({}, {})", "i64[2]", "commuted"),
        ("torch.maximum({}, {})", "f32[2]", "different"),
        ("{} * {}", "c64[2]", "different"),
        ("{} + {}", "typing_List[int]", "different"),
        ("{} - {}", "", "different"),
        ("{} @ {}", "", "different"),
        ("{}.add_({})", "", "different"),
        ("torch.add({}, {}, alpha = 2)", "", "different"),
        ("torch.ops.aten.add.t({}, {})", "", "different"),
    ],
)
def test_operands_commute_per_operation_and_type(template, type, expected):
    inputs = f'x: "{type}", y: "{type}"' if type else "x, y"
    a, b = (fx_code(f"a = {template.format(*o)}", "return a", inputs=inputs) for o in ("xy", "yx"))
    assert verdict(a, b) == expected


@pytest.mark.parametrize("make", ["{}.shape", "{}.size()", "{}.split(2)", "torch.unbind({})"])
def test_joining_untyped_tuples_does_not_commute(make):
    start = [f"{name}0 = {make.format(name)}" for name in "xy"]
    start += [f"{name}1 = {name}0[slice(1, None, None)]" for name in "xy"]
    a, b = (fx_code(*start, f"a = {terms}", "return a") for terms in ("x1 + y1", "y1 + x1"))
    assert verdict(a, b) == "different"


def test_regrouped_product_is_shown_as_two_expressions():
    a = fx_code("a = x * y", "b = a * z", "return b", inputs="x, y, z")
    b = fx_code("a = y * z", "b = x * a", "return b", inputs="x, y, z")
    result = isoarch.compare(a, b)
    assert result.verdict == "reassociated"
    assert "(x * y) * z" in "\n".join(result.explain())
