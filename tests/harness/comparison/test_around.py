"""The text around graphs counts, in every format and in logs of passes."""

import pytest

import isoarch
from isoarch.comparison import passes
from isoarch.comparison.graphs import compare_with_golden
from isoarch.readers import is_graph, read
from isoarch.record.values import Check
from tests.harness.support import samples
from tests.harness.support.graphs import edited, verdict
from tests.harness.support.pastes import prefixed

NAMES = ["TORCHSCRIPT", "FX_GRAPH", "FX_CODE", "FX_PROGRAM", "JAXPR", "HLO"]
NAMES += ["MLIR", "TRITON", "LLVM", "TVM"]
each_dump = pytest.mark.parametrize("dump", [getattr(samples, n) for n in NAMES], ids=NAMES)
JAXPR = "{ lambda ; a:f32[]. let b:f32[] = sin a in (b,) }\n"


@each_dump
@pytest.mark.parametrize("around", ["{1}\n{0}", "{0}{1}\n", "{0}\n```\n{1}\n"])
def test_other_text_is_different_unless_only_graphs_are_asked_for(dump, around):
    a, b = (around.format(dump, f"loss {loss}") for loss in ("0.125", "nan"))
    assert (verdict(a, a), verdict(a, b, graphs_only=True)) == ("identical", "identical")
    (change,) = isoarch.compare(a, b).changes
    assert (change.b.text, b.split("\n")[change.b.line - 1]) == ("loss nan", "loss nan")


@each_dump
def test_a_title_in_one_file_is_quoted_and_leaves_the_verdict(dump):
    found = isoarch.compare(dump, f"Run 7, with lr=0.1 (after the fix)\n\n{dump}")
    assert found.verdict == "identical"
    assert '"Run 7, with lr=0.1 (after the fix)"' in found.warnings[0]
    assert verdict(dump, f"{dump}Run 7\n") == "different"
    assert verdict(f"Run 7\n{dump}", f"Run 7\nagain\n{dump}") == "different"


@pytest.mark.parametrize(
    "line", ["#define N 4", "# define N 4", "scale = 2", "setup();", "acme.init", "call @f", "{"]
)
def test_code_above_a_graph_is_no_title(line):
    assert verdict(JAXPR, f"{line}\n{JAXPR}") == "different"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("PASS\n{0}FAIL\n", "FAIL\n{0}PASS\n"),
        ("{0}PASS\nFAIL\n", "{0}FAIL\nPASS\n"),
        ("{0}ok\n{0}", "{0}{0}ok\n"),
        ("{0}ok\n", "{0}ok\nok\n"),
        ("loss 1 {0}", "loss 2 {0}"),
        ("{0}INFO:root:saved\n", "{0}ERROR:root:saved\n"),
        ("{0}see http://a/1\n", "{0}see http://a/2\n"),
        ("{0}print('a b')\n", "{0}print('a  b')\n"),
        ("{0}if x:\n  f()\n  g()\n", "{0}if x:\n  f()\ng()\n"),
        ('#define N 1\nauto s = R"(\n{0})";\n', '#define N 2\nauto s = R"(\n{0})";\n'),
        ('auto s = R"(\n{0})"; int n = 1;\n', 'auto s = R"(\n{0})"; int n = 2;\n'),
    ],
)
@pytest.mark.parametrize("name", ["TORCHSCRIPT", "JAXPR", "HLO", "MLIR"])
def test_the_order_and_place_and_every_word_of_the_text_count(name, a, b):
    a, b = (each.format(getattr(samples, name)) for each in (a, b))
    assert (verdict(a, a), verdict(a, b)) == ("identical", "different")


def test_what_follows_a_graph_on_its_last_line_counts():
    a, b = (f"{JAXPR.strip()} gives {n}; {JAXPR}" for n in (1, 2))
    assert isoarch.compare(a, b).changes[0].b.text == "gives 2;"


@each_dump
def test_white_space_and_known_prefixes_do_not_count_in_the_text(dump):
    logged = prefixed("I0102 03:04:05.000{} 77 dump.cc:9] ")(f"{dump}\n\ntook   a while \n")
    assert verdict(f"{dump}took a while\n", logged) == "identical"


def test_a_prefix_of_no_known_form_counts_if_both_files_have_one():
    plain = samples.TORCHSCRIPT
    good, bad = (prefixed(f"errors: {n} | ")(plain) for n in (0, 3))
    assert (verdict(good, good), verdict(good, bad)) == ("identical", "different")
    found = isoarch.compare(plain, bad)
    assert (found.verdict, '"errors: 3 |"' in found.warnings[0]) == ("identical", True)


def test_a_torch_log_counts_in_its_kernels_but_not_in_its_banners():
    def log(run, factor):
        return prefixed(f"V0102 03:04:05.{run} {run} torch/x.py:1] [0/0] [__output_code] ")(
            f"TRACED GRAPH\n ===== __compiled_fn_{run} =====\n"
            f" <eval_with_key>.{run} class G(torch.nn.Module):\n"
            "    def forward(self, x):\n        y = torch.ops.aten.sin.default(x);  x = None\n"
            f"        return (y,)\n\nOutput code:\n# AOT ID: {run}\n"
            f"auto tmp2 = static_cast<float>({factor});\nOutput code written to: /c/{run}.py\n"
        )

    assert verdict(log(1, 2.0), log(2, 2.0)) == "identical"
    assert verdict(log(1, 2.0), log(2, 3.0)) == "different"


def test_a_golden_and_a_hash_hold_the_graphs_and_the_golden_says_so():
    logged = f"{JAXPR}loss nan\n"
    assert isoarch.graph_hash(logged) == isoarch.graph_hash(JAXPR)
    stored = isoarch.canonical_text(JAXPR)
    documents = (read(text.encode(), "log") for text in (stored, logged))
    for found in (isoarch.compare(stored, logged), compare_with_golden(*documents)):
        assert (found.verdict, found.warnings[0][-10:]) == ("identical", '"loss nan"')


def test_machine_ir_is_no_graph():
    module = "".join(f"  {line}\n" for line in samples.LLVM.splitlines())
    rest = "---\nname: sum\nbody: |\n  bb.0:\n    %0:gr32 = COPY $edi\n    RET 0\n...\n"
    assert not is_graph(f"# RUN: llc\n--- |\n{module}...\n{rest}".encode())
    assert not is_graph(rest.encode())


def llvm_log(count=3, name="x"):
    function = f"define i32 @f(i32 %{name}) {{\n  br label %b\nb: ; preds = %0\n  ret i32 1\n}}\n"
    return "".join(f"*** IR Dump After P{n} on f ***\n{function}" for n in range(count))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("; preds = %0", "; preds = %b, %0", "identical"),
        ("P1 on f", "P1 on g", "renamed"),
        ("After P1", "Before P1", "different"),
        ("P1 on f ***", "P1 on f ***LLVM ERROR", "different"),
        ("*** IR Dump After P1", "remark: unrolled\n*** IR Dump After P1", "different"),
        ("*** IR Dump After P0", "Compiling f\n*** IR Dump After P0", "identical"),
        ("*** IR Dump After P0", "-DN = 4\n*** IR Dump After P0", "different"),
    ],
)
def test_all_of_a_log_of_passes_counts(old, new, expected):
    assert verdict(llvm_log(), edited(llvm_log(), old, new)) == expected


def compared(a, b, **rules):
    return passes.compare_passes(a.encode(), b.encode(), Check(**rules), ("a", "b"))


def test_a_log_that_ends_in_an_error_differs_and_no_pass_is_blamed():
    failed = llvm_log(name="y") + "LLVM ERROR: out of memory\n"
    found = compared(llvm_log(), failed)
    assert (found.first_pass, found.verdict, found.changes[0].b.line) == (None, "different", 19)
    assert compared(llvm_log(), failed, graphs_only=True).verdict == "renamed"


def test_other_text_does_not_hide_the_first_pass_that_differs():
    def log(seconds, result):
        timed = edited(
            llvm_log(), "*** IR Dump After P1", f"took {seconds} s\n*** IR Dump After P1"
        )
        return f"ret i32 {result}".join(timed.rsplit("ret i32 1", 1))

    assert compared(log(1, 1), log(2, 2)).first_pass == "P2"


def test_the_bytes_that_are_read_grow_in_step_with_a_log(monkeypatch):
    sizes = []

    def counting(data, *arguments, **options):
        sizes.append(len(data))
        return read(data, *arguments, **options)

    monkeypatch.setattr(passes, "read", counting)
    a, b = llvm_log(300), llvm_log(300, "y")
    assert compared(a, b).verdict == "renamed"
    assert len(a + b) <= sum(sizes) < 1.1 * len(a + b)
