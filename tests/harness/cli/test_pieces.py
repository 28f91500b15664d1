"""Goldens of commands, and the settings' pieces of work, through the real command."""

import shutil
import xml.etree.ElementTree as ET

import pytest

from isoarch.cli.pieces import unrecorded
from isoarch.project import find_project
from isoarch.record.wire import Command, Mode
from tests.harness.support import PRODUCT, REGROUPED

ONE = ("--arch", "one")
needs_ctest = pytest.mark.skipif(not shutil.which("ctest"), reason="needs ctest")


def settings(workspace, text):
    (workspace.root / "pyproject.toml").unlink(missing_ok=True)
    workspace.write("isoarch.toml", f'targets = ["one", "two"]\n{text}')


def failing(ran):
    return {name: outcome for name, outcome in ran.outcomes.items() if outcome != "passed"}


def test_a_command_keeps_its_scrubs_and_no_secret_and_misses_no_output(workspace):
    secret = {"API_TOKEN": "hunter2-0123456789abcdef", "DB_PASSWORD": "tiger99"}
    script = "echo pid $$ $API_TOKEN $DB_PASSWORD; head -c 9 /dev/zero > a.bin; cat g.txt >&2"
    workspace.write("go.sh", script)
    workspace.write("g.txt", PRODUCT)
    run = ("--run", "sh go.sh")
    assert workspace.matrix(*run, "--accept", "--scrub", r"pid \d+", **secret).code == 0
    stored = b"".join(workspace.goldens().values())
    assert not any(value.encode() in stored for value in secret.values())
    assert workspace.matrix(*run, "--ignore", "a.bin", **secret).code == 0
    workspace.write("go.sh", script.replace("a.bin", "b.bin"))
    workspace.write("g.txt", REGROUPED)
    ran = workspace.matrix(*run, "--no-repeat", "--html", "page.html", **secret)
    assert failing(ran) == {
        "sh go.sh a.bin one": "not-run",
        "sh go.sh b.bin one": "new",
        "sh go.sh standard error one": "failed",
    }
    assert "reassociated" in ran.out and "<svg" in (workspace.root / "page.html").read_text()
    assert workspace.matrix(*run, "--no-goldens").code == 2


def test_judging_some_of_the_settings_work_passes_only_if_that_was_asked_for(workspace):
    commands = "".join(f"[[commands]]\nname = '{n}'\nrun = 'echo {n}'\n" for n in ("alpha", "beta"))
    settings(workspace, commands)
    workspace.matrix("--command", "alpha", "--record", "made/a")
    ran = workspace.matrix("made", "--junit", "j.xml", command="judge")
    assert (ran.code, "no recording of beta" in ran.out) == (3, True)
    assert ET.parse(workspace.root / "j.xml").find(".//error") is not None
    assert workspace.matrix("made", "--partial", command="judge").code == 0
    workspace.matrix("--command", "beta", "--record", "made/b")
    assert workspace.matrix("made", command="judge").code == 0


def test_the_suite_is_required_with_the_commands_and_other_work_requires_neither(workspace):
    settings(workspace, "asserts = true\n[[commands]]\nrun = 'echo a'\n")
    top, suite = find_project(workspace.root), Mode(asserts=True)
    (command,) = unrecorded(top, [suite])
    assert command.command.words == ("echo", "a")
    assert unrecorded(top, [command]) == [suite]
    assert unrecorded(top, [command, suite]) == []
    assert unrecorded(top, [Mode(command=Command(("echo", "b")))]) == []


@pytest.mark.slow
def test_a_bare_run_does_all_the_settings_work_in_one_report_and_so_do_judge_and_review(workspace):
    commands = "[[commands]]\nname = 'a'\nrun = 'cat a.txt'\nrtol = 1e-3\n"
    settings(workspace, f"asserts = true\nmargin = 0.5\n{commands}")
    workspace.write("a.txt", "x is 1.0000\n")
    suite = "import os\ndef test_x():\n    x = 1 + 2e-16 * (os.environ['WHO'] == 'two')\n"
    workspace.write("test_a.py", f"{suite}    assert abs(x - 1) < 1e-9\n")
    assert workspace.matrix("--accept").code == 0
    assert not any(name.startswith("two") for name in workspace.goldens())
    workspace.write("a.txt", "x is 1.0001\n")
    ran = workspace.matrix("--arch", "two", "--junit", "j.xml")
    assert ran.code == 0
    assert {r["test"] for r in ran.report["results"] if r["verdict"] == "close"} == {
        "test_a.py::test_x",
        "run::a",
    }
    assert ET.parse(workspace.root / "j.xml").getroot().get("tests") == "4"
    assert workspace.matrix(*ONE, "--command", "a", "--rtol", "0", "--no-repeat").code == 1

    settings(workspace, f"asserts = true\nmargin = 0.5\n{commands}".replace("'a'", "'b'"))
    workspace.write("test_a.py", f"{suite}    x += 1e-10\n    assert abs(x - 1) < 1e-10 * 1.1\n")
    for target in ("one", "two"):
        assert workspace.matrix("--arch", target, "--record", f"made/{target}").code == 1
    ran = workspace.matrix("made", command="judge")
    assert set(ran.outcomes.values()) == {"failed", "new"}
    assert ran.report["kept"] == ["golden/shared/@command.a"]
    assert workspace.matrix("made/one", command="judge").code == 3
    assert workspace.matrix(*ONE, "--no-repeat").code == 1
    assert "Accepted 4, left 0" in workspace.isoarch("review", input="a\n" * 4).out
    assert workspace.matrix(*ONE, "--accept", "--prune").report["removed"] == []
    shaken = workspace.matrix("--runs", "1", command="shake")
    assert {r["test"] for r in shaken.report["results"]} == {"test_a.py::test_x", "run::b"}


@pytest.mark.slow
@needs_ctest
def test_a_runners_tests_have_goldens_and_one_that_vanishes_fails_until_it_is_pruned(workspace):
    def tests(folder, **scripts):
        lines = (f"add_test({name} sh -c [=[{script}]=])\n" for name, script in scripts.items())
        workspace.write(f"{folder}/CTestTestfile.cmake", "".join(lines))

    both = (f"[[commands]]\nname = '{n}'\nrun = 'ctest --test-dir {n}'\n" for n in "ab")
    settings(workspace, "".join(both))
    tests("a", first="echo 1", second="echo 2 | tee out.txt")
    tests("b", first="echo 3")
    ran = workspace.matrix(*ONE, "--accept")
    assert ran.code == 0
    assert {"a/ctest::first", "b/ctest::first"} < {r["test"] for r in ran.report["results"]}
    assert workspace.matrix(*ONE, "--command", "a", "-k", "first").code == 0
    tests("a", first="echo 1")
    run = (*ONE, "--run", "ctest --test-dir a")
    ran = workspace.matrix(*run)
    assert (ran.code, ran.outcomes["second outcome one"]) == (1, "not-run")
    before = workspace.goldens()
    assert workspace.matrix(*run, "--accept", "--prune").code == 0
    gone = before.keys() - workspace.goldens().keys()
    assert any("second" in name for name in gone)
    assert all(name.startswith("shared/@command.a/") and "first" not in name for name in gone)


def test_a_commands_override_is_explained_and_an_unsteady_output_is_not_stored(workspace):
    settings(workspace, "[[commands]]\nrun = \"sh -c 'echo $WHO; echo $$ >&2'\"")
    ran = workspace.matrix("--accept", "--reason", "it says who")
    assert {o for name, o in ran.outcomes.items() if "standard error one" in name} == {"unstable"}
    stored = workspace.goldens()
    assert not any("standard-error" in name for name in stored)
    (override,) = (data for name, data in stored.items() if name.startswith("two/@run."))
    assert b"# reason: it says who\n|two\n" in override
