"""Decides where the order of a model's nodes counts.

ONNX defines a graph by its edges alone. But a runtime that goes down the file gives each unseeded
random node the next numbers of one generator, and a custom operator may do anything. So a block
that holds either is taken to run in the order written.
"""

from __future__ import annotations

from isoarch.ir import Block, Node
from isoarch.ir.schedule import definitions_first
from isoarch.readers.onnx.meaning import meaning


def order_effects(body: Block) -> None:
    for function in body.functions():
        for block in reversed(list(function.walk())):
            block.ordered = any(map(_has_effects, block.nodes))
            if block.ordered:
                block.nodes = definitions_first(block)


def _has_effects(node: Node) -> bool:
    if node.blocks and any(block.ordered for block in node.blocks):
        return True
    return bool(meaning(node).effects)
