"""opinfo.py, in a process of its own, since importing PyTorch's table changes its settings."""

import ast
import re

import pytest

from isoarch_kernels.torch.rules.table import RULES

from ..support import ROOT, run_python

MAIN = "import sys; from tests.engine.torch.opinfo import main; sys.exit(main())"
pytestmark = pytest.mark.filterwarnings("ignore")


def counts(*arguments):
    return ast.literal_eval(run_python(MAIN, "--device", "reference", *arguments).splitlines()[-1])


@pytest.mark.slow
def test_a_few_entries_match_or_are_refused():
    names = ["nn.functional.conv2d", "nn.functional.max_pool2d", "native_layer_norm", "topk"]
    names += ["linalg.eig"]
    assert counts("--samples", "3", *names) == {"matches": 4, "unsupported": 1}


@pytest.mark.slow
def test_entries_that_pytorch_traces_by_other_formulas_have_the_same_bits_compiled():
    names = ["nn.functional.interpolate.bilinear", "nn.functional.dropout", "matmul", "as_strided"]
    names += ["cumprod", "ldexp", "trace"]
    assert counts("--samples", "3", "--compiled", *names) == {"matches": 7}


@pytest.mark.slow
def test_most_entries_match_and_none_is_wrong():
    assert counts("--samples", "8")["matches"] >= 600


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "least"), [("bfloat16", 485), ("int64", 350)])
def test_none_is_wrong_in_other_dtypes(dtype, least):
    assert counts("--samples", "2", "--dtype", dtype)["matches"] >= least


def test_the_manual_lists_just_the_operators_that_have_rules():
    page = (ROOT / "docs/reference/pytorch.md").read_text()
    listed = page.partition("<!-- generated: operators -->")[2]
    assert set(re.findall(r"`(\w+)`", listed)) == {
        n for n in RULES if "backward" not in n and "." not in n
    }
