"""Each program in gcc/ marks the lines that make it differ."""

import re
import shutil
from pathlib import Path

import pytest

from tests.harness.support import needs_x86_64

pytestmark = [needs_x86_64, pytest.mark.usefixtures("emulation")]
PROGRAMS = Path(__file__).parent / "gcc"
COMPILERS = {".c": "cc", ".cpp": "c++", ".f90": "gfortran"}
INSIDE = {"library_fma.cpp": "std::inner_product", "hashed_string.cpp": "std::hash::operator()"}
MAKEFILE = """\
program: main.o other.o
\t$(CC) -o $@ $^
%.o: %.c
\t$(CC) -O2 -c $<
\t@echo $< >> compiled
"""
# The two arrays overlap, which shows only where the loop is vectorised. A probe prevents that.
ALIASED = """\
void step(int *restrict to, const int *restrict from) {
    for (int n = 0; n < 16; n++) to[n] = from[n] + 1;
}
"""
ALIASED_CALL = """\
#include <stdio.h>
void step(int *, const int *);
int main(void) { int cells[17] = {0}; step(cells + 1, cells); printf("%d", cells[16]); }
"""
UNDEFINED = """\
#include <stdio.h>
#ifdef __x86_64__
#define MACHINE 1
#else
#define MACHINE 2
#endif
volatile double huge = 1e20;
volatile int wide = 40;
int main(void) { printf("%%d", %s); }
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def marked(name):
    lines = (PROGRAMS / name).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.endswith(" here")]


def explained(workspace, name, target, *options):
    shutil.copy(PROGRAMS / name, workspace.root)
    build = f"{COMPILERS[Path(name).suffix]} -O2 {name} -o program -lm"
    work = ("--build", build, "--run", "./program", "--explain", "--budget=600", *options)
    ran = workspace.matrix("--arch=x86_64", f"--arch={target}", *work)
    assert ran.code == 1, ran.out
    (result,) = (each for each in ran.report["results"] if each["causes"])
    return result, ran


@pytest.mark.parametrize(
    ("name", "target", "factor", "flags"),
    [
        ("late_byte.c", "ppc64le", "char-sign", ["-funsigned-char"]),
        ("library_fma.cpp", "ppc64le", "fma", ["-ffp-contract=off"]),
        slow("decided_test.c", "aarch64", "char-sign", ["-funsigned-char"]),
        slow("arguments_from_the_right.c", "ppc64le", "evaluation-order", None),
        slow("copied_to_bytes.c", "s390x", "byte-order", None),
        slow("hashed_as_bytes.c", "s390x", "byte-order", None),
        slow("header_field.c", "s390x", "byte-order", None),
        slow("hashed_string.cpp", "i686", "word-size", None),
        slow("long_hash.c", "i686", "word-size", None),
        slow("wide_quotient.c", "i686", "excess-precision", ["-msse2", "-mfpmath=sse"]),
        slow("nan_cast.c", "aarch64", "float-to-int", None),
        slow("wide_shift.c", "ppc64le", "undefined-behaviour", None),
        slow("long_sum.c", "ppc64le", "long-double", ["-mlong-double-128"]),
        slow("decay.f90", "ppc64le", "fma", ["-ffp-contract=off"]),
        slow("transferred.f90", "s390x", "byte-order", None),
    ],
)
def test_the_marked_line_alone_is_named(workspace, name, target, factor, flags):
    result, _ = explained(workspace, name, target)
    (cause,) = result["causes"]
    assert (cause["factor"], cause["confidence"]) == (factor, "confirmed")
    (place,) = cause["locations"]
    assert (place["file"], [place["line"]]) == (name, marked(name))
    assert list(place["values"]) == ["x86_64", target]
    assert len(set(place["values"].values())) == 2
    assert place["inside"] == INSIDE.get(name)
    assert result["cure"] == (flags and {"flags": flags, "env": {}, "verified": True})
    assert (workspace.root / name).read_bytes() == (PROGRAMS / name).read_bytes()


@pytest.mark.slow
def test_two_causes_are_each_confirmed_with_their_own_line(workspace):
    result, _ = explained(workspace, "two_causes.cpp", "ppc64le")
    found = [
        (cause["factor"], cause["confidence"], [place["line"] for place in cause["locations"]])
        for cause in result["causes"]
    ]
    sign, order = marked("two_causes.cpp")
    assert found == [("char-sign", "confirmed", [sign]), ("evaluation-order", "confirmed", [order])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "factor", "confidence"),
    [
        ("(int)huge", "float-to-int", "confirmed"),
        ("((int)huge ? MACHINE : 0)", "float-to-int", "suspected"),
        ("((1 << wide) == 12345) + MACHINE", "undefined-behaviour", "suspected"),
    ],
)
def test_with_no_search_a_sanitizers_report_is_confirmed_only_by_an_experiment(
    workspace, printed, factor, confidence
):
    workspace.write("a.c", UNDEFINED % printed)
    work = ("--build=cc -O2 a.c -o program", "--run=./program", "--explain", "--budget=0")
    ran = workspace.matrix("--arch=x86_64", "--arch=aarch64", "--no-repeat", *work)
    (result,) = (each for each in ran.report["results"] if each["causes"])
    assert (result["causes"][0]["factor"], result["causes"][0]["confidence"]) == (
        factor,
        confidence,
    )


def test_a_spent_budget_leaves_the_factor_and_names_no_line(workspace):
    result, _ = explained(workspace, "decided_test.c", "ppc64le", "--budget=0.01")
    (cause,) = result["causes"]
    assert (cause["factor"], cause["locations"]) == ("char-sign", [])
    assert "--budget of 0.01 s" in cause["evidence"]


@pytest.mark.slow
def test_an_experiment_compiles_only_the_file_that_it_changes(workspace, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "compiled"
    shutil.copy(PROGRAMS / "arguments_from_the_right.c", workspace.root / "main.c")
    workspace.write("other.c", "int other(void) { return 1; }\n")
    workspace.write("Makefile", MAKEFILE.replace("compiled", str(log)))
    work = ("--build=make", "--run=./program", "--explain", "--budget=600")
    ran = workspace.matrix("--arch=x86_64", "--arch=ppc64le", *work)
    assert re.search(r"evaluation-order \(confirmed\), at main.c:8 in main", ran.out), ran.out
    assert log.read_text().split()[-3:] == ["main.c"] * 3


@pytest.mark.slow
def test_a_size_that_can_also_make_it_crash_is_not_named(workspace):
    name = "crashes_when_narrow.c"
    shutil.copy(PROGRAMS / name, workspace.root)
    work = (f"--build=cc {name} -o program", "--run=./program", "--explain", "--budget=600")
    results = workspace.matrix("--arch=x86_64", "--arch=i686", *work).report["results"]
    places = (place for r in results for cause in r["causes"] for place in cause["locations"])
    assert sorted({place["line"] for place in places}) == marked(name)


@pytest.mark.slow
def test_unset_memory_that_only_one_target_reads_is_a_symptom_of_its_line(workspace):
    name = "unset_when_narrow.c"
    result, _ = explained(workspace, name, "i686")
    found = [(c["factor"], [place["line"] for place in c["locations"]]) for c in result["causes"]]
    assert found == [("word-size", marked(name)), ("uninitialised", [])]
    assert "only on i686" in result["causes"][1]["evidence"]
    assert result["cure"] is None


@pytest.mark.slow
def test_where_probes_hide_the_cause_its_file_is_named(workspace):
    workspace.write("main.c", ALIASED_CALL)
    workspace.write("other.c", ALIASED)
    workspace.write("Makefile", MAKEFILE)
    work = ("--build=make", "--run=./program", "--explain", "--budget=600")
    results = workspace.matrix("--arch=x86_64", "--arch=i686", *work).report["results"]
    (first, *_) = (cause for result in results for cause in result["causes"])
    assert not first["locations"]
    # -msse2 brings the two together, but by vectorising, and not by leaving the x87.
    assert first["factor"] != "excess-precision"
    assert "comes from other.c: with that file alone built with -O0" in first["evidence"]


@pytest.mark.slow
def test_a_harmless_shift_is_not_confirmed_as_the_cause_of_another_line(workspace):
    (cause,) = explained(workspace, "harmless_shift.c", "i686")[0]["causes"]
    assert cause["factor"] == "word-size"
    assert [place["line"] for place in cause["locations"]] == marked("harmless_shift.c")
