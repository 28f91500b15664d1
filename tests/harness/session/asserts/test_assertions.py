"""Under `--asserts`, every assertion is compared, counted or listed, and no outcome changes."""

import re

import pytest

from isoarch.matrix.recordings import load_all
from isoarch.project import Project
from isoarch.store.assertions import calls_in
from tests.harness.support import Workspace

HEAD = """\
import concurrent.futures, dataclasses, decimal, multiprocessing, os, subprocess, sys, threading
import unittest
from math import *
from sys import getrefcount as count
import numpy as np, pytest
from numpy.testing import assert_, assert_allclose, assert_equal
import helpers

TWO = os.environ.get("WHO") == "two"
X = 1 + TWO * 2.0**-40
A = np.full(3, X)
CASE = unittest.TestCase()

@dataclasses.dataclass
class Point:
    x: float
    took: float = dataclasses.field(default=0.0, compare=False)

class Vector:
    def __init__(self, x): self._x, self._hash = x, id(self)
    def __eq__(self, other): return abs(self._x - other._x) < 1

class Sealed:
    def __array__(self, *args, **options): raise RuntimeError("no")
    def __eq__(self, other): return True

def run(target, *args, kind=threading.Thread):
    worker = kind(target=target, args=args)
    worker.start()
    worker.join()

def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)

@pytest.fixture
def afterwards():
    yield
    assert X > 0

@pytest.fixture(scope="module")
def wide():
    assert X > 0
    yield
"""
DIFFER = {
    "abs": "assert abs(X - 1) < 1e-6",
    "round": "assert round(X, 3) == 1",
    "all": "assert (A == A).all()",
    "each": "assert all(round(v) == 1 for v in [X])",
    "filter": "assert not [1 for v in A if abs(v - 1) > 1e-6]",
    "filter_in_a_sum": "assert sum(1 for v in A if v > 2) == 0",
    "hashes_as_contents": "v = Vector(1); v._hashes = [X]; assert v == v",
    "formatted": "assert f'{X:.3f}' == '1.000'",
    "walrus": "assert (y := X) and y",
    "truth": "assert_(X < 2)",
    "assert_true": "CASE.assertTrue(X < 2)",
    "renamed_truth": "ok = CASE.assertTrue; ok(X < 2)",
    "lambda": "assert (lambda: X > 0)()",
    "iterators": "CASE.assertCountEqual(iter([X]), iter([X]))",
    "assert_less": "CASE.assertLess(X, 2)",
    "bytes": "assert_equal(A.tobytes(), A.tobytes())",
    "text": "np.testing.assert_string_equal(repr(X), repr(X))",
    "decimal": "d = decimal.Decimal('1.' + '0' * 30 + str(+TWO)); assert d > 0",
    "dataclass": "assert Point(X) == Point(X)",
    "own_class": "assert Vector(X) == Vector(1)",
    "nested": "v = {(1, 'a'): [{X}, None]}; assert v",
    "large": "v = np.full((300, 300), X); assert v.any()",
    "past_the_limit": "[CASE.assertIsNotNone(v) for v in [np.ones(1 << 20)] * 9 + [A]]",
    "huge": "n = 10**5000 + TWO; assert n > 0",
    "predicate": "near = isclose(X, 1); assert near",
    "helper": "helpers.check(X)",
    "raising_helper": "helpers.assert_small(X)",
    "name_like_assert_logs": "helpers.assert_catalogs_equal(X, X)",
    "name_like_assert_is": "helpers.assert_isomorphic(repr(X), repr(X))",
    "own_hash": "assert helpers.hash(repr(X)) > 0",
    "own_hash_handed_over": "CASE.assertGreater(helpers.hash(repr(X)), 0)",
    "thread": "run(helpers.check, X)",
    "pool": "concurrent.futures.ThreadPoolExecutor().submit(assert_allclose, X, 1).result()",
    "fork": "run(helpers.check, X, kind=multiprocessing.get_context('fork').Process)",
    "spawn": "run(helpers.check, X, kind=multiprocessing.get_context('spawn').Process)",
    "child": "python('-c', f'x = {X}; assert x > 0', check=True)",
    "script": "python('script.py', str(X), check=True)",
    "teardown": "request.getfixturevalue('afterwards')",
    "fixture": "request.getfixturevalue('wide')",
    "xfail": "pytest.xfail() if TWO else None",
}
NOT_RUN = {
    "sealed": "assert Sealed() == A[0]",
    "isolated": "python('-I', '-c', 'assert 1 + 1')",
    "skip": "pytest.skip('no') if TWO else helpers.check(1.0)",
}
CLEAN = {
    "no_number": "assert os.environ.get('WHO', 'a') and 'PATH' in os.environ and str(tmp_path)",
    "paths": "x = [tmp_path, f'{object()} {tmp_path}/a']; CASE.assertEqual(x, x)",
    "addresses": "x = object(); assert id(x) == id(x) and hash(x) == hash(x)",
    "hashes": "x = object(); CASE.assertEqual(hash(x), hash(x))",
    "part_of_a_text": "CASE.assertIn('took', f'took {X}')",
    "part_of_an_array": "assert A.shape == (3,) and len(A) == 3",
    "part_of_a_dict": "d = {'loss': 1.0, 'took': X}; assert 'loss' in d and d['loss'] == 1",
    "field_left_out": "p = Point(1.0, X); assert p == Point(1.0)",
    "threads": "[*concurrent.futures.ThreadPoolExecutor(4).map(helpers.check, range(1, 99))]",
    "cycle": "x = [1.0]; x.append(x); assert x",
    "web": "x = [[] for _ in range(40)]; [n.extend(x) for n in x]; assert [1.0, x] != x[:0]",
    "star_import": "assert isclose(1, 1) and 'isclose' in vars(sys.modules['math'])",
    "table": "assert helpers.NAMES[np.allclose] == 'allclose'",
    "iterator": "x = iter([1, 2]); assert x; assert [*x] == [1, 2]",
    "references": "x = [1.0]; n = count(x); assert x; m = count(x); assert n == m",
    "child_error": "assert python('-c', 'assert 0').stderr.count('File ') == 1",
    "skip_everywhere": "pytest.skip('no')",
    "xfail_everywhere": "pytest.xfail()",
}
FAILING = "def test_fails():\n    assert abs(np.float64(3) - 1) < len([X]), 'why'\n"
HELPERS = """
    import numpy as np
    NAMES = {np.allclose: "allclose"}
    def check(x): assert x > 0
    def assert_small(x):
        if x > 2: raise AssertionError
    assert_catalogs_equal = assert_isomorphic = eval("lambda a, b: 'as from a library'")
    def hash(text): return sum(text.encode())
    """


def suite(cases):
    tests = (f"def test_{name}(request, tmp_path): {body}\n" for name, body in cases.items())
    return HEAD + "".join(tests)


@pytest.fixture
def pair(workspace):
    workspace.set_targets("one", "two")
    return workspace


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """Bare pytest, `--asserts` and bare pytest again, each with the caches of the one before."""
    space = Workspace(tmp_path_factory.mktemp("everything"), ("one", "two"))
    space.write("helpers.py", HELPERS)
    space.write("script.py", "import sys\nassert float(sys.argv[1]) > 0")
    space.write("test_a.py", suite(DIFFER | NOT_RUN | CLEAN) + FAILING)
    space.write("test_b.py", "from test_a import X\nassert X > 0\ndef test_import(): pass")
    before = space.pytest("-q", "-rA", "--tb=short")
    ran = space.matrix("--asserts", "--no-repeat")
    return space, before, ran


def outcomes(ran, name):
    results = ran.report["results"]
    return {
        r["outcome"] for r in results if r["test"].endswith(f"_{name}") and r["target"] == "two"
    }


@pytest.mark.parametrize("name", [*DIFFER, "import"])
def test_a_difference_is_found_wherever_it_stands(everything, name):
    assert "failed" in outcomes(everything[2], name)
    assert outcomes(everything[2], name) <= {"failed", "passed"}
    assert everything[2].result(f"test_{name}", "one")["outcome"] == "passed"


@pytest.mark.parametrize("name", NOT_RUN)
def test_what_can_not_be_compared_is_not_run(everything, name):
    assert outcomes(everything[2], name) == {"not-run"}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_test_passes(everything, name):
    assert outcomes(everything[2], name) == {"skipped" if "everywhere" in name else "passed"}


def test_outcomes_and_messages_are_those_of_bare_pytest_whose_caches_stay_its_own(everything):
    space, before, ran = everything
    assert re.findall(r"^FAILED (\S+)", before.out, re.M) == ["test_a.py::test_fails"]
    explanation = re.findall(r"^E .*", before.out, re.M)
    assert len(explanation) > 3
    assert re.findall(r"^E .*", ran.result("test_fails", "one")["message"], re.M) == explanation
    check = "def test_x(): assert '__isoarch__' not in dir(helpers) + dir(test_a)"
    space.write("test_c.py", f"import helpers, test_a\n{check}")
    assert space.pytest("test_c.py").code == 0


def test_the_counts_add_up_to_the_assertions_that_ran(workspace):
    workspace.write(
        "test_a.py",
        """
        import unittest, numpy as np, pytest
        def test_x():
            for n in range(5):
                assert n == pytest.approx(n) and np.allclose(n, n)
                assert str(n)[0].isdigit() or n
                unittest.TestCase().assertEqual([n], [n])
                unittest.TestCase().assertTrue(n < 9)
            assert "a"
            with unittest.TestCase().assertRaises(KeyError): {}[0]
        """,
    )
    workspace.isoarch("run-matrix", "--asserts", "--record", "made", "--no-repeat")
    ((run,),) = (r.runs for r in load_all(Project(workspace.root), [workspace.root / "made"]))
    calls = {value.name: len([*calls_in(value.read())]) for value in run.values}
    assert (calls, run.counted) == ({f"test_a.py:{line}": 5 for line in (4, 6, 7)}, 7)


def test_ignore_leaves_out_a_line_or_a_test_and_must_match_and_leave_something(pair):
    pair.write(
        "sub/test_a.py",
        """
        import os, time, pytest
        def test_time():
            assert time.time() > 0
            assert len("a") == 1
        @pytest.mark.parametrize("n", [1, 2])
        def test_own(n):
            if os.environ["WHO"] == "two": pytest.skip()
            assert n
        """,
    )
    ran = pair.matrix("--asserts", "--ignore=./sub/test_a.py:3", "--ignore=sub/test_a.py::test_own")
    listed = [each["where"] for each in ran.report["targets"][0]["unexamined"]]
    assert (ran.code, listed) == (0, ["sub/test_a.py:3", "sub/test_a.py:8"])
    for pattern, error in (("sub/test_a.py:2", "matches no assertion"), ("sub", "leaves no")):
        ran = pair.isoarch("run-matrix", "--asserts", "--ignore", pattern)
        assert (ran.code, error in ran.err) == (2, True)


def test_without_allows_only_the_skips_that_are_about_its_modules(pair):
    pair.profile("two", 'without = ["zlib"]\n[env]\nWHO = "two"')
    pair.write(
        "test_a.py",
        """
        import os, pytest
        TWO = os.environ["WHO"] == "two"
        zlib = None if TWO else os
        needed = pytest.mark.skipif(zlib is None, reason="it is missing")
        @pytest.fixture(scope="module")
        def wide(): assert len("a")
        @needed
        def test_mark(wide): assert len("a")
        def test_call():
            if not zlib: pytest.skip()
            assert len("a")
        @pytest.mark.skipif(TWO, reason="too slow")
        def test_other(): assert len("a")
        def test_runs(): assert len("a")
        """,
    )
    ran = pair.matrix("--asserts", "--no-repeat")
    found = [outcomes(ran, name) for name in ("mark", "call", "other")]
    assert found == [{"skipped"}, {"skipped"}, {"not-run"}]


def test_cuda_may_skip_a_test_and_a_test_may_be_for_cuda_alone(workspace):
    driver = workspace.write(
        "driver.c",
        """
        int cuInit() { return 0; }
        int cuDeviceGet() { return 0; }
        int cuDeviceGetName(char *name) { name[0] = 'G'; name[1] = 0; return 0; }
        """,
    )
    assert workspace.run("cc", "-shared", "-fPIC", driver, "-o", "libcuda.so.1").code == 0
    workspace.write(
        "test_a.py",
        """
        import pytest
        def test_host(): assert len("a")
        @pytest.mark.parametrize("skipping", ["cpu", "cuda", "neither"])
        def test_device(target, skipping):
            if target.device == skipping: pytest.skip()
            assert len("a")
        """,
    )
    arches = ("--arch", "one", "--arch", "cuda")
    ran = workspace.matrix("--asserts", *arches, LD_LIBRARY_PATH=str(workspace.root))
    assert (ran.code, ran.result("[neither]", "cuda")["outcome"]) == (0, "passed"), ran.out


def test_a_wider_fixtures_assertions_are_compared_whichever_test_comes_first(pair):
    pair.write(
        "conftest.py",
        """
        import os, pytest
        assert len("a")
        def check(x): assert x
        @pytest.fixture(scope="session")
        def wide():
            check(1.0)
            yield
            check(2.0)
        def pytest_collection_modifyitems(items):
            if os.environ["WHO"] == "two": items.reverse()
        """,
    )
    pair.write(
        "test_a.py",
        """
        from conftest import check
        def test_a(wide): check(3.0)
        def test_b(wide): check(4.0)
        """,
    )
    ran = pair.matrix("--asserts")
    assert (ran.code, len(ran.report["results"])) == (0, 10), ran.out


def test_float32_results_among_doubles_are_measured_as_float32(pair):
    pair.write(
        "test_a.py",
        """
        import os, numpy as np
        def test_x():
            third = np.float32(1 / 3)
            single = np.nextafter(third, third + (os.environ["WHO"] == "two"))
            for x in (0.1, float(single)): np.testing.assert_allclose(x, 0.2, 1)
        """,
    )
    message = pair.matrix("--asserts", "--no-repeat").result("test_x", "two")["message"]
    assert "actual (as float32) differs, by at most 1 ULP" in message


@pytest.mark.slow
def test_tables_and_tensors_of_every_kind_are_compared(pair):
    pytest.importorskip("pandas"), pytest.importorskip("torch")
    head = """
        import datetime, os, pandas as pd, torch
        from torch.utils._python_dispatch import TorchDispatchMode
        N = os.environ["WHO"] == "two"
        DATED = pd.Series([1.0 + N], [datetime.date(2020, 1, 1)], name=pd.Timestamp(0))
        LISTS = pd.DataFrame({"a": [[1.0], [2.0, 3.0 + N]]})
        INDEX, T = pd.date_range("2020", periods=2, freq=f"{1 + N}D"), torch.ones(2) + N
        def test_dated(): pd.testing.assert_series_equal(DATED, DATED)
        def test_lists(): pd.testing.assert_frame_equal(LISTS, LISTS)
        def test_index(): pd.testing.assert_index_equal(INDEX, INDEX)
        def test_values(): assert (DATED == DATED).values.all()
        def test_equal(): same = T.equal(T); assert same
        def test_meta(): t = T.to("meta"); assert t is not None

        class Refusing(TorchDispatchMode):
            def __torch_dispatch__(self, *args, **options): raise SystemExit
        def test_mode():
            t = torch.ones(2, requires_grad=True)
            with Refusing(): assert t is not None
        def test_compiled():
            import model
            assert torch.compile(model.double, backend="eager", fullgraph=True)(torch.ones(2)).sum()
        """
    pair.write("test_a.py", head)
    pair.write("model.py", "def double(x):\n    assert x.ndim == 1\n    return x * 2")
    ran = pair.matrix("--asserts", "--no-repeat")
    expected = dict.fromkeys(("dated", "lists", "index", "values", "equal"), "failed")
    expected |= {"meta": "not-run", "mode": "passed", "compiled": "passed"}
    assert {name: "".join(outcomes(ran, name)) for name in expected} == expected, ran.out
