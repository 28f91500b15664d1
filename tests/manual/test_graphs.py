"""The examples of comparing graphs, and of recording those of PyTorch and JAX."""

import ast
import importlib.util
import re
import runpy
import shlex
import shutil
import tomllib
from importlib.machinery import PathFinder

import pytest

import isoarch

from ..harness.support import REPOSITORY
from ..harness.support.compilers import tool
from .pages import assert_shown, claims

BEFORE = """\
graph(%grad : Float(4), %out : Float(4)):
  %dx : Float(4) = prim::FusionGroup_0(%grad, %out)
  return (%dx)
with prim::FusionGroup_0 = graph(%grad : Float(4), %out : Float(4)):
  %one : int = prim::Constant[value=1]()
  %rest : Float(4) = aten::rsub(%out, %one, %one) # autodiff.cpp:172
  %part : Float(4) = aten::mul(%grad, %out) # autodiff.cpp:172
  %dx : Float(4) = aten::mul(%part, %rest) # autodiff.cpp:172
  return (%dx)
"""
AFTER = BEFORE.replace("mul(%grad, %out)", "mul(%rest, %out)").replace("t, %rest)", "t, %grad)")
BRANCHES = """\
graph(%x : Float(4), %flag : bool):
  %one : int = prim::Constant[value=1]()
  %y : Tensor = prim::If(%flag)
    block0():
      %e : Tensor = prim::FusionGroup_0(%x)
      -> (%e)
    block1():
       = prim::Print(%one)
      -> (%x)
  return (%y)
with prim::FusionGroup_0 = graph(%a : Float(4)):
  %b : Tensor = aten::exp(%a)
  return (%b)
"""
LSTM = REPOSITORY / "examples/pytorch_lstm"
TRACE = "test_lstm/test_where_the_difference_starts.trace.golden"


@claims("docs/guides/program.md", session="$ isoarch diff before")
def test_the_diff_shown_is_real(reader, session):
    reader.write("before.txt", BEFORE)
    reader.write("after.txt", AFTER)
    assert reader.replay(session.text) == [1]


@claims("docs/reference/diff.md", session="$ isoarch diff before.log")
def test_the_difference_in_text_shown_is_real(reader, session):
    for name, value, loss in (("before", "b", "0.125"), ("after", "c", "nan")):
        graph = f"{{ lambda ; a:f32[]. let {value}:f32[] = sin a in ({value},) }}"
        reader.write(f"{name}.log", f"{graph}\nloss {loss}\n")
    assert reader.replay(session.text) == [1]


@claims("docs/reference/diff.md", session="$ isoarch diff x86_64.ll")
def test_the_difference_between_targets_shown_is_real(reader, session):
    for name, machine, result, step in (
        ("x86_64", "x86_64", "", "sext"),
        ("ppc64le", "powerpc64le", "signext ", "zext"),
    ):
        module = (
            f'target triple = "{machine}-linux-gnu"\n'
            f'define {result}i32 @_Z5widenPc(ptr %c) "target-cpu"="{name}" {{\n'
            f"  %x = load i8, ptr %c\n  %y = {step} i8 %x to i32\n  ret i32 %y\n}}\n"
        )
        reader.write(f"{name}.ll", module)
    assert reader.replay(session.text) == [1]


@claims("docs/reference/diff.md", session="$ isoarch diff old.o")
def test_the_difference_between_objects_shown_is_real(reader, session):
    pytest.importorskip("capstone")
    for name, step, word in (("old", "add", "world"), ("new", "mul", "there")):
        code = f"scale: {step} w0, w0, w0\nret\n.size scale, 8\n.section .rodata\n"
        reader.write(f"{name}.s", f'{code}greeting: .asciz "hello, {word}"\n.size greeting, 13\n')
        reader.follow(f"{tool('clang')} --target=aarch64-linux-gnu -c {name}.s")
    assert reader.replay(session.text) == [1]


@claims("docs/guides/program.md", session="$ isoarch diff run1.log")
def test_the_first_pass_shown_is_real(reader, session):
    def log(*orders):
        dump = "; *** IR Dump After {} on f ***\ndefine i32 @f(i32 %a, i32 %b, i32 %c) {{\n"
        dump += "  %s = add i32 %{}, %b\n  %t = add i32 %s, %{}\n  ret i32 %t\n}}\n"
        names = ("SROAPass", "ReassociatePass", "InstCombinePass")
        return "".join(dump.format(name, *order) for name, order in zip(names, orders, strict=True))

    reader.write("run1.log", log("ac", "ac", "ac"))
    reader.write("run2.log", log("ac", "ca", "ca"))
    assert reader.replay(session.text) == [1]


@claims("docs/reference/python-api.md", code="isoarch.compare")
def test_the_api_example_prints_only_a_difference_that_matters(code, capsys):
    exec(code.text, {"before": BEFORE, "after": BEFORE.replace("%part", "%other")})
    assert capsys.readouterr().out == ""
    exec(code.text, {"before": BEFORE, "after": AFTER})
    assert capsys.readouterr().out.startswith("reassociated\nin prim::FusionGroup_0")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@claims("docs/reference/diff.md", setup="textconv")
def test_the_textconv_hides_renaming_from_git_and_shows_a_change(reader, setup):
    reader.write("a.expect", BEFORE)
    reader.follow(f"git init; git add a.expect\n{setup.text}")
    reader.write("a.expect", BEFORE.replace("%part", "%other"))
    assert reader.follow("git diff") == ""
    reader.write("a.expect", AFTER)
    assert re.search(r"^\+ +%mul\.", reader.follow("git diff"), re.M)
    reader.write("a.expect", "no graph\n")
    assert "+no graph" in reader.follow("git diff")


@claims("docs/reference/stored-formats.md", text="isoarch graph 2")
def test_the_canonical_text_shown_is_real_and_reads_back(text):
    assert isoarch.canonical_text(BRANCHES) == text.text
    assert isoarch.canonical_text(text.text) == text.text


@claims(
    "docs/reference/formats.md", entry="entry-points", code="FORMAT = ", session="$ pip install"
)
def test_the_example_reader_is_quoted_truly_and_installs(reader, entry, code, session):
    example = REPOSITORY / "examples/custom_reader"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    assert tomllib.loads(entry.text)["project"]["entry-points"] == project["entry-points"]
    module = runpy.run_path(str(example / "isoarch_tac.py"))
    shown = dict(module, FORMAT=None)
    exec(code.text, shown)
    assert shown["FORMAT"] == module["FORMAT"]

    if not (PathFinder.find_spec("pip") and PathFinder.find_spec("hatchling")):
        pytest.skip("needs pip and hatchling")
    reader.copy("examples/custom_reader")
    site = str(reader.root / "site")
    # Offline, and into a folder of its own. To pip, 0 here means that isolation is off.
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_QUIET": "1"}
    assert reader.replay(session.text, PIP_TARGET=site, PYTHONPATH=site, **pip) == [0, 1]


@claims("docs/architecture.md", command="fuzz_readers.py")
def test_the_fuzzers_command_is_the_one_in_its_own_usage(command):
    """It runs for a minute and needs atheris, which the tests don't install."""
    _, script, format, _, _, *flags = shlex.split(command.text)
    usage = ast.get_docstring(ast.parse((REPOSITORY / script).read_text()))
    assert f"python {script} FORMAT WORK_FOLDER [SEED_FOLDER…] {' '.join(flags)}\n" in usage
    assert isoarch.canonical_text(BEFORE, format=format)


@claims("docs/reference/formats-jax-xla.md", jax="def test_step")
@claims("docs/reference/formats-pytorch-onnx.md", export="def test_export")
@claims("docs/guides/model.md", trace="golden.trace", report="is the first operation")
def test_the_pytorch_and_jax_examples_record_whole_values(reader, jax, export, trace, report):
    """They share a session, which spends most of its time importing the two."""
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("jax")):
        pytest.skip("needs torch and jax")
    reader.write("test_jax.py", jax.text)
    reader.write("test_export.py", export.text)
    assert (
        trace.text in reader.write("test_lstm.py", (LSTM / "test_lstm.py").read_text()).read_text()
    )
    # No machine gives these products, so the difference starts where it does on POWER.
    golden = (LSTM / "golden/shared" / TRACE).read_text()
    reader.write(
        f"golden/shared/{TRACE}", re.sub(r"(aten\.mm.* = )\w+", rf"\g<1>{'0' * 24}", golden)
    )
    ran = reader.matrix("--arch=x86_64", "--no-repeat", "-k", "step or export or starts")
    assert ran.outcomes == {
        "test_step jaxpr x86_64": "new",
        "test_step stablehlo x86_64": "new",
        "test_step hlo x86_64": "new",
        "test_export graph x86_64": "new",
        "test_where_the_difference_starts trace x86_64": "failed",
    }, ran.out
    assert_shown(report.text, ran.out, [r"\b[0-9a-f]{24}\b", r"\d+(?= of 23)"])


@claims("docs/guides/model.md", report="is the first operation")
def test_the_traces_digests_are_those_stored_for_x86_and_power(reader, report):
    """Running Debian's PyTorch on both takes a 2 GB download, so their goldens are compared."""
    ran = reader.isoarch("diff", LSTM / "golden/shared" / TRACE, LSTM / "golden/ppc64le" / TRACE)
    # A golden keeps no source lines.
    shown = re.sub(r" at test_lstm.py:\d+", "", report.text)
    assert [line.strip() for line in ran.out.splitlines()] == shown.splitlines()
