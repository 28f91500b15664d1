"""The launcher's command line, its survey, and the line that a refusal names."""

import runpy
import sys

import pytest
import torch

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch.__main__ import main

from .support import LAUNCHER, output_of, run

# The engine has no sparse tensors.
LACKING = """\
import os, torch
sparse = torch.sparse_coo_tensor([[0]], [2.0], [2], check_invariants=True)
if not os.fork():
    torch.fake_quantize_per_tensor_affine(torch.ones(2), 0.1, 0, 0, 255)
    os._exit(0)
os.wait()
for _ in range(2):
    print((sparse * 3).to_dense().tolist())
raise SystemExit(4)
"""


def test_a_module_runs_in_the_engine_with_its_own_arguments(tmp_path):
    (tmp_path / "package").mkdir()
    code = "import sys, isoarch_kernels.torch.scope as s\nprint(__name__, s.device(), sys.argv[1:])"
    (tmp_path / "package/tool.py").write_text(code)
    words = "--survey", "-m", "--", "package.tool"
    found = output_of(
        *LAUNCHER, "--device", "reference", "-m", "package.tool", *words, cwd=tmp_path
    )
    assert found == f"__main__ reference {list(words)}\n"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["-m", "absent.tool"], "there is no module absent.tool"),
        (["x.py"], "there is no file x.py"),
    ],
)
def test_a_script_that_is_not_there_is_a_usage_error(words, problem, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert problem in capsys.readouterr().err


def test_a_survey_lists_all_that_each_process_lacks_and_fails(tmp_path):
    (tmp_path / "train.py").write_text(LACKING)
    ran = run(*LAUNCHER, "--survey", "train.py", cwd=tmp_path)
    assert (ran.returncode, ran.stdout) == (1, "[6.0, 0.0]\n" * 2), ran.stderr
    report = ran.stderr.rpartition("survey: ")[2]
    assert "results promise nothing" in report
    assert "the engine has no rule for it\n    at train.py:4\n" in report
    assert report.count("aten.mul.Tensor: ") == 1
    assert report.endswith("The script failed with status 4, so it may lack more.\n")


@pytest.mark.slow
def test_a_survey_that_finds_nothing_is_still_no_pass(tmp_path):
    (tmp_path / "train.py").write_text("import torch; torch.ones(2).exp()")
    ran = run(*LAUNCHER, "--survey", "train.py", cwd=tmp_path)
    assert (ran.returncode, "lacked nothing" in ran.stderr) == (1, True)


def test_a_refusal_names_the_users_line_then_the_librarys_and_says_what_to_do(
    tmp_path, monkeypatch
):
    (tmp_path / "lib/layers-1.0.dist-info").mkdir(parents=True)
    library = "import torch\nrun = lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 0, 0, 9)"
    (tmp_path / "lib/some_layers.py").write_text(library)
    (tmp_path / "train.py").write_text("import some_layers\n\nsome_layers.run(x)")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    expected = r"^train.py:3 \(through some_layers.py:2\): aten.fake_quantize\S+: [^.]+\. Write it"
    with ikt.same_bits("reference"), pytest.raises(ik.UnsupportedError, match=expected):
        runpy.run_path(str(tmp_path / "train.py"), {"x": torch.ones(2)})
    del sys.modules["some_layers"]
