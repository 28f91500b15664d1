"""The examples of writing tests, accepting their goldens, and judging them in CI."""

import dataclasses
import json
import re
import shutil
import textwrap

import pytest

from isoarch.project import find_project
from isoarch.targets.profile import load_profile

from ..harness.support import REPOSITORY
from .pages import assert_shown, claims

STORED_VALUES = r"""
    import numpy as np

    def test_x(golden):
        golden.text("a plain line\nends with a carriage return\r\n")
        w = np.array([[0.1, -0.0], [np.inf, np.nan]], "float32")
        golden.array({"w": w, "steps": np.int64(7)})
"""
APPROXIMATE = "import pytest\ndef test_x():\n    x = 0.1 + 0.2\n    assert x == pytest.approx(0.3)"
DIFFERS_ON_POWER = """
    def test_backward(golden, target):
        dx = [1.0] * 60
        if target.name == "ppc64le":
            dx[:3] = [1.0000001] * 3
        golden.array(dx, name="dx")
"""
ITS_GOLDEN = f"""
    # isoarch golden 1
    # kind: array
    # test: tests/test_lstm.py::test_backward
    # name: dx
    @ float64 [60]
    {" ".join(["1.0"] * 60)}
    # end
"""


@pytest.fixture
def clone(reader):
    """A clone whose scripts find everything installed: a test can't wait for apt and pip."""
    reader.copy("ci", "pyproject.toml", "arch_profiles", "golden", "kernels/suite", "examples")
    installed = '"$(dirname "$(command -v isoarch)")"'
    linking = f'need_environment() {{ mkdir -p "$1"; ln -s {installed} "$1/bin"; }}'
    reader.write("ci/setup.sh", f"{linking}; cuda_extra() {{ :; }}")
    return reader


@claims("README.md", commands="ci/matrix")
def test_the_readmes_script_runs_the_built_in_suite(clone, emulation, commands):
    matrix, tests = commands.lines
    printed = clone.follow(matrix.replace("ci/matrix", "ci/matrix -k plain_c"))
    assert re.search(r"test_silu_backward_in_plain_c +passed +override +unavailable", printed)
    # That script is what runs this test, so it is only parsed.
    script = tests.split()[0]
    clone.follow(f"test -x {script}; bash -n {script}")


@claims("README.md", report="char-sign (confirmed)")
def test_the_readmes_answer_is_what_the_example_gives(reader, emulation, report):
    reader.copy("examples/char_sign")
    work = "--build 'cc -O2 bucket.c -o bucket' --run ./bucket"
    ran = reader.shell(f"cd examples/char_sign; isoarch run-matrix {work} --explain --budget 600")
    assert ran.code == 1
    assert_shown(report.text, ran.out)


def test_a_rewritten_builder_is_reported_as_reassociated(clone):
    source = clone.root / "examples/cpp_builder/builder.cpp"
    rewritten = source.read_text().replace("grad * out * (1 - out)", "(1 - out) * out * grad")
    source.write_text(rewritten)
    ran = clone.shell("isoarch run-matrix examples/cpp_builder --arch x86_64 --no-repeat")
    assert ran.code == 1
    assert "reassociated: rounding changes" in ran.out
    assert "  - (grad * out) * (1 - out)\n  + ((1 - out) * out) * grad\n" in ran.out


@claims("docs/reference/engine.md", command="ci/gpu")
def test_the_gpu_script_runs_as_far_as_finding_no_gpu(clone, command):
    ran = clone.shell(command.text)
    assert ran.code == 3
    assert re.search(r"cuda +unavailable", ran.out)


@claims("README.md", first="def test_gradient", commands="--accept")
@claims("docs/guides/suite.md", tests="def test_values")
@claims("docs/guides/program.md", program="def test_program")
@claims("docs/reference/tests.md", case="class TestJit")
@claims("docs/reference/stored-formats.md", text="kind: text", array="kind: array")
def test_the_example_tests_are_accepted_as_the_goldens_shown_and_then_pass(
    reader, first, commands, tests, program, case, text, array
):
    """They share a project, since an accept takes eight sessions."""
    reader.write("pyproject.toml", '[tool.isoarch]\ntargets = ["x86_64"]')
    reader.follow("isoarch init")
    for name, example in {
        "first": first,
        "values": tests,
        "program": program,
        "case": case,
    }.items():
        reader.write(f"test_{name}.py", example.text)
    reader.write("test_a.py", STORED_VALUES)
    accepted, passed = map(reader.follow, commands.lines)
    assert "Wrote 10 goldens" in accepted
    assert "OK: 10 passed" in passed
    assert "Ran 1 test" in reader.follow("python -m unittest test_case 2>&1")
    stored = reader.goldens()
    for name, shown in (("text", text), ("array", array)):
        golden = stored[f"shared/test_a/test_x.{name}.golden"].decode()
        assert_shown(shown.text, golden, [r"(?<=# versions: numpy ).*"])


@claims("docs/reference/cli.md", settings="these are the defaults")
def test_the_settings_shown_are_the_defaults(reader, settings):
    reader.stand_in_for_power()
    for file in ("test_a.py", "tests/test_b.py"):
        reader.write(file, "def test_x(golden): golden.text('a')")
    reader.store("test_a.py::test_x", text="a")
    reports = []
    for text in (settings.text, "[tool.isoarch]"):
        reader.write("pyproject.toml", text)
        report = reader.matrix("--no-repeat").report
        runners = [(target["name"], target["runner"]) for target in report["targets"]]
        reports.append((runners, report["results"]))
    assert reports[0] == reports[1]
    assert len(reports[0][1]) == 4


@pytest.mark.slow
@claims("docs/reference/cli.md", settings="[[tool.isoarch.commands]]")
@claims("docs/reference/stored-formats.md", sheet="kind: assertions")
def test_the_settings_work_is_accepted_as_the_sheet_shown_and_then_passes(reader, settings, sheet):
    reader.write("pyproject.toml", settings.text)
    reader.write("in.wav", "")
    reader.write(
        "Makefile", "tool:\n\techo '#!/bin/sh\\necho took $$$$ ms; echo ok' > $@; chmod +x $@"
    )
    reader.write("test_a.py", APPROXIMATE)
    reader.follow("isoarch run-matrix --arch x86_64 --accept")
    # Another zlib may deflate the operands otherwise.
    assert_shown(sheet.text, reader.goldens()["shared/@asserts/test_a.golden"].decode(), [r"=\S+"])
    assert "OK: 4 passed" in reader.follow("isoarch run-matrix --arch x86_64")


@claims("docs/reference/targets.md", local="python3-torch", remote="hosts =")
def test_the_example_profiles_load(reader, local, remote):
    """Neither can run here: one takes a 2 GB download, and the other two POWER machines."""
    names = [reader.write(each.text.split()[1], each.text).stem for each in (local, remote)]
    # Listing connects to nothing, and this keeps it so.
    reader.write("bin/ssh", "#!/bin/sh\nexit 255").chmod(0o755)
    listed = json.loads(reader.follow('PATH="$PWD/bin:$PATH" isoarch targets --json -'))
    targets = {target["name"]: target for target in listed["targets"]}
    assert [targets[name]["arch"] for name in names] == ["ppc64le", "ppc64le"]
    assert targets[names[1]]["runner"] == "ssh"


@claims(
    "docs/guides/model.md",
    settings="[tool.isoarch]",
    reference="# arch_profiles/x86_64-debian",
    power="# arch_profiles/ppc64le",
)
def test_the_pytorch_set_up_provisions_what_the_example_does(reader, settings, reference, power):
    """Running it takes a 2 GB download."""
    for each in (settings, reference, power):
        reader.write(each.text.split()[1], each.text)
    shown, example = (
        [dataclasses.replace(load_profile(project, name), env={}) for name in project.targets]
        for project in map(find_project, (reader.root, REPOSITORY / "examples/pytorch_lstm"))
    )
    assert shown == example


def shape(value):
    if isinstance(value, dict):
        return {key: type(each) for key, each in value.items()}
    return type(value)


@claims(
    "docs/reference/ci.md", record="--record recordings", accept="isoarch review", report='"schema"'
)
@claims("docs/reference/goldens.md", files="golden/shared/")
def test_a_recorded_difference_is_judged_and_accepted_as_shown(
    reader, record, accept, report, files
):
    reader.stand_in_for_power()
    reader.write("pyproject.toml", "[tool.isoarch]")
    reader.write("tests/test_lstm.py", DIFFERS_ON_POWER)
    paths = sorted(line.split()[0].removeprefix("golden/") for line in files.lines)
    override, shared = paths
    reader.write(f"golden/{shared}", ITS_GOLDEN)
    *_, judged = steps = [reader.shell(line) for line in record.lines]
    assert [step.code for step in steps] == [0, 1, 1], judged.out + judged.err

    shown = json.loads(report.text)
    real = reader.matrix("recordings", "--arch", "ppc64le", command="judge").report
    # The stand-in describes another machine, and the message goes on for more lines.
    assert list(map(shape, shown.pop("targets"))) == list(map(shape, real.pop("targets")))
    start = shown["results"][0].pop("message").removesuffix("…")
    assert real["results"][0].pop("message").startswith(start)
    assert shown == real

    for line in accept.lines:
        reader.follow(line, input="accept\ngcc contracts this into an fma\n")
        assert list(reader.goldens()) == paths
        assert b"# reason: gcc contracts this into an fma\n" in reader.goldens()[override]
        shutil.rmtree(reader.root / "golden/ppc64le")


@pytest.mark.slow
@claims("docs/reference/ci.md", machines="--as laptop")
def test_two_machines_are_judged_as_shown(reader, machines):
    reader.write("pyproject.toml", "[tool.isoarch]")
    reader.write("test_it.py", "import os\ndef test_it(): assert float(os.environ['CORES']) > 0")
    steps = []
    for cores, line in enumerate(machines.lines, 1):
        reader.env["CORES"] = str(cores)
        steps.append(reader.shell(line))
    assert [step.code for step in steps] == [0, 0, 1], steps[-1].out + steps[-1].err
    assert "test_it.py:2 in test_it   laptop" in steps[-1].out


@claims("docs/reference/causes.md", test="def test_signature", report="cause: hash-seed")
def test_the_shake_report_is_real_and_its_replay_shows_the_difference(reader, test, report):
    reader.write("test_kernel.py", test.text)
    # Two varied runs find it as the default eight do.
    shaken = reader.shell("isoarch shake --runs 2")
    assert shaken.code == 1
    assert_shown(report.text, shaken.out)
    replayed = reader.shell(report.text.partition("replay: ")[2])
    assert replayed.code == 1
    assert_shown(textwrap.dedent("\n".join(report.lines[2:5])), replayed.out)


@claims("docs/guides/suite.md", suite="def test_cast", report="in test_cast")
def test_the_suites_report_is_real(reader, emulation, suite, report):
    reader.write(suite.text.split()[1], suite.text)
    assert_shown(report.text, reader.shell("isoarch run-matrix --asserts --no-repeat").out)


@claims("docs/guides/program.md", commands="--build make")
def test_the_example_commands_run(reader, commands):
    reader.stand_in_for_power()
    source = '#include <stdio.h>\nint main() { return fputs("raw", fopen("out.npy", "w")) < 0; }'
    reader.write("tool.c", source)
    reader.write("Makefile", "tool: tool.c")
    # On each target: the exit status, the two streams and the file.
    assert [reader.follow(line).splitlines()[-1] for line in commands.lines] == [
        "OK: 8 passed; cuda did not run; 0 unexamined",
        "OK: 4 passed; 0 unexamined",
    ]
