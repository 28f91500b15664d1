"""`isoarch diff`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isoarch.cli import options
from isoarch.cli.files import read_input, write_json
from isoarch.comparison.graphs import compare_documents
from isoarch.comparison.result import Comparison
from isoarch.comparison.values.finding import Finding
from isoarch.errors import InputError, IsoarchError
from isoarch.judge.results import Exit
from isoarch.readers import read
from isoarch.record.values import Check
from isoarch.report.json_report import SCHEMA
from isoarch.store import envelope
from isoarch.store.goldens import Golden, parse_golden
from isoarch.store.kinds import KINDS, graph_finding
from isoarch.wording import line_colour, plain

if TYPE_CHECKING:
    from isoarch.comparison.result import Operation

_File = typer.Argument(help="A dump, a golden or a .npy file.")


def command(
    a: Annotated[str, _File],
    b: Annotated[str, _File],
    level: options.Level = "reordered",
    format: options.Format = None,
    ignore_hidden: options.IgnoreHidden = False,
    ulp: Annotated[int, typer.Option(min=0, help="Tolerance for arrays.")] = 0,
    atol: Annotated[float, typer.Option(min=0, max=1e308, help="Tolerance for arrays.")] = 0.0,
    nan_bits: Annotated[bool, typer.Option("--nan-bits", help="Tell NaNs apart.")] = False,
    json: options.Json = None,
) -> None:
    """Compare two dumps, two goldens or two .npy files."""
    options.never_collect()
    first, second = _load(a, format), _load(b, format)
    if first.kind != second.kind:
        raise IsoarchError(f"can't compare the {first.kind} in {a} with the {second.kind} in {b}")
    if first.kind == "graph":
        comparison = compare_documents(first.content, second.content, ignore_hidden=ignore_hidden)
        finding = graph_finding(comparison, level)
    else:
        check = Check(level, ignore_hidden, ulp, atol, nan_bits)
        finding = KINDS[first.kind].compare(first.content, second.content, check)
    if json != "-":
        _print(finding)
    if json:
        write_json(json, _as_json(finding))
    raise typer.Exit(Exit.OK if finding.passed else Exit.FAILED)


def _load(file: str, format: str | None) -> Golden:
    data = read_input(file, envelope.MAX_FILE_BYTES)
    if data.startswith(b"\x93NUMPY"):
        return Golden("array", _read_npy(data, file))
    if envelope.is_golden(data) or file.endswith(".golden"):
        return parse_golden(data, file)
    return Golden("graph", read(data, file, format))


def _read_npy(data: bytes, file: str) -> Any:
    import numpy as np

    from isoarch.capture.arrays import capture_array
    from isoarch.comparison.values.arrays import Arrays

    try:
        parts = capture_array(np.load(io.BytesIO(data), allow_pickle=False))
    # numpy evaluates the header, and a damaged one raises nearly anything.
    except Exception as error:
        raise InputError(f"not a readable .npy file: {error}", file) from None
    return Arrays(tuple(part.leaf for part in parts), b"".join(part.data for part in parts))


def _print(finding: Finding) -> None:
    head = f"{finding.verdict}: {finding.summary}" if finding.summary else finding.verdict
    typer.secho(plain(head), bold=True)
    for line in [*finding.detail, *(f"warning: {warning}" for warning in finding.warnings)]:
        typer.secho(f"  {plain(line)}", fg=line_colour(line))


def _as_json(finding: Finding) -> dict[str, Any]:
    changes = finding.evidence.changes if isinstance(finding.evidence, Comparison) else ()
    return {
        "schema": SCHEMA,
        "verdict": finding.verdict,
        "changes": [{"a": _side(change.a), "b": _side(change.b)} for change in changes],
        "warnings": list(finding.warnings),
        "message": "\n".join(filter(None, [finding.summary, *finding.detail])),
    }


def _side(operation: Operation | None) -> dict[str, Any] | None:
    if operation is None:
        return None
    return {"line": operation.line, "text": operation.text, "source": operation.source}
