"""Unset memory, alignment, reused addresses, races and collation, in tests and in commands."""

import shlex
import subprocess
import sys

import pytest

from isoarch.targets.arches import host_machine
from tests.harness.support import skip_unless_ci
from tests.harness.support.causes import CASES, copy_of, isoarch, needs_compilers

from .cases.expected import DEEPER

pytestmark = needs_compilers
FILES = ("deeper_unstable.py", "deeper_steady.py")
ONE_OF_EACH = ["test_c[stack]", "test_c[small-buffer]", "test_c[openmp]", "test_id_as_a_key"]
SET_OF_OBJECTS = "xs = [object() for _ in range(5)]; print([xs.index(x) for x in set(xs)])"
PYTHON = shlex.quote(sys.executable)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return copy_of(CASES, tmp_path_factory.mktemp("deeper"))


@pytest.fixture(scope="module")
def tool(tmp_path_factory, project):
    """A folder with native.c built in it."""
    folder = tmp_path_factory.mktemp("command") / "work"
    folder.mkdir()
    subprocess.run(
        ["cc", "-O1", "-pthread", project / "native.c", "-o", folder / "tool"], check=True
    )
    return folder


def unvaried(ran):
    environment = ran.report["targets"][0]["environment"]
    return {key.removeprefix("not varied ") for key in environment if key.startswith("not varied")}


def assert_each_has_its_cause(ran, tests):
    found = {test: ran.causes(test) for test in tests}
    assert found == {test: [(DEEPER[test], "confirmed")] for test in tests}
    assert "id()" in ran.result("test_id_as_a_key")["causes"][0]["remedy"]


def test_memory_and_threads_are_told_apart(project):
    ran = isoarch(project, "shake", *(f"{FILES[0]}::{test}" for test in ONE_OF_EACH))
    assert_each_has_its_cause(ran, ONE_OF_EACH)


@pytest.mark.slow
def test_every_kind_gets_its_cause_in_each_language_and_its_replay_reproduces(project):
    ran = isoarch(project, "shake", *FILES)
    assert_each_has_its_cause(ran, DEEPER)
    assert "id()" not in ran.result("test_two_functions")["causes"][0]["remedy"]
    steady = [r for r in ran.report["results"] if r["test"].startswith(FILES[1])]
    assert {result["outcome"] for result in steady} == {"passed"}
    for test in ONE_OF_EACH:
        again = isoarch(project, *shlex.split(ran.result(test)["causes"][0]["replay"])[1:])
        assert again.result(test)["outcome"] == "unstable"


@pytest.mark.slow
def test_a_pointer_in_an_unset_variable_is_not_blamed_on_the_order_of_addresses(project):
    flagged = ["cc", "-ftrivial-auto-var-init=pattern", "-fsyntax-only", project / "residue.c"]
    if subprocess.run(flagged).returncode:
        skip_unless_ci("needs gcc 12 or clang 8")
    ran = isoarch(project, "shake", "rebuilt.py")
    assert ran.causes("test_residue") == [("uninitialised", "confirmed")]


def test_accept_refuses_unset_memory_and_alignment_and_takes_what_is_steady(tmp_path):
    project = copy_of(CASES, tmp_path)
    wanted = "steady or empty or vast or grown or stack] or large-buffer or boundary"
    ran = isoarch(
        project, "run-matrix", f"--arch={host_machine()}", "--accept", *FILES, "-k", wanted
    )
    outcomes = {(r["test"].partition("::")[0], r["outcome"]) for r in ran.report["results"]}
    assert outcomes == {(FILES[0], "unstable"), (FILES[1], "accepted")}
    assert sum(result["outcome"] == "unstable" for result in ran.report["results"]) == 8


def test_two_shakes_do_not_draw_the_same_temporary_name(workspace):
    log = workspace.root / "names"
    body = f"with tempfile.TemporaryDirectory() as made: print(made, file=open({str(log)!r}, 'a'))"
    workspace.write("test_a.py", f"import tempfile\ndef test_a():\n    {body}")
    names = []
    for _ in range(2):
        workspace.isoarch("shake", "--replay=hash-seed=2")
        names.append(set(log.read_text().split()))
        log.unlink()
    assert names[0].isdisjoint(names[1])


def test_a_steady_command_has_every_factor_varied(tool):
    ran = isoarch(tool, "shake", "--run=./tool slots")
    assert (ran.code, unvaried(ran)) == (0, set())
    assert ran.text.endswith("OK: 3 passed; 0 unexamined\n")


def test_a_static_command_is_said_to_be_out_of_reach(tool, project):
    static = ["cc", "-static", "-pthread", project / "native.c", "-o", tool / "static"]
    if subprocess.run(static).returncode:
        skip_unless_ci("needs a static C library")
    ran = isoarch(tool, "shake", "--run=./static slots", "--runs=2")
    preloaded = {"address-order", "alignment", "uninitialised", "race", "directory-order", "clock"}
    assert unvaried(ran) == preloaded
    assert isoarch(tool, "shake", "--run=./static slots", "--replay=clock=2").code == 3


@pytest.mark.parametrize(
    ("command", "factor"),
    [
        ("./tool heap", "uninitialised"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("./tool large-buffer", "alignment"),
                ("./tool arrival", "race"),
                (f"{PYTHON} -S -c '{SET_OF_OBJECTS}'", "address-order"),
                (f"{PYTHON} -S -c 'import os; print(os.urandom(4))'", "random"),
                (f"{PYTHON} -S -c 'import os; print(os.cpu_count())'", "threads"),
                ("sh -c 'touch a b c; ls -U'", "directory-order"),
                ("sh -c 'printf \"B\\na\\n\" | sort'", "locale"),
                ("date -u +%Y", "clock"),
                ("pwd", "path"),
            ]
        ),
    ],
)
def test_a_commands_cause_is_named(tool, command, factor):
    causes = isoarch(tool, "shake", f"--run={command}").report["results"][0]["causes"]
    assert [(each["factor"], each["confidence"]) for each in causes] == [(factor, "confirmed")]
