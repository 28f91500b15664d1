"""`margin` in the reports, and what `--margin` lets pass."""

import re

import pytest

from tests.harness.support import Workspace

HEAD = """\
import functools, math, os, threading, unittest
import numpy as np, pytest
from numpy.testing import assert_allclose, assert_array_less, assert_equal

TWO = os.environ.get("WHO") == "two"
X = 1 + TWO * 1e-7
A = np.array([1000.0, X])
TOL, CASE = 1e-6, unittest.TestCase()
assert_near = functools.partial(assert_allclose, rtol=1e-6)
def thread(target): (t := threading.Thread(target=target)).start(); t.join()
"""
CLOSE = {
    "allclose": "assert_allclose(A, [1000, 1], 1e-6)",
    "keywords": "assert_allclose(desired=1, actual=X, rtol=0, atol=1e-6)",
    "partial": "assert_near(X, 1)",
    "delta": "CASE.assertAlmostEqual(X, 1, delta=1e-6)",
    "approx": "assert X == pytest.approx(1)",
    "approx_named": "e = [pytest.approx(1), 'a']; assert e == [X, 'a']",
    "approx_outside": "\n    ok = X == pytest.approx(1)\n    assert ok",
    "approx_handed": "CASE.assertEqual(X, pytest.approx(1))",
    "isclose": "assert math.isclose(X, 1, abs_tol=1e-6)",
    "isclose_outside": "ok = math.isclose(X, 1, abs_tol=1e-6); assert ok",
    "starred": "assert np.allclose(*[A, [1000, 1]], **dict(rtol=0, atol=1e-6))",
    "isclose_all": "assert A.shape == (2,) and np.isclose(A, [1000, 1], 0, 1e-6).all()",
    "abs": "assert abs(X - 1) < 1e-6",
    "abs_named": "assert X is not None and TOL >= abs(1 - X)",
    "walrus": "assert (e := abs(X - 1)) < TOL",
    "assigned": "e = abs(X - 1); assert e < 10 * 1e-7",
    "max": "assert np.abs(A - [1000, 1]).max() < 1e-6",
    "norm": "assert np.linalg.norm(A - [1000, 1]) < 1e-6",
    "all": "assert np.all(np.abs(A - [1000, 1]) <= 1e-6)",
    "each": "assert all(abs(a - b) <= 1e-6 * abs(b) for a, b in zip(A * X, [1000, X]))",
    "relative": "x = X * 1e9; assert abs(x - 1e9) / 1e9 < 1e-6",
    "ratio": "x = X * 1e9; assert abs(x / 1e9 - 1) < 1e-6",
    "band": "assert -1e-6 < X - 1 < 1e-6",
    "around": "assert 1 - TOL <= X <= 1 + TOL",
    "rounded": "x = X * 5; assert round(x - 5, 5) == 0",
    "true": "CASE.assertTrue(abs(X - 1) < TOL)",
    "less": "CASE.assertLess(abs(X - 1), 1e-6)",
    "array_less": "assert_array_less(abs(A - [1000, 1]), TOL)",
    "loop": "[assert_allclose(x, 1, t) for x, t in [(1.0, 1e-15), (X, 1e-6), (1.0, 0)]]",
    "thread": "thread(lambda: assert_allclose(X, 1, 1e-6))",
}
NEVER = {
    "exact": "assert_equal(X, X)",
    "no_tolerance": "assert_allclose(X, X, 0)",
    "range": "assert X < 2",
    "negated": "assert not np.allclose(X, 5)",
    "integer": "assert_allclose(10**9 + TWO, 10**9)",
    "plain_integer": "n = 100 + TWO; assert abs(n - 100) < 50",
    "shape": "assert_allclose(np.ones(2 + TWO), 1)",
    "dtype": "assert_allclose(np.ones(2, 'f' if TWO else 'd'), 1)",
    "nan": "x = math.nan if TWO else 1.0; assert_allclose(x, x)",
    "both_moved": "x = 1.0 + TWO; assert_allclose(x, x)",
    "both_moved_plain": "x = 1e6 + TWO / 100; y = x; assert abs(x - y) < 1e-6",
    "both_moved_small": "x = (1 + TWO) * 1e-20; y = x; assert abs(x - y) / y < 1e-6",
    "input_moved": "x = (-1.0) ** TWO; assert abs(math.cos(x) - math.cos(1)) < 1e-6",
    "exact_beside": "y = X; assert X == y and abs(X - 1) < 1e-6",
    "exact_within": "assert [X, X] == [pytest.approx(1), X]",
    "exact_call": "[assert_allclose(X, X, t) for t in (1e-3, 0)]",
    "reference_near": "assert abs((1.6 if not TWO else 1.4) - 1) < 1",
    "near": "assert_allclose(X, 1 - 8.9e-7, 1e-6)",
}
OTHERS = {
    "near_alike": "assert 1.0 == pytest.approx(1.7, abs=1)",
    "expected_to_fail": "pytest.raises(AssertionError, assert_allclose, 1.0, 1.1, 0.05)",
    "fails": "assert np.allclose(A * 2, b=A) or abs(X - 2) < TOL * X or X == pytest.approx(3)",
}


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("margins"), ("one", "two"))
    tests = (f"def test_{name}(): {body}\n" for name, body in (CLOSE | NEVER | OTHERS).items())
    space.write("test_a.py", HEAD + "".join(tests))
    return space


@pytest.fixture(scope="module")
def lenient(space):
    return space.matrix("--asserts", "--no-repeat", "--margin=0.5", "--record=made")


@pytest.fixture(scope="module")
def strict(space, lenient):
    return space.matrix("made", "--no-goldens", "--markdown=summary.md", command="judge")


@pytest.mark.parametrize("name", CLOSE)
def test_a_tenth_of_the_tolerance_is_close_only_with_the_option(lenient, strict, name):
    found, without = (ran.result(f"test_{name}", "two") for ran in (lenient, strict))
    assert (found["outcome"], found["verdict"], without["outcome"]) == ("passed", "close", "failed")
    assert found["margin"] == without["margin"] == pytest.approx(0.1, rel=1e-3)
    assert lenient.result(f"test_{name}", "one")["margin"] == 0


@pytest.mark.parametrize("name", NEVER)
def test_what_no_tolerance_covers_is_never_close(lenient, name):
    assert lenient.result(f"test_{name}", "two")["outcome"] == "failed"


@pytest.mark.parametrize("name", ["exact", "no_tolerance", "range", "negated"])
def test_an_assertion_with_no_tolerance_has_no_margin(lenient, name):
    assert "margin" not in lenient.result(f"test_{name}", "two")


def test_a_line_near_its_tolerance_gets_a_proposal_even_if_it_passes(lenient):
    near, alike = lenient.result("test_near", "one"), lenient.result("test_near_alike", "two")
    assert (near["proposed_tolerance"], alike["outcome"]) == ("rtol=5e-06", "passed")
    assert (
        f"{near['name']} uses 99% on two; try rtol=5e-06\n  {alike['name']} uses 70%" in lenient.out
    )
    assert "proposed_tolerance" not in lenient.result("test_expected_to_fail", "two")


def test_the_largest_share_comes_first(space, strict):
    order = re.findall(r"^### .*test(\w+)", (space.root / "summary.md").read_text(), re.M)
    assert order.index("_integer") < order.index("_near") < order.index("_allclose")


def test_a_failure_reads_as_it_does_in_bare_pytest(space, lenient):
    bare, ours = (
        space.pytest("-k", "test_fails").out,
        lenient.result("test_fails", "one")["message"],
    )
    bare, ours = (re.findall(r"^E .*", re.sub(r"0x\w+", "", text), re.M) for text in (bare, ours))
    assert len(bare) > 2
    assert ours == bare


@pytest.mark.parametrize("words", [["--margin=.5"], ["--asserts", "--margin=50"], ["--rtol=1e-9"]])
def test_an_option_that_would_do_nothing_is_refused(space, words):
    assert space.isoarch("run-matrix", *words).code == 2
