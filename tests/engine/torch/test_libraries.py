"""Scripts like those in each library's manual: near stock PyTorch, and the same at two levels."""

import json

import numpy as np
import pytest

from . import families
from .support import LAUNCHER, LEVELS, SCRIPTS, output_of

pytestmark = pytest.mark.slow
NEEDS = {
    "trainer": "transformers accelerate peft",
    "lightning": "lightning peft",
    "pipelines": "transformers",
    "detection": "transformers PIL",
    "diffusers": "diffusers",
    "distributions": "",
    "torchmetrics": "torchmetrics",
}


def is_near(ours, theirs, within):
    if isinstance(theirs, str) or len(ours) != len(theirs):
        return ours == theirs
    largest = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0), dtype=float).max(initial=1e-3)
    return np.allclose(ours, theirs, 0, within * largest, equal_nan=True)


@pytest.mark.parametrize("name", NEEDS)
def test_a_librarys_script_runs_unedited(name, tmp_path_factory):
    for library in NEEDS[name].split():
        pytest.importorskip(library)

    def results(*launcher, **settings):
        folder = tmp_path_factory.mktemp(name)
        output = output_of(*launcher, SCRIPTS / f"with_{name}.py", cwd=folder, **settings)
        return json.loads(output.splitlines()[-1])

    best, least = (results(*LAUNCHER, **settings) for settings in LEVELS.values())
    stock = results()
    assert list(best) == list(least) == list(stock)
    assert [part for part in best if repr(best[part]) != repr(least[part])] == []
    far = [
        part
        for part, theirs in stock.items()
        for pair in zip(best[part]["values"], theirs["values"], strict=True)
        if theirs["within"] and not is_near(*pair, theirs["within"])
    ]
    assert far == []
    assert best != stock


def test_the_commonest_families_of_language_model_pass(tmp_path):
    pytest.importorskip("transformers")
    names = [
        "llama",
        "qwen3",
        "mistral",
        "gemma2",
        "phi3",
        "gpt2",
        "mixtral",
        "mamba",
        "qwen3_next",
    ]
    assert families.sweep(tmp_path, names) == ({}, dict.fromkeys(names))
