"""`--run`, `--output` and `--build`."""

import shlex
import shutil
import sys

import pytest

from isoarch.record.values import Check
from isoarch.store.outputs import compare_pass_dumps
from tests.harness.support import PRODUCT, REGROUPED, needs_x86_64, processes_in, wait_for

PYTHON = shlex.quote(sys.executable)
SIGN = '#include <stdio.h>\nint main() { volatile char c = -1; printf("%d\\n", c); }\n'


@pytest.fixture
def pair(workspace):
    workspace.set_targets("one", "two")
    return workspace


def on_two(ran):
    return {
        r["name"]: (r["kind"], r["verdict"]) for r in ran.report["results"] if r["target"] == "two"
    }


def test_each_output_is_compared_as_what_it_is_and_the_users_files_stay(pair):
    pair.write("one.ts", PRODUCT)
    pair.write("two.ts", REGROUPED)
    pair.write("out/stale.txt", "from another day")
    pair.write(
        "tool.py",
        """
        import os, shutil, numpy
        who = os.environ["WHO"]
        print("in", os.getcwd())
        shutil.copy(f"{who}.ts", "out/graph")
        open("out/log", "w").write(open("one.ts").read() + f"took {who} seconds\\n")
        numpy.save("out/a.npy", [1.0, float(who == "two")])
        numpy.savez("out/b.npz", x=[1.0])
        with open("out/c.npy", "wb") as file: numpy.save(file, 0); numpy.save(file, who == "two")
        open("out/raw", "wb").write(b"\\0" + who.encode())
        os.remove("one.ts")
        """,
    )
    ran = pair.matrix(
        "--run", f"{PYTHON} {pair.root}/tool.py", "--output", "out", "--html", "p.html"
    )
    assert on_two(ran) == {
        "standard output": ("text", "identical"),
        "standard error": ("text", "identical"),
        "exit status": ("text", "identical"),
        "out/": ("text", "identical"),
        "out/a.npy": ("array", "different"),
        "out/b.npz": ("array", "identical"),
        "out/c.npy": ("array", "different"),
        "out/graph": ("graph", "reassociated"),
        "out/log": ("graph", "different"),
        "out/raw": ("bytes", "different"),
    }
    assert ran.code == 1
    assert [path.name for path in (pair.root / "out").iterdir()] == ["stale.txt"]
    assert (pair.root / "one.ts").exists()


def test_no_shell_reads_the_words(pair):
    ran = pair.matrix("--run", f"echo $WHO; touch {pair.root.parent}/made > x `id`")
    assert (ran.code, (pair.root.parent / "made").exists()) == (0, False)


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["--run", "no-such-tool"], "there is no such program"),
        (["--run", "./old.txt"], "Permission denied"),
        (["--run", "sh -c 'echo why >&2; exit 4'"], "exited with status 4\nwhy"),
        (["--run", "sh -c 'setsid sleep 600 & sleep 600'", "--timeout", "0.5"], "did not end"),
        (["--run", "yes"], "more than the limit"),
        (["--run", "true", "--output", "a.ll"], "never wrote a.ll"),
        (["--run", "true", "--output", "old.txt"], "was there before"),
        (["--build", "false", "--run", "true"], "the build failed"),
    ],
)
def test_a_command_that_goes_wrong_says_how_and_leaves_nothing(
    pair, tmp_path_factory, arguments, said
):
    pair.write("old.txt", "from another day")
    temporary = tmp_path_factory.mktemp("temporary")
    ran = pair.matrix(*arguments, TMPDIR=str(temporary))
    first = ran.report["results"][0]
    assert (ran.code, said in first["message"]) == (1, True), ran.out
    assert first["outcome"] in ("error", "timeout")
    assert "passed" not in ran.outcomes.values()
    wait_for(lambda: not processes_in(temporary))
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["--run", "a 'b"],
        ["--run", ""],
        ["--output", "a"],
        ["--run", "ls", "--output", "../a"],
        ["--run", "ls", "."],
    ],
)
def test_bad_usage_is_refused(pair, arguments):
    assert pair.isoarch("run-matrix", *arguments).code == 2


def test_a_command_that_fails_on_one_target_alone_is_that_targets_failure(pair):
    ran = pair.matrix("--run", """sh -c 'test "$WHO" = one'""")
    assert {r["outcome"] for r in ran.report["results"] if r["target"] == "one"} == {"passed"}
    assert (ran.code, on_two(ran)["exit status"]) == (1, ("text", "different"))


def test_shake_names_the_cause_and_its_replay_shows_it_again(workspace):
    assert workspace.matrix("--run", "cat pyproject.toml", command="shake").code == 0
    ran = workspace.matrix("--run", f"{PYTHON} -S -c 'print(set(\"abcdefgh\"))'", command="shake")
    (cause,) = ran.report["results"][0]["causes"]
    assert (ran.code, cause["factor"], cause["confidence"]) == (1, "hash-seed", "confirmed")
    assert workspace.isoarch(*shlex.split(cause["replay"])[1:]).code == 1


@needs_x86_64
def test_make_builds_again_for_each_target_and_for_each_experiment(workspace, emulation):
    workspace.write("tool.c", SIGN)
    workspace.write("gen.c", '#include <stdio.h>\nint main() { puts("made"); }')
    workspace.write(
        "Makefile",
        "tool: tool.o gen\n\t./gen > made.txt\n\tar rc lib.a tool.o\n\tgcc -o $@ lib.a\n",
    )
    assert workspace.run("make").code == 0
    targets = ["--arch", "x86_64", "--arch", "ppc64le"]
    ran = workspace.matrix("--build", "make", "--run", "./tool", "--explain", *targets)
    (failed,) = (r for r in ran.report["results"] if r["outcome"] != "passed")
    assert [(c["factor"], c["confidence"]) for c in failed["causes"]] == [
        ("char-sign", "confirmed")
    ]
    assert "+ 255" in failed["message"]
    for command, said in (
        ("./tool", "not the target's: tool"),
        ("sh -c 'cat tool.c'", "started none of"),
        ("sh -c 'cc --version; ./tool'", "not the target's: tool"),
    ):
        assert said in workspace.matrix("--run", command, *targets).out


@needs_x86_64
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_builds_for_the_target(workspace, emulation):
    workspace.write("tool.c", SIGN)
    workspace.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(t C)\nadd_executable(tool tool.c)",
    )
    builds = ["--build", "cmake -B b", "--build", "cmake --build b"]
    ran = workspace.matrix(
        *builds, "--run", "sh -c 'b/tool | cat'", "--arch", "x86_64", "--arch", "ppc64le"
    )
    assert "+ 255" in ran.out, ran.out


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_a_log_of_dumps_on_standard_error_names_the_first_pass_that_differs(pair):
    pair.write(
        "a.c",
        "int f(int x) { int s = 0; for (int i = 0; i < 4; i++) s += x * x + i / x; return s; }",
    )
    pair.write(
        "cc.sh",
        "exec clang -O2 -c a.c -mllvm -print-after-all $([ $WHO = one ] || echo -fno-unroll-loops)",
    )
    ran = pair.matrix("--run", "sh cc.sh", "--no-repeat")
    (failed,) = (r for r in ran.report["results"] if r["outcome"] == "failed")
    assert failed["name"] == "standard error"
    assert f"the first pass whose output differs is {failed['first_pass']}" in ran.out


def test_a_build_from_a_subfolder_is_private_and_must_use_the_profiles_flags(pair):
    pair.profile("two", 'cflags = ["-funsigned-char"]')
    pair.profile("one", 'cflags = ["-fsigned-char"]')
    pair.write("tool.c", SIGN)
    pair.write("Makefile", "tool: tool.c")
    top, pair.root = pair.root, pair.root / "run"
    pair.root.mkdir()
    ran = pair.matrix("--build", "make -C ..", "--run", "../tool", "--no-repeat")
    assert ("+ 255" in ran.out, (top / "tool").exists()) == (True, False)
    past = f"make -C .. CC={shutil.which('cc')}"
    assert "never called cc" in pair.matrix("--build", past, "--run", "../tool").out
    assert pair.run("make", "-C", "..").code == 0
    assert "did not build ../tool" in pair.matrix("--run", "../tool").out


def test_text_after_a_log_of_dumps_counts_though_their_names_differ():
    def log(name, checksum):
        dump = "; *** IR Dump After P on f ***\n"
        dump += f"define i32 @f(i32 %{name}) {{\n  ret i32 %{name}\n}}\n"
        return f"{dump}{dump}checksum {checksum}\n".encode()

    assert compare_pass_dumps(log("a", 1), log("b", 1), Check()).verdict == "renamed"
    assert not compare_pass_dumps(log("a", 1), log("b", 2), Check()).passed
