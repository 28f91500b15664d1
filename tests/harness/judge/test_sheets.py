"""The goldens of assertions: which row a line has, and what accepting and pruning do to it."""

import dataclasses

import numpy as np
import pytest

from isoarch.judge import verdicts
from isoarch.judge.values import Judge
from isoarch.project import Project
from isoarch.record.recording import Coverage, Outcome, Unexamined, UnexaminedKind
from isoarch.store import sheet_edits
from isoarch.store.goldens import Store
from isoarch.store.names import ASSERTIONS
from tests.harness.support import TEST, accept, goldens, recording, run, text
from tests.harness.support.assertions import assertion

OTHER = "test_a.py::test_y"
SHEET = "shared/@asserts/test_a.golden"


@pytest.fixture(params=["text", "packed"])
def project(request, tmp_path, monkeypatch):
    if request.param == "packed":
        monkeypatch.setattr(sheet_edits, "ROOM_FOR_OPERANDS", 0)
        monkeypatch.setattr(sheet_edits, "ROOM_FOR_TEXT", 0)
    return Project(tmp_path, ("one", "two"), shelf=ASSERTIONS)


def source(project, *lines):
    """The first of them is line 2."""
    body = "".join(f"    {line}\n" for line in lines)
    (project.root / "test_a.py").write_text(f"def test_x():\n{body}")


def ran(target="one", **values):
    """Keyed as `_2`, by line."""
    found = (assertion(int(line[1:]), value) for line, value in values.items())
    return recording(target, run(TEST, *found))


def judged(project, *recordings):
    judge = Judge(Store(project), recordings)
    return verdicts.judge_recordings(judge, recordings, [r.target for r in recordings])


def outcomes(report):
    return [str(result.outcome) for result in report.results]


def test_moving_reformatting_or_renaming_a_line_changes_no_golden(project):
    source(project, "assert a < 9", "assert f(b, 'x') < 9", "assert c < 9")
    assert outcomes(accept(project, [ran(_2=1.0, _3=2.0, _4=3.0)])) == ["accepted"] * 3
    before = goldens(project.root)
    source(project, "# new", "assert f(", '  b, "x",  # (', ") < 9", "assert d < 9", "assert a<9")
    report = accept(project, [ran(_3=2.0, _6=3.0, _7=1.0)], prune=True)
    assert (outcomes(report), goldens(project.root)) == (["passed"] * 3, before)


@pytest.mark.parametrize("lines", [("assert a", "assert b"), ("assert a", "assert a"), ()])
def test_two_lines_that_swap_their_values_both_fail(project, lines):
    source(project, *(lines or ("assert a", "assert b")))
    accept(project, [ran(_2=1.0, _3=2.0)])
    if not lines:
        (project.root / "test_a.py").unlink()
    assert outcomes(judged(project, ran(_2=2.0, _3=1.0))) == ["failed"] * 2


def test_a_line_like_its_neighbour_can_be_put_before_it(project):
    source(project, "assert a")
    accept(project, [ran(_2=1.0)])
    source(project, "assert a", "assert a")
    assert outcomes(accept(project, [ran(_2=5.0, _3=1.0)])) == ["accepted", "passed"]
    assert outcomes(judged(project, ran(_2=5.0, _3=1.0))) == ["passed"] * 2


def test_a_line_that_is_gone_fails_until_it_is_pruned_and_a_new_one_until_it_is_accepted(project):
    source(project, "assert a", "assert b")
    accept(project, [ran(_2=1.0, _3=2.0)])
    source(project, "assert b")
    assert outcomes(accept(project, [ran(_2=2.0)])) == ["passed", "not-run"]
    # Only the reference can show that a shared row is of no use.
    assert accept(project, [ran("two", _2=2.0)], prune=True).exit_code() == 1
    assert outcomes(accept(project, [ran(_2=2.0)], prune=True)) == ["passed", "accepted"]
    source(project, "assert c", "assert b")
    assert outcomes(judged(project, ran(_2=2.0, _3=2.0))) == ["new", "passed"]


def test_a_test_that_is_gone_is_listed_and_pruned_only_by_a_run_of_the_assertions(project):
    source(project, "assert a")
    both = recording("one", run(TEST, assertion(2, 1.0)), run(OTHER, assertion(2, 2.0)))
    accept(project, [both])
    before = goldens(project.root)
    accept(dataclasses.replace(project, shelf=""), [recording("one", run(TEST))], prune=True)
    accept(project, [recording("one", *both.runs[:1], whole=False)], prune=True)
    assert goldens(project.root) == before
    assert judged(project, ran(_2=1.0)).unused == (f"golden/{SHEET} (test_y)",)
    accept(project, [ran(_2=1.0)], prune=True)
    assert outcomes(judged(project, both)) == ["passed", "new"]


def test_a_skipped_test_that_has_goldens_is_not_run_and_keeps_them(project):
    accept(project, [ran(_2=1.0)])
    before = goldens(project.root)
    skipped = recording("one", run(TEST, outcome=Outcome.SKIPPED, must_run=True))
    assert outcomes(accept(project, [skipped], prune=True)) == ["not-run"]
    assert goldens(project.root) == before


def test_a_line_that_is_left_out_keeps_its_row_and_one_that_is_missed_fails(project):
    source(project, "assert a", "assert b")
    accept(project, [ran(_2=1.0, _3=2.0)])
    before = goldens(project.root)
    for left_out, code in ((True, 0), (False, 1)):
        unexamined = (Unexamined(UnexaminedKind.ASSERTION, "why", "test_a.py:3", left_out),)
        partly = recording("one", run(TEST, assertion(2, 1.0), unexamined=unexamined))
        assert accept(project, [partly], prune=True).exit_code() == code
    assert goldens(project.root) == before


def test_an_override_needs_a_reason_and_goes_when_it_is_not_needed(project):
    source(project, "assert a", "assert b", "assert only_there")
    unlike = [ran(_2=1.0, _3=2.0), ran("two", _2=1.0, _3=2.5, _4=7.0)]
    assert [r.needs_reason for r in accept(project, unlike).results] == [False] * 3 + [True] * 2
    assert accept(project, unlike, "fma").exit_code() == 0
    report = judged(project, *unlike)
    assert (report.exit_code(), [r.reason for r in report.results][2:]) == (0, [None, "fma", "fma"])
    accept(project, [unlike[0], ran("two", _2=1.0, _3=2.0)], prune=True)
    assert list(goldens(project.root)) == [SHEET]


def test_an_unsteady_line_is_not_stored(project):
    steady = ran(_2=1.0, _3=2.0)
    repeats = (*steady.repeats[:6], ran(_2=1.0, _3=2.5).repeats[0])
    report = accept(project, [dataclasses.replace(steady, repeats=repeats)])
    assert outcomes(report) == ["accepted", "unstable"]
    assert outcomes(judged(project, steady)) == ["passed", "new"]


def test_a_wide_fixtures_line_has_one_row_whichever_test_ran_it(project):
    shared = assertion("conftest.py:5", 1.0, origin="fixture data")
    accept(project, [recording("one", run(TEST, shared), run(OTHER))])
    assert outcomes(judged(project, recording("one", run(OTHER, shared), whole=False))) == [
        "passed"
    ]
    assert judged(project, recording("one", run(TEST), run(OTHER))).unused


@pytest.mark.parametrize("absence", ["deselected", "not collected", "deleted"])
def test_a_wide_fixtures_row_is_pruned_only_if_no_test_can_need_it(project, absence):
    source(project, "assert a")
    (project.root / "test_b.py").write_text("def test_y():\n    assert b\n")
    shared = assertion("conftest.py:5", 1.0, origin="fixture data")
    own = [] if absence == "deselected" else [assertion("test_b.py:2", 2.0)]
    first = ran(_2=1.0)
    accept(project, [recording("one", *first.runs, run("test_b.py::test_y", shared, *own))])
    if absence == "deleted":
        (project.root / "test_b.py").unlink()
    deselected = ("test_b.py::test_y",) if absence == "deselected" else ()
    without = dataclasses.replace(first, coverage=Coverage(True, ("test_a.py",), deselected))
    accept(project, [without], prune=True)
    assert ("shared/@asserts/conftest.golden" in goldens(project.root)) == (absence != "deleted")


def test_the_fixtures_goldens_are_judged_beside_the_assertions(project):
    accept(project, [recording("one", run(TEST, assertion(2, 1.0), text("a")))])
    changed = recording("one", run(TEST, assertion(2, 1.0), text("b")))
    assert outcomes(judged(project, changed)) == ["passed", "failed"]


def test_any_nan_and_a_short_default_integer_pass_and_another_dtype_does_not(project):
    accept(project, [ran(_2=[1.0, -np.nan], _3=np.int64(3))])
    short = assertion(3, np.int32(3), short_words=True)
    same = recording("one", run(TEST, assertion(2, [1.0, np.nan]), short))
    assert outcomes(judged(project, same)) == ["passed"] * 2
    assert outcomes(judged(project, ran(_2=[np.nan, 1.0], _3=np.int32(3)))) == ["failed"] * 2


def test_a_target_that_matches_the_golden_lends_it_its_numbers(project):
    accept(project, [ran(_2=1.0)])
    report = judged(project, ran(_2=1.0), ran("two", _2=1.5))
    assert "expected 1.0, found 1.5" in "".join(report.results[1].detail)


@pytest.mark.parametrize("damage", [lambda d: d[:-9], lambda d: d.replace(b"# name", b"<<<<<<< ")])
def test_a_damaged_sheet_is_an_error_and_is_accepted_again(project, damage):
    accept(project, [ran(_2=1.0)])
    path = project.root / "golden" / SHEET
    path.write_bytes(damage(whole := path.read_bytes()))
    assert judged(project, ran(_2=1.0)).exit_code() == 2
    assert (accept(project, [ran(_2=1.0)]).exit_code(), path.read_bytes()) == (0, whole)


@pytest.mark.parametrize(("owner", "value"), [("shared", 2.0), ("two", 2.0), ("two", 1.0)])
def test_a_filtered_accept_leaves_a_damaged_sheet_with_its_other_tests(project, owner, value):
    def both(target, x):
        return recording(target, run(TEST, assertion(2, x)), run(OTHER, assertion(2, x)))

    accept(project, [both("one", 1.0), both("two", 2.0)], "fma")
    path = project.root / "golden" / SHEET.replace("shared", owner)
    path.write_bytes(path.read_bytes()[:-9])
    before = goldens(project.root)
    target = "one" if owner == "shared" else owner
    filtered = recording(target, run(TEST, assertion(2, value)), whole=False)
    assert (accept(project, [filtered], "fma").exit_code(), goldens(project.root)) == (2, before)


def test_a_token_in_a_tests_id_or_a_reason_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", token := "hunter2-0123456789abcdef")
    project = Project(tmp_path, ("one", "two"), shelf=ASSERTIONS)
    made = [
        recording(name, run(f"{TEST}[{token}]", assertion(2, value)))
        for name, value in (("one", 1.0), ("two", 2.0))
    ]
    accept(project, made, f"see {token}")
    assert outcomes(judged(project, *made)) == ["passed"] * 2
    assert token[:10].encode() not in b"".join(goldens(tmp_path).values())


def test_a_large_suite_takes_under_25_bytes_an_assertion_and_an_edit_one_file(
    tmp_path, monkeypatch
):
    """benchmarks/harness_keeping.py has it at full size."""
    monkeypatch.setattr(sheet_edits, "ROOM_FOR_OPERANDS", 0)
    monkeypatch.setattr(sheet_edits, "ROOM_FOR_TEXT", 0)
    project, rng = Project(tmp_path, ("one",), shelf=ASSERTIONS), np.random.default_rng(0)

    def one(file, n):
        x = rng.random(8)
        return run(f"{file}::test_it[{n}]", assertion(f"{file}:2", x + 1e-12 * x[0], x, rtol=1e-7))

    runs = [one(file, n) for file in ("test_a.py", "test_b.py") for n in range(400)]
    accept(project, [recording("one", *runs)])
    before = goldens(tmp_path)
    assert sum(map(len, before.values())) < 25 * len(runs)
    accept(project, [recording("one", one("test_a.py", 0), *runs[1:])])
    assert [name for name, data in goldens(tmp_path).items() if data != before[name]] == [SHEET]
