"""What every runner is put through."""

import os

from tests.harness.support import TEST, processes_in, wait_for

DISASTERS = """
    import ctypes, os, subprocess, sys

    def test_segfault(): ctypes.string_at(0)
    def test_second_segfault(): ctypes.string_at(0)
    def test_exit(): os._exit(0)
    def test_hang_in_c():
        child = [sys.executable, "-c", "import time; time.sleep(600)"]
        subprocess.Popen(child, start_new_session=True)
        ctypes.PyDLL(None).sleep(600)
    def test_x(golden): golden.text("a", name="v")
    """
DISASTER_OUTCOMES = {
    "test_segfault": "crashed",
    "test_second_segfault": "crashed",
    "test_exit": "crashed",
    "test_hang_in_c": "timeout",
    "test_x v": "passed",
}
STUCK = """
    import subprocess, sys, time

    def test_x(golden):
        golden.text("b", name="v")
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open("started", "w").close()
        time.sleep(600)
    """


def assert_disasters_are_survived(workspace, target, *arguments, timeout="4"):
    workspace.store(TEST, v="a")
    workspace.write("test_a.py", DISASTERS)
    ran = workspace.matrix("--arch", target, "--timeout", timeout, *arguments)
    assert ran.outcomes == {f"{test} {target}": o for test, o in DISASTER_OUTCOMES.items()}, ran.out
    assert ran.code == 1
    assert "Segmentation fault" in ran.result("test_second_segfault")["message"]
    assert "in test_hang_in_c" in ran.result("test_hang_in_c")["message"]
    wait_for(lambda: not processes_in(workspace.root))


ON_POWER = """
    import multiprocessing, platform, subprocess, sys
    import networkx, numpy, pytest

    ASK = ["-c", "import platform; print(platform.machine())"]

    def test_x(golden, target):
        assert (target.machine, target.emulated) == ("ppc64le", True)
        assert "powerpc64le" in numpy.core._multiarray_umath.__file__
        golden.text("a", name="v")

    def test_children_stay_on_the_target():
        for python in (sys.executable, "python3"):
            assert subprocess.check_output([python, *ASK]) == b"ppc64le\\n"
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(platform.machine) == "ppc64le"

    def test_programs_are_built_for_the_target(target):
        assert target.run([target.compile(["sign.cpp"])]).stdout == "255"
        with pytest.raises(RuntimeError, match="not a ppc64le program"):
            target.run(["/bin/uname"])
        assert subprocess.check_output([target.compile(["sign.cpp"])]) == b"255"
    """
SIGN = "#include <iostream>\nint main() { char c = -1; std::cout << int(c); }"


def assert_runs_on_power(workspace, target, *arguments):
    workspace.store(TEST, v="a")
    workspace.write("sign.cpp", SIGN)
    workspace.write("test_a.py", ON_POWER)
    ran = workspace.matrix("--arch", target, *arguments)
    assert (ran.code, list(ran.outcomes.values())) == (0, ["passed"] * 3), ran.out
    assert "qemu" in ran.report["targets"][0]["environment"]["emulator"]
    return ran


def assert_every_factor_is_varied(workspace, target):
    workspace.write("test_a.py", "def test_x(golden): golden.text('a')")
    ran = workspace.matrix(f"--arch={target}", "--runs=2", command="shake")
    assert ran.out.endswith("OK: 1 passed; 0 unexamined\n"), ran.out


def assert_causes_are_isolated(workspace, target):
    workspace.write(
        "test_a.py",
        """
        import ctypes, os
        def test_path(golden): golden.text(os.getcwd())
        def test_unset(golden):
            malloc = ctypes.CDLL(None).malloc
            malloc.restype = ctypes.c_void_p
            golden.text(ctypes.string_at(malloc(1 << 20), 8).hex())
        """,
    )
    ran = workspace.matrix(f"--arch={target}", command="shake")
    causes = [[(c["factor"], c["confidence"]) for c in r["causes"]] for r in ran.report["results"]]
    assert causes == [[("path", "confirmed")], [("uninitialised", "confirmed")]], ran.out
    ran = workspace.matrix(f"--arch={target}", "--accept", "-k", "unset")
    assert list(ran.outcomes.values()) == ["unstable"], ran.out
    ran = workspace.matrix(f"--arch={target}", "--run=python3 -c pass", "--runs=2", command="shake")
    assert ran.out.endswith("OK: 3 passed; 0 unexamined\n"), ran.out


def assert_each_revision_has_its_own_sources(workspace, target):
    module = workspace.write("src/sums.py", "N = 1.0\n")
    workspace.write("test_a.py", "import sums\ndef test_x(): assert sums.N")
    workspace.commit()
    workspace.write("src/sums.py", "# Two.\nN = 2.0\n")
    paths = os.pathsep.join(filter(None, [str(module.parent), workspace.env.get("PYTHONPATH")]))
    for work in (["--asserts"], ["--run", "python3 -c 'import sums; print(sums.N)'"]):
        options = ("--arch", target, "--against=HEAD", "--no-repeat", "--explain", "--budget=300")
        ran = workspace.matrix(*work, *options, PYTHONPATH=paths)
        (cause,) = (cause for result in ran.report["results"] for cause in result["causes"])
        assert [(at["file"], at["line"]) for at in cause["locations"]] == [("src/sums.py", 2)]
