"""The text and the input files of a script that makes one call into PyTorch or JAX."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoarch.record.probes import Arrays
from isoarch.record.values import Leaf

MAX_CANDIDATES = 120
Cut = Mapping[int, slice]
"""What to keep of each axis of a given length. Axes of one length are cut alike, so shapes fit."""

_HEADS = {
    "torch": """\
import hashlib, os
import numpy, torch

DEVICE = os.environ.get("DEVICE", "cpu")
torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))


def load(name, dtype, layout, *cut):
    array = numpy.load(os.path.join(os.path.dirname(os.path.abspath(__file__)), name))[(*cut, ...)]
    # The order of the axes in memory chooses the kernel.
    array = numpy.array(array.transpose(layout), array.dtype.newbyteorder("="), order="C")
    tensor = torch.from_numpy(array).view(getattr(torch, dtype)).to(DEVICE)
    return tensor.permute([layout.index(axis) for axis in range(len(layout))])


def arrays(result):
    for each in result if isinstance(result, (list, tuple)) else [result]:
        each = torch.as_tensor(each).cpu().contiguous()
        yield (each.view(torch.int16) if each.dtype == torch.bfloat16 else each).numpy()
""",
    "jax": """\
import hashlib, os
import jax, numpy
from jax.extend.core import primitives


def load(name, dtype, layout, *cut):
    array = numpy.load(os.path.join(os.path.dirname(os.path.abspath(__file__)), name))[(*cut, ...)]
    if dtype.endswith(("64", "128")):
        jax.config.update("jax_enable_x64", True)
    array = array.astype(array.dtype.newbyteorder("="))
    return jax.numpy.asarray(array.view(jax.numpy.dtype(dtype)))


def arrays(result):
    return map(numpy.asarray, jax.tree_util.tree_leaves(result))
""",
}
_BITS = """

def bits(result):
    lines = []
    for array in arrays(result):
        size = array.itemsize // (2 if array.dtype.kind == "c" else 1)
        words = numpy.ascontiguousarray(array).reshape(-1).view(f"u{size}")
        digest = hashlib.sha256(words.astype(f"<u{size}")).hexdigest()
        lines.append(f"{list(array.shape)} sha256 {digest}")
        lines.append(" ".join(f"{word:0{2 * size}x}" for word in words[:64].tolist()))
    return "\\n".join(lines)

"""


@dataclass(frozen=True)
class Script:
    """One call, as the prober described it, with its inputs."""

    framework: str
    call: Mapping[str, Any]
    inputs: Arrays
    stem: str = "input"

    def cuts(self, shape: Sequence[int], index: int) -> list[Cut]:
        """From the least to the whole. Each keeps the result's element at `index`."""
        places = (
            dict(zip(shape, map(int, np.unravel_index(index, shape)), strict=True)) if index else {}
        )
        lengths = sorted({n for leaf, _ in self.inputs for n in leaf.shape if n > 1})[-4:]

        def windows(length: int) -> Iterator[slice]:
            for size in (4**k for k in range(12) if 4**k < length):
                start = min(places.get(length, 0) // size * size, length - size)
                yield slice(start, start + size)
            yield slice(0, length)

        cuts = [
            dict(zip(lengths, each, strict=True))
            for each in itertools.product(*map(windows, lengths))
        ]
        cuts.sort(key=lambda cut: sum(math.prod(_shape(leaf, cut)) for leaf, _ in self.inputs))
        return [*cuts[: -1 : len(cuts) // MAX_CANDIDATES + 1], cuts[-1]]

    def save(self, folder: Path, cut: Cut) -> None:
        for number, (leaf, data) in enumerate(self.inputs):
            np.save(
                folder / f"{self.stem}{number}.npy", _array(leaf, data)[tuple(_index(leaf, cut))]
            )

    def expression(self, cut: Cut, *, is_saved_cut: bool) -> str:
        def written(item: Any) -> str:
            if isinstance(item, list):
                return f"({''.join(f'{written(each)}, ' for each in item).rstrip()})"
            if isinstance(item, int):
                # An axis's number is small, and a length that is spelled out follows the cut.
                return str(cut[item].stop - cut[item].start if item in cut and item > 4 else item)
            if "code" in item:
                return str(item["code"])
            number, leaf = item["input"], self.inputs[item["input"]][0]
            words = [
                repr(f"{self.stem}{number}.npy"),
                repr(leaf.dtype),
                self.call["layouts"][number],
            ]
            words += [] if is_saved_cut else _index(leaf, cut)
            return f"load({', '.join(map(str, words))})"

        words = [*map(written, self.call["arguments"])]
        words += [f"{name}={written(item)}" for name, item in self.call["options"].items()]
        return f"{self.call['function']}({''.join(f'{chr(10)}    {word},' for word in words)}\n)"


def reproducer_text(script: Script, cut: Cut, comment: Sequence[str]) -> str:
    above = "".join(f"# {line}".rstrip() + "\n" for line in comment)
    call = script.expression(cut, is_saved_cut=True)
    return f"{above}{_HEADS[script.framework]}{_BITS}\nresult = {call}\nprint(bits(result))\n"


def trial_text(candidates: Sequence[tuple[Script, Cut]]) -> str:
    """It prints a line for each candidate: a digest, or a dash if the cut inputs don't fit."""
    tries = "".join(
        f"try:\n    result = {script.expression(cut, is_saved_cut=False)}\n"
        "    print(hashlib.sha256(bits(result).encode()).hexdigest())\n"
        "except Exception:\n    print('-')\n"
        for script, cut in candidates
    )
    return f"{_HEADS[candidates[0][0].framework]}{_BITS}{tries}"


def _index(leaf: Leaf, cut: Cut) -> list[slice]:
    return [cut.get(length, slice(0, length)) for length in leaf.shape]


def _shape(leaf: Leaf, cut: Cut) -> list[int]:
    return [each.stop - each.start for each in _index(leaf, cut)]


def _array(leaf: Leaf, data: bytes) -> NDArray[Any]:
    """A dtype that numpy lacks is saved as integers of its width."""
    known = leaf.dtype in np.sctypeDict and leaf.dtype != "bfloat16"
    dtype = np.dtype(leaf.dtype if known else f"i{leaf.itemsize}").newbyteorder("<")
    return np.frombuffer(data, dtype).reshape(leaf.shape)
