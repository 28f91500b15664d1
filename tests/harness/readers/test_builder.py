"""The builder, with what TorchScript lacks: unordered blocks, control edges, shared callees."""

import pytest

from isoarch import Builder, Dialect, InputError, Meaning, Op
from isoarch.comparison.canonical import canonical_text
from isoarch.comparison.graphs import compare_documents
from isoarch.ir import Document

PURE = Dialect("pure", lambda node: Meaning())


def unordered(*nodes):
    """Each node is "result op operand…", where an operand `^a` is a control dependency."""
    builder = Builder("file")
    builder.open(ordered=False)
    builder.input("x")
    for line, node in enumerate(nodes, 1):
        result, op, *rest = node.split()
        after = [name[1:] for name in rest if name[0] == "^"]
        operands = [name for name in rest if name[0] != "^"]
        builder.add(Op(op, (), ("",)), [result], operands, line, node, after=after)
    return Document("file", PURE, (builder.finish(builder.close(["r"])),))


def test_an_unordered_block_may_use_a_value_above_its_definition():
    a, b = unordered("a neg x", "r exp a"), unordered("r exp a", "a neg x")
    assert compare_documents(a, b).verdict == "reordered"
    assert compare_documents(b, b).verdict == "identical"
    assert canonical_text(a) == canonical_text(b)


def test_control_dependencies_count_but_their_order_does_not():
    def with_last(last):
        return unordered("a neg x", "b exp x", last)

    both = with_last("r sin x ^a ^b")
    assert compare_documents(both, with_last("r sin x ^b ^a")).verdict == "identical"
    (change,) = compare_documents(both, with_last("r sin x ^a")).changes
    assert change.b.text == "r sin x ^a"


@pytest.mark.parametrize("nodes", [("a neg r", "r exp a"), ("a neg x ^r", "r exp a")])
def test_a_cycle_names_a_line(nodes):
    with pytest.raises(InputError, match='file:1: a cycle: "a" depends on itself'):
        unordered(*nodes)


def calling(callees, definitions):
    """A graph that calls `callees`. A function's body is one operation, or a call of `@name`."""
    builder = Builder("file")

    def body(steps):
        builder.input("v0")
        for i, step in enumerate(steps):
            blocks = [builder.function(step[1:], line=9)] if step[0] == "@" else []
            op = Op("call" if blocks else step, (), ("",))
            builder.add(op, [f"v{i + 1}"], [f"v{i}"], i + 1, step, blocks=blocks)
        return builder.close([f"v{len(steps)}"])

    for name, step in definitions.items():
        builder.open_function(name, line=5)
        body([step])
    builder.open()
    return Document("file", PURE, (builder.finish(body(callees)),))


def test_a_callee_is_identified_by_its_content():
    shared, copied = (
        calling(["@f", "@f"], {"f": "neg"}),
        calling(["@f", "@g"], {"f": "neg", "g": "neg"}),
    )
    assert compare_documents(shared, copied).verdict == "renamed"
    assert canonical_text(shared) == canonical_text(copied)
    (change,) = compare_documents(shared, calling(["@f", "@f"], {"f": "exp"})).changes
    assert (change.a.text, change.b.text) == ("neg", "exp")


def test_a_long_chain_of_calls_meets_no_recursion_limit():
    chain = {f"f{i}": f"@f{i + 1}" for i in range(1500)}
    a, b = (calling(["@f0"], {**chain, "f1500": op}) for op in ("neg", "exp"))
    assert canonical_text(a).count("function") == 1501
    assert len(compare_documents(a, b).changes) == 1


def test_a_missing_or_recursive_function_is_refused():
    with pytest.raises(InputError, match="file:9: the function f is not defined"):
        calling(["@f"], {})
    with pytest.raises(InputError, match="file:5: a cycle of calls"):
        calling(["@f"], {"f": "@g", "g": "@f"})
