import shlex

import pytest

from isoarch.causes.between_runs import schedule
from isoarch.causes.between_runs.decide import LUCK, by_luck
from isoarch.causes.between_runs.replay import Replay
from isoarch.errors import IsoarchError
from isoarch.targets.arches import host_machine
from isoarch.variation.factors.surroundings import HASH_SEED
from tests.harness.support.causes import CASES, copy_of, isoarch, needs_compilers

from .cases.expected import COMMON as FACTORS

HOST = f"--arch={host_machine()}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return copy_of(CASES, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def shaken_project(tmp_path_factory):
    return copy_of(CASES, tmp_path_factory.mktemp("shake"))


@pytest.fixture(scope="module")
def shaken(shaken_project):
    return isoarch(shaken_project, "shake")


def cause_of(ran, test):
    return ran.result(test, "text" if test == "test_strings" else None)["causes"][0]


@needs_compilers
class TestOneShakeOfEveryCase:
    @pytest.mark.parametrize("test", FACTORS)
    def test_names_the_factor_and_no_other(self, shaken, test):
        name = "text" if test == "test_strings" else None
        assert shaken.result(test, name)["outcome"] == "unstable"
        assert shaken.causes(test, name) == [(FACTORS[test], "confirmed")]

    def test_raises_no_false_alarm(self, shaken):
        unstable = {r["test"].partition("::")[2] for r in shaken.report["results"] if r["causes"]}
        assert unstable - {"test_static_address"} == {*FACTORS, "test_process_id"}
        assert {r["outcome"] for r in shaken.report["results"] if not r["causes"]} == {"passed"}
        assert shaken.result("test_strings", "steady")["outcome"] == "passed"
        assert shaken.code == 1

    def test_varies_every_factor(self, shaken):
        (target,) = shaken.report["targets"]
        assert {key for key in target["environment"] if key.startswith("not varied")} <= {
            "not varied history"  # A slow machine has no time to run every test alone.
        }

    def test_confirms_nothing_of_a_value_that_changes_by_itself(self, shaken):
        assert shaken.causes("test_process_id") == [("unknown", "suspected")]

    def test_blames_a_static_address_on_nothing_else(self, shaken):
        # A container may forbid holding those still.
        allowed = ([("address-order", "confirmed")], [("unknown", "suspected")], [])
        assert shaken.causes("test_static_address") in allowed

    def test_gives_two_hash_seeds(self, shaken):
        assert cause_of(shaken, "test_strings")["evidence"].count("PYTHONHASHSEED=") == 2

    def test_names_the_test_or_the_import_that_came_before(self, shaken):
        assert "::test_loads_fast_math." in cause_of(shaken, "test_subnormal")["evidence"]
        assert "importing cases_import.py." in cause_of(shaken, "test_digits")["evidence"]

    def test_counts_a_graphs_names(self, shaken):
        assert shaken.result("test_names")["verdict"] == "renamed"

    @pytest.mark.parametrize("test", ["test_objects", "test_glob", "test_subnormal"])
    def test_prints_a_replay_that_reproduces(self, shaken_project, shaken, test):
        again = isoarch(shaken_project, *shlex.split(cause_of(shaken, test)["replay"])[1:])
        assert (again.code, again.result(test)["outcome"]) == (1, "unstable")

    def test_writes_no_golden(self, shaken_project, shaken):
        assert not (shaken_project / "golden").exists()


def test_level_relaxes_what_counts(project):
    ran = isoarch(project, "shake", "cases_unstable.py::test_names", "--level=renamed", "--runs=3")
    assert (ran.code, ran.result("test_names")["outcome"]) == (0, "passed")


def test_replay_passes_once_the_cause_is_gone(project):
    ran = isoarch(project, "shake", "cases_steady.py::test_sorted", "--replay=hash-seed=2")
    assert ran.code == 0


@needs_compilers
def test_accept_refuses_an_order_of_pointers(tmp_path):
    project = copy_of(CASES, tmp_path)
    ran = isoarch(project, "run-matrix", HOST, "--accept", "-k", "ordered or by_id or shell")
    for test in ("test_cpp[unordered]", "test_cpp[ordered]"):
        assert ran.result(test)["outcome"] == "unstable"
    assert len(ran.report["results"]) == 4
    assert len(list(project.glob("golden/**/*.golden"))) == 2


def test_without_a_compiler_it_does_what_it_can_and_says_so(project):
    test = "cases_unstable.py::test_objects"
    ran = isoarch(project, "shake", test, "--runs=3", CC="no-such-compiler")
    assert ran.result("test_objects")["outcome"] == "unstable"
    assert "hash-seed" not in dict(ran.causes("test_objects"))
    environment = ran.report["targets"][0]["environment"]
    for factor in (
        "address-order",
        "alignment",
        "uninitialised",
        "race",
        "directory-order",
        "clock",
    ):
        assert "no C compiler" in environment[f"not varied {factor}"]


def test_a_replay_that_cannot_vary_its_factor_is_no_pass(project):
    test = "cases_unstable.py::test_year"
    ran = isoarch(project, "shake", test, "--replay=clock=2", CC="no-such-compiler")
    assert ran.code == 3
    assert "clock can't be varied" in ran.report["targets"][0]["reason"]


def test_an_accept_says_when_it_could_not_vary_the_heap(tmp_path):
    (tmp_path / "test_a.py").write_text("def test_x(golden): golden.text('a')")
    ran = isoarch(tmp_path, "run-matrix", HOST, "--accept", CC="no-such-compiler")
    assert "not varied address-order: only in the test process" in ran.text
    assert ran.text.endswith("could not vary every factor; 3 unexamined\n")


def test_marked_test_is_shaken_by_run_matrix_and_not_accepted(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.isoarch]\n")
    (tmp_path / "test_marked.py").write_text(
        "import os, pytest\n"
        "def test_plain(golden): golden.text(os.environ['OMP_NUM_THREADS'])\n"
        "@pytest.mark.shake\n"
        "def test_marked(golden): test_plain(golden)\n"
    )
    ran = isoarch(tmp_path, "run-matrix", HOST, "--accept")
    assert ran.causes("test_marked") == [("threads", "confirmed")]
    assert [result["outcome"] for result in ran.report["results"]] == ["accepted", "unstable"]
    assert ran.code == 1


@pytest.mark.parametrize("files", [1, 2, 3, 40])
def test_default_plan_has_eight_sessions_and_every_test_in_every_run(files):
    tests = [f"f{file}.py::t{test}" for file in range(files) for test in range(3)]
    runs = {}
    for trial in (plan := schedule.plan(tests, None, 5, alone=1)):
        runs.setdefault(trial.levels[HASH_SEED], []).extend(trial.steps)
    assert len(plan) == schedule.SESSIONS
    assert all(sorted(steps) == sorted(tests) for steps in runs.values())
    assert plan[0].steps == tuple(reversed(tests))
    assert plan[-1].alone
    assert plan == schedule.plan(tests, None, 5, alone=1) != schedule.plan(tests, None, 6, alone=1)


def test_one_differing_run_confirms_nothing():
    assert by_luck(controls=20, tries=1, changes=1) > LUCK
    assert by_luck(controls=5, tries=4, changes=4) == pytest.approx(1 / 126)


@pytest.mark.parametrize(
    ("text", "message"),
    [("hash-sed=2", "hash-seed"), ("clock", "level"), ("clock=0", "level"), ("history", "--after")],
)
def test_bad_replay_is_refused(text, message):
    with pytest.raises(IsoarchError, match=message):
        Replay.parse(text, ())


@needs_compilers
def test_a_cause_that_shows_only_at_a_later_level_is_found_beside_the_first(tmp_path):
    # The first level has OMP_NUM_THREADS=2, and the second 3.
    command = """sh -c 'date +%Y; test "$OMP_NUM_THREADS" = 3 && echo three; true'"""
    ran = isoarch(tmp_path, "shake", f"--run={command}")
    (causes,) = (each["causes"] for each in ran.report["results"] if each["causes"])
    assert [each["factor"] for each in causes] == ["clock", "threads"]


def test_a_passing_shake_says_how_many_runs_it_made(workspace):
    ran = workspace.isoarch("shake", "--run=echo a", "--runs=2")
    assert (ran.code, "compared a control with 2 varied runs\n" in ran.out) == (0, True)
