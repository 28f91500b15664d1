"""`isoarch canon`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.files import read_input
from isoarch.comparison.canonical import canonical_text, graph_hash
from isoarch.errors import InputError
from isoarch.readers import read
from isoarch.readers.limits import MAX_BYTES


def command(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help='A dump or a golden; "-" is standard input.')
    ],
    hash: Annotated[bool, typer.Option("--hash", help="Print its stable hash instead.")] = False,
    format: options.Format = None,
    ignore_hidden: options.IgnoreHidden = False,
    textconv: Annotated[
        bool, typer.Option("--textconv", help="For git: print what is no graph as it is.")
    ] = False,
) -> None:
    """Print a graph's canonical text: the same bytes for graphs that are reordered or milder."""
    options.never_collect()
    data = read_input(file, MAX_BYTES)
    try:
        document = read(data, file, format)
        if hash:
            data = f"{graph_hash(document, ignore_hidden=ignore_hidden)}\n".encode()
        else:
            # git would otherwise show no change where only the text around the graphs has one.
            around = [*document.margin, *document.text] if textconv else []
            lines = [f"below {each.graphs_above} graphs: {each.shown()}\n" for each in around]
            data = "".join([canonical_text(document), *lines]).encode(errors="backslashreplace")
    except InputError:
        if not textconv:
            raise
    sys.stdout.buffer.write(data)
