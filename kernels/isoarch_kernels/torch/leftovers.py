"""Tensors that a model kept while it was traced, such as a table that it makes at first use.

Tracing gives the model fake tensors, which have no values. Those that outlive the trace get the
values that an ordinary call would have left.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.node import map_arg

from isoarch_kernels.torch import graphs
from isoarch_kernels.torch.mode import SameBits


class Leftovers:
    def __init__(self) -> None:
        self.fakes: list[tuple[weakref.ref[Any], Any]] = []
        self.nodes: list[Any] = []
        self.root: Any = None

    def note(self) -> None:
        """To be called inside the trace, as the model returns or fails."""
        tracer = get_proxy_mode().tracer
        self.nodes, self.root = list(tracer.graph.nodes), tracer.root
        traced = tracer.tensor_tracker.items()
        self.fakes = [(weakref.ref(x), y.proxy.node) for x, y in traced if type(x) is FakeTensor]

    def fill(self, examples: Sequence[Any], device: str) -> None:
        gc.collect()
        kept = [(x, node) for held, node in self.fakes if (x := held()) is not None]
        if not kept:
            return
        with SameBits(device):
            known = self._values({node for _, node in kept}, examples)
        for fake, node in kept:
            torch._C._swap_tensor_impl(fake, known[node].detach())
            vars(fake).clear()
            fake.__class__ = torch.Tensor

    def _values(self, wanted: set[Any], examples: Sequence[Any]) -> dict[Any, Any]:
        writes = {x for x in self.nodes if graphs.is_operator(x) and x.target._schema.is_mutable}
        needed = wanted | writes
        for node in reversed(self.nodes):
            needed.update(node.all_input_nodes if node in needed else ())
        inputs = [node for node in self.nodes if node.op == "placeholder"]
        known = {node: x.clone() for node, x in zip(inputs, examples, strict=True)}
        for node in filter(needed.__contains__, self.nodes):
            if node.op == "get_attr":
                # A copy, since exporting must not change the model's state.
                known[node] = torch.fx.graph_module._get_attr(self.root, node.target).clone()
            elif node.op == "call_function":
                args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
                known[node] = node.target(*args, **kwargs)
        return known
