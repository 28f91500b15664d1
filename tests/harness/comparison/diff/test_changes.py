"""Which lines a difference is blamed on, and how it is put."""

import random
import re

import pytest

import isoarch
from isoarch.comparison.canonical import golden_text
from isoarch.comparison.graphs import compare_with_golden
from isoarch.readers import read
from tests.harness.support.programs import ARITY, graph, mutate, random_body, render, shuffle


def lines(a, b):
    changes = isoarch.compare(graph(a), graph(b)).changes
    return [(c.a and c.a.line, c.b and c.b.line) for c in changes]


def chain(ops):
    steps = [f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops)]
    return "; ".join(["v0 = neg(x)", *steps, f"return v{len(ops)}"])


REPEATED = ["relu", "tanh"] * 30


def test_a_changed_operation_is_shown_without_its_dependents():
    assert lines(chain(REPEATED), chain([*REPEATED[:20], "tanh", *REPEATED[21:]])) == [(23, 23)]


def test_an_inserted_or_removed_operation_has_an_empty_side():
    longer = chain([*REPEATED[:20], "exp", *REPEATED[20:]])
    assert lines(chain(REPEATED), longer) == [(None, 23), (23, 24)]
    assert set(lines(longer, chain(REPEATED))) == {(23, None), (24, 23)}


def test_the_many_users_of_an_inserted_operation_are_not_listed():
    users = "a = sin(v); b = cos(v); c = tan(v); d = exp(v); return a, b, c, d"
    assert lines(f"v = neg(x); {users}", f"w = neg(x); v = abs(w); {users}") == [(None, 3)]


def test_a_type_that_follows_from_a_change_is_not_listed():
    a = "v = neg(x); a = sin(v); b = cos(a); return b"
    b = "v:Half(4) = neg(x); a:Half(4) = sin(v); b:Half(4) = cos(a); return b"
    assert lines(a, b) == [(2, 2)]


def test_a_new_write_is_one_change_however_many_reads_follow():
    reads = "a = sin(x); b = cos(x); c = tan(x); return a, b, c"
    assert lines(reads, f"w = neg_(x); {reads}") == [(None, 2)]


def test_one_change_among_many_like_dead_pieces_is_one_change():
    def pieces(ops):
        return "".join(f"n{i} = neg(x); e{i} = exp(n{i}); t{i} = {op}(n{i}); " for i, op in ops)

    ops = [(i, "tanh") for i in range(30)]
    changed = [(i, "sin" if i == 7 else op) for i, op in reversed(ops)]
    (change,) = lines(pieces(ops) + "return y", pieces(changed) + "return y")
    assert change[1] == 3 * 22 + 4


def test_one_change_in_a_shuffled_random_program_is_nearly_always_three_entries_or_fewer():
    rng = random.Random(5)
    counts = []
    for _ in range(300):
        body = random_body(rng, [*ARITY, "prim::If", "prim::Constant"], rng.randint(8, 16))
        comparison = isoarch.compare(render(body), render(shuffle(mutate(body, rng), rng), rng))
        counts += [] if comparison.verdict.within("reordered") else [len(comparison.changes)]
    assert sum(count <= 3 for count in counts) >= 0.98 * len(counts) > 150


def sigmoid_backward(first, second):
    return f"""graph(%grad : Float(4), %out : Float(4)):
  %dx : Float(4) = prim::FusionGroup_0(%grad, %out)
  return (%dx)
with prim::FusionGroup_0 = graph(%grad : Float(4), %out : Float(4)):
  %1 : int = prim::Constant[value=1]()
  %2 : Float(4) = aten::rsub(%out, %1, %1) # autodiff.cpp:172:9
  %3 : Float(4) = aten::mul({first}) # autodiff.cpp:172:9
  %4 : Float(4) = aten::mul({second}) # autodiff.cpp:172:9
  return (%4)
"""


def test_a_reassociation_is_two_expressions_in_the_users_names_even_against_a_golden():
    before = sigmoid_backward("%grad, %out", "%3, %2")
    after = sigmoid_backward("%2, %out", "%3, %grad")
    golden = read(golden_text(read(before.encode(), "before")).encode(), "golden")
    against_golden = compare_with_golden(golden, read(after.encode(), "after"))
    for comparison in (isoarch.compare(before, after), against_golden):
        assert comparison.explain() == [
            "in prim::FusionGroup_0, from autodiff.cpp:172, line 8",
            "- (grad * out) * (1 - out)",
            "+ ((1 - out) * out) * grad",
        ]
        new = comparison.changes[0].b
        assert (new.line, new.source) == (7, "autodiff.cpp:172")
        assert new.text == "%3 : Float(4) = aten::mul(%2, %out)"


def test_a_changed_attribute_is_spelled_alike_on_both_sides_against_a_golden():
    before, after = (graph(f"k:float = {k}; return k") for k in ("1e-05", "9.9999999999999995e-07"))
    explained = isoarch.compare(isoarch.canonical_text(before), after).explain()
    assert explained[-1] == "  value: 1e-05 against 1e-06"


def test_a_regrouping_inside_a_long_sum_shows_only_its_part():
    def total(order):
        steps = [f"t{i} = my{i}::term(x)" for i in range(40)] + ["s0 = neg(y)"]
        steps += [f"s{i + 1} = add(s{i}, t{term})" for i, term in enumerate(order)]
        return graph("; ".join([*steps, "return s40"]))

    order = [*range(20), 21, 20, *range(22, 40)]
    explained = isoarch.compare(total(range(40)), total(order)).explain()
    assert explained[1:] == ["- (s20 + t20) + t21", "+ (s20 + t21) + t20"]


def test_an_explanation_is_bounded_and_plain_text():
    a = graph(chain(['my::op[note="\x1b]hi\x07' + "a" * 500 + '"]'] * 50))
    comparison = isoarch.compare(a, a.replace('a"]', 'b"]'))
    explained = comparison.explain()
    assert len(comparison.changes) == 50
    assert explained[-1] == "… and 40 more operations"
    assert all(line.isprintable() and len(line) < 220 for line in explained)
    assert re.search(r'note: …a+" against …a+b"', explained[3])


def shuffled(lines, rng):
    """The top-level nodes of a graph without blocks, with runs of independent lines shuffled."""
    result, run, defined = [], [], set()
    for line in lines:
        left, _, right = line.partition(" = ")
        movable = re.match(r"(prim::Constant|aten::(size|t|view|mm|mul|add|sum))[(\[]", right)
        if not movable or defined.intersection(re.findall(r"%[\w.]+", right)):
            result += rng.sample(run, len(run))
            run, defined = [], set()
        (run if movable else result).append(line)
        defined.update(re.findall(r"%[\w.]+", left))
    return re.sub(r"%(\d+)\b", lambda m: f"%{99999 - int(m[1])}", "\n".join(result + run))


@pytest.mark.parametrize("name", ["bwd.script", "fwd.trace_inlined"])
def test_one_change_in_the_transformer_gives_at_most_three_entries(shared, name):
    text = (shared / f"corpus/generated/torchscript/large_transformer12_{name}.txt").read_text()
    original = text.split("\n")
    rng = random.Random(name)
    candidates = [i for i, line in enumerate(original) if re.search(r"= aten::\w+\(%", line)]
    for index, kind in zip(rng.sample(candidates, 3), ("rename", "rewire", "insert"), strict=True):
        edited = original.copy()
        line = edited[index]
        operand = re.search(r"\((%[\w.]+)", line.partition(" = ")[2])[1]
        if kind == "rename":
            edited[index] = re.sub(r"aten::\w+", "aten::sinh", line)
        elif kind == "rewire":
            edited[index] = line.replace(f"({operand}", "(" + re.search(r"%[\w.]+", text)[0])
        else:
            edited[index] = f"%new : Tensor = aten::sinh({operand})\n" + line.replace(
                f"({operand}", "(%new"
            )
        comparison = isoarch.compare(text, shuffled(edited, rng))
        assert comparison.verdict == "different"
        assert 1 <= len(comparison.changes) <= 3, (kind, line)
        assert index + 1 in [change.a.line for change in comparison.changes if change.a]
