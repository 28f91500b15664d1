"""`--against`: each side has its own sources, and the user's checkout is left as it was."""

import os
import shutil
import subprocess
import sys
import sysconfig
from hashlib import sha256
from pathlib import Path

import pytest

from isoarch.matrix.against.built_from import needs_a_rebuild
from isoarch.record.wire import Against
from isoarch.session import packaged
from isoarch.session.ready_made import ReadyMade
from tests.harness.support import Workspace

EXPLAIN = ("--explain", "--budget=300")
LIBRARY = """
    def scale(x):
        return x * 0.1


    def total(xs):
        found = 0.0
        for x in xs:
            found += x
        return found
    """
REFACTORED = '''
    """Sums."""


    def scale(value):
        return 0.1 * value


    def total(xs):
        # From the far end.
        found = 0.0
        for term in reversed(xs):
            found += term
        return found
    '''
TESTS = """
    from sums import scale, total
    def test_scale():
        y = scale(3.0)
        assert abs(y - 0.3) < 1e-9
        assert scale(5.0) > 0
    def test_total():
        assert abs(total([0.1, 0.2, 0.3]) - 0.6) < 1e-9
    """
MOVED = """
    from sums import scale, total

    def test_total():
        assert abs(total([0.1, 0.2, 0.3]) - 0.6) < 1e-9

    def test_scale():
        assert scale(5.0) > 0
        assert scale(7.0) > 0
        found = scale(3.0)
        assert abs(found - 0.3) < 1e-9

    def test_new():
        assert scale(1.0)
    """
HOOK = """
    import importlib.util, sys
    class Finder:
        def find_spec(name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, {!r}) if name == "sums" else None
    sys.meta_path.insert(0, Finder)
    """
PROGRAM = """
    #include <stdio.h>
    static double third(double x)
    {
        return x / 3;
    }
    int main(void) {
        double x;
        fscanf(fopen("in.txt", "r"), "%lf", &x);
        printf("%.17g\\n", third(x));
    }
    """
HEADER = """
    #ifndef HALF_H
    #define HALF_H
    #define ONE 1.0
    #define HALF (ONE / 2)
    #define QUARTER (ONE / 4)
    #endif
    """


def everything_in(root):
    files = (path for path in root.rglob("*") if path.name != "report.json")
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def places(result):
    (cause,) = result["causes"]
    return [(each["file"], each["line"], each["function"]) for each in cause["locations"]]


def refactored(root):
    space = Workspace(root / "project")
    space.write("src/sums/__init__.py", LIBRARY)
    space.write("tests/test_a.py", TESTS)
    space.commit()
    space.write("src/sums/__init__.py", REFACTORED)
    space.env["PYTHONPATH"] = os.pathsep.join([str(root / "site"), space.env.get("PYTHONPATH", "")])
    (root / "site").mkdir()
    return space


def install(space, name, text):
    """As a line of a .pth file would be read."""
    site = space.root.parent / "site"
    space.write("../site/sitecustomize.py", f"import site; site.addsitedir({str(site)!r})")
    space.write(f"../site/{name}", text)


def test_the_changed_line_is_named_though_lines_moved_and_nothing_is_touched(tmp_path):
    space = refactored(tmp_path)
    install(space, "sums.pth", str(space.root / "src"))
    space.write("tests/test_a.py", MOVED)
    before = everything_in(space.root)
    ran = space.matrix("--asserts", "--against=HEAD", *EXPLAIN, "--no-repeat")
    assert (ran.code, everything_in(space.root)) == (1, before)
    assert ran.outcomes == {
        "test_total tests/test_a.py:4 one": "failed",
        "test_scale tests/test_a.py:7 one": "passed",
        "test_scale tests/test_a.py:8 one": "skipped",
        "test_scale tests/test_a.py:10 one": "passed",
        "test_new tests/test_a.py:13 one": "skipped",
    }
    assert places(ran.result("test_total")) == [("src/sums/__init__.py", 11, "total")]


@pytest.mark.parametrize("kind", ["hook", "copy"])
def test_each_side_imports_its_own_sources_however_they_are_installed(tmp_path, kind):
    space = refactored(tmp_path)
    if kind == "hook":
        install(space, "hook.py", HOOK.format(str(space.root / "src/sums/__init__.py")))
        install(space, "sums.pth", "import hook")
    else:
        install(space, "site-packages/sums/__init__.py", LIBRARY)
        install(space, "sums.pth", "site-packages")
    script = "import sums; print(sums.total([0.1, 0.2, 0.3]))"
    ran = space.matrix("--run", f"python -c '{script}'", "--against=HEAD", "--no-repeat")
    assert "- 0.6000000000000001\n  + 0.6\n" in ran.out


def test_a_revision_that_reads_the_working_tree_is_not_run(tmp_path):
    space = refactored(tmp_path)
    outside = space.write("../show.sh", f"cat {space.root}/src/sums/__init__.py")
    ran = space.matrix("--run", f"sh {outside.resolve()}", "--against=HEAD")
    assert (ran.code, [*ran.outcomes.values()]) == (1, ["not-run"])
    assert "it read the working tree's src/sums/__init__.py" in ran.report["results"][0]["message"]


def test_an_unknown_revision_is_named_and_changes_nothing(tmp_path):
    space = refactored(tmp_path)
    before = everything_in(space.root)
    ran = space.isoarch("run-matrix", "--asserts", "--against=mian")
    assert (ran.code, everything_in(space.root)) == (2, before)
    assert 'unknown revision "mian"' in ran.err


def program(root):
    space = Workspace(root)
    space.write("tool.c", PROGRAM)
    space.write(".gitignore", "tool\nin.txt\nreport.json")
    space.commit()
    space.write("in.txt", "5")
    return space


def test_a_program_is_built_from_each_side_and_its_line_is_named(tmp_path):
    space = program(tmp_path)
    space.write(
        "tool.c", "// Thirds.\n" + PROGRAM.replace("\n    ", "\n").replace("/ 3", "* (1.0 / 3)")
    )
    space.run("cc", "tool.c", "-o", "tool")
    words = ("--run", "./tool in.txt", "--against=HEAD", "--no-repeat")
    ran = space.matrix("--build", "cc tool.c -o tool", *words, *EXPLAIN)
    (failed,) = (each for each in ran.report["results"] if each["outcome"] == "failed")
    assert (failed["name"], places(failed)) == ("standard output", [("tool.c", 6, "third")])
    assert [*space.matrix(*words).outcomes.values()] == ["not-run"]


@pytest.mark.slow
def test_what_is_gone_or_unstable_or_left_out_never_passes_as_the_same(tmp_path):
    space = Workspace(tmp_path)
    space.write(
        "test_a.py",
        """
        import time
        def test_gone(): assert len("a")
        def test_lost():
            assert len("a")
            assert len("bb")
        def test_clock(): assert time.time()
        def test_ignored():
            assert time.time()
            assert len("a")
        def test_golden(golden): golden.text("a")
        """,
    )
    space.commit()
    old = (space.root / "test_a.py").read_text().splitlines(keepends=True)
    space.write("test_a.py", "".join([old[0], *old[2:4], *old[5:]]).replace('t("a', 't("b'))
    ran = space.matrix("--asserts", "--against=HEAD", "--ignore=test_a.py:6")
    assert ran.outcomes == {
        "test_gone one": "not-run",
        "test_lost test_a.py:3 one": "passed",
        "test_lost test_a.py:5 at HEAD one": "not-run",
        "test_clock test_a.py:4 one": "unstable",
        "test_ignored test_a.py:7 one": "passed",
        "test_golden text one": "failed",
    }


@pytest.mark.slow
def test_a_submodule_is_taken_at_the_revisions_own_commit(tmp_path):
    inner, space = Workspace(tmp_path / "inner"), Workspace(tmp_path / "outer")
    inner.write("n.txt", "1\n")
    inner.commit()
    space.commit()
    space.git("submodule", "add", "-q", inner.root, "inner")
    space.commit()
    space.write("inner/n.txt", "2\n")
    ran = space.matrix("--run", "cat inner/n.txt", "--against=HEAD", "--no-repeat", *EXPLAIN)
    (failed,) = (each for each in ran.report["results"] if each["outcome"] == "failed")
    assert places(failed) == [("inner/n.txt", 1, "")]


@pytest.mark.slow
def test_an_extension_is_built_from_each_side_and_never_taken_as_it_lies(tmp_path):
    if not os.path.exists(f"{sysconfig.get_path('include')}/Python.h"):
        pytest.skip("needs Python's headers")
    source = """
        #include <Python.h>
        static struct PyModuleDef own = {PyModuleDef_HEAD_INIT, "fast"};
        PyMODINIT_FUNC PyInit_fast(void) {
            PyObject *module = PyModule_Create(&own);
            PyModule_AddIntConstant(module, "N", 1);
            return module;
        }
        """
    space = Workspace(tmp_path)
    space.write("fast.c", source)
    space.write(".gitignore", "build\n*.so\n")
    setup = "from setuptools import *\nsetup(ext_modules=[Extension('fast', ['fast.c'])])"
    space.write("setup.py", setup)
    space.write("test_a.py", "import fast\ndef test_x(): assert fast.N")
    space.commit()
    subprocess.run([sys.executable, "setup.py", "build_ext", "-i"], cwd=tmp_path, check=True)
    space.write("fast.c", source.replace('"N", 1', '"N", 2'))
    ran = space.matrix("--asserts", "--against=HEAD", "--no-repeat")
    assert "expected 1, found 2" in ran.result("test_x")["message"]


def test_a_generated_script_is_not_lent_to_the_revision(tmp_path):
    space = Workspace(tmp_path)
    space.write("tool.in", "echo 1")
    space.write(".gitignore", "tool.sh\nreport.json")
    space.commit()
    for name in ("tool.in", "tool.sh"):
        space.write(name, "echo 2")
    ran = space.matrix("--run=sh tool.sh", "--against=HEAD", "--no-repeat")
    assert (ran.code, [*ran.outcomes.values()]) == (1, ["not-run"])


def built_outside(root):
    """The working tree's tool.c has changed, and both it and a library are built beside it."""
    (root / "source").mkdir()
    (build := root / "build").mkdir()
    space = program(root / "source")
    space.git("add", "-f", "in.txt")
    space.write("run.sh", "tool")
    space.write(
        "test_a.py",
        f"""
        import ctypes, subprocess, sys
        def said(*words): return subprocess.check_output(words, text=True)
        def test_program(golden): golden.text(said("tool"))
        def test_child(golden):
            golden.text(said(sys.executable, "-Sc", "import ctypes; ctypes.CDLL('{build}/a.so')"))
        def test_git(golden): golden.text(said("git", "--version"))
        def test_own(golden, tmp_path):
            said("cc", "tool.c", "-o", tmp_path / "own")
            golden.text(said(tmp_path / "own"))
        def test_library(golden): golden.text(str(bool(ctypes.CDLL("{build}/a.so"))))
        """,
    )
    space.commit()
    space.write("tool.c", PROGRAM.replace("/ 3", "/ 4"))
    space.run("cc", "tool.c", "-o", build / "tool")
    space.run("cc", "tool.c", "-shared", "-fPIC", "-o", build / "a.so")
    space.env["PATH"] = os.pathsep.join([str(build), space.env["PATH"]])
    return space


def test_a_script_that_starts_an_outside_build_is_not_run_if_its_sources_changed(tmp_path):
    space, words = built_outside(tmp_path), ("--run=sh run.sh", "--against=HEAD", "--no-repeat")
    ran = space.matrix(*words)
    assert (ran.code, [*ran.outcomes.values()]) == (1, ["not-run"])
    assert f"the same {tmp_path}/build/tool" in ran.report["results"][0]["message"]
    space.commit()
    space.write("README.md", "Quarters.")
    assert space.matrix(*words).code == 0


def test_only_the_tests_that_use_an_outside_build_are_not_run(tmp_path):
    ran = built_outside(tmp_path).matrix("--against=HEAD", "--no-repeat")
    assert {key.split()[0]: outcome for key, outcome in ran.outcomes.items()} == {
        "test_program": "not-run",
        "test_child": "not-run",
        "test_git": "passed",
        "test_own": "failed",
        "test_library": "not-run",
    }


def test_an_outside_file_is_shared_unless_it_is_known_to_be_anothers(tmp_path):
    def put(name, data=b"\x7fELF"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)

    site, script = "env/lib/python3.12/site-packages", b"echo 1"
    put(f"{site}/other-1.dist-info/RECORD", b"../../../bin/other,,\nother/a.so,,")
    put(f"{site}/ours-1.dist-info/RECORD", b"../../../bin/ours,,")
    put("env/conda-meta/a.json", b'{"files": ["bin/from-conda"]}')
    put("out/CMakeCache.txt", b"CMAKE_HOME_DIRECTORY:INTERNAL=/project\n")
    safe = ["env/bin/other", f"{site}/other/a.so", "env/bin/from-conda", "nvm/bin/node", "listed"]
    shared = ["env/bin/ours", "env/bin/installed", "out/bin/clang", "tool"]
    against = Against(
        "/project", (), ("ours",), True, (sha256(script).hexdigest(),), (("made", ()),)
    )
    judge = ReadyMade(against, ["listed"], lambda path: False, since=1 << 62)
    assert [name for name in safe + shared if judge.is_compiled(put(name))] == shared
    assert judge.is_a_copy(put("copy", script)) and judge.is_a_copy(put("out/made.sh", b"echo 2"))
    assert not judge.is_a_copy(put("made.sh", b"echo 2"))


def test_an_outside_build_is_seen_however_the_run_gets_at_it(tmp_path):
    """It is copied, linked statically, or reached by a link; or its header was installed."""
    (root := tmp_path / "source").mkdir()
    space, out = program(root), tmp_path / "out"
    space.write("half.h", HEADER)
    space.write("../out/half.h", HEADER.replace("1.0", "1"))
    for name, options in {"copied": (), "hard": (), "soft": (), "object.o": ("-c",)}.items():
        space.run("cc", "tool.c", *options, "-o", out / name)
    space.run("ar", "rc", out / "libtool.a", out / "object.o")
    (root / "link").symlink_to(out / "soft")
    space.commit()
    space.write("tool.c", PROGRAM.replace("/ 3", "/ 4"))
    space.write("half.h", HEADER.replace("1.0", "2.0"))
    steps = (
        f"cp {out}/copied a; ln {out}/hard b || cp {out}/hard b; cc -L{out} -ltool -lm -o c",
        f"cc -E {out}/half.h >/dev/null; ./link in.txt",
    )
    ran = space.matrix("--run", f"sh -c '{'; '.join(steps)}' in.txt", "--against=HEAD")
    assert (ran.code, [*ran.outcomes.values()]) == (1, ["not-run"])
    found = {e["what"] for e in ran.report["targets"][0]["unexamined"] if e["kind"] == "ready-made"}
    assert found == {f"{out}/{name}" for name in ("copied", "hard", "soft", "libtool.a", "half.h")}


def test_the_systems_program_is_shared_if_the_build_makes_one_of_its_name(tmp_path):
    space = program(tmp_path)
    space.write("tool.c", PROGRAM.replace("/ 3", "/ 4"))
    build = ("--build=cc tool.c -o tac", "--against=HEAD", "--no-repeat")
    ran = space.matrix(*build, "--run=tac in.txt")
    assert (ran.code, [*ran.outcomes.values()]) == (1, ["not-run"])
    assert space.matrix(*build, "--run=cat in.txt").code == 0


def test_a_file_among_the_systems_must_be_as_its_package_left_it(tmp_path, monkeypatch):
    path, against = Path(shutil.which("sh", path=os.defpath)).resolve(), Against("/a", *[()] * 5)
    time = path.stat().st_mtime_ns

    def is_packaged_by(name, listed, installed):
        (database := tmp_path / name).mkdir()
        (database / "a.list").write_text(f"/.\n{listed}\n")
        os.utime(database / "a.list", ns=(installed, installed))
        monkeypatch.setattr(packaged, "DPKG", database)
        return packaged.is_packaged(path, against)

    assert is_packaged_by("whole", str(path).removeprefix("/usr"), time + 10**10)
    assert not is_packaged_by("overwritten", path, time - 10**10)
    assert not is_packaged_by("unlisted", f"/opt{path}", time + 10**10)


def test_only_a_change_to_documents_data_or_scripts_needs_no_rebuild():
    inert, built = ["a.py", "in.txt", "README"], ["a.h", "CMakeLists.txt", "Makefile", "grammar.y"]
    assert [name for name in inert + built if needs_a_rebuild([name], ["a.c"])] == built
    assert not needs_a_rebuild(["Makefile"], ["a.py"])


@pytest.mark.slow
def test_a_test_runners_tests_are_compared_one_by_one(tmp_path):
    if not shutil.which("ctest"):
        pytest.skip("needs CMake")
    space = program(tmp_path)
    space.write("in.txt", "5")
    space.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(a C)
        enable_testing()
        add_executable(tool tool.c)
        add_test(NAME third COMMAND tool WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        add_test(NAME other COMMAND echo a)
        """,
    )
    space.git("add", "-f", "in.txt")
    space.commit()
    space.write("tool.c", PROGRAM.replace("/ 3", "* (1.0 / 3)"))
    work = ("--build=cmake -B b", "--build=cmake --build b", "--run=ctest --test-dir b")
    ran = space.matrix(*work, "--against=HEAD", "--no-repeat", *EXPLAIN)
    (failed,) = (each for each in ran.report["results"] if each["outcome"] != "passed")
    assert (failed["test"], places(failed)) == ("ctest::third", [("tool.c", 4, "third")])
    assert space.matrix(*work, "--against=HEAD", "--no-repeat", "--rtol=1e-12").code == 0
    space.write("tool.c", "no C")
    space.commit()
    space.write("tool.c", PROGRAM)
    results = space.matrix(*work, "--against=HEAD", "--no-repeat").report["results"]
    assert {each["outcome"] for each in results if each["test"] == "ctest::third"} == {"not-run"}
