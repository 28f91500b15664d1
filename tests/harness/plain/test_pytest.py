import platform
import sys

import pytest

from tests.harness.support import PRODUCT, REGROUPED, TEST


@pytest.fixture(autouse=True)
def host_is_the_reference(workspace):
    workspace.set_targets(platform.machine())


@pytest.mark.parametrize("workers", ["0", "2"])
def test_plain_pytest_accepts_by_the_same_rules_and_then_judges(workspace, workers):
    source = """
        import random

        def test_x(golden): golden.graph({!r})
        def test_random(golden): golden.array(random.random())
        def test_fails(golden):
            golden.text("a")
            assert False
        """
    workspace.write("tests/test_a.py", source.format(PRODUCT))
    workspace.write("tests/own.ini", "[pytest]")
    from_below = (
        "sh",
        "-c",
        'cd tests && "$@"',
        "sh",
        sys.executable,
        "-m",
        "pytest",
        "-c",
        "own.ini",
    )
    ran = workspace.run(*from_below, "-n", workers, "--golden-accept", "test_a.py")
    assert (ran.code, list(workspace.goldens())) == (1, ["shared/tests.test_a/test_x.graph.golden"])
    assert "array: unstable" in ran.out
    assert workspace.pytest("-k", "test_x", "--rootdir", "tests").code == 0
    workspace.write("tests/test_a.py", source.format(REGROUPED))
    ran = workspace.pytest("-n", workers)
    assert "3 failed" in ran.out
    assert "graph: reassociated: rounding changes" in ran.out
    assert "array: new: there is no golden yet" in ran.out


def test_a_host_that_is_not_the_reference_needs_a_reason(workspace):
    workspace.store(TEST, v="a")
    workspace.set_targets("one", platform.machine())
    workspace.write("test_a.py", "def test_x(golden): golden.text('b', name='v')")
    ran = workspace.pytest("--golden-accept")
    assert (ran.code, len(workspace.goldens())) == (1, 1)
    assert "give --golden-reason" in ran.out
    assert workspace.pytest("--golden-accept", "--golden-reason", "libm").code == 0
    assert workspace.pytest().code == 0


def test_a_value_that_is_not_recorded_fails(workspace):
    workspace.store(TEST, v="a")
    workspace.write("test_a.py", "def test_x(): pass")
    assert "v: not-run" in workspace.pytest("--doctest-modules", "--doctest-glob=*.txt").out


def test_a_value_that_is_not_recorded_fails_wherever_the_goldens_are_kept(workspace):
    workspace.store(TEST, v="a")
    (workspace.root / "golden").rename(workspace.root / "expected")
    workspace.write("pyproject.toml", '[tool.isoarch]\ngolden = "expected"')
    workspace.write("test_a.py", "def test_x(): pass")
    assert "v: not-run" in workspace.pytest().out


def test_a_value_that_is_not_recorded_fails_when_pytests_root_is_further_down(workspace):
    workspace.store(f"tests/{TEST}", v="a")
    workspace.write("tests/pytest.ini", "[pytest]")
    workspace.write("tests/test_a.py", "def test_x(): pass")
    assert "v: not-run" in workspace.pytest("tests").out


def test_a_mistake_in_the_settings_fails_no_test_of_a_project_without_goldens(workspace):
    workspace.write("pyproject.toml", "[tool.isoarch]\ntarget = []")
    workspace.write("test_a.py", "def test_x(): pass")
    assert workspace.pytest().code == 0


def test_the_plugin_loads_next_to_nothing_for_tests_that_do_not_use_it(workspace):
    workspace.write("pyproject.toml", '[project]\nname = "unrelated"')
    workspace.write(
        "test_a.py",
        """
        import sys

        def test_x():
            ours = {name for name in sys.modules if name.startswith("isoarch")}
            assert ours == {"isoarch", "isoarch.errors", "isoarch.plugin", "isoarch.verdict"}
            assert not {"numpy", "networkx", "rich"} & sys.modules.keys()
        """,
    )
    assert workspace.pytest().code == 0


def test_the_judge_is_not_loaded_for_files_that_have_no_goldens(workspace):
    workspace.store(TEST, v="a")
    workspace.write("test_a.py", "def test_x(): pass")
    workspace.write(
        "test_0.py", "import sys\ndef test_y(): assert 'isoarch.judge' not in sys.modules"
    )
    assert workspace.pytest("test_0.py").code == 0
    assert "v: not-run" in workspace.pytest("test_0.py", "test_a.py").out


def test_a_value_that_is_not_recorded_fails_when_it_has_only_an_override(workspace):
    workspace.store(TEST, v="a")
    (workspace.root / "golden/shared").rename(workspace.root / "golden" / platform.machine())
    workspace.write("test_a.py", "def test_x(): pass")
    assert "v: not-run" in workspace.pytest().out


def test_expect_files_become_goldens_that_unittest_cases_are_held_to(workspace):
    source = """
        import isoarch.unittest

        class TestJit(isoarch.unittest.TestCase):
            def test_product(self):
                self.golden.graph({!r})
                self.golden.text("no newline", name="log")
                self.assertEqual(self.target.device, "cpu")

            def test_skipped(self):
                self.skipTest("not today")
        """
    workspace.write("suite/test_jit.py", source.format(PRODUCT.replace("%a", "%renamed")))
    workspace.write("suite/expect/TestJit.test_product.expect", PRODUCT.replace("\n", "\r\n"))
    workspace.write("suite/expect/TestJit.test_product-log.expect", "no newline")
    workspace.write("suite/expect/TestJit.test_skipped.expect", "kept\n")
    workspace.write("suite/expect/TestGone.test_a.expect", "orphan")
    ran = workspace.isoarch("import-expect", "suite/expect")
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "Wrote 1 graph and 2 texts.")
    assert "TestGone" in ran.out
    assert workspace.isoarch("import-expect", "suite/expect").out.count("exists already") == 3
    unittest = (sys.executable, "-m", "unittest", "discover", "-s", "suite")
    assert workspace.run(*unittest).code == workspace.pytest().code == workspace.matrix().code == 0
    workspace.write("suite/test_jit.py", source.format(REGROUPED))
    assert "reassociated" in workspace.pytest().out
    assert workspace.run("sh", "-c", '"$@" 2>&1', "sh", *unittest).code == 1


def test_importing_says_which_files_will_be_held_to_less_than_before(workspace):
    hiding = PRODUCT.replace("aten::mul(%x, %y)", "prim::Constant[value=<Tensor>]()")
    files = {"plain": PRODUCT, "hiding": hiding, "noted": PRODUCT + "fused: 3 nodes\n", "log": "a"}
    for name, text in files.items():
        workspace.write(f"expect/T.test_{name}.expect", text)
    ran = workspace.isoarch("import-expect", "expect", "--test-file", workspace.write("t.py", ""))
    assert ran.out.splitlines()[:-1] == [
        "graph expect/T.test_hiding.expect",
        "      it hides data, so pass ignore_hidden=True, or accept the live object",
        "text  expect/T.test_log.expect",
        "graph expect/T.test_noted.expect",
        "      line 5 is outside the graph, so is not compared; --as-text keeps it",
        "graph expect/T.test_plain.expect",
    ]


def test_real_expect_files_are_imported_whole(workspace, shared):
    folder = shared / "corpus/torchscript_2018/2018-12"
    ran = workspace.isoarch(
        "import-expect", folder, "--test-file", workspace.write("test_jit.py", "")
    )
    assert ran.code == 0, ran.out
    assert len(workspace.goldens()) == len(list(folder.glob("*.expect"))) > 50


def test_a_fixture_that_is_asked_for_inside_the_test_is_judged(workspace):
    workspace.write("test_a.py", "def test_x(request): request.getfixturevalue('golden').text('a')")
    assert "text: new" in workspace.pytest().out


def test_unittest_judges_beside_any_other_base_class(workspace):
    workspace.write(
        "test_a.py",
        """
        import unittest, isoarch.unittest

        class TestIt(unittest.IsolatedAsyncioTestCase, isoarch.unittest.TestCase):
            async def test_x(self): self.golden.text("a")
        """,
    )
    ran = workspace.run("sh", "-c", '"$0" -m unittest 2>&1', sys.executable)
    assert (ran.code, "text: new" in ran.out) == (1, True)
