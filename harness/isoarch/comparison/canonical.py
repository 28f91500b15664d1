"""A graph's golden text, canonical text and hash."""

from __future__ import annotations

import hashlib

from isoarch.comparison.diff import explanation
from isoarch.comparison.hidden import first_hidden
from isoarch.comparison.proof.forms import Forms
from isoarch.comparison.proof.ordering import SearchLimitError
from isoarch.errors import InputError
from isoarch.ir import Block, Document, Hidden, Node
from isoarch.ir.memory import paused_collector
from isoarch.ir.text import document_text

HASH_PREFIX = "g2"
"""Change it in any release that changes any graph's canonical text."""


def golden_text(document: Document) -> str:
    """The text that a golden holds: the emitted order, without names or places."""
    with paused_collector():
        return document_text(document)


def canonical_text(document: Document) -> str:
    """The same text for all documents that are `reordered` or milder, and for no others."""
    with paused_collector():
        orders: dict[Block, list[Node]] = {}
        for graph in document.graphs:
            try:
                orders.update(Forms(graph, document.dialect).canonical_nodes())
            except SearchLimitError as error:
                raise InputError(str(error), document.origin, graph.body.line or None) from None
        return document_text(document, orders.__getitem__)


def graph_hash(document: Document, *, ignore_hidden: bool = False) -> str:
    """A hash of the canonical text. Raises `InputError` if the text hides data."""
    hidden = first_hidden(document)
    if hidden and (hidden.what is Hidden.OUTDATED or not ignore_hidden):
        cause = (
            f"{hidden.problem}, so graphs that differ could share its hash: "
            f"{explanation.clipped(hidden.operation.text)}. {hidden.advice}"
        )
        raise InputError(cause, document.origin, hidden.operation.line)
    return f"{HASH_PREFIX}:{hashlib.sha256(canonical_text(document).encode()).hexdigest()}"
