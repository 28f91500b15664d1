"""The LLVM reader, on a module written for these tests."""

import random

import pytest

import isoarch
from tests.harness.support import compilers
from tests.harness.support.graphs import edited, error_of, nodes, verdict
from tests.harness.support.samples import LLVM


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"sum.c"', '"other.c"', "identical"),
        ("line: 7", "line: 9", "identical"),
        (", !dbg !7", "", "identical"),
        ("!5", "!55", "identical"),
        ("#1", "#7", "identical"),
        (
            "  ret i32 %r",
            "  #dbg_value(i32 %r, !8, !DIExpression(), !7)\n  ret i32 %r ; ok",
            "identical",
        ),
        ("%next", "%n", "renamed"),
        ("struct.S", "struct.S.12", "renamed"),
        ("@.str", "@.str.3", "renamed"),
        ("@even", "@is_even", "renamed"),
        ("[ 0, %entry ], [ %next, %loop ]", "[ %next, %loop ], [ 0, %entry ]", "reordered"),
        ("add nsw i32 %i, 1", "add nsw i32 1, %i", "commuted"),
        ("fadd fast float %s, %x", "fadd fast float %x, %s", "commuted"),
        ("icmp eq i32 %next, %count", "icmp eq i32 %count, %next", "commuted"),
        ("add nsw i32 %i", "add i32 %i", "different"),
        ("fadd fast", "fadd nnan", "different"),
        ("[ 0, %entry ], [ %next, %loop ]", "[ 0, %loop ], [ %next, %entry ]", "different"),
        ("label %done, label %loop", "label %loop, label %done", "different"),
        ("@sum", "@total", "different"),
        ("{ i32, float }", "{ i64, float }", "different"),
        ("%d;", "%i;", "different"),
        ("nounwind", "cold", "different"),
        ("mustprogress", "unroll.disable", "different"),
        ('"float"', '"int"', "different"),
        ("x86_64", "ppc64le", "different"),
        ("store i32 1, ptr @a", "store i32 1, ptr @b", "different"),
        ("i32 1, label %one", "i32 2, label %one", "different"),
    ],
)
def test_only_content_decides(old, new, expected):
    result = isoarch.compare(LLVM, edited(LLVM, old, new))
    assert result.verdict == expected
    assert expected != "different" or 0 < len(result.changes) <= 3


@pytest.mark.parametrize("seed", range(20))
def test_renaming_and_shuffling_keep_the_hash(seed):
    rng = random.Random(seed)
    other = compilers.renamed_llvm(compilers.shuffled_llvm(LLVM, rng), rng)
    assert isoarch.graph_hash(other) == isoarch.graph_hash(LLVM)


def test_any_changed_token_changes_the_hash_or_is_refused():
    ignored = r"^source_filename|= (distinct )?!DI"
    usual, count = isoarch.graph_hash(LLVM), 0
    for line, text in compilers.token_edits(LLVM.replace(", !dbg !7", ""), ignored):
        try:
            assert isoarch.graph_hash(text) != usual, line
            count += 1
        except isoarch.InputError:
            pass
    assert count > 100


def function(*lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"declare void @g()\ndefine void @f(ptr %p, ptr %q, i32 %x) {{\n{body}  ret void\n}}\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("%a = add i32 %x, 1", "call void @g()", "reordered"),
        ("%a = load i32, ptr %p", "%b = load i32, ptr %q", "reordered"),
        ("%a = load i32, ptr %p", "store i32 0, ptr %q", "different"),
        ("%a = load i32, ptr %p", "call void @g()", "different"),
        ("%a = load volatile i32, ptr %p", "%b = load volatile i32, ptr %q", "different"),
        ("store i32 1, ptr %p", "store i32 0, ptr %q", "different"),
        ("%a = sdiv i32 1, %x", "call void @g()", "different"),
    ],
)
def test_instructions_swap_only_where_memory_allows(first, second, expected):
    assert verdict(function(first, second), function(second, first)) == expected


def test_an_instruction_belongs_to_its_block():
    jump = ["br label %next", "next:"]
    assert (
        verdict(function("%a = add i32 %x, 1", *jump), function(*jump, "%a = add i32 %x, 1"))
        == "different"
    )


def test_a_regrouped_sum_is_reassociated():
    sums = (function(f"%a = add i32 %x, {m}", f"%b = add i32 %a, {n}") for m, n in ((1, 2), (2, 1)))
    assert verdict(*sums) == "reassociated"


def test_blocks_that_cannot_run_have_no_order():
    loops = (
        ["one:", "%a = add i32 %b, 1", "br label %two"],
        ["two:", "%b = phi i32 [ %a, %one ]", "br label %one"],
    )
    a, b = (
        function("ret void", *first, *second, "last:") for first, second in (loops, loops[::-1])
    )
    assert (verdict(a, b), isoarch.graph_hash(a)) == ("reordered", isoarch.graph_hash(b))
    assert isoarch.graph_hash(isoarch.canonical_text(a)) == isoarch.graph_hash(a)
    assert verdict(a, edited(a, "%b, 1", "%b, 2")) == "different"


def test_a_blocks_address_is_that_block():
    def table(label):
        text = function("indirectbr ptr %p, [label %a, label %b]", "a:", "unreachable", "b:")
        return f"@t = constant ptr blockaddress(@f, %{label})\n{text}"

    assert verdict(table("a"), table("b")) == "different"
    assert verdict(table("a"), table("a").replace("%a", "%c").replace("a:", "c:")) == "renamed"


def test_distinct_metadata_has_an_identity():
    def scoped(second):
        loads = (
            "%a = load i32, ptr %p, !alias.scope !0",
            f"%b = load i32, ptr %q, !noalias !{second}",
        )
        return (
            function(*loads) + "!0 = !{!2}\n!1 = !{!3}\n!2 = distinct !{!2}\n!3 = distinct !{!3}\n"
        )

    assert verdict(scoped(0), scoped(1)) == "different"


def test_a_type_and_a_value_may_share_a_name():
    def typed(body):
        return f"%v = type {{ {body} }}\n" + function("%v = alloca %v", "%w = load %v, ptr %v")

    assert [len(node.operands) for node in nodes(typed("i8")) if node.op.name == "load"] == [1]
    assert verdict(typed("i8"), typed("i32")) == "different"


def test_debug_information_gives_the_source():
    assert {node.source for node in nodes(LLVM)} == {None, "sum.c:7"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("float %s, %x", "float %s, %y", ':20: the value "y" is not defined'),
        ("label %done,", "label %gone,", ':23: the value "gone" is not defined'),
        ("add nsw i32 %i,", "add nsw i32 %next,", ":21: 'next' is used before its definition"),
        ("%x = load", "%i = load", ':19: the value "i" is defined twice'),
        ("ptr @b", "ptr @c", ":33: the global @c is not defined"),
        ("fadd fast", "fplus fast", ":20: expected an instruction"),
        ("  br label %loop\n", "", ":14: the block above has no terminator"),
        ("define i32 @sum", "efine i32 @sum", ":13: 'br label %loop' is damaged"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    assert message in str(error_of(edited(LLVM, old, new)))


def test_a_module_that_is_cut_short_anywhere_is_refused():
    for end in range(LLVM.index("define") + 20, len(LLVM) - 1, 3):
        assert error_of(LLVM[:end]).line, LLVM[end - 30 : end]


LOOP = """\
; Preheader:
entry:
  br label %loop
; Loop:
loop:
  switch i32 %n, label %loop [
    i32 0, label %exit
    i32 1, label %exit
  ]
; Exit blocks
exit:
  ret void
exit:
  ret void
"""


def test_a_loops_dump_may_repeat_an_exit_and_be_followed_by_text():
    assert verdict(LOOP, LOOP.removesuffix("exit:\n  ret void\n")) == "identical"
    assert verdict(LOOP, LOOP + "LLVM ERROR: out of memory\n") == "different"
    assert "defined twice" in str(error_of(LOOP.removesuffix("ret void\n") + "unreachable\n"))
