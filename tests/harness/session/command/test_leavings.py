"""All that a command leaves is a value, unless the user or the manual leaves it out."""

import pytest

from isoarch.session.command.tool_files import is_a_tools_own
from tests.harness.support import PRODUCT, needs_x86_64

PLANTS = """
    echo $WHO
    echo $WHO >&2
    echo $WHO > plain
    echo $WHO > .hidden
    echo $WHO > "standard output"
    echo $WHO >> old.txt
    echo $WHO > ../beside
    echo $WHO > venv/lib/new
    echo $WHO > "$(mktemp)"
    echo $WHO > "$1/outside"
    echo $WHO > "$TMPDIR/moved" && mv "$TMPDIR/moved" "$1/renamed"
    echo $WHO > config.log
    echo $WHO > data.d
    mkdir -p deep/er && echo $WHO > deep/er/file
    echo same > deep/mode && { [ $WHO = one ] || chmod +x deep/mode; }
    ln -s $WHO link
    mkdir empty-$WHO
    rm gone-$WHO
    """


@pytest.fixture
def pair(workspace):
    workspace.set_targets("one", "two")
    return workspace


def failing(ran):
    return {r["name"]: r["message"] for r in ran.report["results"] if r["outcome"] != "passed"}


def unexamined(ran, number=0):
    return {(each["kind"], each["what"]) for each in ran.report["targets"][number]["unexamined"]}


def test_a_difference_is_found_wherever_the_command_puts_it(pair, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    for name in ("old.txt", "gone-one", "gone-two", "venv/pyvenv.cfg", "venv/lib/old"):
        pair.write(name, "")
    pair.write("plant.sh", PLANTS)
    ran = pair.matrix("--run", f"sh plant.sh {outside}", "--no-repeat")
    found = failing(ran)
    assert ran.code == 1
    assert found.keys() == {
        *("standard output", "standard error", "plain", ".hidden", "./standard output", "old.txt"),
        *("../beside", "venv/lib/new", "$TMPDIR/1", f"{outside}/outside", f"{outside}/renamed"),
        *("config.log", "data.d", "deep/er/file", "deep/", "other changes to files"),
    }
    for said in ("link -> two", "empty-two/", "gone-two was removed"):
        assert said in found["other changes to files"]


def test_a_named_output_is_compared_though_it_looks_like_a_tools_own(pair):
    pair.write("g.sh", 'mkdir __pycache__; echo "a.o: $WHO.h" | tee a.d __pycache__/m.pyc >b.d')
    named = ("--output=a.d", "--output=__pycache__")
    ran = pair.matrix("--run=sh g.sh", *named, "--no-repeat")
    assert (ran.code, failing(ran).keys()) == (1, {"a.d", "__pycache__/m.pyc"})
    assert unexamined(ran) == {("file", "b.d")}


def test_what_is_left_out_is_listed_and_does_not_fail(pair):
    script = "echo sum 3, took $WHO ms; echo $WHO >&2; echo $WHO > a.log; echo 1 > out"
    run = ["--run", f"sh -c '{script}'", "--scrub", r"took \w+", "--ignore", "stderr"]
    ran = pair.matrix(*run, "--ignore", "*.log")
    assert (ran.code, unexamined(ran)) == (0, {("file", "a.log"), ("file", "stderr")})
    assert ran.out.rstrip().endswith("4 unexamined")
    narrowed = pair.matrix(*run, "--output", "out")
    assert (narrowed.code, unexamined(narrowed)) == (0, unexamined(ran))


@pytest.mark.parametrize(
    ("into", "option"),
    [
        ("", "--ignore=stdout"),
        (">&2", "--scrub=.*"),
        (">out", "--ignore=out"),
        (">out", "--scrub=\\w"),
    ],
)
def test_leaving_everything_out_is_an_error(pair, into, option):
    ran = pair.isoarch("run-matrix", "--run", f"sh -c 'echo $WHO {into}'", option)
    assert (ran.code, "nothing to compare" in ran.err) == (2, True)


def test_a_line_that_one_target_prints_above_a_graph_is_no_title(pair):
    pair.write("graph", PRODUCT)
    ran = pair.matrix(
        "--run", "sh -c '[ $WHO = one ] || echo It overflowed; cat graph'", "--no-repeat"
    )
    assert failing(ran).keys() == {"standard output"}


def test_a_bad_pattern_is_refused(pair):
    ran = pair.isoarch("run-matrix", "--run", "true", "--scrub", "(")
    assert (ran.code, "--scrub '(': missing )" in ran.err) == (2, True)


def test_what_a_program_writes_after_the_command_has_ended_counts(pair):
    ran = pair.matrix("--run", "sh -c '(sleep 0.3; echo $WHO > late) >&- 2>&- &'", "--no-repeat")
    assert failing(ran).keys() == {"late"}


@needs_x86_64
def test_a_clean_make_check_passes_with_no_options(workspace, emulation):
    workspace.write("t.c", '#include <stdio.h>\nint main() { int unused; puts("ok"); }')
    workspace.write(
        "Makefile",
        "check: t\n\t$(CC) --version\n\t./t > t.log\n\tpwd\nt: t.c\n\t$(CC) -Wall -MMD -o t t.c\n",
    )
    ran = workspace.matrix("--run", "make -w check", "--arch", "x86_64", "--arch", "ppc64le")
    assert (ran.code, unexamined(ran, 1)) == (0, {("file", "t")}), ran.out
    assert "t.log" in {r["name"] for r in ran.report["results"]}


def test_a_compiler_that_is_told_to_map_the_projects_path_is_steady(workspace):
    workspace.write("a.c", "int f(void) { return 1; }")
    run = f"cc -g -ffile-prefix-map={workspace.root}=. -c a.c"
    ran = workspace.matrix("--run", run, "--runs", "2", command="shake")
    assert (ran.code, "a.o" in {r["name"] for r in ran.report["results"]}) == (0, True), ran.out


@pytest.mark.parametrize(
    "name, beside, own",
    [
        ("b/CMakeFiles/t.dir/t.c.o.d", "", True),
        ("b/Testing/Temporary/LastTest.log", "b/CMakeCache.txt", True),
        ("b/sub/Makefile", "b/CMakeCache.txt", True),
        ("b/out", "b/CMakeCache.txt", False),
        ("Makefile", "", False),
        ("config.log", "config.status", True),
        ("tests/sum.log", "config.status", False),
        ("target/out.txt", "target/.rustc_info.json", False),
    ],
)
def test_a_file_is_a_tools_own_only_where_that_tool_is_at_work(tmp_path, name, beside, own):
    for each in filter(None, (name, beside)):
        (tmp_path / each).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / each).touch()
    assert is_a_tools_own(tmp_path / name, tmp_path) is own
