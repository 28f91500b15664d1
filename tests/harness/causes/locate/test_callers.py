"""Each program in callers/ has a harmless call of the same kind before the one that is marked."""

import shlex
import shutil
from pathlib import Path

import pytest

from isoarch.causes.changes import Comparer, Subject
from isoarch.causes.locate.callers import by_caller, by_library
from isoarch.causes.locate.case import Budget, Case, End
from isoarch.causes.locate.stacks import short_name
from isoarch.causes.locate.uses import in_compiled_code
from isoarch.cli.selection import WorkOptions, select_profiles, select_work
from isoarch.matrix.workflow import Matrix
from isoarch.targets.arches import host_machine
from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, REUSE, UNSET
from isoarch.variation.factors.surroundings import CLOCK, ENTROPY, LISTING, LOCALE, PATH
from isoarch.variation.factors.threads import RACE, THREADS
from isoarch.variation.trial import Trial
from isoarch.work import Request
from tests.harness.support.causes import isoarch, needs_compilers

pytestmark = needs_compilers
PROGRAMS = Path(__file__).parent / "callers"
BUILDS = {
    ".c": "cc -O2 -fopenmp",
    ".cpp": "c++ -O2 -std=c++17 -pthread",
    ".rs": "rustc -O -g",
    ".f90": "gfortran -O1",
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def marked(name, mark="here"):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f" {mark}"))


def build_of(name, folder):
    shutil.copy(PROGRAMS / name, folder)
    (folder / "inputs").mkdir()
    for each in "abcde":
        (folder / "inputs" / each).touch()
    return f"{BUILDS[Path(name).suffix]} {name} -o program"


@pytest.fixture
def case_of(tmp_path, tmp_path_factory, monkeypatch):
    """The program's standard output, held still and with one factor at a level."""
    monkeypatch.chdir(tmp_path)

    def make(build, factor, level, arch=None):
        work = WorkOptions(run="./program", build=[build] if build else None)
        project, _, mode = select_work(None, work, "", for_pytest=False, across=False)
        profiles, _ = select_profiles(project, [arch or host_machine()], python=False)
        matrix = Matrix(project, profiles, Request(mode=mode), lambda _: lambda *_, **__: None)
        (recorder,) = matrix.recorders.values()
        (run,) = recorder.record().runs
        assert run.outcome.ok, run
        ends = []
        for name, levels in (("still", {}), ("moved", {factor: level})):
            trial = Trial((run.test,), {**factor.backdrop, **levels}, held=True)
            ends.append(End(name, recorder, trial, recorder.again(trial, "").runs))
        subject, comparer = Subject(run.test, "standard output"), Comparer(matrix.judge, None)

        def agree(a, b):
            return not comparer.change(subject, a, b)

        assert not agree(*(end.runs for end in ends))
        scratch = tmp_path_factory.mktemp("lines")
        return Case(subject, factor.name, tuple(ends), agree, Budget(600), scratch, True)

    return make


@pytest.mark.parametrize(
    ("name", "factor", "level", "inside"),
    [
        slow("pointer_set.cpp", ADDRESSES, 2, "operator new"),
        ("wrapped_malloc.c", UNSET, 2, "xmalloc"),
        ("peeled.c", ALIGNMENT, 2, "calloc"),
        slow("reused.c", REUSE, 2, "free"),
        ("two_locks.c", RACE, 3, "pthread_mutex_lock"),
        slow("two_locks.c", RACE, 2, "pthread_mutex_lock"),
        slow("tickets.cpp", RACE, 3, "std::__atomic_base::operator++"),
        slow("queue.cpp", RACE, 3, "printf"),
        slow("critical.c", RACE, 3, "GOMP_critical_start"),
        slow("reduction.c", THREADS, 3, "GOMP_parallel"),
        slow(
            "listed.cpp",
            LISTING,
            3,
            "::directory_iterator",
        ),
        slow("stamped.c", CLOCK, 2, "time"),
        slow("seeded.cpp", ENTROPY, 2, "std::random_device::operator()"),
        ("zone.c", LOCALE, 2, "localtime"),
        slow("comma.c", LOCALE, 3, "printf"),
        slow("folder.c", PATH, 2, "getcwd"),
        slow("stamped.rs", CLOCK, 2, "::now"),
        slow("unset.f90", UNSET, 2, "malloc"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_names_the_call_that_the_output_depends_on(case_of, tmp_path, name, factor, level, inside):
    case = case_of(build_of(name, tmp_path), factor, level)
    found = by_caller(case)
    assert found and found.locations, found
    assert [(each.file, each.line) for each in found.locations] == [(name, marked(name))]
    assert found.locations[0].inside.endswith(inside)
    assert not (tmp_path / "program").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("pointer_set.cpp", ADDRESSES),
        ("pointer_map.cpp", ADDRESSES),
        ("wrapped_malloc.c", UNSET),
        ("peeled.c", ALIGNMENT),
        ("hashed.c", ADDRESSES),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_use_of_memory_comes_before_its_allocation(case_of, tmp_path, name, factor):
    found = in_compiled_code(case_of(build_of(name, tmp_path), factor, 2))
    assert [each.line for each in found.locations] == [marked(name, "used"), marked(name)], found


@pytest.mark.slow
def test_a_local_that_nothing_sets_is_named_where_it_is_declared(tmp_path):
    build = build_of("unset_local.c", tmp_path) + " -O0"
    ran = isoarch(tmp_path, "shake", "--build", build, "--run=./program", "--budget=600")
    result = ran.result("./program", "standard output")
    (cause,) = result["causes"]
    assert [each["line"] for each in cause["locations"]] == [marked("unset_local.c", "used")], cause
    assert result["cure"]["flags"] == ["-ftrivial-auto-var-init=zero"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "name", "factor", "level"),
    [
        ("ppc64le", "zone.c", LOCALE, 2),
        ("s390x", "two_locks.c", RACE, 3),
        ("i686", "hashed.c", ADDRESSES, 2),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_names_the_call_under_an_emulator(emulation, case_of, tmp_path, arch, name, factor, level):
    build = build_of(name, tmp_path).replace("-fopenmp", "-pthread")
    found = by_caller(case_of(build, factor, level, arch))
    assert [each.line for each in found.locations] == [marked(name)], found


@pytest.mark.slow
def test_a_line_that_only_passes_on_another_programs_order_is_not_named(
    case_of, workspace, tmp_path
):
    workspace.run(*shlex.split(build_of("hashed.c", tmp_path)), "-o", "theirs")
    (tmp_path / "hashed.c").unlink()
    (tmp_path / "copy.c").write_text(
        "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) != EOF;) putchar(c); }\n"
    )
    (tmp_path / "program").write_text("#!/bin/sh\n./theirs | ./copy\n")
    (tmp_path / "program").chmod(0o755)
    assert not in_compiled_code(case_of("cc copy.c -o copy", ADDRESSES, 2)).locations


def test_a_program_with_no_source_gets_its_function_and_no_line(case_of, workspace, tmp_path):
    workspace.run(*shlex.split(build_of("stamped.c", tmp_path)))
    (tmp_path / "stamped.c").unlink()
    case = case_of("", CLOCK, 2)
    assert by_caller(case) is None
    found = by_library(case)
    assert "in main in program" in found.evidence
    assert not found.locations


def test_shake_gives_the_line_its_values_and_a_cure_that_was_tried(tmp_path):
    build = build_of("zone.c", tmp_path)
    ran = isoarch(tmp_path, "shake", "--build", build, "--run=./program", "--budget=300", TZ="UTC")
    result = ran.result("./program", "standard output")
    ((place,),) = (cause["locations"] for cause in result["causes"])
    assert (place["file"], place["line"], place["function"]) == ("zone.c", marked("zone.c"), "main")
    assert place["values"].pop("your locale and time zone") == "2001-09-09 01:46:40"
    assert [*place["values"].values()] == ["2001-09-09 07:31:40"]
    assert result["cure"] == {"flags": [], "env": {"TZ": "UTC"}, "verified": True}


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
        ("_ZN12_GLOBAL__N_14Pool4takeEv", "Pool::take"),
        ("_Z3maxIiET_S0_S0_", "max"),
        ("_Znwm", "operator new"),
        ("main._omp_fn.0", "main"),
    ],
)
def test_a_functions_name_is_as_a_person_would_say_it(symbol, name):
    assert short_name(symbol) == name
