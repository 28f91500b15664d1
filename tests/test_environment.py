"""What ci/test installs is there, so that no other test skips for want of it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.harness.support import IN_CI, needs_x86_64

pytestmark = pytest.mark.skipif(not IN_CI, reason="needs CI=true, and what ci/test installs")

MODULES = """
    google.protobuf.text_format hatchling jax jax.experimental.pallas ml_dtypes onnx onnx.parser
    onnx.reference pandas setuptools.discovery torch pip
    """
SLOW_MODULES = "huggingface_hub.constants onnx_ir transformers triton tvm"
ROOTS_PROGRAMS = "chromium clang clang++ cmake ctest dockerd llvm-diff opt ssh /usr/sbin/sshd"


def assert_imports(python, *names):
    code = f"import {', '.join(names)}"
    done = subprocess.run([python, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(MODULES, id="test"),
        pytest.param(SLOW_MODULES, id="slow", marks=pytest.mark.slow),
        pytest.param("cuda.bindings", id="cuda", marks=needs_x86_64),
    ],
)
def test_the_installed_packages_can_be_imported(names):
    # In a process of its own, since setuptools can't be imported once pip has been.
    assert_imports(sys.executable, *names.split())


def test_the_installed_programs_are_found():
    names = ["cc", "c++", "git", "objdump"]
    names += ROOTS_PROGRAMS.split() if os.getuid() == 0 else []
    names += ["actionlint"] if shutil.which("micromamba") else []
    assert [name for name in names if not shutil.which(name)] == []


@pytest.mark.skipif(os.getuid() != 0, reason="ci/test installs it only as root")
def test_the_systems_python_can_make_an_environment():
    assert_imports("/usr/bin/python3", "ensurepip")
