"""The rules of accepting, on recordings made by hand."""

import dataclasses

import pytest

from isoarch.judge import verdicts
from isoarch.matrix.recordings import load_all, save_all
from isoarch.record.recording import Coverage, Outcome, Recording, Repeat, Shaken, Status
from isoarch.report import surroundings, words
from tests.harness.support import (
    PRODUCT,
    TEST,
    accept,
    array,
    goldens,
    graph,
    judge,
    recording,
    run,
    text,
)

SHARED, OVERRIDE = "shared/test_a/test_x.v.golden", "two/test_a/test_x.v.golden"
OTHER = "test_a.py::test_y"


def says(target, content, **fields):
    return recording(target, run(TEST, text(content), **fields))


def outcomes(report):
    return [result.outcome for result in report.results]


def with_override(project):
    accept(project, [says("one", "a"), says("two", "b")], "fma")
    return goldens(project.root)


def test_a_missing_golden_fails(project):
    report = judge(project, [says("one", "a")])
    assert (outcomes(report), report.exit_code(), goldens(project.root)) == (["new"], 1, {})


def test_the_reference_writes_the_shared_golden_whatever_the_order(project):
    report = accept(project, [says("two", "b"), says("one", "a")])
    assert (outcomes(report), report.exit_code()) == (["failed", "accepted"], 1)
    assert "--reason" in words.advice(report.results[0])[0]
    assert list(goldens(project.root)) == [SHARED]
    assert b"|a\n" in goldens(project.root)[SHARED]


def test_an_override_is_stored_with_its_reason_and_is_then_used(project):
    assert b"# reason: fma\n" in with_override(project)[OVERRIDE]
    report = judge(project, [says("one", "a"), says("two", "b")])
    assert report.exit_code() == 0
    assert (report.results[1].golden, report.results[1].reason) == (f"golden/{OVERRIDE}", "fma")
    assert outcomes(judge(project, [says("two", "a")])) == ["failed"]


def test_changing_an_override_takes_a_reason_again(project):
    before = with_override(project)
    assert accept(project, [says("two", "c")]).exit_code() == 1
    assert goldens(project.root) == before


def test_any_target_may_store_a_first_golden_but_never_change_it(project):
    assert accept(project, [says("two", "b")]).needs_run == ("one",)
    first = goldens(project.root)
    assert list(first) == [SHARED]
    assert accept(project, [says("two", "c")]).exit_code() == 1
    assert goldens(project.root) == first


def test_a_golden_that_still_passes_is_not_rewritten(project):
    accept(project, [recording("one", run(TEST, array(1.0)))])
    report = accept(project, [recording("one", run(TEST, array(1.25, atol=0.5)))])
    assert (report.written, report.results[0].verdict) == ((), "close")


@pytest.mark.parametrize("both", ["a", "b", "c"])
def test_an_override_that_the_shared_golden_covers_is_removed(project, both):
    with_override(project)
    assert accept(project, [says("one", both), says("two", both)]).exit_code() == 0
    assert list(goldens(project.root)) == [SHARED]


def test_a_target_that_did_not_run_keeps_its_override_and_is_listed(project):
    before = with_override(project)
    absent = Recording("two", "native", Status.UNAVAILABLE, "no GPU")
    report = verdicts.accept(project, [says("one", "b"), absent], ["one"], None, prune=True)
    assert goldens(project.root)[OVERRIDE] == before[OVERRIDE]
    assert report.needs_run == ("two",)


def test_a_target_left_behind_by_the_reference_fails_until_it_has_a_reason(project):
    accept(project, [says("one", "a"), says("two", "a")])
    unchanged = recording("two", run(TEST, text("a")), repeats=0)
    assert outcomes(accept(project, [says("one", "b"), unchanged])) == ["accepted", "failed"]


def test_same_everywhere_forbids_an_override_and_ignores_an_old_one(project):
    marked = [says(*each, marks=("same_everywhere",)) for each in (("one", "a"), ("two", "b"))]
    assert "same_everywhere" in accept(project, marked, "fma").results[1].advice
    assert list(goldens(project.root)) == [SHARED]
    with_override(project)
    assert outcomes(judge(project, marked)) == ["passed", "failed"]


@pytest.mark.parametrize("ending", [Outcome.FAILED, Outcome.ERROR, Outcome.CRASHED])
def test_a_test_that_did_not_pass_changes_nothing(project, ending):
    before = with_override(project)
    early, late = recording("one", run(outcome=ending)), says("one", "z", outcome=ending)
    for attempt in (early, late, says("two", "a", outcome=ending)):
        assert accept(project, [attempt], "why", prune=True).exit_code() != 0
        assert goldens(project.root) == before


def test_no_other_target_stands_in_for_a_reference_that_failed(project):
    accept(project, [recording("one", run(outcome=Outcome.CRASHED)), says("two", "b")], "why")
    assert goldens(project.root) == {}


@pytest.mark.parametrize(
    "last",
    [run(TEST, text("other")), run(outcome=Outcome.FAILED), run(), run(outcome=Outcome.NOT_RUN)],
    ids=["changes", "fails", "records nothing", "is missing"],
)
def test_one_bad_run_in_eight_refuses_the_accept(project, last):
    steady = recording("one", run(TEST, text("a")), repeats=6)
    shaky = dataclasses.replace(steady, repeats=(*steady.repeats, Repeat("seed 7", (last,))))
    report = accept(project, [shaky, says("two", "a")], "why")
    assert (report.results[0].outcome, report.exit_code()) == ("unstable", 1)
    assert goldens(project.root) == {}


def test_seven_runs_are_not_enough(project):
    report = accept(project, [recording("one", run(TEST, text("a")), repeats=6)])
    assert (report.exit_code(), goldens(project.root)) == (1, {})


def test_a_value_is_stable_if_it_passes_its_own_check(project):
    first = recording("one", run(TEST, array(1.0, atol=0.5)), repeats=0)
    repeats = (Repeat("seed", (run(TEST, array(1.25, atol=0.5)),)),) * 7
    assert outcomes(accept(project, [dataclasses.replace(first, repeats=repeats)])) == ["accepted"]


def test_what_shaking_found_unstable_is_not_accepted(project):
    shaken = dataclasses.replace(says("one", "a"), shaken=(Shaken(TEST, "v"),))
    save_all([shaken], project.root / "made")
    report = accept(project, load_all(project, [project.root / "made"]))
    assert (outcomes(report), goldens(project.root)) == (["unstable"], {})


def test_a_graph_that_hides_data_is_accepted_only_when_told_to_ignore_it(project):
    hidden = "graph():\n  %a : Tensor = prim::Constant[value=<Tensor>]()\n  return (%a)\n"
    refused = accept(project, [recording("one", run(TEST, graph(hidden)))])
    assert (refused.results[0].verdict, refused.exit_code()) == ("undecided", 1)
    assert accept(project, [recording("one", run(TEST, graph(hidden, ignore_hidden=True)))]).written


def test_a_truncated_dump_is_an_error_that_touches_no_golden(project):
    accept(project, [recording("one", run(TEST, graph(PRODUCT)))])
    before = goldens(project.root)
    report = accept(project, [recording("one", run(TEST, graph(PRODUCT[:80])))])
    assert (outcomes(report), report.exit_code()) == (["error"], 2)
    assert goldens(project.root) == before


def test_a_value_that_is_no_longer_recorded_fails_until_it_is_pruned(project):
    accept(project, [recording("one", run(TEST, text("a"), text("b", "w")))])
    assert outcomes(accept(project, [says("one", "a")])) == ["passed", "not-run"]
    assert accept(project, [says("one", "a")], prune=True).exit_code() == 0
    assert list(goldens(project.root)) == [SHARED]


def two_tests(project):
    (project.root / "test_a.py").touch()
    accept(project, [recording("one", run(TEST, text("a")), run(OTHER, text("b")))])
    return goldens(project.root)


def test_a_deleted_test_is_listed_and_only_pruning_removes_its_golden(project):
    before = two_tests(project)
    report = accept(project, [says("one", "a")])
    assert (report.unused, report.exit_code()) == (("golden/shared/test_a/test_y.v.golden",), 0)
    assert goldens(project.root) == before
    accept(project, [says("one", "a")], prune=True)
    assert list(goldens(project.root)) == [SHARED]


@pytest.mark.parametrize(
    "now",
    [
        recording("one", run(TEST, text("a")), run(OTHER, outcome=Outcome.SKIPPED)),
        recording("one", run(TEST, text("a")), run(OTHER, outcome=Outcome.NOT_RUN)),
        recording("one", run(TEST, text("a")), whole=False),
        recording("one", run(TEST, text("a")), coverage=Coverage(True, ("test_a.py",), (OTHER,))),
        recording("one", run("test_a.py", outcome=Outcome.SKIPPED), run("b.py::t", text("a"))),
        recording("one", run("b.py::t", text("a"))),
    ],
    ids=["skipped", "cut short", "filtered", "deselected", "file skipped", "file ignored"],
)
def test_pruning_keeps_the_goldens_of_a_test_that_may_still_exist(project, now):
    before = two_tests(project)
    accept(project, [now], prune=True)
    assert before.items() <= goldens(project.root).items()


def test_pruning_leaves_files_that_are_no_goldens(project):
    two_tests(project)
    for name in ("README.md", "notes.x.golden"):
        (project.root / "golden/shared/test_a" / name).write_text("mine")
    assert len(accept(project, [says("one", "a")], prune=True).removed) == 1


def test_a_test_that_only_one_target_has_is_shown(project):
    both = recording("one", run(TEST, text("a")), run(OTHER))
    report = accept(project, [both, says("two", "a")])
    assert [(r.target, r.outcome) for r in report.results if r.test == OTHER] == [
        ("one", "passed"),
        ("two", "not-run"),
    ]
    assert report.exit_code() == 1


def test_a_recording_of_a_filtered_run_says_so(project):
    filtered = says("two", "a")
    filtered = dataclasses.replace(filtered, coverage=Coverage(deselected=(OTHER,)))
    report = judge(project, [recording("one", run(TEST, text("a")), run(OTHER)), filtered])
    assert "deselected" in report.results[-1].summary
    assert surroundings.target_state(filtered).endswith("1 test deselected")


def test_a_required_target_that_judged_no_value_outranks_a_difference(project):
    skipped = recording("two", run(outcome=Outcome.SKIPPED))
    assert judge(project, [says("one", "a"), skipped]).exit_code() == 3


def test_other_targets_wait_for_a_reference_that_could_not_collect_the_file(project):
    accept(project, [recording("one", run("test_a.py", outcome=Outcome.ERROR)), says("two", "b")])
    assert goldens(project.root) == {}


PARAMETERS = """
import pytest
{}
def test_x(golden): ...
@pytest.mark.parametrize("device", {})
def test_p(golden, device): ...
"""


@pytest.mark.parametrize(
    "above, devices, pruned",
    [
        ("", "['cpu']", ["test_p-gpu", "test_y"]),
        ("DEVICES = ['cpu']", "DEVICES", ["test_p-gpu", "test_y"]),
        ("if HAVE_CUPY:\n    def test_y(golden): ...", "['cpu']", ["test_p-gpu"]),
        ("if HAVE_CUPY:\n    from shared import test_y", "['cpu']", ["test_p-gpu"]),
        ("DEVICES = ['cpu']\nif HAVE_CUPY: DEVICES.append('gpu')", "DEVICES", ["test_y"]),
        ("DEVICES = ['cpu']\nif HAVE_CUPY: DEVICES += ['gpu']", "DEVICES", ["test_y"]),
        ("from helpers import DEVICES", "DEVICES", ["test_y"]),
        ("", "['cpu'] + (['gpu'] if HAVE_CUPY else [])", ["test_y"]),
        ("import torch", "range(torch.cuda.device_count())", ["test_y"]),
    ],
)
def test_pruning_keeps_what_another_machine_may_collect(project, above, devices, pruned):
    tests = [TEST, OTHER, *(f"test_a.py::test_p[{p}]" for p in ("cpu", "gpu"))]
    accept(project, [recording("one", *(run(test, text("a")) for test in tests))])
    (project.root / "test_a.py").write_text(PARAMETERS.format(above, devices))
    here = [recording(t, run(TEST, text("a")), run(tests[2], text("a"))) for t in project.targets]
    report = accept(project, here, prune=True)
    assert report.removed == tuple(f"golden/shared/test_a/{name}.v.golden" for name in pruned)
    assert len(report.kept) == 2 - len(pruned)


@pytest.mark.parametrize(
    "body, kept",
    [
        ("if HAVE_CUPY: golden.text(f(), name='gpu')", True),
        ("for backend in BACKENDS: golden.text(f(), name=backend)", True),
        ("check_each_backend(golden)", True),
        ("golden.text(f(), name='v')", False),
    ],
)
def test_pruning_keeps_a_value_that_another_machine_may_record(project, body, kept):
    accept(project, [recording("one", run(TEST, text("a"), text("b", "gpu")))])
    (project.root / "test_a.py").write_text(f"def test_x(golden):\n    {body}")
    assert bool(accept(project, [says("one", "a")], prune=True).removed) != kept
