import shutil
from pathlib import Path

import numpy as np
import pytest

from isoarch.project import Project
from isoarch.targets.arches import host_machine
from tests.harness.support import TEST, accept, recording, run, text
from tests.harness.support.causes import copy_of, isoarch, needs_avx2, needs_compilers

pytestmark = [
    needs_compilers,
    pytest.mark.skipif(host_machine() != "x86_64", reason="the answers are for an x86_64 host"),
]
CONFIRMED, SUSPECTED = "confirmed", "suspected"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = copy_of(Path(__file__).with_name("cases"), tmp_path_factory.mktemp("explain"))
    assert isoarch(project, "run-matrix", "--arch=x86_64", "--accept").code == 0
    return project


def run_matrix(project, targets, *arguments, **variables):
    ran = isoarch(project, "run-matrix", *(f"--arch={t}" for t in targets), *arguments, **variables)
    for each in ran.report["targets"]:
        assert each["status"] == "ran", each["reason"]
    return ran


@pytest.fixture(scope="module")
def ran(project):
    targets = ("x86_64", "x86_64-baseline", "ppc64le", "s390x")
    return run_matrix(project, targets, "--explain", "--no-repeat", CASES_EDIT="after")


@pytest.mark.parametrize(
    ("test", "name", "factor", "confidence"),
    [
        ("test_operands", None, "evaluation-order", CONFIRMED),  # triton#11103
        ("test_text[difference]", None, "evaluation-order", CONFIRMED),
        ("test_float[fma]", None, "fma", CONFIRMED),  # ta-lib#150
        ("test_text[char]", None, "char-sign", CONFIRMED),  # tinygrad#7796
        ("test_text[char-hash]", None, "char-sign", CONFIRMED),
        ("test_infinity_to_int", None, "float-to-int", SUSPECTED),  # numpy#9040
        ("test_text[cast]", None, "float-to-int", CONFIRMED),
        # Only its line can confirm it, and none is searched for here.
        ("test_text[shift]", None, "undefined-behaviour", SUSPECTED),  # pytorch#109777
        ("test_zero", None, "signed-zero", SUSPECTED),  # symfpu#5
        ("test_long_double_narrowed", None, "long-double", SUSPECTED),
        ("test_fails_by_char", None, "char-sign", CONFIRMED),
        ("test_fails_by_fma", None, "fma", CONFIRMED),
        ("test_nan", "bits", "nan-bits", SUSPECTED),  # gambit#490
        ("test_text[nan]", None, "nan-bits", SUSPECTED),
        ("test_float[long-double]", None, "long-double", CONFIRMED),
        ("test_long_double", None, "long-double", SUSPECTED),
        ("test_flushed", None, "subnormals", SUSPECTED),
        ("test_unsteady", None, "hash-seed", CONFIRMED),
        ("test_machine", None, "unknown", SUSPECTED),
        ("test_words_that_never_ran", None, "unknown", SUSPECTED),
        ("test_digest_of_a_nan", None, "nan-bits", SUSPECTED),
        ("test_fails_by_a_cast", None, "float-to-int", SUSPECTED),
    ],
)
def test_difference_on_power_gets_its_cause_and_no_other(ran, test, name, factor, confidence):
    assert ran.causes(test, name, "ppc64le") == [(factor, confidence)]


def test_undefined_behaviour_gets_its_line_and_no_reason_for_an_override(ran):
    found = ran.result("test_text[shift]", target="ppc64le")
    assert "programs.cpp:47: shift exponent 40" in found["causes"][0]["evidence"]
    assert "--reason" not in found["message"]


def test_undefined_behaviour_that_is_not_the_cause_is_not_confirmed(ran):
    causes = ran.causes("test_text[harmless-overflow]", target="ppc64le")
    assert causes == [("undefined-behaviour", SUSPECTED)]


@pytest.mark.parametrize(("name", "first"), [("maths", "libm"), ("plain", "reduction-order")])
def test_libm_is_the_first_guess_only_for_a_program_that_calls_it(ran, name, first):
    assert ran.causes(f"test_last_bit[{name}]", target="ppc64le")[0] == (first, SUSPECTED)


def test_a_wrapped_cast_is_seen_through_a_later_dtype(ran):  # numpy#23481
    causes = ran.causes("test_bytes_of_negative_floats", target="s390x")
    assert causes == [("float-to-int", SUSPECTED)]


@needs_avx2
@pytest.mark.skipif(np.__version__ < "2", reason="needs a numpy that sorts with AVX2")
def test_ties_are_told_to_sort_stably_and_integers_get_no_tolerance(ran):  # numpy#24064
    found = ran.result("test_ties", target="x86_64-baseline")
    (cause,) = found["causes"]
    assert (cause["factor"], "stable" in cause["remedy"], "ulp" in cause["remedy"]) == (
        "simd",
        True,
        False,
    )


@pytest.mark.skipif(np.__version__ == "1.24.2", reason="this machine has Debian's own numpy")
def test_other_numpy_is_confirmed_by_running_that_version_natively(ran):
    assert ran.causes("test_version", target="ppc64le") == [("library-version", CONFIRMED)]


def test_reordered_graph_passes_and_is_told_to_name_its_temporaries(ran):
    result = ran.result("test_operands", target="ppc64le")
    assert (result["outcome"], result["verdict"]) == ("passed", "reordered")
    assert "name the temporaries" in result["causes"][0]["remedy"]


def test_cause_becomes_the_suggested_reason(ran):
    message = ran.result("test_float[fma]", target="ppc64le")["message"]
    assert f"expected 0.0, found {-(2.0**-60)}" in message
    assert "--reason 'fma: " in message


def test_no_tolerance_covers_a_saturated_cast_and_any_nan_passes(ran):
    assert ran.result("test_infinity_to_int", target="ppc64le")["verdict"] == "different"
    assert ran.result("test_nan", "any", "ppc64le")["outcome"] == "passed"


@pytest.mark.parametrize("target", ["x86_64", "ppc64le"])
def test_change_that_moves_every_target_is_blamed_on_the_code(ran, target):
    result = ran.result("test_edited", target=target)
    assert (result["outcome"], result["causes"]) == ("failed", [])
    assert "the code itself has changed" in result["message"]


def test_no_override_is_suggested_while_the_reference_misses_its_golden_too(ran):
    result = ran.result("test_edited_and_contracted", target="ppc64le")
    assert "x86_64 misses its golden too" in result["message"]
    assert "--reason" not in result["message"]
    assert result["causes"][0]["evidence"].startswith("This is only why ppc64le differs from")


def test_raw_bytes_fail_on_big_endian_and_the_array_passes(ran):  # onnx#2992
    assert ran.result("test_bytes", "array", "s390x")["outcome"] == "passed"
    for name in ("raw", "text"):
        assert ran.result("test_bytes", name, "s390x")["outcome"] == "failed"
        assert ran.causes("test_bytes", name, "s390x") == [("byte-order", SUSPECTED)]


@pytest.mark.parametrize(
    ("test", "answers"),
    [
        # Without AVX-512, numpy leaves float64 to glibc, which has a dispatch of its own.
        ("test_dispatch_sin[float64]", [["simd"], ["libm", "simd"]]),  # numpy#23523
        ("test_dispatch_sin[float32]", [["simd"]]),
        ("test_dispatch_libm", [["libm", "simd"]]),
    ],
)
@needs_avx2
def test_cpu_dispatch_is_confirmed_natively(ran, test, answers):
    causes = ran.causes(test, target="x86_64-baseline")
    assert causes in [[(factor, CONFIRMED) for factor in answer] for answer in answers]


def test_reference_is_run_when_it_was_not_asked_for(project):
    if not shutil.which("clang++"):
        pytest.skip("needs clang")
    ran = run_matrix(project, ["x86_64-clang"], "--explain", "-k", "operands")
    assert ran.causes("test_operands") == [("evaluation-order", CONFIRMED)]
    assert ([t["name"] for t in ran.report["targets"]], ran.code) == (["x86_64-clang"], 0)


def explained_on(project, profile, test):
    """The causes on a target of this architecture, which differs from the reference as told."""
    (project / "arch_profiles").mkdir(exist_ok=True)
    (project / "arch_profiles/other.toml").write_text(f'extends = "x86_64"\n{profile}\n')
    ran = run_matrix(project, ["other"], f"cases_hosts.py::{test}", "--explain", "--no-repeat")
    return ran.causes(test)


def test_a_vectorised_sum_is_confirmed_as_reduction_order(project):
    flags = ["-O3", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]
    assert explained_on(project, f"cflags = {flags}", "test_sum") == [
        ("reduction-order", CONFIRMED)
    ]


def test_an_estimate_that_only_qemu_makes_exact_is_blamed_on_the_emulator(project):
    causes = explained_on(project, 'runner = "qemu"\ncpu = "Nehalem"', "test_estimate")
    assert ("emulator", SUSPECTED) in causes
    assert all(confidence == SUSPECTED for _, confidence in causes)


def test_an_override_that_is_no_longer_needed_is_called_that(workspace):
    workspace.set_targets("one", "two")
    project = Project(workspace.root, ("one", "two"))
    accept(project, [recording(t, run(TEST, text(t))) for t in ("one", "two")], "a quirk")
    workspace.write("test_a.py", "def test_x(golden): golden.text('one', name='v')")
    assert "would remove this override" in workspace.matrix("--explain", "--no-repeat").out
