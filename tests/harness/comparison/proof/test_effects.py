"""What may move across what."""

import pytest

import isoarch
from tests.harness.support.programs import graph, verdict

FLAGS = "p:float = 0.5; on:bool = 1; off:bool = 0; k:int = 1; "
FRESH = "t = sin(x); u = sin(y); "


def swapped(before, first, second):
    return verdict(*(f"{before}{a}; {b}; return x" for a, b in ((first, second), (second, first))))


@pytest.mark.parametrize(
    ("before", "first", "second"),
    [
        ("", "a = exp(x)", "b = neg_(x)"),
        ("", "a = exp(y)", "b = neg_(x)"),
        (FRESH, "a = exp_(t)", "b = neg_(t)"),
        (FRESH + "v = t(t); ", "a = exp(t)", "b = neg_(v)"),
        (FRESH + "v = contiguous(t); ", "a = exp(t)", "b = neg_(v)"),
        (FRESH + "v = _unsafe_view(t); ", "a = exp(t)", "b = neg_(v)"),
        (FRESH + "v, w = prim::ConstantChunk(t); ", "a = exp(w)", "b = neg_(v)"),
        (FRESH + "l:Tensor[] = prim::ListConstruct(t); ", "a = cat(l)", "b = neg_(t)"),
        (FRESH + "l:int[] = size(t); " + FLAGS, "a = view(u, l)", "b:int[] = append(l, k)"),
        (FRESH + FLAGS + "v = dropout(t, p, off); ", "a = exp(t)", "b = neg_(v)"),
        (FRESH + FLAGS, "a = exp(t)", "b = add(x, y, k, t)"),
        (FRESH + FLAGS, "a = exp(t)", "b = batch_norm(x, y, y, t, u, on, p, p, on)"),
        ("c = {1}; d = {1}; ", "a = exp(c)", "b = neg_(d)"),
        (FLAGS, "a = dropout(x, p, on)", "b = rand_like(y)"),
        (FLAGS, "manual_seed(k)", "b = rand_like(y)"),
        ("", "prim::Print(x)", "prim::Print(y)"),
        ("", "prim::Print(x)", "prim::RaiseException(y)"),
        (FRESH, "a = exp(t)", "b = my::op(u)"),
        (FRESH, "a = exp(t)", "b = no_such_operator(u)"),
    ],
)
def test_dependent_operations_keep_their_order(before, first, second):
    assert swapped(before, first, second) == "different"


@pytest.mark.parametrize(
    ("before", "first", "second"),
    [
        (FRESH, "a = exp(t)", "b = neg_(u)"),
        (FRESH, "a = exp_(t)", "b = neg_(u)"),
        (FRESH + "w = neg_(t); ", "a = exp(t)", "b = cos(t)"),
        (FRESH + "v = clone(t); ", "a = exp(t)", "b = neg_(v)"),
        (FRESH + FLAGS, "a = exp(t)", "b = batch_norm(x, y, y, t, u, off, p, p, on)"),
        (FLAGS, "a = dropout(x, p, off)", "b = rand_like(y)"),
        ("", "a = exp(x)", "b = rand_like(y)"),
        ("", "prim::Print(x)", "b = rand_like(y)"),
        ("", "k:int = 1", "b = my::op(x)"),
    ],
)
def test_independent_operations_may_move(before, first, second):
    assert swapped(before, first, second) == "reordered"


@pytest.mark.parametrize(
    ("callee", "first", "expected"),
    [
        ("a = neg_(x); return y", "a = exp(t)", "different"),
        ("a = neg(x); b = neg_(a); return b", "a = exp(t)", "reordered"),
        ("a = rand_like(x); return a", "a = rand_like(x)", "different"),
        ("a = my::op(y); return a", "a = exp(u)", "different"),
        ("a = exp(x); return a", "a = neg_(t)", "different"),
    ],
)
def test_a_call_has_the_effects_of_its_callee(callee, first, expected):
    call = "b = prim::FusionGroup_0(t, t, t)"
    a, b = (
        graph(f"{FRESH}{one}; {two}; return x") + "with prim::FusionGroup_0 = " + graph(callee)
        for one, two in ((first, call), (call, first))
    )
    assert isoarch.compare(a, b).verdict == expected


def test_a_callee_that_returns_a_view_joins_its_result_to_its_operand():
    before = FRESH + "v = prim::FusionGroup_0(t, t, t); "
    for op, expected in (("t", "different"), ("exp", "reordered")):
        a, b = (
            graph(f"{before}{steps}; return x")
            + "with prim::FusionGroup_0 = "
            + graph(f"a = {op}(x); return a")
            for steps in ("a = exp(t); b = neg_(v)", "b = neg_(v); a = exp(t)")
        )
        assert isoarch.compare(a, b).verdict == expected


def test_a_write_to_a_loops_variable_is_a_write_to_what_came_in():
    read = "  %a : Tensor = aten::exp(%t)\n"
    loop = """  %r : Tensor = prim::Loop(%n, %go, %t)
    block0(%i : int, %v : Tensor):
      %w : Tensor = aten::neg_(%v)
      -> (%go, %w)
"""
    start = "graph(%x : Tensor, %n : int, %go : bool):\n  %t : Tensor = aten::sin(%x)\n"
    a, b = (f"{start}{steps}  return (%a)\n" for steps in (read + loop, loop + read))
    assert isoarch.compare(a, b).verdict == "different"
    assert isoarch.compare(*(text.replace("neg_", "neg") for text in (a, b))).verdict == "reordered"
