"""Targets against each other: `--no-goldens`, `--asserts`, and values that are new."""

import pytest

SUITE = """
    import os, random

    def test_same(golden): golden.array([1.0, 2.0])
    def test_differs(golden): golden.array(2.0 + (os.environ["WHO"] == "two"))
    def test_random(golden): golden.array(random.random())
    """


@pytest.fixture
def pair(workspace):
    workspace.set_targets("one", "two")
    return workspace


def test_the_reference_stands_in_for_the_goldens_and_is_blamed_for_its_own_changes(pair):
    pair.write("test_a.py", SUITE)
    pair.store("test_a.py::test_same", array="an old golden, which is not read")
    before = pair.goldens()
    ran = pair.matrix("--no-goldens", "--arch", "two", "--arch", "one", "--html", "page.html")
    on_two = {
        name.split()[0]: outcome for name, outcome in ran.outcomes.items() if name.endswith("two")
    }
    assert on_two == {"test_same": "passed", "test_differs": "failed", "test_random": "unstable"}
    assert (ran.code, ran.report["reference"], pair.goldens()) == (1, "one", before)
    assert "expected 2.0, found 3.0" in ran.result("test_differs", "two")["message"]
    assert "test_differs --no-goldens --arch=one --arch=two" in ran.out
    assert "<div>with WHO=two</div>" in (pair.root / "page.html").read_text()
    assert pair.matrix("--no-goldens", "-k", "same").code == 0


def test_nothing_passes_that_was_compared_with_nothing(pair):
    pair.write("test_a.py", SUITE)
    alone = pair.isoarch("run-matrix", "--no-goldens", "--arch", "one")
    assert (alone.code, "isoarch shake" in alone.err) == (2, True)
    assert pair.isoarch("run-matrix", "--no-goldens", "--accept").code == 2
    pair.profile("away", 'arch = "s390x"\ndevice = "cuda"\nrunner = "qemu"\noptional = true')
    pair.set_targets("one", "away")
    ran = pair.matrix("--no-goldens", "-k", "same")
    assert (ran.code, ran.outcomes) == (3, {"test_same array one": "skipped"})


def test_a_value_or_a_module_that_one_target_lacks_is_no_pass(pair):
    pair.write(
        "test_a.py",
        """
        import os, pytest

        def test_own(golden): golden.text("a", name=os.environ["WHO"])
        def test_import(golden):
            pytest.importorskip("os" if os.environ["WHO"] == "one" else "absent")
            golden.text("a")
        """,
    )
    failing = {k: v for k, v in pair.matrix("--no-goldens").outcomes.items() if v != "skipped"}
    assert failing == {
        "test_own two two": "failed",
        "test_own one two": "not-run",
        "test_import two": "not-run",
    }


def test_a_new_value_shows_whether_the_targets_agree(pair):
    pair.write("test_a.py", SUITE)
    ran = pair.matrix("--no-repeat", "-k", "not random")
    verdicts = [(r["outcome"], r["verdict"]) for r in ran.report["results"] if r["target"] == "two"]
    assert (ran.code, verdicts) == (1, [("new", "identical"), ("new", "different")])
    assert "expected 2.0, found 3.0" in ran.out
    assert ran.out.endswith("FAILED: 4 new; two and one differ; 0 unexamined\n")
    assert "the targets agree" in pair.matrix("--no-repeat", "-k", "same").out


def test_targets_recorded_apart_are_judged_against_each_other(pair):
    pair.write("test_a.py", SUITE)
    for target in ("one", "two"):
        ran = pair.isoarch("run-matrix", "--no-goldens", "--arch", target, "--record", "made")
        assert (ran.code, "passed" in ran.out) == (0, False)
    outcomes = pair.matrix("made", "--no-goldens", command="judge").outcomes
    assert [o for name, o in outcomes.items() if name.endswith("two")] == [
        "passed",
        "failed",
        "unstable",
    ]


ASSERTIONS = """\
import os, random, unittest
import numpy as np, pytest
from numpy.testing import assert_allclose
from helpers import check

X = 1 + (os.environ["WHO"] == "two") * 2.0**-40
DATA = np.random.rand(3)

def test_numpy(): assert_allclose(actual=np.full(3, X), desired=1.0)
def test_allclose(): assert np.allclose(X, 1)
def test_approx(): assert {"a": X} == pytest.approx({"a": 1})
def test_helper(): check([X])
class TestCase(unittest.TestCase):
    def test_almost(self): self.assertAlmostEqual(X, 1)
def test_loop():
    for n in range(50): assert_allclose(np.full(n, X ** 1000 if n == 20 else 1.0), 1)

@pytest.fixture(scope="module")
def wide(): return np.random.rand(3)
def test_seeded(wide): assert_allclose([*wide, *DATA, random.random(), np.random.rand()], 1, 1)
def test_still_raises():
    with pytest.raises(AssertionError): assert_allclose(1.0, 2.0)
def test_no_numbers(): assert "a".islower()
def test_exact(): assert __import__("fractions").Fraction(X) == pytest.approx(1)
def test_math(): assert __import__("math").isclose(X, 1)
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_assertions_are_compared_by_line_with_no_test_edited(pair, workers):
    pair.write("conftest.py", "import helpers")
    pair.write(
        "helpers.py",
        "from numpy.testing import assert_almost_equal as near\ndef check(x): near(x, [1])",
    )
    pair.write("test_a.py", ASSERTIONS)
    ran = pair.matrix("--asserts", "-n", workers, *(["--no-repeat"] if workers == "2" else []))
    found = {r["name"]: r["outcome"] for r in ran.report["results"] if r["target"] == "two"}
    differing = ["helpers.py:2", *(f"test_a.py:{line}" for line in (9, 10, 11, 14, 16, 24, 25))]
    agreeing = [None, "test_a.py:20", "test_a.py:22"]
    assert found == dict.fromkeys(differing, "failed") | dict.fromkeys(agreeing, "passed"), ran.out
    assert ran.out.index("test_a.py:16 in") < ran.out.index("test_a.py:9 ")
    assert "1 test gave no value to compare" in ran.out
    assert "the first to differ is call 21, float64 [20]" in ran.out


def test_torchs_assertions_are_recorded_and_its_compilers_see_its_own_functions(pair):
    pytest.importorskip("torch")
    pair.write(
        "test_a.py",
        """
        import os, torch

        X = torch.tensor(1 + (os.environ["WHO"] == "two") * 2.0**-22)
        def close(a, b): return torch.allclose(a, b)
        def test_close(): torch.testing.assert_close(X, torch.ones(()))
        def test_allclose(): assert torch.allclose(X, torch.ones(()))
        def test_seeded(): assert (x := torch.rand(4)).allclose(x)
        def test_script(): assert torch.jit.script(close)(*torch.ones(2, 1))
        """,
    )
    outcomes = pair.matrix("--asserts", "--no-repeat").outcomes
    assert [o for name, o in outcomes.items() if name.endswith("two")] == [
        "failed",
        "failed",
        "passed",
        "passed",
    ]


def test_shake_finds_the_cause_behind_an_assertion(workspace):
    workspace.write(
        "test_a.py",
        """
        import pytest
        PARTS = {f"part {n}": 0.1 * 7**n for n in range(12)}
        def test_sum(): assert sum(PARTS[k] for k in set(PARTS)) != pytest.approx(0)
        """,
    )
    (result,) = workspace.matrix("--asserts", command="shake").report["results"]
    (cause,) = result["causes"]
    assert (result["name"], cause["factor"], "--asserts" in cause["replay"]) == (
        "test_a.py:3",
        "hash-seed",
        True,
    )


def test_a_run_that_judges_nothing_says_what_to_try(pair):
    pair.write("test_a.py", "def test_x(): assert 1")
    ran = pair.matrix()
    assert (ran.code, "add --asserts" in ran.out, "--run" in ran.out) == (3, True, True)


def test_the_headline_of_a_failed_import_is_its_real_cause(workspace):
    workspace.write(
        "mine.py",
        """
        try: raise ImportError("libfoo.so.1: cannot open shared object file")
        except ImportError as error: raise ImportError("\\n\\nREAD THIS\\nReinstall.") from error
        """,
    )
    workspace.write("test_a.py", "import mine")
    assert "error: ImportError: libfoo.so.1: cannot open" in workspace.matrix().out
    workspace.write("conftest.py", "import mine")
    assert "libfoo.so.1" in workspace.matrix().report["targets"][0]["reason"].splitlines()[0]


def test_a_call_of_another_dtype_does_not_hide_the_numbers_of_the_others(pair):
    pair.write(
        "test_a.py",
        """
        import os, numpy as np
        TWO = os.environ["WHO"] == "two"
        def test_x():
            for x in (np.float32(1) if TWO else 1.0, 1 + TWO * 2.0**-52): assert np.allclose(x, 1)
        """,
    )
    message = pair.matrix("--asserts", "--no-repeat").result("test_x", "two")["message"]
    assert "by at most 1 ULP" in message
    assert "also, the dtype differs in 1 call, from call 1" in message


def test_a_long_report_leads_with_the_targets_differences_and_gives_each_its_size(pair):
    lines = ["import os, numpy as np", "SHIFT = 2.0**-52 * (os.environ['WHO'] == 'two')"]
    for n in range(1, 6):
        lines += [f"def test_luck_{n}(): np.isclose(np.random.default_rng().random(), 1)"]
        lines += [f"def test_shift_{n}(): np.isclose([1.0, {n} * SHIFT], [1, 0])"]
    pair.write("test_a.py", "\n".join(lines))
    out = pair.matrix("--asserts").out
    in_full = [line.split()[2][:-2] for line in out.splitlines() if line.startswith("test_a.py:")]
    assert in_full == ["test_shift"] * 3 + ["test_luck"]
    assert "on two: different: 1 of 2 elements differ in actual, by 2 epsilon of the largest" in out
