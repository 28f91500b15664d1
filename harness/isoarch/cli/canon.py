"""`isoarch canon`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.files import read_input
from isoarch.comparison.canonical import canonical_text, graph_hash
from isoarch.readers import read
from isoarch.readers.limits import MAX_BYTES


def command(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help='A dump or a golden; "-" is standard input.')
    ],
    hash: Annotated[bool, typer.Option("--hash", help="Print its stable hash instead.")] = False,
    format: options.Format = None,
    ignore_hidden: options.IgnoreHidden = False,
) -> None:
    """Print a graph's canonical text: the same bytes for graphs that are reordered or milder."""
    options.never_collect()
    document = read(read_input(file, MAX_BYTES), file, format)
    if hash:
        print(graph_hash(document, ignore_hidden=ignore_hidden))
    else:
        sys.stdout.buffer.write(canonical_text(document).encode())
