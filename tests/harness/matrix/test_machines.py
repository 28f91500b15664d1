"""`--as`: two machines of one architecture."""

import dataclasses
import platform

import pytest

from isoarch.matrix.machines import named
from isoarch.matrix.recordings import save_all
from isoarch.record.recording import Environment, Repeat
from isoarch.record.wire import Command, Mode
from tests.harness.support import TEST, recording, run, text

ASSERTS = Mode(asserts=True)


def save(workspace, name, value="a", folder="rec", **fields):
    made = dataclasses.replace(recording("x86_64", run(TEST, text(value))), **fields)
    save_all([named(made, name)], workspace.root / folder)


def judge(workspace, *arguments):
    return workspace.matrix("rec", *arguments, command="judge")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it records the target x86_64")
def test_a_command_is_judged_between_machines_and_its_noise_is_blamed_on_none(workspace):
    script = "echo $WHERE; if [ $WHERE = laptop ]; then od -N8 -tx8 /dev/urandom; fi >noise"
    workspace.write("tool.sh", script)
    for name in ("laptop", "CI"):
        options = ("--arch=x86_64", "--record=rec", f"--as={name}", "--run=sh tool.sh")
        assert workspace.isoarch("run-matrix", *options, WHERE=name).code == 0
    ran = judge(workspace)
    outcomes = {(r["name"], r["target"]): r["outcome"] for r in ran.report["results"]}
    assert (ran.code, ran.report["reference"]) == (1, "ci")
    assert outcomes["standard output", "laptop"] == "failed"
    assert (outcomes["noise", "ci"], outcomes["noise", "laptop"]) == ("passed", "unstable")
    assert "--arch=x86_64 --record=DIR --as=laptop" in ran.out
    assert "sse2" in ran.report["targets"][0]["environment"]["cpu features"].split()


def test_only_the_machines_found_are_required_and_the_first_by_name_is_the_reference(workspace):
    workspace.set_targets("one", "two")
    for name in ("one", "laptop", "ci"):
        save(workspace, name)
    ran = judge(workspace, "--no-goldens")
    assert (ran.code, ran.report["reference"], len(ran.outcomes)) == (0, "ci", 3)
    assert judge(workspace, "--no-goldens", "--arch=ci", "--arch=lost", "--arch=one").code == 3


def test_one_machine_alone_never_passes(workspace):
    save(workspace, "laptop")
    ran = judge(workspace, "--no-goldens")
    assert (ran.code, "laptop alone" in ran.err) == (2, True), ran.err


def test_a_value_that_is_unstable_on_the_reference_fails_no_other_machine(workspace):
    save(workspace, "ci", repeats=(Repeat("again", (run(TEST, text("c")),)),))
    save(workspace, "laptop", "b")
    assert set(judge(workspace, "--no-goldens").outcomes.values()) == {"unstable"}


def test_the_report_says_what_sets_the_machines_apart(workspace):
    for name, numpy, features in (("ci", "2.1", ("abm", "avx512f")), ("laptop", "2.4", ())):
        found = Environment({"numpy": numpy}, f"{name}'s CPU", cpu_features=("sse2", *features))
        save(workspace, name, environment=found)
    ran = judge(workspace, "--no-goldens")
    assert ran.report["skew"] == [
        "numpy 2.1 on ci; 2.4 on laptop",
        "ci's CPU on ci; laptop's CPU on laptop",
        "features only on ci: avx512f, abm",
    ]
    assert all(line in ran.out for line in ran.report["skew"])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"mode": ASSERTS}, {}),
        ({"mode": ASSERTS}, {"mode": Mode(asserts=True, ignored=("test_a.py:3",))}),
        tuple({"mode": Mode(command=Command((c,), test=f"run::{c}"))} for c in "ab"),
        tuple({"mode": Mode(command=Command(("a",), scrubs=(c,)))} for c in "ab"),
        tuple({"source": {"gone.py": digest}} for digest in "ab"),
    ],
)
def test_machines_that_did_different_work_are_refused(workspace, ours, theirs):
    save(workspace, "ci", **ours)
    save(workspace, "laptop", **theirs)
    ran = judge(workspace, "--no-goldens")
    assert (ran.code, "ci and laptop" in ran.err) == (2, True), ran.err


def test_each_machine_may_have_a_build_of_its_own_which_the_report_shows(workspace):
    for name, jobs in (("ci", "-j2"), ("laptop", "-j8")):
        save(workspace, name, mode=Mode(command=Command(("a",), builds=(("make", jobs),))))
    ran = judge(workspace)
    assert (ran.code, "built with make -j8" in ran.out) == (0, True), ran.out


def test_machines_are_held_to_the_goldens_of_their_target(workspace):
    workspace.set_targets("one", "x86_64")
    workspace.store(TEST, v="shared")
    repeats = (Repeat("again", (run(TEST, text("a")),)),) * 7
    save(workspace, "ci", repeats=repeats)
    save(workspace, "laptop", "b")
    assert judge(workspace, "--accept", "--reason=why").code == 2
    assert judge(workspace, "--arch=ci", "--accept", "--reason=why").code == 0
    assert {path.split("/")[-3] for path in workspace.goldens()} == {"shared", "x86_64"}
    assert judge(workspace).outcomes == {"test_x v ci": "passed", "test_x v laptop": "failed"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--as=laptop"], "goes with --record"),
        (["--record=rec", "--as=../up"], "up to 64 letters"),
        (["--record=rec", "--as="], "up to 64 letters"),
        (["--record=rec", "--as=All"], "up to 64 letters"),
        (["--record=rec", "--as=ppc64le"], "another target"),
        (["--record=rec", "--as=laptop", "--arch=s390x"], "Choose one"),
    ],
)
def test_a_bad_name_is_refused_before_anything_runs(workspace, arguments, message):
    ran = workspace.isoarch("run-matrix", "--asserts", "--arch=x86_64", *arguments)
    assert (ran.code, message in ran.err) == (2, True), ran.err
