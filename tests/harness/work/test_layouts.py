"""What `isoarch init` makes of each kind of project."""

import shutil

import pytest

from isoarch.project import Project
from isoarch.work.layouts import layout_of
from tests.harness.support import Workspace, needs_x86_64

MAIN = {"m.c": '#include <stdio.h>\nint main(void) { puts("hello"); }\n'}
CMAKE = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_executable(m m.c)\n"
OPTIONAL = 'option(P_TESTS "(all)" OFF)\nif(P_TESTS)\nenable_testing()\nadd_test(t m)\nendif()'
MESON = "project('p', 'c')\nm = executable('m', 'm.c')\n"
AUTO = {
    "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    **MAIN,
}
CARGO = {"Cargo.toml": '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"'}
MAKE = "PROGRAM = m\nall: $(PROGRAM)\n$(PROGRAM): m.c\n\t$(CC) -o $@ m.c\n"
LIT = {
    "t/lit.cfg": "import lit.formats\nconfig.name = 'p'\nconfig.suffixes = ['.test']\n"
    "config.test_format = lit.formats.ShTest()",
    "t/a.test": "RUN: %S/../m | grep hello",
}
PYTEST = {"test_a.py": "def test_x():\n    x = 0.1 + 0.2\n    assert abs(x - 0.3) < 1e-9"}
GO = {"go.mod": "module p\ngo 1.19", "m.go": 'package main\nfunc main() { println("hello") }'}
PROJECTS = {
    "make": ("./m", {"Makefile": MAKE, **MAIN}),
    "make check": ("make --silent check", {"Makefile": f"{MAKE}check: m\n\t./m\n", **MAIN}),
    "cmake": ("./build-isoarch/m", {"CMakeLists.txt": f"{CMAKE}# add_test(t m)", **MAIN}),
    "ctest": ("ctest --test-dir build-isoarch", {"CMakeLists.txt": CMAKE + OPTIONAL, **MAIN}),
    "meson": ("./build-isoarch/m", {"meson.build": MESON, **MAIN}),
    "meson test": ("meson test -C build-isoarch", {"meson.build": f"{MESON}test('t', m)", **MAIN}),
    "automake": ("./m", {"Makefile.am": "bin_PROGRAMS = m\n", **AUTO}),
    "automake check": (
        "make --silent check",
        {"Makefile.am": "check_PROGRAMS = m\nTESTS = m\n", **AUTO},
    ),
    "cargo": ("cargo run --quiet", {"src/main.rs": 'fn main() { println!("hello") }', **CARGO}),
    "cargo test": ("cargo test", {"src/lib.rs": "#[test]\nfn t() {}", **CARGO}),
    "go": ("./build-isoarch", GO),
    "go test": (
        "go test ./...",
        {"m_test.go": 'package main\nimport "testing"\nfunc TestT(t *testing.T) {}', **GO},
    ),
    "lit": ("lit t", {"Makefile": MAKE, **MAIN, **LIT}),
    "pytest": ("", {"Makefile": "html:\n\tsphinx-build . out\n", **PYTEST}),
}


def made(root, kind):
    for name, text in PROJECTS[kind][1].items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize("kind", PROJECTS)
def test_each_kind_gets_its_tests_or_else_its_program(tmp_path, kind):
    assert layout_of(Project(made(tmp_path, kind))).run == PROJECTS[kind][0]


def test_a_package_with_a_compiled_part_is_run_by_pytest_and_an_empty_one_by_nothing(tmp_path):
    assert layout_of(Project(tmp_path)) is None
    made(made(tmp_path, "cargo test"), "pytest")
    assert layout_of(Project(tmp_path)).title == "cargo"
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    assert layout_of(Project(tmp_path)).title == "pytest"


def test_cmakes_switches_for_tests_are_turned_on_even_if_undeclared(tmp_path):
    ifs = "\nif(ENABLE_TESTS)\nendif()\nset(HAS_TESTS OFF)\nif(HAS_TESTS)\nendif()"
    (tmp_path / "CMakeLists.txt").write_text(CMAKE + OPTIONAL + ifs)
    assert layout_of(Project(tmp_path)).build[0].endswith("h -DP_TESTS=ON -DENABLE_TESTS=ON")


def test_a_program_with_an_unknown_build_gets_nothing_that_could_pass(tmp_path):
    workspace = Workspace(tmp_path)
    (tmp_path / "pyproject.toml").unlink()
    workspace.write("src/a.f90", "end")
    assert "Fill in `build` and `run`" in workspace.isoarch("init").out
    assert workspace.isoarch("run-matrix", "--accept", "--arch=one").code != 0


@pytest.mark.slow
@needs_x86_64
@pytest.mark.parametrize("kind", PROJECTS)
def test_its_settings_work_unedited(tmp_path, emulation, kind):
    if (tool := kind.split()[0]) not in ("cargo", "go", "pytest") and not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    workspace = Workspace(made(tmp_path, kind))
    (tmp_path / "pyproject.toml").unlink()
    assert workspace.isoarch("init").code == 0
    for options in (["--accept"], []):
        ran = workspace.matrix(*options)
        assert ran.code == 0, ran.out + ran.err
    assert set(ran.outcomes.values()) == {"passed"}
    assert {r["target"] for r in ran.report["results"] if r["golden"]} == {"x86_64", "ppc64le"}
