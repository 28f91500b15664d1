"""A recorded value is judged whatever the test does afterwards, and no skip passes unchosen."""

import sys

import pytest

from isoarch.errors import InputError
from isoarch.project import Project, find_project
from isoarch.record.recording import Environment
from isoarch.report import words
from isoarch.targets.profile import load_profile
from tests.harness.support import TEST, accept, judge, recording, run, text

ENDINGS = """
    import pytest

    def test_xfail(golden): golden.text({0!r}, name="v"); pytest.xfail("later")
    def test_skip(golden): golden.text({0!r}, name="v"); pytest.skip("later")

    @pytest.mark.xfail
    def test_marked(golden): golden.text({0!r}, name="v"); assert False

    @pytest.mark.xfail
    def test_marked_but_passing(golden): golden.text({0!r}, name="v")

    @pytest.fixture
    def skipping(golden): golden.text({0!r}, name="v"); pytest.skip("later")
    def test_fixture(skipping): pass
    """


def test_a_value_is_judged_though_its_test_then_skips_or_xfails(workspace):
    workspace.write("test_a.py", ENDINGS.format("a"))
    assert workspace.matrix("--accept").code == workspace.pytest().code == 0
    assert len(workspace.goldens()) == 5
    workspace.write("test_a.py", ENDINGS.format("b"))
    ran = workspace.matrix("--no-repeat")
    assert (ran.code, list(ran.outcomes.values()).count("failed")) == (1, 5)
    plain = workspace.pytest()
    assert (plain.code, "4 failed, 1 error" in plain.out) == (1, True), plain.out


@pytest.mark.parametrize(
    "body",
    [
        "with self.subTest(): self.skipTest('no')\n        with self.subTest(): record(self)",
        "record(self); self.skipTest('no')",
        "record(self); assert False\n    test_x = unittest.expectedFailure(test_x)",
    ],
)
def test_unittest_judges_a_value_beside_a_skip_or_an_expected_failure(workspace, body):
    workspace.store("test_a.py::TestA::test_x", v="a", other="not reached")
    for value, code in (("a", 0), ("b", 1)):
        workspace.write(
            "test_a.py",
            "import unittest, isoarch.unittest\n"
            f"def record(self): self.golden.text({value!r}, name='v')\n"
            f"class TestA(isoarch.unittest.TestCase):\n    def test_x(self):\n        {body}\n",
        )
        ran = workspace.run("sh", "-c", '"$0" -m unittest 2>&1', sys.executable)
        assert ran.code == workspace.pytest().code == code, ran.out


def test_a_skip_for_want_of_a_module_is_no_pass_unless_the_profile_chose_it(workspace):
    workspace.write(
        "test_a.py",
        """
        import pytest

        def test_x(golden): golden.text("a", name="v")
        def test_asks(golden): pytest.importorskip("absent.part")
        def test_tries(golden):
            try: import absent
            except ImportError: pytest.skip("no absent")
        def test_chosen(golden): pytest.skip("not here")
        def test_no_golden(): pytest.importorskip("absent")
        """,
    )
    whole = "import pytest\npytest.importorskip('absent')\ndef test_y(golden): pass"
    workspace.write("test_b.py", whole)
    workspace.write("test_c.py", whole)
    for test in ("x", "asks", "tries", "chosen"):
        workspace.store(f"test_a.py::test_{test}", v="a")
    workspace.store("test_b.py::test_y", v="a")
    ran = workspace.matrix("-n", "2")
    missed = [name for name, outcome in ran.outcomes.items() if outcome == "not-run"]
    assert (ran.code, missed) == (1, ["test_b.py one", "test_asks one", "test_tries one"])
    assert 'without = ["absent"]' in ran.out
    workspace.profile("one", 'without = ["absent"]')
    assert workspace.matrix().code == 0


def test_a_recording_of_other_source_is_refused_by_name(workspace):
    workspace.write("helper.py", "VALUE = 'a'")
    workspace.write("data.txt", "1")
    workspace.write("test_a.py", "from helper import VALUE\ndef test_x(golden): golden.text(VALUE)")
    assert workspace.matrix("--record", "made").code == 1
    workspace.write("README.md", "Words change no value.")
    assert workspace.matrix("made", "--accept", command="judge").code == 0
    assert workspace.matrix("made", command="judge").code == 0
    for name, named in (("helper.py", ""), ("data.txt", ""), ("test_b.py", " (new)")):
        workspace.write(name, "# edited")
        for command in (["judge", "made"], ["judge", "made", "--accept"], ["review", "made"]):
            ran = workspace.isoarch(*command)
            assert (ran.code, name + named in ran.err) == (2, True), ran.err


def test_review_runs_the_repeats_that_it_lacks_but_not_on_edited_source(workspace):
    source = "import os\ndef test_x(golden): golden.text('a')\n"
    source += "def test_y(golden): golden.text(os.urandom(8).hex())"
    workspace.write("test_a.py", source)
    assert "a lucky run" in workspace.isoarch("run-matrix", "--accept", "--no-repeat").err
    assert workspace.matrix("--no-repeat").code == 1
    workspace.write("test_a.py", source + "\n# edited")
    assert "test_a.py changed since" in workspace.isoarch("review", input="a\n").err
    workspace.write("test_a.py", source)
    ran = workspace.isoarch("review", input="a\na\n")
    assert (ran.code, "unstable" in ran.out) == (1, True)
    assert list(workspace.goldens()) == ["shared/test_a/test_x.text.golden"]


def test_a_failure_names_the_libraries_that_changed_since_its_golden(project):
    def with_torch(target, version, value):
        versions = Environment({"torch": version, "numpy": "2.4"})
        return [recording(target, run(TEST, text(value)), environment=versions)]

    accept(project, with_torch("one", "2.13.0", "a"))
    (result,) = judge(project, with_torch("two", "2.9.1", "b")).results
    assert words.advice(result) == ["The golden was made with torch 2.13.0; two has 2.9.1."]


@pytest.mark.parametrize(
    "name, content, said",
    [
        ("power9", "", "names a CPU"),
        ("arm-small", 'cflags = ["-Os"]', "names a CPU"),
        ("gpu", "optional = true", "no GPU"),
        ("fast", "# to do", "it is empty"),
    ],
)
def test_a_profile_that_would_pass_under_a_false_name_is_refused(workspace, name, content, said):
    workspace.profile(name, content)
    with pytest.raises(InputError, match=said):
        load_profile(Project(workspace.root), name)


@pytest.mark.parametrize("table", ["tool.IsoArch", "tool.iso-arch", "isoarch", "Tool.isoarch"])
def test_settings_under_a_misspelt_name_are_refused(workspace, table):
    workspace.write("pyproject.toml", f"# mine\n[{table}]\ntargets = ['s390x']")
    with pytest.raises(InputError, match=r"pyproject.toml:2: .* Write \[tool.isoarch\]"):
        find_project(workspace.root)


def test_a_gpu_that_the_tests_cannot_use_is_unavailable_unless_that_would_hide_a_failure(workspace):
    calls = ("cuInit", "cuDeviceGet", "cuDeviceGetName")
    driver = workspace.write("driver.c", "".join(f"int {c}() {{ return 0; }}" for c in calls))
    assert workspace.run("cc", "-shared", "-fPIC", driver, "-o", "libcuda.so.1").code == 0
    source = """
        class NoBindings(Exception): __isoarch_unavailable__ = True
        def test_x(golden, target): raise NoBindings(f"install the {target.device} extra")
        """
    workspace.write("test_a.py", source)
    found = {"LD_LIBRARY_PATH": str(workspace.root)}
    (target,) = workspace.matrix("--arch", "cuda", **found).report["targets"]
    assert (target["status"], target["reason"]) == ("unavailable", "install the cuda extra")
    workspace.write("test_b.py", "def test_y(target): assert target.device == 'cpu'")
    ran = workspace.matrix("--arch", "cuda", **found)
    assert ran.outcomes == {"test_x cuda": "not-run", "test_y cuda": "failed"}
