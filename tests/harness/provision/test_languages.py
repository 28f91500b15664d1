"""Small Fortran, Rust and Go projects, built unedited for each target."""

import shutil
import subprocess
from pathlib import Path

import pytest

from isoarch.provision import equipment
from isoarch.provision.languages import LANGUAGES
from isoarch.provision.languages.rust import RUST
from isoarch.session.command.tool_files import is_a_tools_own
from isoarch.targets.files import is_code
from tests.harness.support import needs_x86_64

BIG = ("--arch", "x86_64", "--arch", "s390x", "--no-repeat")
CRATE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
RUST_PROJECT = {
    "Cargo.toml": CRATE.format("app") + '[dependencies]\nmac = { path = "mac" }\n',
    "mac/Cargo.toml": CRATE.format("mac") + "[lib]\nproc-macro = true\n",
    "mac/src/lib.rs": """
        use proc_macro::TokenStream;
        #[proc_macro]
        pub fn seven(_: TokenStream) -> TokenStream { "7".parse().unwrap() }
        """,
    "build.rs": 'fn main() { println!("cargo:rustc-env=SIX=6") }',
    "src/lib.rs": """
        /// ```
        /// assert_eq!(app::made(), "6 7");
        /// ```
        pub fn made() -> String { format!("{} {}", env!("SIX"), mac::seven!()) }
        """,
    "src/main.rs": 'fn main() { println!("{} {:?}", app::made(), 258u16.to_ne_bytes()) }',
    "tests/starts.rs": """
        #[test]
        fn starts() {
            let ran = std::process::Command::new(env!("CARGO_BIN_EXE_app")).output().unwrap();
            assert!(ran.stdout.starts_with(b"6 7"));
        }
        """,
}
GO_MODULE = "module app\n\ngo 1.19\n"
GO_STARTER = """
    package app

    import ("os"; "os/exec"; "testing")

    func TestStarts(t *testing.T) {
        child := exec.Command(%s, "-test.run=Nothing")
        child.Env = []string{"PATH=" + os.Getenv("PATH")}
        if err := child.Run(); err != nil { t.Fatal(err) }
    }
    """
FORTRAN = """
    module kinds
      use iso_c_binding, only: c_long
    end module
    program widths
      use kinds
      print '(i0, 1x, i0)', bit_size(0_c_long), transfer(1, 0_1)
    end program
    """
FORTRAN_BUILDS = {
    "make": (
        "Makefile",
        "b/app: app.f90\n\tmkdir -p b\n\t$(FC) -c $<\n\tcc -o $@ app.o -lgfortran\n",
        ["make"],
    ),
    "cmake": (
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(app Fortran)\nadd_executable(app app.f90)\n",
        ["cmake -B b", "cmake --build b"],
    ),
    "meson": (
        "meson.build",
        "project('app', 'fortran', 'c')\nexecutable('app', 'app.f90')\n"
        "bytes = meson.get_compiler('c').sizeof('long')\n"
        "assert((host_machine.cpu_family() == 'x86') == (bytes == 4))\n",
        ["meson setup b", "meson compile -C b"],
    ),
}


def write(workspace, files):
    for name, text in files.items():
        workspace.write(name, text)


def printed(ran, target):
    (found,) = (
        r for r in ran.report["results"] if (r["name"], r["target"]) == ("standard output", target)
    )
    return found


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        ({}, "cargo test", ["Rust"]),
        ({}, "python3 -c 'print(m.f(1))'", ["C"]),
        ({"a.go": ""}, "go run .", ["Go"]),
        ({"a.go": "", "Makefile": "all:\n\t$(GO) build\n"}, "make", ["Go"]),
        (
            {"a.c": "", "b.f": "", "CMakeLists.txt": "project(a C Fortran)"},
            "make",
            ["C", "Fortran"],
        ),
        ({"a.rs": "", "pyproject.toml": 'build-backend = "maturin"'}, "", ["Rust"]),
        ({"a.c": "", "port/a.rs": "", "README": "cargo build", "Makefile": "a:"}, "make", ["C"]),
        ({"a.c": "", "Makefile": "# FC and cargo play no part"}, "make", ["C"]),
    ],
)
def test_only_the_languages_that_the_work_builds_are_needed(tmp_path, files, command, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = equipment.of_files([tmp_path / name for name in files], command)
    assert [language.name for language in found.languages] == expected


def test_pythons_remedy_is_given_only_where_there_is_python():
    alone, mixed = (equipment.Sources((RUST,), python) for python in (False, True))
    assert alone.remedy("hash-seed", "Sort the set.").startswith("Use a BTreeMap")
    assert mixed.remedy("hash-seed", "Sort the set.").startswith("Sort the set. Use a BTreeMap")
    assert alone.remedy("clock", "Leave it out.") == "Leave it out."


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("target/debug/deps/app-1f.d", True),
        ("target/debug/build/app-1f/out/made.rs", True),
        ("target/.cross/debug/build/app-1f/output", True),
        ("home/.cargo/.global-cache", True),
        ("target/debug/results.txt", False),
        ("target/tmp/results.txt", False),
        ("build/results.txt", False),
    ],
)
def test_cargos_caches_are_no_values_but_what_a_test_writes_among_them_is(tmp_path, name, own):
    for each in (name, "target/debug/.fingerprint/a", "target/.cross/.rustc_info.json"):
        (tmp_path / each).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / each).touch()
    assert is_a_tools_own(tmp_path / name, tmp_path) is own


@needs_x86_64
@pytest.mark.usefixtures("emulation")
def test_a_language_that_we_lack_gets_one_sentence(workspace, tmp_path_factory):
    compiler = tmp_path_factory.mktemp("bin") / "ghc"
    source = '#include <stdio.h>\nint main() { return puts("ld: wrong format"), 1; }'
    subprocess.run(["cc", "-xc", "-", "-o", compiler], input=source, text=True, check=True)
    ran = workspace.matrix(
        "--arch=x86_64", "--arch=ppc64le", "--build", f"{compiler} A.hs", "--run", "./A"
    )
    result = ran.result("", "ppc64le")
    assert (ran.code, result["outcome"]) == (1, "not-run")
    assert "can't build Haskell for ppc64le" in result["message"]
    assert "wrong format" not in str(result)


@pytest.mark.slow
@needs_x86_64
@pytest.mark.usefixtures("emulation")
class TestOnOtherTargets:
    def test_cargo_leaves_the_targets_program_in_the_usual_place(self, workspace):
        write(workspace, RUST_PROJECT)
        build = ("--build", "cargo build --release", "--run", "target/release/app")
        ran = workspace.matrix(*BIG, *build, "--explain")
        assert "- 6 7 [2, 1]" in ran.out and "+ 6 7 [1, 2]" in ran.out
        (cause, *_) = printed(ran, "s390x")["causes"]
        assert (cause["factor"], "to_le_bytes" in cause["remedy"]) == ("byte-order", True)

    def test_cargo_test_passes_with_build_scripts_macros_and_doc_tests(self, workspace):
        write(workspace, RUST_PROJECT)
        ran = workspace.matrix(*BIG, "--arch=i686", "--run", "cargo test")
        assert ran.code == 0, ran.out
        tests = {r["test"] for r in ran.report["results"] if r["target"] == "s390x"}
        assert any("doc-tests" in test for test in tests)

    def test_a_host_program_that_a_rust_program_starts_is_named(self, workspace):
        start = 'fn main() { std::process::Command::new("factor").arg("6").status().unwrap(); }'
        write(workspace, {"Cargo.toml": CRATE.format("app"), "src/main.rs": start})
        ran = workspace.matrix(*BIG, "--run", "cargo run")
        assert (ran.code, "not the target's: factor" in ran.out) == (1, True)

    def test_a_target_with_no_rust_says_how_to_get_it(self, workspace):
        if subprocess.getoutput("rustup target list --installed").count("riscv64gc"):
            pytest.skip("this machine's Rust has riscv64")
        write(workspace, {"Cargo.toml": CRATE.format("app"), "src/main.rs": "fn main() {}"})
        words = ("--arch=x86_64", "--arch=riscv64", "--run", "cargo run")
        result = workspace.matrix(*words).result("", "riscv64")
        assert result["outcome"] == "not-run"
        assert "rustup target add riscv64gc-unknown-linux-gnu" in result["message"]
        ran = workspace.matrix("--arch=all", "--run=cargo run")
        absent = [each["name"] for each in ran.report["targets"] if each["status"] != "ran"]
        assert (ran.code, absent) == (0, ["riscv64"]), ran.out

    def test_a_static_outside_build_that_a_go_test_starts_is_seen(
        self, workspace, tmp_path_factory
    ):
        tool = tmp_path_factory.mktemp("bin") / "tool"
        starts = GO_STARTER % f'"{tool}"'
        write(workspace, {"go.mod": GO_MODULE, "a_test.go": starts, "c/t.c": "int main() {}"})
        assert workspace.run("cc", "-static", "c/t.c", "-o", tool).code == 0
        workspace.commit()
        workspace.write("c/t.c", "int main() { return 0; }")
        ran = workspace.matrix("--arch=x86_64", "--run=go test", "--against=HEAD")
        assert (ran.code, set(ran.outcomes.values())) == (1, {"not-run"})
        assert f"the same {tool}" in ran.report["results"][0]["message"]

    def test_a_go_test_may_start_the_targets_programs_but_not_the_hosts(self, workspace):
        write(workspace, {"go.mod": GO_MODULE, "a_test.go": GO_STARTER % "os.Args[0]"})
        assert (ran := workspace.matrix(*BIG, "--arch=i686", "--run", "go test")).code == 0, ran.out
        workspace.write("a_test.go", GO_STARTER.replace("-test.run=Nothing", "6") % '"factor"')
        ran = workspace.matrix(*BIG, "--run", "go test")
        assert (ran.code, "not the target's: factor" in ran.out) == (1, True)

    def test_gos_fused_multiply_is_confirmed_with_a_remedy_in_go(self, workspace):
        program = """
            package main
            var a, b = 1 + 0x1p-30, -(1 + 0x1p-29)
            func main() { println(a*a + b) }
            """
        write(workspace, {"go.mod": GO_MODULE, "main.go": program})
        ran = workspace.matrix(*BIG, "--run", "go run .", "--explain")
        (cause,) = (cause for r in ran.report["results"] for cause in r["causes"])
        assert (cause["factor"], cause["confidence"]) == ("fma", "confirmed")
        assert "math.FMA" in cause["remedy"] and "-ffp-contract" not in ran.out

    @pytest.mark.parametrize("tool", FORTRAN_BUILDS)
    def test_fortran_is_built_for_each_target(self, workspace, tool):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
        name, text, builds = FORTRAN_BUILDS[tool]
        write(workspace, {"app.f90": FORTRAN, name: text})
        steps = [f"--build={build}" for build in builds]
        ran = workspace.matrix(*BIG, "--arch=i686", *steps, "--run", "b/app")
        assert all(line in ran.out for line in ("- 64 1", "+ 64 0", "+ 32 1")), ran.out

    def test_maturin_builds_for_each_target(self, workspace):
        settings = (workspace.root / "pyproject.toml").read_text()
        files = {
            "pyproject.toml": f'{settings}[project]\nname = "app"\nversion = "0.1"\n'
            '[build-system]\nrequires = ["maturin>=1,<2"]\nbuild-backend = "maturin"\n'
            '[tool.maturin]\nbindings = "pyo3-ffi"\n',
            # maturin asks only that a crate of this name is there.
            "Cargo.toml": CRATE.format("app") + '[lib]\ncrate-type = ["cdylib"]\n[dependencies]\n'
            'pyo3-ffi = { path = "ffi", features = ["extension-module"] }\n',
            "ffi/Cargo.toml": CRATE.format("pyo3-ffi") + "[features]\nextension-module = []\n",
            "ffi/src/lib.rs": "",
            "src/lib.rs": '#[no_mangle] pub extern "C" fn first() -> u8 { 1u16.to_ne_bytes()[0] }',
            "test_a.py": """
                import ctypes, importlib.util, pathlib, sys
                def test_order():
                    folder = pathlib.Path(importlib.util.find_spec("app").origin).parent
                    first = ctypes.CDLL(next(folder.glob("*.so"))).first()
                    assert first & 1 == (sys.byteorder == "little")
                """,
        }
        write(workspace, files)
        ran = workspace.matrix(*BIG)
        assert set(ran.outcomes.values()) == {"passed"}, ran.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "build", "remedy"),
    [
        (
            {
                "main.rs": """
                    fn main() {
                        println!("{:?}", (0..20).collect::<std::collections::HashSet<u32>>());
                    }
                    """
            },
            "rustc main.rs -o app",
            "BTreeMap",
        ),
        (
            {
                "go.mod": GO_MODULE,
                "main.go": """
                    package main
                    func main() {
                        seen := map[int]bool{}
                        for n := 0; n < 20; n++ { seen[n] = true }
                        for n := range seen { println(n) }
                    }
                    """,
            },
            "go build",
            "keys in a slice",
        ),
    ],
    ids=["rust", "go"],
)
def test_the_order_of_a_map_is_a_hash_seed(workspace, files, build, remedy):
    write(workspace, files)
    ran = workspace.matrix("--build", build, "--run", "./app", command="shake")
    (cause,) = (cause for r in ran.report["results"] for cause in r["causes"])
    assert (cause["factor"], cause["confidence"]) == ("hash-seed", "confirmed")
    assert remedy in cause["remedy"]


def test_each_languages_sources_are_known_to_be_code():
    """Recordings of other code are refused, and untracked code is sent to a host."""
    endings = "c cc cpp cxx c++ cu f for ftn f77 f90 F95 f03 f08 rs go"
    for language in LANGUAGES:
        sources = [Path(f"a.{e}") for e in endings.split() if language.sources.search(f"a.{e}")]
        assert sources and all(map(is_code, sources)), language.name
