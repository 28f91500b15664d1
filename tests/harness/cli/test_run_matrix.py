"""The real command, on targets that are all this machine."""

import json
import platform

import pytest

from isoarch.matrix.workflow import Matrix
from isoarch.project import find_project
from isoarch.targets.profile import load_profile
from isoarch.work import Request
from tests.harness.support import PRODUCT, REGROUPED, TEST

ONE_VALUE = "def test_x(golden):\n    golden.text('a', name='v')\n"


def test_a_difference_is_refused_then_accepted_with_a_reason(workspace):
    workspace.set_targets("one", "two", "cuda")
    workspace.env["CUDA_VISIBLE_DEVICES"] = ""
    workspace.write(
        "test_a.py",
        f"""
        import os

        def test_x(golden, target):
            assert target.name == os.environ["WHO"] and not target.emulated
            golden.graph({PRODUCT!r} if target.name == "one" else {REGROUPED!r})
        """,
    )
    ran = workspace.matrix("--accept")
    assert (ran.code, ran.outcomes) == (
        1,
        {"test_x graph one": "accepted", "test_x graph two": "failed"},
    )
    assert "reassociated: rounding changes" in ran.out
    assert "+ x * (y * z)" in ran.out
    assert "model.py:7" in ran.out
    assert workspace.matrix("--arch", "two", "--accept", "--reason", "regrouped").code == 0
    ran = workspace.isoarch("run-matrix", "--json", "-")
    report = json.loads(ran.out)
    assert ran.code == 0
    assert [(t["name"], t["status"], t["machine"]) for t in report["targets"]] == [
        ("one", "ran", platform.machine()),
        ("two", "ran", platform.machine()),
        ("cuda", "unavailable", None),
    ]
    assert report["results"][1] | {"message": "", "warnings": []} == {
        "test": TEST,
        "name": "graph",
        "target": "two",
        "kind": "graph",
        "outcome": "passed",
        "verdict": "identical",
        "golden": "golden/two/test_a/test_x.graph.golden",
        "causes": [],
        "cure": None,
        "message": "",
        "warnings": [],
    }
    assert "cuda did not run" in ran.err
    assert workspace.matrix("--arch", "one", "--arch", "cuda").code == 3


def test_every_collected_test_has_a_result(workspace):
    workspace.store(TEST, v="a")
    workspace.write("test_broken.py", "import no_such_module")
    workspace.write("test_elsewhere.py", "import pytest\npytest.importorskip('no_such_module')")
    workspace.write(
        "test_a.py",
        """
        import os, pytest

        @pytest.fixture
        def late(golden):
            yield
            golden.text("too late")

        def test_x(golden):
            golden.text("a", name="v")
            assert os.environ["PYTHONHASHSEED"] == "0" and os.environ["OMP_NUM_THREADS"] == "1"
        def test_fails(): assert 1 == 2
        def test_setup(missing_fixture): pass
        def test_teardown(late): pass
        def test_skips(): pytest.skip("not today")
        @pytest.mark.xfail
        def test_known(): assert False
        def test_same_name(golden):
            golden.text("a", name="v")
            golden.text("a", name="v")
        def test_quits(): pytest.exit("enough")
        def test_after(): print("noise on standard output"); os.write(1, b"more\\n")
        """,
    )
    ran = workspace.matrix("--", "-s", PYTHONHASHSEED="5", OMP_NUM_THREADS="9")
    assert ran.code == 1
    assert ran.outcomes == {
        "test_broken.py one": "error",
        "test_elsewhere.py one": "skipped",
        "test_x v one": "passed",
        "test_fails one": "failed",
        "test_setup one": "error",
        "test_teardown one": "error",
        "test_skips one": "skipped",
        "test_known one": "skipped",
        "test_same_name one": "failed",
        "test_same_name v one": "new",
        "test_quits one": "error",
        "test_after one": "passed",
    }


def test_values_that_change_between_runs_are_never_accepted(workspace):
    workspace.write(
        "test_a.py",
        """
        import random

        def test_random(golden): golden.array(random.random())
        def test_strings(golden): golden.text(" ".join({"a", "b", "c", "d"}))
        def test_steady(golden):
            with open("runs", "a") as file:
                file.write("x")
            golden.text("a")
        """,
    )
    ran = workspace.matrix("--accept")
    assert list(ran.outcomes.values()) == ["unstable", "unstable", "accepted"]
    assert (ran.code, len(workspace.goldens())) == (1, 1)
    assert (workspace.root / "runs").read_text() == "x" * 8


def test_workers_write_the_same_goldens_and_find_the_same_unused_ones(workspace):
    source = """
        import pytest

        @pytest.mark.parametrize("n", range({}))
        def test_x(golden, n):
            golden.array([n, -(2**40)], name="v")
        """
    workspace.write("test_a.py", source.format(200))
    assert workspace.matrix("--accept").code == 0
    serial = workspace.goldens()
    for path in workspace.root.rglob("*.golden"):
        path.unlink()
    assert workspace.matrix("--accept", "-n", "2").code == 0
    assert workspace.goldens() == serial
    workspace.write("test_a.py", source.format(199))
    ran = workspace.matrix("-n", "2")
    assert (ran.code, ran.report["unused"]) == (0, ["golden/shared/test_a/test_x-199.v.golden"])
    assert "199 tests" in ran.out
    for narrowed in (["-k", "19"], ["test_a.py::test_x[3]"], ["--", "-m", "not slow"]):
        assert "Nothing was pruned" in workspace.matrix("--accept", "--prune", *narrowed).out
    assert workspace.goldens() == serial
    assert workspace.matrix("--accept", "--prune").code == 0
    assert len(workspace.goldens()) == 199


def test_stopping_at_the_first_failure_deletes_nothing(workspace):
    workspace.store(TEST, v="a")
    workspace.write("test_a.py", "def test_first(): assert False\n" + ONE_VALUE)
    ran = workspace.matrix("--accept", "--prune", "--", "-x")
    assert ran.outcomes == {"test_first one": "failed", "test_x one": "not-run"}
    assert len(workspace.goldens()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arch", "ppc64"], 'unknown target "ppc64". Did you mean "ppc64le"?'),
        (["--arch", "bad"], 'arch_profiles/bad.toml:1: unknown key "pakages"'),
        (["-k", "nothing"], "no tests found in"),
        (["-k", "and and"], "-k"),
        (["missing.py"], "missing.py: no such file"),
        (["test_a.py::test_missing"], "not found"),
        (["--prune"], "--prune goes with --accept"),
        (["--", "--no-such-flag"], "unrecognized arguments: --no-such-flag"),
    ],
)
def test_bad_usage_is_one_message(workspace, arguments, message):
    workspace.write("test_a.py", ONE_VALUE)
    workspace.profile("bad", "pakages = []")
    ran = workspace.isoarch("run-matrix", *arguments)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err


def test_a_missing_compiler_fails_the_target_once(workspace):
    workspace.write("a.c", "int main() {}")
    workspace.write(
        "test_a.py", "".join(f"def test_{n}(target): target.compile(['a.c'])\n" for n in "ab")
    )
    ran = workspace.matrix("--accept", CC="no-such-cc")
    assert (ran.code, ran.out.count("no-such-cc"), workspace.goldens()) == (3, 1, {})


def test_a_target_that_reports_another_machine_is_an_error(workspace):
    workspace.profile("liar", 'arch = "s390x"\nrunner = "native"')
    workspace.write("test_a.py", ONE_VALUE)
    ran = workspace.matrix("--arch", "liar", "--accept")
    (target,) = ran.report["targets"]
    assert (ran.code, target["status"], target["machine"]) == (3, "failed", platform.machine())
    assert (ran.report["results"], workspace.goldens()) == ([], {})


def test_compile_takes_sources_beside_the_test_and_adds_the_profiles_flags(workspace):
    workspace.profile("one", 'cflags = ["-DWORD=7"]')
    workspace.write("sub/a.c", "int seven(void) { int new = WORD; return new; }")
    workspace.write(
        "sub/b.cpp",
        """
        extern "C" int seven();
        int main(int n, char**) { if (n > 1) __builtin_trap(); return seven(); }
        """,
    )
    workspace.write(
        "sub/test_a.py",
        """
        import ctypes, pytest

        @pytest.fixture(scope="module")
        def program(target):
            return target.compile(["b.cpp", "a.c"])

        def test_x(golden, target, program):
            assert target.run([program]).returncode == 7
            with pytest.raises(RuntimeError, match="died"):
                target.run([program, "trap"])
            golden.array(ctypes.CDLL(str(target.compile("a.c", shared=True))).seven())
        """,
    )
    assert workspace.matrix("--no-repeat").outcomes == {"test_x array one": "new"}


def test_on_a_gpu_only_tests_that_use_the_device_count(workspace):
    driver = workspace.write(
        "driver.c",
        """
        int cuInit(int flags) { return 0; }
        int cuDeviceGet(int *device, int index) { return 0; }
        int cuDeviceGetName(char *name, int size, int device) { name[0] = 'G'; return 0; }
        """,
    )
    assert workspace.run("cc", "-shared", "-fPIC", driver, "-o", "libcuda.so.1").code == 0
    workspace.write(
        "test_a.py",
        """
        import numpy, pytest

        class DeviceArray:
            __cuda_array_interface__ = {}
            def get(self): return numpy.zeros(2)

        @pytest.fixture(scope="module")
        def device(target): return target.device

        def test_asks(golden, target): golden.text(target.device)
        def test_host_only(golden, target): golden.text(target.name)
        def test_device_array(golden): golden.array(DeviceArray())
        def test_fixture(golden, device): golden.text(device)
        def test_cached_fixture(golden, device): golden.text(device)
        """,
    )
    ran = workspace.matrix("--arch", "cuda", "--no-repeat", LD_LIBRARY_PATH=str(workspace.root))
    assert list(ran.outcomes.values()) == ["new", "skipped", "new", "new", "new"]


def test_tests_that_share_an_id_are_an_error(workspace):
    workspace.write(
        "test_a.py",
        """
        import pytest

        @pytest.mark.parametrize("b", ["y-z", "z"])
        @pytest.mark.parametrize("a", ["x", "x-y"])
        def test_x(a, b): assert (a, b) != ("x", "y-z")
        """,
    )
    assert workspace.matrix().outcomes["test_x[x-y-z] one"] == "error"


def test_tests_that_are_dropped_in_silence_or_skipped_in_part_keep_their_goldens(workspace):
    for name in ("x", "slow", "partly"):
        workspace.store(f"test_a.py::test_{name}", v="a")
    hook = "def pytest_collection_modifyitems(items):\n"
    workspace.write(
        "conftest.py", hook + "    items[:] = [i for i in items if 'slow' not in i.name]"
    )
    partly = "def test_partly(subtests):\n    with subtests.test(): __import__('pytest').skip()\n"
    workspace.write("test_a.py", ONE_VALUE + partly + "def test_slow(): pass")
    ran = workspace.matrix("--accept", "--prune")
    assert (ran.code, ran.report["removed"], len(workspace.goldens())) == (0, [], 3)


def test_a_slow_start_counts_against_the_repeats_that_nobody_asked_for(workspace):
    workspace.write("test_a.py", "import time\ntime.sleep(1)\n" + ONE_VALUE)
    project = find_project(workspace.root)
    matrix = Matrix(project, [load_profile(project, "one")], Request())
    (recording,) = matrix.repeat(matrix.record(), budget=5)
    assert recording.repeats == ()
