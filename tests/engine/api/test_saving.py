"""Graphs as a way in, and programs as files."""

import hashlib
import json
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api import saving
from isoarch_kernels.core import tree
from suite.inputs import arrays
from tests.engine.support import PROGRAMS, assert_same_bits, reference

SAMPLE = Path(__file__).parents[1] / "samples" / "version-1.ik"
TOKENS = np.array([2, 0, 2])


def sample_function(tokens):
    table, w = arrays("sample", [(3, 4), (4, 4)])
    x = ik.layer_norm(ik.take(table, tokens)) @ w
    return ik.cumsum(ik.pad(ik.erf(x), 1)[:, ::2], 0), ik.argmax(x.astype("bfloat16"), 1)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", ["lstm", "indexing-float32", "view-float64", "bfloat16"])
def test_a_graph_can_be_compiled_saved_and_loaded(name, optimize, tmp_path):
    function, args = PROGRAMS[name]
    graph = ik.trace(function, *args, optimize=optimize)
    inputs = [x for x in tree.flatten(args)[0] if not isinstance(x, str)]
    ik.save(graph, tmp_path / "a.ik")
    wanted = tree.flatten(reference(function, *args))[0]
    for program in (ik.jit(graph, "reference"), ik.load(tmp_path / "a.ik", "reference")):
        assert_same_bits(tree.flatten(program(*inputs))[0], wanted)


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
def test_a_file_of_the_first_version_keeps_its_results(device):
    assert_same_bits(ik.load(SAMPLE, device)(TOKENS), reference(sample_function, TOKENS))


def test_a_program_refuses_other_inputs():
    program = ik.load(SAMPLE)
    with pytest.raises(ik.ShapeError, match=r"input 0 must be int64\[3\], not int64\[2\]"):
        program(TOKENS[:2])
    with pytest.raises(ik.DTypeError, match="not float64"):
        program(TOKENS * 1.0)
    with pytest.raises(ik.BoundsError, match=r"test_files.py:\d+: index 3"):
        program(TOKENS + 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a saved isoarch program"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated or altered"),
        (lambda data: data[:-50] + b"\1" + data[-49:], "truncated or altered"),
        (lambda data: data[:8] + b"\2" + data[9:], "version 2, and this isoarch reads 1"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(damage, message, tmp_path):
    (tmp_path / "net.ik").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(ik.FormatError, match=rf"net\.ik: .*{message}"):
        ik.load(tmp_path / "net.ik")


def mutated(data, rng):
    """The file with one item of its description changed, and a checksum that matches."""
    (length,) = struct.unpack_from("<Q", data, 16)
    description, weights = (
        json.loads(data[24 : 24 + length]),
        data[-(-(24 + length) // 64) * 64 : -32],
    )
    places, pending = [], [description]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = rng.choice(places)
    others = [-1, 0, 1, 2, 5, 2**63, 2**70, 0.5, None, True, "int8", "cat", [], {}, [[]], [0, 1]]
    holder[key] = rng.choice(others)
    text = json.dumps(description).encode()
    head = data[:16] + struct.pack("<Q", len(text)) + text
    body = head + bytes(-len(head) % 64) + weights
    return body + hashlib.sha256(body).digest()


def test_a_file_with_a_wrong_graph_is_refused_or_runs_cleanly():
    rng, data, outcomes = random.Random(0), SAMPLE.read_bytes(), set()
    for _ in range(400):
        try:
            graph, _ = saving.parse(mutated(data, rng))
            ik.jit(graph, "reference")(TOKENS)
            outcomes.add("ran")
        except ik.KernelError as error:
            outcomes.add(type(error))
    assert {"ran", ik.FormatError} <= outcomes
