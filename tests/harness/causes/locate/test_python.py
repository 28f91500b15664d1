"""The line in Python, found in programs whose faults are marked."""

import sys
from pathlib import Path

import pytest

from isoarch.causes.changes import Subject
from isoarch.causes.locate.case import Budget, Case, End
from isoarch.causes.locate.python import in_python
from isoarch.matrix.recorder import Recorder
from isoarch.project import Project
from isoarch.record.wire import STDOUT, Command, Mode
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import load_profile
from isoarch.targets.target import no_progress
from isoarch.variation.factors import FACTORS
from isoarch.variation.trial import Trial
from isoarch.work import Request
from tests.harness.support.causes import copy_of, isoarch, needs_compilers

pytestmark = [
    needs_compilers,
    pytest.mark.skipif(host_machine() != "x86_64", reason="the answers are for an x86_64 host"),
]
TEST = "run::"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = copy_of(Path(__file__).parent / "cases/python", tmp_path)
    (root / "data").mkdir()
    for name in "abcdef":
        (root / "data" / f"{name}.txt").touch()
    monkeypatch.chdir(root)
    return root


def recorder_of(root, target, *words):
    project, request = Project(root), Request(mode=Mode(command=Command(("python", *words))))
    return Recorder(project, load_profile(project, target), request, no_progress)


def end_of(name, recorder, trial):
    return End(name, recorder, trial, recorder.again(trial, "").runs)


def agree(a, b):
    """In both streams, so that a warning must still name its own line."""
    told = [[value.read() for value in runs[TEST].values] for runs in (a, b)]
    return told[0] == told[1] and a[TEST].outcome is b[TEST].outcome


def located(root, factor, ends, between_runs):
    assert not agree(ends[0].runs, ends[1].runs)
    (folder := root.parent / "scratch").mkdir()
    case = Case(Subject(TEST, STDOUT), factor, ends, agree, Budget(600), folder, between_runs)
    return in_python(case)


def between_runs(root, name, fault):
    factor = next(each for each in FACTORS if each.name == name)
    recorder = recorder_of(root, "x86_64", "runs.py", fault)
    held = end_of("held", recorder, Trial((TEST,), factor.backdrop, held=True))
    for level in range(1, 4):
        trial = Trial((TEST,), {**factor.backdrop, factor: level}, held=True)
        if not agree(held.runs, (moved := end_of("moved", recorder, trial)).runs):
            break
    return located(root, factor.reported_as or name, (held, moved), True)


def marked(file, fault):
    lines = enumerate(file.read_text().splitlines(), 1)
    return [(file.name, number) for number, line in lines if line.endswith(f"# {fault}")]


def lines_of(found):
    return sorted((each.file, each.line) for each in found.locations)


@pytest.mark.parametrize(
    ("factor", "fault"),
    [
        ("hash-seed", "set_loop"),
        *(slow("hash-seed", f) for f in ("set_joined", "set_popped", "set_shown", "two_sets")),
        *(slow("hash-seed", f) for f in ("hashed", "late", "forked")),
        ("address-order", "by_identity"),
        *(slow("address-order", f) for f in ("sorted_by_id", "id_as_key", "default_repr")),
        slow("address-reuse", "dead_id"),
        slow("directory-order", "listed"),
        slow("directory-order", "walked"),
        slow("random", "shuffled"),
        slow("random", "unseeded"),
        slow("clock", "stamped"),
        slow("locale", "zoned"),
        slow("path", "placed"),
        slow("uninitialised", "unset"),
        slow("threads", "cores"),
        slow("race", "raced"),
        slow("race", "pooled"),
    ],
)
def test_only_the_faulty_lines_are_named_between_runs(root, factor, fault):
    found = between_runs(root, factor, fault)
    assert lines_of(found) == marked(root / "runs.py", fault), found.evidence
    assert all(each.change for each in found.locations)
    assert not list(root.rglob("*.pyc"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parent", "fault"),
    [("child", "set_joined"), ("own_path", "set_joined"), ("childs_hash", "hashed")],
)
def test_a_childs_line_is_named_and_not_the_one_that_starts_it(root, parent, fault):
    found = between_runs(root, "hash-seed", parent)
    assert lines_of(found) == marked(root / "runs.py", fault), found.evidence


@pytest.mark.slow
def test_no_line_is_named_where_none_of_the_projects_makes_the_difference(root):
    found = between_runs(root, "hash-seed", "outside")
    assert not found.locations
    assert found.evidence.startswith("No line of Python was shown")


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
@pytest.mark.parametrize(
    ("target", "fault", "factor", "inside"),
    [
        ("aarch64", "cast", "float-to-int", "numpy.ndarray.astype"),
        ("aarch64", "cast_of_a_made_nan", "float-to-int", "numpy.ndarray.astype"),
        ("aarch64", "stored", "float-to-int", None),
        ("aarch64", "nan_made", "nan-bits", None),
        ("aarch64", "wide", "long-double", None),
        ("s390x", "raw", "byte-order", "numpy.ndarray.tobytes"),
        ("s390x", "summed", "byte-order", "numpy.ndarray.tobytes"),
        ("i686", "narrow", "word-size", "numpy.array"),
    ],
)
def test_the_line_and_its_values_tell_an_unknown_factor(root, target, fault, factor, inside):
    ends = tuple(
        end_of(name, recorder_of(root, name, "-Wignore", "targets.py", fault), Trial((TEST,)))
        for name in ("x86_64", target)
    )
    found = located(root, "unknown", ends, False)
    assert lines_of(found) == marked(root / "targets.py", fault), found.evidence
    assert (found.factor, found.locations[0].inside) == (factor, inside)
    assert len(set(found.locations[0].values.values())) == 2
    if fault == "cast_of_a_made_nan":
        # The NaN's own line was put in too, so this run proves nothing of another value.
        assert found.proof is None


SUITE = """\
import names


def test_first():
    assert names.fresh()


def test_second(golden):
    golden.text(names.fresh(), name="name")


def test_order():
    assert len(names.unique("alder birch cedar elm fir".split())) == 5
    assert names.unique("alder birch cedar elm fir".split()) == %r
"""
NAMES = """\
USED = []


def fresh():
    name = f"t{len(USED)}"
    USED.append(name)
    return name


def unique(words):
    return list(set(words))
"""


@pytest.mark.slow
def test_shake_names_the_lines_behind_a_golden_and_a_failing_test(workspace):
    code = "print(*set('alder birch cedar elm fir'.split()))"
    order = workspace.run(sys.executable, "-c", code, PYTHONHASHSEED="0").out.split()
    workspace.write("names.py", NAMES)
    workspace.write("test_a.py", SUITE % order)
    ran = isoarch(workspace.root, "shake", "--budget=600")
    for test, factor, line in (("test_second", "history", 5), ("test_order", "hash-seed", 11)):
        (cause,) = ran.result(test)["causes"]
        places = [(each["file"], each["line"]) for each in cause["locations"]]
        assert (cause["factor"], places) == (factor, [("names.py", line)]), cause["evidence"]
    assert not any(b"__isoarch_probes__" in f.read_bytes() for f in workspace.root.rglob("*.pyc"))
