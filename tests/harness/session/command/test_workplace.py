"""Nothing that a command does to its copy reaches the user's own files, and no copy is left."""

import os
import resource
import shutil
import signal
import subprocess

import pytest

from tests.harness.support import GIT, ISOARCH, needs_x86_64, wait_for


def digest(top):
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in top.rglob("*")
    }


@pytest.fixture(params=["mounts", "no mounts"])
def pair(request, workspace, tmp_path_factory):
    """In a folder of its own, on a machine that allows mounts and on one that doesn't."""
    workspace.root /= "top/project"
    workspace.set_targets("one", "two")
    for name in ("one", "two"):
        workspace.profile(name, f'[env]\nWHO = "{name}"')
    if request.param == "no mounts":
        (tools := tmp_path_factory.mktemp("tools")).joinpath("unshare").symlink_to("/bin/false")
        workspace.env["PATH"] = f"{tools}:{workspace.env['PATH']}"
    return workspace


def git(folder, *words):
    subprocess.run([*GIT, *words], cwd=folder, check=True, capture_output=True)


def test_a_destructive_command_changes_only_its_copy(pair):
    root, top = pair.root, pair.root.parent
    for name in (
        "a.o",
        "b.o",
        "c.o",
        "d.o",
        "e.o",
        "venv/pyvenv.cfg",
        "venv/lib/x",
        "node_modules/m/x",
    ):
        pair.write(name, "mine")
    pair.write("../elsewhere/x", "mine")
    (top / "alias").symlink_to(root)
    (root / "out").symlink_to(top / "elsewhere")
    (top / "other").symlink_to(root)
    (root / "venv/lib/edited").symlink_to(pair.write("src/f.o", "mine").parent)
    pair.write("g.o", "mine")
    pair.write("../package/x", "mine")
    pair.write("../package/y", "mine")
    (root / "node_modules/absolute").symlink_to(top / "package")
    (root / "node_modules/relative").symlink_to("../../package")
    (root / "up").symlink_to("..")
    git(root, "init")
    git(root, "add", "a.o")
    git(root, "commit", "-m", "one")
    pair.write(
        "wreck.sh",
        f"""
        set -e
        rm {root}/b.o "$SOURCE/d.o" up/project/e.o out/x venv/lib/edited/f.o {top}/other/g.o
        rm node_modules/absolute/x node_modules/relative/y
        git cat-file -e HEAD:a.o
        echo changed > venv/lib/x
        rm -r node_modules/* venv/pyvenv.cfg .git/objects/*
        """,
    )
    before = digest(top)
    script = f"sh wreck.sh && cd {root} && rm a.o && cd {top}/alias; sort -o{root}/made c.o; rm c.o"
    ran = pair.isoarch("run-matrix", "--run", f"sh -c '{script}'", SOURCE=str(root))
    assert ran.code == 0, ran.out
    assert digest(top) == before


def test_git_in_a_worktree_leaves_the_repository_alone(pair):
    root, top = pair.root, pair.root.parent
    git(root, "init")
    git(root, "add", ".")
    for message in ("one", "two"):
        git(root, "commit", "--allow-empty", "-m", message)
    git(top, "clone", "project", "library")
    git(root, "submodule", "add", "../library")
    for message in ("three", "four"):
        git(root, "commit", "--allow-empty", "-m", message)
    git(root, "worktree", "add", "../tree")
    git(top / "tree", "submodule", "update", "--init")
    pair.root, before = top / "tree", digest(top)
    script = "git reset -q --hard HEAD~ && git tag made && git gc -q && git -C library tag made"
    ran = pair.isoarch("run-matrix", "--run", f"sh -c '{script}'")
    assert ran.code == 0, ran.out
    assert digest(top) == before


def test_what_an_earlier_build_generated_is_made_again_or_listed(workspace):
    workspace.set_targets("one", "two")
    workspace.write("a.c", "int main() {}")
    rules = "all: first table last\nfirst last: a.c\n\tcc -o $@ a.c\n"
    workspace.write("Makefile", f"{rules}table: a.c\n\techo $(WHO) > table\n")
    assert workspace.run("make").code == 0
    for seconds, name in enumerate(("a.c", "first", "table", "last"), 10**9):
        os.utime(workspace.root / name, (seconds, seconds))
    run = ["--build", "make", "--run", "cat table", "--no-repeat"]
    assert "file: table (an earlier build" in workspace.matrix(*run).out
    workspace.write(".gitignore", "table")
    git(workspace.root, "init")
    git(workspace.root, "add", "a.c")
    assert "+ two" in workspace.matrix(*run).out


def test_a_run_sees_the_paths_and_the_environment_that_its_build_made(pair):
    pair.write("venv/pyvenv.cfg", "")
    pair.write("build.sh", 'echo "echo \\$WHO > $PWD/out" > venv/tool')
    run = ["--build", "sh build.sh", "--run", "sh venv/tool", "--output", "out"]
    ran = pair.matrix(*run)
    assert [r["name"] for r in ran.report["results"] if r["outcome"] != "passed"] == ["out"]
    assert ran.result("", "two")["against"] == "one"
    assert pair.matrix(*run, "--arch=one", "--runs=1", command="shake").code == 0


@needs_x86_64
@pytest.mark.skipif(not shutil.which("ctest"), reason="needs cmake")
def test_ctest_writes_beside_its_build_and_gets_an_emulator_of_one_word(workspace, emulation):
    workspace.write("t.c", '#include <stdio.h>\nint main() { printf("%d", (char)-1); }')
    workspace.write("run.cmake", "execute_process(COMMAND ${VIA} ${TOOL} OUTPUT_FILE ${OUT})")
    workspace.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.21)
        project(t C)
        add_executable(t t.c)
        enable_testing()
        add_test(NAME t COMMAND cmake -DVIA=${CMAKE_CROSSCOMPILING_EMULATOR} -DTOOL=$<TARGET_FILE:t>
            -DOUT=${CMAKE_BINARY_DIR}/out -P ${CMAKE_SOURCE_DIR}/run.cmake)
        """,
    )
    builds = ["--build", "cmake -B b", "--build", "cmake --build b", "--no-repeat"]
    ran = workspace.matrix(
        *builds, "--run", "ctest --test-dir b", "--arch=x86_64", "--arch=ppc64le"
    )
    assert [r["name"] for r in ran.report["results"] if r["outcome"] != "passed"] == ["b/out"]
    assert "+ 255" in ran.out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_copy(workspace, tmp_path_factory, number):
    workspace.set_targets("one", "two")
    workspace.write(".env", "A=1")
    workspace.env["TMPDIR"] = str(temporary := tmp_path_factory.mktemp("temporary"))
    running = workspace.start("run-matrix", "--run", "sh -c 'touch started; sleep 600'")
    wait_for(lambda: any(temporary.glob("*/run/here/copy/*/started")))
    running.send_signal(number)
    running.communicate(timeout=60)
    assert (running.returncode, list(temporary.iterdir())) == (128 + number, [])


def test_clearing_the_cache_deletes_only_what_isoarch_made(workspace):
    users = ["runs/2026/loss.csv", f"runs/{'a' * 16}/loss.csv", "kernels/gemm.cu", "targets/a/b"]
    ours = [f"kernels/{'0' * 40}.so", f"targets/qemu-{'0' * 12}/.whole"]
    for name in users + ours:
        workspace.write(f"cache/{name}", "x")
    cache = workspace.root / "cache"
    workspace.write("test_a.py", "def test_x(golden): golden.text('a')")
    workspace.matrix("--no-repeat", ISOARCH_CACHE=str(cache))
    assert len(list((cache / "runs").iterdir())) == 3
    workspace.write(f"cache/{ours[0]}", "x" * 300_000)
    assert workspace.isoarch("cache", ISOARCH_CACHE=str(cache)).out.count("0.3 MB") == 1
    assert workspace.isoarch("cache", "--clear", "kernels", ISOARCH_CACHE=str(cache)).code == 0
    assert [(cache / name).exists() for name in ours] == [False, True]
    assert workspace.isoarch("cache", "--clear", ISOARCH_CACHE=str(cache)).code == 0
    assert {str(p.relative_to(cache)) for p in cache.rglob("*") if p.is_file()} == set(users)


def test_a_recording_survives_a_newer_one_that_finds_no_room(workspace):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    workspace.write("test_a.py", "def test_x(golden): golden.text('a')")
    record = ["run-matrix", "--record", "rec", "--no-repeat"]
    workspace.isoarch(*record)
    before = digest(workspace.root / "rec")
    workspace.write(
        "test_a.py", "def test_x(golden): [golden.text('b', f'{n:099}') for n in range(600)]"
    )
    options = {"cwd": workspace.root, "env": workspace.env, "capture_output": True, "text": True}
    done = subprocess.run([ISOARCH, *record], preexec_fn=no_room, **options)
    assert (done.returncode, "can't write the recording" in done.stderr) == (2, True)
    assert digest(workspace.root / "rec") == before
