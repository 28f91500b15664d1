"""No target builds over the user's files, or over another target's."""

import shutil
from pathlib import Path

import pytest

from isoarch.copying import Plan
from isoarch.session.command.build_folders import cargos, markers, named_by
from tests.harness.support import needs_x86_64

TWO = ("run-matrix", "--arch=one", "--arch=two", "--no-repeat")
needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="there is no cargo")


@pytest.fixture
def outside(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("outside") / "debug").mkdir()
    (folder / "app").write_text("mine")
    return folder.parent


def is_untouched(folder):
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    return files == {"debug/app": b"mine"}


@pytest.mark.parametrize(
    ("step", "folders"),
    [
        ("cmake -S /s -B /b/", ["/b"]),
        ("cmake -B/b", ["/b"]),
        ("cmake -B b", []),
        ("cmake --build /b", ["/b"]),
        ("meson compile -C /b", ["/b"]),
        ("cargo test --target-dir=/b", ["/b"]),
        ("meson setup --prefix /usr /b", ["/b"]),
        ("make -B /b", []),
    ],
)
def test_a_steps_build_folder_is_found(step, folders):
    assert list(named_by(step.split())) == folders


def test_cargos_variable_comes_before_its_nearest_setting(tmp_path, monkeypatch):
    for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text('build.target-dir = "shared"')
    assert Path(cargos(tmp_path / "app")["CARGO_TARGET_DIR"]) == tmp_path / "shared"
    monkeypatch.setenv("CARGO_BUILD_TARGET_DIR", "/b")
    assert cargos(tmp_path / "app")["CARGO_TARGET_DIR"] == "/b"


@pytest.mark.parametrize(
    ("step", "is_the_host", "left_out"),
    [
        ("meson setup meson", True, {"cmake", "meson"}),
        ("meson compile -C meson", True, {"cmake"}),
        ("meson compile -C meson", False, {"cmake", "meson"}),
        ("cargo build", True, {"cmake", "cargo"}),
    ],
)
def test_a_build_gets_no_folder_that_is_set_up_for_another(workspace, step, is_the_host, left_out):
    for name in ("cmake/CMakeCache.txt", "meson/meson-private/a", "cargo/.rustc_info.json"):
        workspace.write(name, "")
    for name in ("CMakeCache.txt", "CMakeLists.txt"):
        workspace.write(f"in-source/{name}", "")
    plan = Plan(build_markers=markers([step.split()], is_the_host))
    plan.add(workspace.root, Path("/copy"))
    assert {path.name for path in plan.builds} == left_out
    assert [p.name for p, _ in plan.files if p.parent.name == "in-source"] == ["CMakeLists.txt"]


@needs_x86_64
def test_an_emulated_target_does_not_pass_with_this_machines_configuration(workspace, emulation):
    workspace.write("config.status", "")
    workspace.write("t.c", "int main() {}")
    steps = ("--build=cc t.c", "--run=./a.out", "--arch=x86_64", "--arch=ppc64le", "--no-repeat")
    ran = workspace.matrix(*steps)
    (refused,) = (each for each in ran.report["results"] if each["target"] == "ppc64le")
    assert refused["outcome"] == "not-run" and "config.status" in refused["message"]
    ran = workspace.matrix("--build=sh -c 'echo >config.status'", *steps)
    assert ran.code == 0 and "python" not in ran.out


def test_each_run_has_a_target_folder_of_its_own(workspace, outside):
    workspace.write("Cargo.toml", "")
    workspace.write("b.sh", "cd $CARGO_TARGET_DIR; mkdir debug && echo built > debug/app")
    steps = ("--build", "sh b.sh", "--run", f"grep built {outside}/debug/app")
    workspace.env["CARGO_TARGET_DIR"] = str(outside)
    ran = workspace.isoarch(*TWO, *steps)
    assert ran.code == 0 and is_untouched(outside), ran.out


def test_a_build_that_leaves_a_program_outside_is_an_error(workspace, outside):
    workspace.write("t.c", "int main() {}")
    ran = workspace.isoarch(*TWO, "--build", f"cc t.c -o {outside}/t", "--run", f"{outside}/t")
    assert "build over each other" in " ".join(ran.out.split())


@pytest.mark.slow
@needs_cargo
@pytest.mark.parametrize(
    "step", ["CARGO_TARGET_DIR=$AWAY cargo build", "cargo install --path . --root $AWAY"]
)
def test_cargo_is_stopped_before_it_writes_outside(workspace, outside, step):
    workspace.write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\n')
    workspace.write("src/main.rs", "fn main() {}")
    ran = workspace.isoarch(*TWO, "--run", f"sh -c '{step}'", AWAY=str(outside))
    assert "cargo would write to" in ran.out and is_untouched(outside), ran.out


@pytest.mark.slow
def test_go_is_stopped_before_it_installs_outside(workspace, outside):
    workspace.write("go.mod", "module app\n\ngo 1.19\n")
    workspace.write("main.go", "package main\n\nfunc main() {}\n")
    ran = workspace.isoarch(*TWO, "--run", "go install .", GOBIN=str(outside))
    assert "go would write to" in ran.out and is_untouched(outside), ran.out
