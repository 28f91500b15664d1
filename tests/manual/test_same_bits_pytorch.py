"""The manual's examples of PyTorch in the engine."""

import shlex

import pytest

from ..harness.support import REPOSITORY
from .pages import claims

PAGE = "docs/guides/model.md"


@claims(PAGE, example="import torch")
def test_the_first_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example.text, {})
    assert (tmp_path / "net.ik").exists()


@pytest.mark.slow
def test_the_training_example_matches_its_golden(reader):
    reader.copy("examples/same_bits_training")
    assert "1 passed" in reader.follow("cd examples/same_bits_training; pytest -p isoarch.plugin")


@pytest.mark.slow
@claims(PAGE, ours="compressor.py export", stock="--runs-on stock")
def test_the_compressor_decodes_where_stock_pytorch_does_not(reader, ours, stock):
    folder = "examples/text_compressor"
    (reader.root / folder).mkdir(parents=True)
    reader.copy(
        *(f"{folder}/{path.name}" for path in (REPOSITORY / folder).glob("*") if is_source(path))
    )
    reader.copy(f"{folder}/golden")
    reader.env["HF_HOME"] = str(pytest.importorskip("huggingface_hub.constants").HF_HOME)
    # This machine decodes, since an emulated one takes many minutes.
    reader.follow(ours.text.replace("ppc64le", "x86_64"))
    assert (reader.root / folder / "message.bin").read_bytes() == (
        REPOSITORY / folder / "message.bin"
    ).read_bytes()
    ran = reader.shell(f"cd {folder}\n{stock.text}")
    assert (ran.code, "the checksum does not match" in ran.err) == (1, True)


def is_source(path):
    return path.suffix in (".py", ".toml", ".txt")


@claims("docs/reference/pytorch.md", command="opinfo")
def test_the_conformance_command_is_the_one_that_the_tests_run(command):
    _, _, module, *_ = shlex.split(command.text)
    assert (
        f"from {module} import main"
        in (REPOSITORY / "tests/engine/torch/test_conformance.py").read_text()
    )
