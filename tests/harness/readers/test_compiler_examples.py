"""The examples that run Triton and TVM, and their own logs of passes."""

import os
import shutil
import subprocess
import sys

import pytest

from isoarch.comparison.passes import first_pass
from tests.harness.support import REPOSITORY, needs_x86_64

pytestmark = [pytest.mark.slow, needs_x86_64]


def example(workspace, name, package):
    pytest.importorskip(package)
    shutil.copytree(REPOSITORY / "examples" / name, workspace.root, dirs_exist_ok=True)


def test_tritons_ir_is_stable_under_shake(workspace):
    example(workspace, "triton_kernel", "triton")
    ran = workspace.isoarch("shake", "--runs", "2")
    assert ran.code == 0, ran.out


def test_tritons_log_names_the_pass_that_differs(workspace):
    example(workspace, "triton_kernel", "triton")
    script = (workspace.root / "test_softmax.py").read_text()
    run = "\nfrom unittest.mock import Mock\ntest_softmax(Mock(), '', Mock())\n"

    def log(text):
        path = workspace.write("compile.py", text + run)
        dumping = {"MLIR_ENABLE_DUMP": "1", "TRITON_ALWAYS_COMPILE": "1"}
        env = {**os.environ, **dumping, "TRITON_CACHE_DIR": str(workspace.root / "cache")}
        return subprocess.run(
            [sys.executable, path], env=env, capture_output=True, check=True
        ).stderr

    usual = log(script)
    assert first_pass(usual, log("# Other lines.\n" + script)) is None
    assert first_pass(usual, log(script.replace("tl.exp(", "tl.exp2("))).first_pass == "(input)"
    other_warps = log(script.replace("90, 32))", '90, 32), options={"num_warps": 2})'))
    assert first_pass(usual, other_warps).first_pass == "ConvertTritonToTritonGPU"


def test_tvms_gradient_matches_its_goldens_and_a_pass_that_follows_addresses_is_caught(workspace):
    example(workspace, "tvm_gradient", "tvm")
    assert workspace.matrix("--no-repeat").code == 0
    assert workspace.isoarch("shake", "--runs", "3").code == 0
    ran = workspace.isoarch("shake", "by_address.py")
    assert (ran.code, "cause: address-order" in ran.out) == (1, True), ran.out
