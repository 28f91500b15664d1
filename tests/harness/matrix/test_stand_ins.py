"""A target with other versions is compared with a reference that has them."""

import json
import subprocess
import sys

import numpy as np
import pytest

from isoarch.judge.peers import compare_targets, to_name, unrepeated
from isoarch.judge.results import Exit
from isoarch.judge.values import Judge
from isoarch.matrix import stand_ins
from isoarch.project import Project
from isoarch.record.recording import Environment, Outcome, Recording, Run, Status
from isoarch.report import agreement
from isoarch.store.goldens import Store
from isoarch.targets.arches import host_machine
from tests.harness.support import TEST, recording, run, skip_unless_ci, text

TWIN = "x86_64-like-s390x"
NEW, OLD = Environment({"numpy": "2.4"}), Environment({"numpy": "1.24"})
needs_a_newer_numpy = pytest.mark.skipif(
    host_machine() != "x86_64" or np.__version__ < "2", reason="needs numpy 2 on an x86_64 host"
)


@pytest.fixture
def judge(tmp_path):
    return Judge(Store(Project(tmp_path)))


def three(reference, twin, target, **fields):
    ours, like, theirs = (
        each if isinstance(each, Run) else run(TEST, text(each))
        for each in (reference, twin, target)
    )
    return [
        recording("x86_64", ours, environment=NEW, **fields),
        recording("s390x", theirs, environment=OLD, stand_in=TWIN, **fields),
        recording(TWIN, like, environment=OLD, stands_for="x86_64", **fields),
    ]


def report_of(judge, recordings):
    return compare_targets(judge, stand_ins.settle(judge, recordings), ["x86_64", "s390x"])


def failures(report):
    return [(r.target, r.against) for r in report.results if not r.outcome.ok]


def test_a_difference_of_versions_passes_and_is_told(judge):
    report = report_of(judge, three("new", "old", "old"))
    assert report.exit_code() is Exit.OK
    assert [r.target for r in report.results if r.warnings] == ["x86_64"]
    assert report.targets[1].notes == (
        f"compared with {TWIN}, which has this target's versions (numpy 1.24)",
    )


def test_a_difference_of_architectures_beside_one_of_versions_fails(judge):
    report = report_of(judge, three("new", "old", "odd"))
    assert failures(report) == [("s390x", TWIN)]
    assert to_name(report.targets, [TWIN]) == ["x86_64", "s390x"]


def test_a_stand_in_is_not_said_to_agree_with_the_reference(judge):
    recordings = [*three("new", "old", "old"), recording("aarch64", run(TEST, text("new")))]
    assert agreement.lines(report_of(judge, recordings)) == ["x86_64, aarch64", f"s390x, {TWIN}"]


def test_a_stand_in_that_changes_nothing_is_left_out(judge):
    report = report_of(judge, three("new", "new", "odd"))
    assert [each.target for each in report.targets] == ["x86_64", "s390x"]
    assert failures(report) == [("s390x", "x86_64")]


def test_a_test_that_the_older_versions_skip_does_not_pass(judge):
    skipped = run(TEST, outcome=Outcome.SKIPPED, must_run=True)
    report = report_of(judge, three("new", skipped, skipped))
    assert Outcome.NOT_RUN in {result.outcome for result in report.results}
    assert report.exit_code() is not Exit.OK


def test_it_is_the_stand_in_that_repeats_what_its_target_differs_in(judge):
    assert unrepeated(judge, three("new", "old", "odd", repeats=0)) == {TWIN: {TEST}}


def test_with_no_stand_in_to_be_had_the_difference_stands_with_a_doubt(judge):
    absent = Recording(TWIN, "native", Status.UNAVAILABLE, "no mirror", stands_for="x86_64")
    report = report_of(judge, [*three("new", "", "old")[:2], absent])
    assert failures(report) == [("s390x", "x86_64")]
    assert "may be one of versions" in report.targets[1].notes[0]


def isoarch(root, *words):
    command = [sys.executable, "-m", "isoarch", *words]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout) if "--json=-" in words else done.stdout


def ran(root, *targets):
    arches = [f"--arch={name}" for name in ("x86_64", *targets)]
    code, report = isoarch(root, "run-matrix", "--asserts", "--no-repeat", "--json=-", *arches)
    for each in report["targets"]:
        if each["status"] == "unavailable":
            skip_unless_ci(f"{each['name']} is unavailable: {each['reason']}")
    return code, report


# numpy 2 keeps a float32 times a Python float in float32.
SUITE = """
import sys
import numpy as np

def test_promotion():
    np.testing.assert_allclose(float(np.float32(3) * 0.1), 0.3, rtol=1e-6)

def test_bytes():
    np.testing.assert_array_less(np.array([1], "u2").view("u1"), 2)
"""


def differing(report):
    failed = (r for r in report["results"] if r["outcome"] != "passed")
    return {(r["test"].rpartition("::")[2], r["target"]) for r in failed}


@needs_a_newer_numpy
def test_only_the_architectures_difference_is_blamed_on_it(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    code, report = ran(tmp_path, "s390x")
    assert (code, differing(report)) == (1, {("test_bytes", "s390x")})


@pytest.mark.slow
@needs_a_newer_numpy
def test_targets_that_are_recorded_apart_are_judged_like_with_like(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    for name in ("x86_64", "s390x"):
        assert isoarch(tmp_path, "run-matrix", "--asserts", "--arch", name, "--record=rec")[0] == 0
    code, report = isoarch(tmp_path, "judge", "rec", "--arch=x86_64", "--arch=s390x", "--json=-")
    assert (code, differing(report)) == (1, {("test_bytes", "s390x")})


@pytest.mark.slow
@needs_a_newer_numpy
def test_declared_scipy_and_pandas_are_there_at_the_first_try(tmp_path):
    scipy = pytest.importorskip("scipy")
    pytest.importorskip("pandas")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "p"\ndependencies = ["scipy"]\n[dependency-groups]\ntest = ["pandas"]'
    )
    (tmp_path / "test_it.py").write_text(
        "import pandas, scipy.special\n"
        "def test_it(): assert pandas.Series([scipy.special.comb(5, 2, exact=True)]).sum() == 10"
    )
    code, report = ran(tmp_path, "aarch64", "i686")
    versions = {each["name"]: each["environment"]["scipy"] for each in report["targets"]}
    assert (code, versions["aarch64"], versions["i686"]) == (0, scipy.__version__, "1.10.1")


@pytest.mark.slow
def test_all_that_a_target_cant_have_is_said_at_once_and_without_lets_it_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (tmp_path / "requirements.txt").write_text("own-one\nown-two\n")
    (tmp_path / "test_it.py").write_text("import own_one, own_two")
    code, said = isoarch(tmp_path, "prepare", "s390x")
    assert code == Exit.INCOMPLETE
    assert "own-one, own-two for s390x" in said
    line = 'without = ["own_one", "own_two"]'
    assert line in said
    (tmp_path / "arch_profiles").mkdir()
    (tmp_path / "arch_profiles/s390x.toml").write_text(f'extends = "s390x"\n{line}')
    assert isoarch(tmp_path, "prepare", "s390x") == (0, "s390x: ready\n")
