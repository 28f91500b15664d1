"""`--run` of a test runner gives a result for each test. These drive the real runners."""

import shlex
import shutil

import pytest

from isoarch.session.command.selecting import matcher
from tests.harness.support import needs_x86_64

WHOLE = "(files and other output)"
CTEST = ("--run", "ctest --test-dir b")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture
def pair(workspace):
    workspace.set_targets("one", "two")
    return workspace


def on_two(ran):
    """Each test's worst outcome on the second target."""
    found = {}
    for result in (r for r in ran.report["results"] if r["target"] == "two"):
        name = result["test"].rpartition("::")[2].strip()
        found[name] = result["outcome"] if found.get(name, "passed") == "passed" else found[name]
    return found


def ctests(workspace, more="", **scripts):
    """ctest reads this file alone, so nothing needs to be configured."""
    lines = (f"add_test({name} sh -c [=[{script}]=])\n" for name, script in scripts.items())
    workspace.write("b/CTestTestfile.cmake", "".join(lines) + more)


@needs("ctest")
def test_ctest_gives_each_test_its_outcome_and_all_that_it_printed(pair):
    ctests(
        pair,
        "set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)\nadd_test(lost ./nothing)\n"
        'if("$ENV{WHO}" STREQUAL one)\nadd_test(only_one true)\nendif()',
        same="sleep 0.0$$; echo same",
        late="seq 5000; echo $WHO",
        fails="test $WHO = one",
        skips="test $WHO = one || exit 77",
    )
    ran = pair.matrix(*CTEST, "--no-repeat")
    assert on_two(ran) == {
        **dict.fromkeys(("same", WHOLE), "passed"),
        **dict.fromkeys(("late", "fails"), "failed"),
        **dict.fromkeys(("skips", "lost", "only_one"), "not-run"),
    }
    assert ran.code == 1 and "+ two" in ran.out
    chosen = pair.matrix(*CTEST, "-k", "SAME or (l and not late and not o)  and not fails")
    assert (chosen.code, set(on_two(chosen))) == (0, {"same", WHOLE})


CRLF = r"test $WHO = one && printf 'a\r\n' || echo a"
STATUS = "echo OK; test $WHO = one && exit 8; exit 4"


@needs("ctest")
def test_what_ctest_leaves_out_of_its_report_is_compared_or_listed(pair):
    ctests(
        pair,
        "set_tests_properties(will same crash PROPERTIES WILL_FAIL ON)\n"
        "set_tests_properties(regex PROPERTIES PASS_REGULAR_EXPRESSION OK)\n"
        'add_test(words sh -c [=[test "$#$1$2" = "2a;b" -a -f CTestTestfile.cmake]=] 0 "" "a;b")',
        tag="""echo "<CTestMeasurement name='x'>$WHO</CTestMeasurement>" | tr \\' '"' """,
        crlf=CRLF,
        will=STATUS,
        regex=STATUS,
        same="exit 3",
        crash="test $WHO = one && exit 137; kill -9 $$",
    )
    assert on_two(pair.matrix(*CTEST, "--no-repeat")) == {
        **dict.fromkeys(("same", "words", WHOLE), "passed"),
        **dict.fromkeys(("tag", "crlf", "will", "regex", "crash"), "failed"),
    }
    untapped = pair.matrix("--run", "ctest --test-dir b -I 1,2", "--no-repeat")
    assert "line endings" in " ".join(untapped.out.split())


@needs("ctest")
@pytest.mark.slow
def test_repeats_run_only_the_test_that_differs_and_what_it_needs(pair, tmp_path_factory):
    tally = tmp_path_factory.mktemp("tally") / "ran"
    ctests(
        pair,
        "set_tests_properties(shows PROPERTIES DEPENDS writes)",
        other=f"echo >> {tally}",
        writes="echo $WHO > f",
        shows="cat f",
    )
    ran = pair.matrix(*CTEST, "--ignore", str(tally), "--ignore", "b/f")
    assert on_two(ran) == {
        "other": "passed",
        "writes": "passed",
        "shows": "failed",
        WHOLE: "passed",
    }
    assert tally.read_text() == "\n\n"
    again = pair.matrix("ctest::shows", *CTEST, "--no-repeat")
    assert again.outcomes[f"{WHOLE} b/f two"] == "failed" and "other" not in on_two(again)


@needs("ctest")
@pytest.mark.slow
def test_tests_that_must_take_turns_without_saying_so_get_true_answers(pair):
    share = "echo {0} > f; sleep 0.2; cat f"
    ctests(pair, a=share.format("a"), b=share.format("b"), c="cat f && echo $WHO")
    ran = pair.matrix(*CTEST)
    assert on_two(ran) == {"a": "passed", "b": "passed", "c": "failed", WHOLE: "passed"}


@needs("ctest")
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it reported no tests"),
        ("add_test(a true)\nset_tests_properties(a PROPERTIES DISABLED ON)", "was skipped"),
        ('add_test(a sh -c "kill -9 $PPID")', "killed by signal 9"),
    ],
)
def test_a_suite_that_tells_nothing_never_passes(pair, text, said):
    ctests(pair, text)
    ran = pair.matrix(*CTEST)
    assert ran.code == 1 and said in " ".join(ran.out.split())


@pytest.mark.parametrize("command", ["go test", "cargo test", "lit ."])
def test_a_runner_that_prints_nonsense_never_passes(pair, command):
    pair.write(f"bin/{command.split()[0]}", "#!/bin/sh\necho all is well").chmod(0o755)
    ran = pair.matrix("--run", f"bin/{command}")
    assert ran.code == 1 and set(ran.outcomes.values()) == {"error"}


@pytest.mark.parametrize("expression", ["a b", "a and", "(a", "()", "a (b)", "a not b"])
def test_a_keyword_that_is_no_expression_is_refused(expression):
    with pytest.raises(ValueError, match="joined by"):
        matcher(expression)


@needs("ctest")
@needs_x86_64
@pytest.mark.slow
def test_a_test_that_runs_a_program_of_the_host_is_not_run(workspace, emulation):
    workspace.write("t.c", "int main() {}")
    ctests(workspace, a="../t && factor 6", b="../t", c="../t")
    ran = workspace.matrix(*CTEST, "--build=cc t.c -o t", "--arch=x86_64", "--arch=ppc64le")
    assert ran.result("::a", "ppc64le")["outcome"] == "not-run" and "factor" in ran.out
    assert {ran.result(name, "ppc64le")["outcome"] for name in ("::b", "::c")} == {"passed"}


@needs("meson")
@needs_x86_64
@pytest.mark.slow
def test_an_expected_abort_is_the_same_under_an_emulator(workspace, emulation):
    workspace.write("t.c", "#include <stdlib.h>\nint main() { abort(); }")
    workspace.write(
        "meson.build", "project('p', 'c')\ntest('t', executable('t', 't.c'), should_fail: true)"
    )
    words = ("--build=meson setup b", "--run=meson test -C b", "--arch=x86_64", "--arch=ppc64le")
    ran = workspace.matrix(*words)
    assert ran.code == 0 and set(ran.outcomes.values()) == {"passed"}, ran.out


@needs("meson")
@pytest.mark.slow
def test_meson_gives_each_test_a_result(pair):
    pair.write(
        "meson.build",
        """
        project('p')
        sh = find_program('sh')
        test('same', sh, args: ['-c', 'echo same'], suite: 's')
        test('differs [1]', sh, args: ['-c', 'echo $WHO >&2'])
        test('skips', sh, args: ['-c', 'test $WHO = one || exit 77'])
        """,
    )
    words = ("--build", "meson setup b", "--run", "meson test -C b")
    found = {name.rpartition(":")[2]: o for name, o in on_two(pair.matrix(*words)).items()}
    assert found == {"same": "passed", "differs [1]": "failed", "skips": "not-run", WHOLE: "passed"}
    chosen = pair.matrix(*words, "-k", "same")
    assert chosen.code == 0 and len(on_two(chosen)) == 2


@needs("meson")
@pytest.mark.slow
def test_mesons_line_endings_and_expected_failures_are_compared(pair):
    pair.write("crlf.sh", CRLF)
    pair.write(
        "meson.build",
        f"""
        project('p')
        sh = find_program('sh')
        test('crlf', sh, args: files('crlf.sh'))
        test('status', sh, args: ['-c', '{STATUS}'], should_fail: true)
        test('prints', sh, args: ['-c', 'echo $WHO; false'], should_fail: true)
        test('same', sh, args: ['-c', 'echo a; false'], should_fail: true)
        add_test_setup('wrapped', exe_wrapper: ['env'])
        """,
    )
    words = ("--no-repeat", "--build", "meson setup b", "--run")
    ran = pair.matrix(*words, "meson test -C b")
    assert {name.rpartition(":")[2]: o for name, o in on_two(ran).items()} == {
        **dict.fromkeys(("same", WHOLE), "passed"),
        **dict.fromkeys(("crlf", "status", "prints"), "failed"),
    }
    wrapped = pair.matrix(*words, "meson test -C b --setup wrapped same")
    assert wrapped.code == 0 and "line endings" in " ".join(wrapped.out.split())


@needs("lit")
@pytest.mark.slow
def test_lits_expected_failures_are_compared_and_lost_bytes_never_pass(pair):
    pair.write(
        "t/lit.cfg",
        "import lit.formats, os\nconfig.name = 's'\nconfig.suffixes = ['.test']\n"
        "config.test_format = lit.formats.ShTest()\nconfig.environment['WHO'] = os.environ['WHO']",
    )
    pair.write("t/same.test", "XFAIL: *\nRUN: false")
    pair.write("t/differs.test", "XFAIL: *\nRUN: printenv WHO nothing")
    pair.write("t/bytes.test", r"RUN: printf '\377'")
    assert on_two(pair.matrix("--run", "lit t", "--no-repeat")) == {
        **dict.fromkeys(("same.test", WHOLE), "passed"),
        "differs.test": "failed",
        "bytes.test": "not-run",
    }


@needs("lit")
@pytest.mark.slow
def test_shaking_lit_names_the_one_test_that_changes_and_its_replay_shows_it(workspace):
    workspace.write(
        "t/lit.cfg",
        "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n"
        "config.test_format = lit.formats.ShTest(preamble_commands=['cd %S'])",
    )
    workspace.write("t/steady.test", "RUN: ls %s\nRUN: echo a > %t")
    workspace.write("t/zone.test", "RUN: seq 5000\nRUN: date -d @0")
    workspace.write("t/lacks.test", "REQUIRES: nothing\nRUN: true")
    ran = workspace.matrix("--run", "lit t", "--runs=2", command="shake")
    (found,) = (r for r in ran.report["results"] if r["outcome"] not in ("passed", "skipped"))
    assert (found["test"], found["outcome"]) == ("lit::s :: zone.test", "unstable")
    assert ran.result("lacks.test")["outcome"] == "skipped"
    replay = found["causes"][0]["replay"].replace("isoarch", "", 1)
    again = workspace.isoarch(*shlex.split(replay))
    assert again.code == 1 and "zone.test" in again.out and "steady" not in again.out


@needs("cargo")
@pytest.mark.slow
def test_cargo_gives_each_test_a_result_and_a_crash_is_no_pass(pair):
    pair.write(
        "Cargo.toml",
        '[package]\nname = "c"\nversion = "0.1.0"\nedition = "2024"\n'
        '[[test]]\nname = "own"\nharness = false',
    )
    pair.write(
        "src/lib.rs",
        """
        /// ```
        /// assert_eq!(c::who(), "one");
        /// ```
        pub fn who() -> String { std::env::var("WHO").unwrap() }
        #[test] fn same() { println!("same") }
        #[test] fn differs() { eprintln!("{}", who()) }
        #[test] #[should_panic] fn panics() { panic!("meant") }
        #[test] #[ignore] fn ignored() {}
        """,
    )
    pair.write("tests/own.rs", 'fn main() { println!("{}", c::who()) }')
    pair.write(
        "tests/dies.rs", '#[test] fn dies() { if c::who() == "two" { std::process::exit(0) } }'
    )
    assert on_two(pair.matrix("--run", "cargo test -q")) == {
        **dict.fromkeys(("same", "panics"), "passed"),
        **dict.fromkeys(("differs", "own tests/own.rs", "src/lib.rs - who (line 1)"), "failed"),
        "ignored": "skipped",
        "dies": "crashed",
        WHOLE: "error",
    }
    docs = pair.matrix("--run", "cargo test --doc", "--no-repeat")
    assert "what doc tests print" in " ".join(docs.out.split())
    chosen = pair.matrix("--run", "cargo test", "-k", "same or panics")
    assert (chosen.code, set(on_two(chosen))) == (0, {"same", "panics", WHOLE})


@needs("go")
@pytest.mark.slow
def test_go_gives_each_test_and_subtest_a_result(pair):
    pair.write("go.mod", "module m\ngo 1.19")
    pair.write(
        "m_test.go",
        """
        package m
        import ("os"; "testing")
        var who = os.Getenv("WHO")
        func TestSame(t *testing.T) { t.Log("same") }
        func TestTable(t *testing.T) {
            t.Run("differs", func(t *testing.T) { t.Log(who) })
            t.Run("skips", func(t *testing.T) { if who == "two" { t.Skip() } })
        }
        func TestDies(t *testing.T) { if who == "two" { os.Exit(3) } }
        func TestLast(t *testing.T) {}
        """,
    )
    assert on_two(pair.matrix("--run", "go test ./...")) == {
        **dict.fromkeys(("TestSame", "TestTable"), "passed"),
        **dict.fromkeys(("TestTable/skips", "TestLast"), "not-run"),
        "TestTable/differs": "failed",
        "TestDies": "crashed",
        WHOLE: "error",
    }
    chosen = pair.matrix("--run", "go test ./...", "-k", "same or last")
    assert (chosen.code, set(on_two(chosen))) == (0, {"TestSame", "TestLast", WHOLE})


@needs("go")
@pytest.mark.slow
def test_all_that_a_go_test_prints_is_its_own(pair):
    pair.write("go.mod", "module m\ngo 1.19")
    pair.write(
        "m_test.go",
        r"""
        package m
        import ("fmt"; "os"; "strings"; "testing")
        var who = os.Getenv("WHO")
        func TestOpen(t *testing.T) { fmt.Print(strings.Repeat("\ufffd", 1362)) }
        func TestTable(t *testing.T) {
            fmt.Print("a")
            t.Run("same", func(t *testing.T) { fmt.Print("b") })
            t.Run("differs", func(t *testing.T) { fmt.Print(who) })
        }
        func TestBytes(t *testing.T) { fmt.Println("\xff") }
        func TestTime(t *testing.T) { fmt.Printf("ok  \tm\t%d.000s\n", who[0]) }
        func TestLast(t *testing.T) { fmt.Print("c") }
        """,
    )
    assert on_two(pair.matrix("--run", "go test", "--no-repeat")) == {
        **dict.fromkeys(("TestOpen", "TestTable", "TestTable/same", "TestLast", WHOLE), "passed"),
        **dict.fromkeys(("TestTable/differs", "TestTime"), "failed"),
        "TestBytes": "not-run",
    }
