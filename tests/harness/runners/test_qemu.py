"""Real Pythons of other architectures, under qemu."""

import shutil

import pytest

from isoarch.record import probe
from tests.harness.support import ISOARCH, REPOSITORY, TEST, needs_x86_64
from tests.harness.support.scenarios import assert_disasters_are_survived, assert_runs_on_power

pytestmark = [
    pytest.mark.usefixtures("emulation"),
    needs_x86_64,
]


def test_tests_workers_and_children_all_run_on_ppc64le(workspace):
    assert_runs_on_power(workspace, "ppc64le", "-n", "2")


def test_crashes_and_hangs_are_survived_under_the_emulator(workspace):
    assert_disasters_are_survived(workspace, "ppc64le", timeout="10")


def test_the_original_bug_is_reordered_and_its_fix_is_reassociated(workspace):
    example = "examples/cpp_builder"
    shutil.copytree(REPOSITORY / example, workspace.root / example)
    golden = "golden/shared/examples.cpp_builder.test_builder"
    shutil.copytree(REPOSITORY / golden, workspace.root / golden)
    workspace.set_targets("x86_64", "ppc64le")
    ran = workspace.matrix()
    assert (ran.code, [r["verdict"] for r in ran.report["results"]]) == (
        0,
        ["identical", "reordered"],
    )
    source = workspace.root / example / "builder.cpp"
    source.write_text(
        source.read_text().replace("grad * out * (1 - out)", "(1 - out) * out * grad")
    )
    ran = workspace.matrix("--no-repeat")
    assert (ran.code, [r["verdict"] for r in ran.report["results"]]) == (1, ["reassociated"] * 2)
    assert "- (grad * out) * (1 - out)" in ran.out
    assert "+ ((1 - out) * out) * grad" in ran.out


SAMPLE = "plain_c or byte_order or many_blocks and float32 or exported_model and gpt2"


@pytest.mark.parametrize("chosen", [SAMPLE, pytest.param("", marks=pytest.mark.slow)])
def test_the_built_in_suite_passes_on_every_other_cpu_target(workspace, chosen):
    targets = ("x86_64-clang", "x86_64-baseline", "x86_64-debian", "aarch64", "s390x")
    workspace.root = REPOSITORY
    ran = workspace.run(
        ISOARCH, "run-matrix", "--no-repeat", "-k", chosen, *(f"--arch={name}" for name in targets)
    )
    assert ran.code == 0, ran.out
    overrides = {p.parent.name for p in REPOSITORY.glob("golden/*/*/*") if p.parts[-3] != "shared"}
    assert overrides == {"kernels.suite.test_control"}


def test_a_projects_extension_and_wheels_are_the_targets_own(workspace):
    workspace.store(TEST, v="255")
    workspace.profile("power", 'extends = "ppc64le"\nrequirements = ["regex"]')
    workspace.write("mine/__init__.py", "from mine._sign import widen")
    workspace.write(
        "setup.py",
        """
        from setuptools import Extension, setup

        setup(name="mine", packages=["mine"], ext_modules=[Extension("mine._sign", ["sign.c"])])
        """,
    )
    workspace.write(
        "sign.c",
        """
        #include <Python.h>
        static PyObject *widen(PyObject *self, PyObject *none) { return PyLong_FromLong((char)-1); }
        static PyMethodDef methods[] = {{"widen", widen, METH_NOARGS, NULL}, {NULL}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_sign", NULL, -1, methods};
        PyMODINIT_FUNC PyInit__sign(void) { return PyModule_Create(&module); }
        """,
    )
    workspace.write(
        "test_a.py",
        """
        import mine, regex

        def test_x(golden): golden.text(regex.match(r"\\d+", str(mine.widen()))[0], name="v")
        def test_missing(): import markupsafe
        """,
    )
    ran = workspace.matrix("--arch", "power")
    assert ran.outcomes == {"test_x v power": "passed", "test_missing power": "failed"}, ran.out
    assert "wheel regex" in ran.report["targets"][0]["environment"]
    assert 'arch_profiles/power.toml, add packages = ["python3-markupsafe"]' in ran.out


def test_an_emulator_that_fails_the_probe_fails_the_target_and_no_test(workspace):  # scipy#19210
    workspace.write("test_a.py", "def test_x(golden): golden.text('a')")
    workspace.profile("old", 'extends = "ppc64le"\ncpu = "power7"')
    workspace.write("wrong/sitecustomize.py", "import math\nmath.tanh = lambda x: -math.inf")
    workspace.profile(
        "wrong",
        f'extends = "ppc64le"\n[env]\nPYTHONPATH = "{workspace.root}/wrong:{REPOSITORY}/harness"',
    )
    ran = workspace.matrix("--arch", "old", "--arch", "wrong", "--accept")
    old, wrong = ran.report["targets"]
    assert (ran.code, old["status"], wrong["status"]) == (3, "failed", "failed")
    assert "math.tanh(2.0) gave -inf" in wrong["reason"]
    assert (ran.report["results"], workspace.goldens()) == ([], {})


def test_real_hardware_passes_the_probe():
    assert list(probe.wrong_answers()) == []


def test_a_test_that_is_skipped_for_want_of_a_package_says_how_to_add_it(workspace):
    workspace.write("test_a.py", "import pytest\ndef test_x(): pytest.importorskip('markupsafe')")
    ran = workspace.matrix("--arch", "ppc64le")
    assert 'Create arch_profiles/ppc64le.toml with extends = "ppc64le", and add' in ran.out


def test_a_package_that_debian_lacks_is_named(workspace):
    workspace.profile("typo", 'extends = "ppc64le"\npackages = ["python3-nunpy"]')
    ran = workspace.isoarch("prepare", "typo")
    assert ran.code == 3
    assert 'has no package "python3-nunpy" for ppc64el' in ran.out
