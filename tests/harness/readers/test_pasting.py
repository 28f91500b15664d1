"""Dumps as people save, log and paste them."""

import pytest

import isoarch
from isoarch.readers import limits, read
from tests.harness.support.graphs import verdict
from tests.harness.support.samples import FX_CODE, LLVM, TRITON, TVM

CLEAN = """graph(%x : Float(4),
      %y : Float(4)):
  %s : str = prim::Constant[value="é"]()
  %a : Float(4) = aten::mul(%x, %y) # net.py:3:0
  return (%a)
"""


def prefixed(prefix):
    return "".join(prefix.format(n=n * 7) + line for n, line in enumerate(CLEAN.splitlines(True)))


PASTED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "tabs": CLEAN.replace("\n  ", "\n\t"),
    "no-break spaces": CLEAN.replace("\n  ", "\n\xa0\xa0"),
    "colour": CLEAN.replace("aten::mul", "\x1b[1;32maten::mul\x1b[0m"),
    "label": f"The graph: {CLEAN}",
    "logging": f"INFO:root:{CLEAN}",
    "indented": prefixed("    "),
    "quoted": prefixed("> "),
    "pytest": prefixed("E       "),
    "jit log": prefixed("[DUMP graph_executor.cpp:58] "),
    "glog": prefixed("V0102 03:04:05.0000{n:02} 77 torch/x.py:12] [0/0] [__graph] "),
    "timestamps": prefixed("2025-01-02T03:04:{n:02}.1234567Z "),
    "unknown prefix": prefixed("worker-3 step {n} | "),
    "commented out": prefixed("# "),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    **{name: CLEAN.encode(name) for name in ("utf-32", "cp1252")},
}


@pytest.mark.parametrize("name", PASTED)
def test_a_pasted_dump_reads_like_a_clean_one_with_the_same_lines(name):
    assert isoarch.compare(CLEAN, PASTED[name]).verdict == "identical"
    (change,) = isoarch.compare(CLEAN.replace("mul", "div"), PASTED[name]).changes
    assert (change.b.line, change.b.source) == (4, "net.py:3")


@pytest.mark.parametrize("text", [LLVM, TRITON, TVM], ids=["llvm", "mlir", "tvm"])
def test_a_compilers_dump_reads_however_it_was_saved_or_pasted(text):
    lines = text.splitlines(keepends=True)
    for pasted in (
        text.replace("\n", "  \r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        f"It prints:\n\n```\n{text}```\n",
        "".join(f"2025-01-02T03:04:05.1234567Z {line}" for line in lines),
        "".join(f"    {line}" for line in lines),
        "".join(f"job-7 step {n} | {line}" for n, line in enumerate(lines)),
    ):
        assert isoarch.compare(text, pasted).verdict == "identical", pasted


def test_prose_and_a_code_fence_keep_the_users_line_numbers():
    pasted = f"Here is the graph (100% of it):\n\n```python\n{CLEAN}```\nWhy does it return (a)?\n"
    (change,) = isoarch.compare(CLEAN.replace("mul", "div"), pasted, graphs_only=True).changes
    assert change.b.line == 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "f: the file is empty"),
        (b"\n\nhello\n", "f:3: no graph found in a known format"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe", "f: not a graph dump"),
        (f"{CLEAN}<<<<<<< HEAD\n{CLEAN}".encode(), "f:6: a merge conflict"),
    ],
)
def test_what_is_no_dump_is_refused(data, message):
    with pytest.raises(isoarch.InputError, match=message):
        read(data, "f")


def test_a_graph_of_another_format_further_down_is_not_passed_over_in_silence():
    mixed = CLEAN + "\n{ lambda ; a:f32[3]. let b:f32[3] = neg a in (b,) }\n"
    for text in (mixed, mixed + CLEAN, mixed[:-20]):
        assert isoarch.compare(text, text).verdict == "identical"
        assert isoarch.compare(text, text.replace("a:f32", "a:f16")).verdict == "different"
        result = isoarch.compare(text, text, graphs_only=True)
        assert result.verdict == "undecided"
        assert result.explain()[0].endswith("a graph that is not read, first at <text>:7:")


def test_what_a_graph_of_another_format_hides_is_hidden():
    mixed = CLEAN + "{ lambda w:f32[3]; a:f32[3]. let b:f32[3] = mul a w in (b,) }\n"
    assert isoarch.compare(mixed, mixed).verdict == "undecided"


def test_a_file_past_the_size_limit_is_refused():
    with pytest.raises(isoarch.InputError, match="larger than the limit"):
        read(bytes(limits.MAX_BYTES + 1), "f")
    with pytest.raises(isoarch.InputError, match="longer than the limit"):
        read(CLEAN.encode() + b"\n" * limits.MAX_LINES, "f")


def test_an_unknown_format_suggests_the_nearest():
    with pytest.raises(isoarch.IsoarchError, match='Did you mean "torchscript"'):
        read(CLEAN.encode(), "f", "torchscrpt")


@pytest.mark.parametrize("tag", ["[!0/2/0_1]", "[0/0]", "[!1]", "[-/-]", "[3/1_1]"])
def test_a_compile_id_in_a_log_is_a_prefix(tag):
    prefix = f"I0102 03:04:05.000000 77 torch/x.py:12] {tag} [__aot_graphs] "
    assert (
        verdict(FX_CODE, "".join(prefix + line for line in FX_CODE.splitlines(True))) == "identical"
    )
