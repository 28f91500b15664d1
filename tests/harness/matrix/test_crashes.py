"""A test that crashes or hangs is reported as that, the others run, and nothing is left behind."""

import signal
import sys

import pytest

from tests.harness.support import ISOARCH, TEST, processes_in, wait_for
from tests.harness.support.scenarios import STUCK, assert_disasters_are_survived

with_and_without_workers = pytest.mark.parametrize("workers", ["0", "2"])


@with_and_without_workers
def test_crashes_and_hangs_are_survived(workspace, workers):
    assert_disasters_are_survived(workspace, "one", "-n", workers)


def test_a_test_that_stops_its_own_watchdog_still_times_out(workspace):
    workspace.write(
        "test_a.py", "import os\ndef test_x(): os.kill(os.getpid(), 19)\ndef test_y(): pass"
    )
    ran = workspace.matrix("--timeout", "3")
    assert ran.outcomes == {"test_x one": "timeout", "test_y one": "passed"}


@with_and_without_workers
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_signal_ends_every_process_and_touches_no_golden(workspace, workers, number):
    workspace.store(TEST, v="a")
    before = workspace.goldens()
    workspace.write("test_a.py", STUCK)
    controller = workspace.start("run-matrix", "--accept", "-n", workers)
    wait_for((workspace.root / "started").exists)
    controller.send_signal(number)
    output, _ = controller.communicate(timeout=60)
    wait_for(lambda: not processes_in(workspace.root))
    assert workspace.goldens() == before
    if number != signal.SIGKILL:
        assert (controller.returncode, output) == (
            128 + number,
            "isoarch: interrupted. Every golden is whole.\n",
        )


@pytest.mark.parametrize(
    "death", ["raise RuntimeError('no licence')", "os._exit(os.write(2, b'no licence'))"]
)
def test_a_worker_that_cannot_boot_fails_once_with_its_own_error(workspace, death):
    workspace.write("test_a.py", "def test_x(): pass")
    workspace.write(
        "conftest.py",
        f"""
        import os

        def pytest_configure(config):
            if hasattr(config, "workerinput"):
                with open("boots", "a") as file:
                    file.write("x")
                {death}
        """,
    )
    ran = workspace.matrix("-n", "2")
    assert (ran.code, ran.report["targets"][0]["status"]) == (3, "failed")
    assert "no licence" in ran.report["targets"][0]["reason"]
    assert len((workspace.root / "boots").read_text()) <= 2


def test_a_crash_while_collecting_fails_the_target(workspace):
    workspace.write("test_a.py", "import ctypes\nctypes.string_at(0)")
    ran = workspace.matrix()
    assert ran.code == 3
    assert "Segmentation fault" in ran.report["targets"][0]["reason"]


@with_and_without_workers
def test_a_full_disk_fails_the_target_and_passes_nothing(workspace, workers):
    workspace.write("test_a.py", "def test_x(golden): golden.array(bytes(3_000_000))")
    limit = "import os, resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, (10**6,) * 2); "
    launch = limit + "os.execv(sys.argv[1], sys.argv[1:])"
    ran = workspace.run(
        sys.executable, "-c", launch, ISOARCH, "run-matrix", "--accept", "-n", workers
    )
    assert (ran.code, workspace.goldens()) == (3, {})
    assert "can't store its values: File too large" in ran.out


@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_sessionfinish(): raise RuntimeError('a leak')",
        "def pytest_sessionfinish(session): session.exitstatus = 1",
        "import atexit, ctypes; atexit.register(ctypes.string_at, 0)",
    ],
)
def test_a_session_that_fails_after_its_last_test_is_no_pass(workspace, conftest):
    workspace.store(TEST, v="a")
    workspace.write("test_a.py", "def test_x(golden): golden.text('a', name='v')")
    workspace.write("conftest.py", conftest)
    ran = workspace.matrix()
    assert (ran.code, ran.outcomes) == (3, {"test_x v one": "passed"})
    assert "outside any test" in ran.report["targets"][0]["reason"]
