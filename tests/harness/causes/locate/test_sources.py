"""Each project in sources/ marks a line with the value that it makes differ, and the targets."""

import re
import shutil
from pathlib import Path

import pytest

from tests.harness.support import needs_x86_64

pytestmark = [needs_x86_64, pytest.mark.slow]
PROJECTS = Path(__file__).parent / "sources"
WORK = {
    "rust_targets": ("--build", "cargo build", "--run", "target/debug/app"),
    "rust_runs": ("--build", "rustc -O --edition 2021 src/main.rs -o app", "--run", "./app"),
    "go_targets": ("--build", "go build -o app", "--run", "./app"),
    "go_runs": ("--run", "go test"),
}


def texts(root):
    files = (path for path in root.rglob("*") if path.suffix in (".rs", ".go"))
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}


def marked(project, target):
    return {
        found[1]: [(file, number)]
        for file, text in texts(PROJECTS / project).items()
        for number, line in enumerate(text.splitlines(), 1)
        if (found := re.search(r"// (\w+): ([\w ]+)$", line)) and target in found[2].split()
    }


def places(ran):
    """By the last word of each value's name, or of its test's."""
    results = [each for each in ran.report["results"] if each["causes"]]
    names = (each["test"] if "::Test" in each["test"] else each["name"] for each in results)
    return {
        re.findall(r"\w+", name)[-1]: [p for cause in each["causes"] for p in cause["locations"]]
        for name, each in zip(names, results, strict=True)
    }


def check(workspace, project, target, ran):
    found = places(ran)
    lines = {name: [(p["file"], p["line"]) for p in each] for name, each in found.items()}
    assert lines == marked(project, target), ran.out
    assert texts(workspace.root) == texts(PROJECTS / project)
    # That product is fused only once it is inlined, which a probe would prevent.
    for (place,) in (each for name, each in found.items() if name != "moved"):
        assert len(set(place["values"].values())) == 2, place


@pytest.mark.usefixtures("emulation")
@pytest.mark.parametrize("target", ["s390x", "i686", "aarch64"])
@pytest.mark.parametrize("project", ["rust_targets", "go_targets"])
def test_each_value_that_differs_between_targets_gets_its_own_line(workspace, project, target):
    shutil.copytree(PROJECTS / project, workspace.root, dirs_exist_ok=True)
    options = ("--arch=x86_64", f"--arch={target}", "--explain", "--budget=900")
    check(workspace, project, target, workspace.matrix(*WORK[project], *options))


@pytest.mark.parametrize("project", ["rust_runs", "go_runs"])
def test_of_many_iterations_the_one_whose_order_shows_is_named(workspace, project):
    shutil.copytree(PROJECTS / project, workspace.root, dirs_exist_ok=True)
    ran = workspace.matrix(*WORK[project], "--budget=900", command="shake")
    check(workspace, project, "x86_64", ran)


GO_PRINTS = """package main

import ("fmt"; "time")

var _ = time.Now

func main() {
	%s
}
"""


@pytest.mark.parametrize(
    ("statement", "factor"),
    [
        ("fmt.Println(time.Now().Year())", "clock"),
        # Go itself gives the first order in seven runs of eight.
        ("for key := range map[int]int{1: 0, 2: 0} { fmt.Println(key) }", "hash-seed"),
    ],
)
def test_go_that_seldom_changes_is_unstable_and_no_variable_cures_it(workspace, statement, factor):
    workspace.write("main.go", GO_PRINTS % statement)
    work = ("--build=go build -o app main.go", "--run=./app", "--budget=900")
    ran = workspace.matrix(*work, command="shake")
    (result,) = (each for each in ran.report["results"] if each["causes"])
    assert [(c["factor"], c["locations"][0]["line"]) for c in result["causes"]] == [(factor, 8)]
    assert (ran.code, result["cure"]) == (1, None)
    assert "not varied directory-order" in ran.out and "not varied clock" not in ran.out


def test_the_order_of_a_small_go_map_is_never_accepted_and_a_date_is(workspace):
    # Only the seeded build reads this variable, so that no ordinary run can differ by chance.
    shown = 'if os.Getenv("ISOARCH_HASH_SEED") != "" { fmt.Print(key) }'
    small = f"for key := range map[int]int{{1: 0, 2: 0}} {{ {shown} }}"
    dated = "fmt.Fprintln(os.Stderr, time.Now().Year())"
    workspace.write("main.go", GO_PRINTS.replace('"time"', '"os"; "time"') % f"{small}; {dated}")
    ran = workspace.matrix("--build=go build -o app main.go", "--run=./app", "--accept")
    outcomes = {each["name"]: each["outcome"] for each in ran.report["results"]}
    assert (outcomes["standard output"], outcomes["standard error"]) == ("unstable", "accepted")
