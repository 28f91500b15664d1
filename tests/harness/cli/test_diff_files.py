"""`isoarch diff` on text, on folders, and on dumps after each pass."""

import json

import pytest

import isoarch
from isoarch.comparison.passes import first_pass
from isoarch.readers import is_graph
from tests.harness.support import PRODUCT, REGROUPED

PTX = ".version 8.0\n.entry k() {\n\tadd.f32 %f3, %f1, %f2;\n\tret;\n}\n"


def diff(workspace, *arguments):
    ran = workspace.isoarch("diff", *arguments, "--json", "-")
    return ran.code, json.loads(ran.out)


def test_files_in_no_known_format_get_a_line_diff_with_a_note(workspace):
    workspace.write("a", PTX)
    workspace.write("b", PTX.replace("add", "sub"))
    code, report = diff(workspace, "a", "b")
    ((old, new),) = [(change["a"], change["b"]) for change in report["changes"]]
    assert (code, report["verdict"], old["line"], new["text"][:4]) == (1, "different", 3, "\tsub")
    assert "compared as text" in report["warnings"][0]
    assert diff(workspace, "a", "a")[0] == 0


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (PTX.replace("\n", "\r\n").encode("utf-8-sig"), "identical"),
        (PTX.encode("utf-16"), "identical"),
        (PTX.rstrip().encode(), "different"),
        (PTX.replace("\t", " ").encode(), "different"),
        (PTX.encode() + b"\0", "different"),
    ],
)
def test_as_text_only_the_encoding_and_line_endings_do_not_count(other, expected):
    assert isoarch.compare(PTX, other, format="text").verdict == expected


def test_a_graph_is_compared_as_text_when_asked():
    assert isoarch.compare(PRODUCT, PRODUCT + "# note\n", format="text").verdict == "different"


def test_other_source_is_not_taken_for_a_damaged_graph():
    python = "import torch\nclass Net:\n    def forward(self, x):\n        return self.f(x)[0].T\n"
    generated = "def call(self, args):\n    b = torch.ops.aten.neg(args[0])\n"
    assembly = '\t.type\tf,@function\nf:\n\tcallq\tg@PLT\n\t.section\t".note","",@progbits\n'
    assert [is_graph(t.encode()) for t in (PTX, python, generated, assembly)] == [False] * 4
    assert is_graph(PRODUCT[:80].encode())


def test_folders_are_compared_file_by_file(workspace):
    for name, text in {"a/x": PRODUCT, "b/x": REGROUPED, "a/in/y": PTX, "b/in/y": PTX}.items():
        workspace.write(name, text)
    assert diff(workspace, "a", "b", "--level", "reassociated")[0] == 0
    workspace.write("b/z", PTX)
    code, report = diff(workspace, "a", "b")
    verdicts = {file["name"]: file["verdict"] for file in report["files"]}
    assert verdicts == {"in/y": "identical", "x": "reassociated", "z": "different"}
    assert (code, report["verdict"], report["first_pass"]) == (1, "different", None)
    workspace.write("b/x", PRODUCT[:80])
    ran = workspace.isoarch("diff", "a", "b")
    assert (ran.code, ran.err.split(":")[1:3]) == (2, [" b/x", "2"])


def function(first, second="sine"):
    return (
        "func.func @f(%x: tensor<f32>) -> tensor<f32> {\n"
        f"  %a = stablehlo.{first} %x : tensor<f32>\n"
        f"  %b = stablehlo.{second} %x : tensor<f32>\n"
        "  return %x : tensor<f32>\n}\n\n"
    )


def log(when, *dumps):
    names = ("Inliner (inline)", "CSE (cse)", "Canonicalizer (canonicalize)")
    headed = (
        f"// -----// IR Dump {when} {n} //----- //\n{d}" for n, d in zip(names, dumps, strict=False)
    )
    return "".join(headed).encode()


SAME, MOVED, OTHER = function("abs"), function("sine", "abs"), function("tanh")


@pytest.mark.parametrize(
    ("when", "dumps", "level", "expected"),
    [
        ("After", (SAME, OTHER, OTHER), "reordered", "CSE"),
        ("After", (SAME, OTHER, SAME), "reordered", "CSE"),
        ("After", (MOVED, MOVED, OTHER), "reordered", "Canonicalizer"),
        ("After", (MOVED, MOVED, OTHER), "renamed", "Inliner"),
        ("After", (SAME, SAME), "reordered", "Canonicalizer"),
        ("After", (SAME, MOVED, SAME), "reordered", None),
        ("Before", (SAME, SAME, OTHER), "reordered", "CSE"),
        ("Before", (OTHER, OTHER, OTHER), "reordered", "(input)"),
    ],
)
def test_the_first_pass_is_the_one_whose_output_differs(when, dumps, level, expected):
    found = first_pass(log(when, SAME, SAME, SAME), log(when, *dumps), level=level)
    assert (found and found.first_pass) == expected


def test_one_dump_pasted_with_its_header_is_just_a_graph(workspace):
    workspace.write("a", f"// -----// IR Dump After CSE (cse) //----- //\n{SAME}")
    workspace.write("b", f"// -----// IR Dump After Inliner (inline) //----- //\n{MOVED}")
    workspace.write("c", MOVED)
    assert [diff(workspace, "a", other)[1]["verdict"] for other in "bc"] == ["reordered"] * 2


def test_two_logs_give_the_pass_with_the_logs_own_lines(workspace):
    workspace.write("a", log("After", SAME, SAME, SAME).decode())
    workspace.write("b", log("After", SAME, OTHER, OTHER).decode().replace("\n", "\r\n"))
    code, report = diff(workspace, "a", "b")
    assert (code, report["first_pass"], report["changes"][0]["b"]["line"]) == (1, "CSE", 10)
    workspace.write("a", log("After", SAME, SAME[:70]).decode())
    ran = workspace.isoarch("diff", "a", "a")
    assert (ran.code, ran.err.split(":")[2]) == (2, "10")


def test_xlas_dumps_are_taken_in_the_order_of_their_passes():
    def folder(late):
        def module(op):
            return (
                f"HloModule m\nENTRY e {{\n x = f32[] parameter(0)\n ROOT y = f32[] {op}(x)\n}}\n"
            )

        names = {
            "cpu_after_optimizations": late,
            "0001.simplify.after_algsimp.before_cse": late,
            "0000.simplify.after_pipeline-start.before_algsimp": "abs",
            "before_optimizations": "abs",
        }
        return {f"module_0003.jit_f.{name}.txt": module(op).encode() for name, op in names.items()}

    assert first_pass(folder("abs"), folder("abs")) is None
    assert first_pass(folder("abs"), folder("sine")).first_pass == "algsimp"
