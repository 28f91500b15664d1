"""What a new user does first. tox also runs this against the wheel, on each Python."""

import sys

from tests.harness.support import PRODUCT, Workspace, needs_x86_64

pytestmark = needs_x86_64


def test_init_then_accept_then_run(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    assert workspace.isoarch("init").code == 0
    assert (tmp_path / ".github/workflows/isoarch.yml").exists()
    workspace.write(
        "tests/test_engine.py",
        f"""
        import isoarch_kernels as ik
        import numpy as np

        def test_gradient(golden):
            golden.array(ik.jit(ik.grad(lambda x: ik.sum(ik.tanh(x))))(np.ones(3, "f4")))
            golden.graph({PRODUCT!r})
        """,
    )
    assert workspace.pytest().code == 1
    assert workspace.matrix("--arch", "x86_64", "--accept").code == 0
    ran = workspace.matrix("--arch", "x86_64", "--html", "report.html")
    assert (ran.code, set(ran.outcomes.values())) == (0, {"passed"})
    assert workspace.pytest().code == 0
    assert workspace.run(sys.executable, "-m", "isoarch", "--version").out.startswith("isoarch 0.")


def test_init_overwrites_nothing(workspace):
    workspace.write("tests/test_isoarch.py", "mine")
    workspace.write(".github/workflows/isoarch.yml", "mine")
    before = {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}
    assert workspace.isoarch("init").out.count("kept") == 3
    assert {path: path.read_bytes() for path in before} == before


def test_the_shell_completes_commands_and_targets(workspace):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return workspace.isoarch(_ISOARCH_COMPLETE="complete_bash", **words).out.split()

    assert complete("isoarch run") == ["run-matrix"]
    assert complete("isoarch run-matrix --arch ppc") == ["ppc64le", "ppc64le-docker"]
