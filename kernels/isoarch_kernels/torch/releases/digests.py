"""Run the probes, and print as JSON those whose bits are not the stored ones."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from isoarch_kernels.torch import eager, routes
from isoarch_kernels.torch.mode import SameBits
from isoarch_kernels.torch.releases import probes
from isoarch_kernels.torch.releases.inputs import CASES, PARTS, Inputs
from isoarch_kernels.torch.rules import table

FILE = Path(__file__).with_name("digests.json")


class _ByRule(TorchDispatchMode):  # type: ignore[misc]
    """Applies a rule that only moves data, which otherwise only a graph would use."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__()
        self.names, self.device = (name, f"{name}_backward"), device

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = table.operator(op)
        if found.name not in self.names:
            return op(*args, **kwargs or {})
        with _disable_current_modes():
            return eager.Runner(found)(args, kwargs or {}, self.device)


def _digest(values: Iterable[Any]) -> str:
    """As text, so all NaNs are one, and the two zeros are not."""
    text = repr([(x.dtype, tuple(x.shape), x.cpu().tolist()) for x in values if torch.is_tensor(x)])
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _gradients(results: Iterable[Any], inputs: Inputs, **options: bool) -> Any:
    outputs = [x for x in results if torch.is_tensor(x) and x.requires_grad]
    if not (outputs and inputs.variables):
        return []
    seeds = [
        torch.tensor([(i * 7 % 11 - 4.5) / 3 for i in range(x.numel())], dtype=x.dtype)
        .reshape(x.shape)
        .to(x.device)
        for x in outputs
    ]
    options |= {"allow_unused": True, "retain_graph": True}
    return torch.autograd.grad(outputs, inputs.variables, seeds, **options)


def _outcome(name: str, case: str, place: str = "cpu") -> list[str]:
    """A digest for each of the `PARTS` that there is. An error ends the list."""
    found = []
    torch.default_generator.manual_seed(0)
    with contextlib.suppress(Exception):
        inputs = Inputs(case, place)
        results = pytree.tree_leaves(probes.call(name, inputs))
        found.append(_digest(results))
        if gradients := _gradients(results, inputs):
            found.append(_digest(gradients))
        if gradients and case == "float64":
            # PyTorch has other formulas for a gradient that is to be differentiated.
            gradients = _gradients(results, inputs, create_graph=True)
            found.append(_digest([*gradients, *_gradients(gradients, inputs)]))
    return found


def measure(name: str, case: str, device: str = "reference", place: str = "cpu") -> list[str]:
    rule = table.RULES.get(name)
    with routes.SWITCHES.held(), routes.pinned(device), SameBits(device):
        if not (rule and rule.moves):
            return _outcome(name, case, place)
        with _ByRule(name, device):
            return _outcome(name, case, place)


def stored() -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = json.loads(FILE.read_text())
    return found


def differences(
    names: Iterable[str] = probes.PROBES, device: str = "reference", place: str = "cpu"
) -> dict[str, dict[str, str]]:
    """For each probe that differs, and each such case: the first part that differs."""
    found: dict[str, dict[str, str]] = {}
    known = stored()
    with routes.pinned(device):
        for name in names:
            for case, wanted in known[name].items():
                got = measure(name, case, device, place)[: len(wanted)]
                if got != wanted:
                    part = next(x for i, x in enumerate(PARTS, 1) if got[:i] != wanted[:i])
                    found.setdefault(name, {})[case] = part
    return found


def _store_new() -> None:
    """Of what PyTorch itself can run. A digest that is there already is never replaced."""
    known = stored()
    for name in probes.PROBES.keys() - known.keys():
        cases = {case: measure(name, case)[: len(_outcome(name, case))] for case in CASES}
        known[name] = {case: digests for case, digests in cases.items() if digests}
    rows = (f"{json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
    FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every probe")
    parser.add_argument("--device", default="reference")
    parser.add_argument("--store-new", action="store_true", help="first store new probes' digests")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.store_new:
        _store_new()
    print(json.dumps(differences(options.names or probes.PROBES, options.device)))


if __name__ == "__main__":
    main()
