"""`isoarch diff`."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from isoarch.cli import options
from isoarch.cli.files import write_json
from isoarch.cli.pairs import Diff, diff_files, diff_folders
from isoarch.comparison.result import Comparison
from isoarch.comparison.values.finding import Finding
from isoarch.errors import IsoarchError
from isoarch.judge.results import Exit
from isoarch.record.values import Check
from isoarch.report.json_report import SCHEMA
from isoarch.verdict import Verdict
from isoarch.wording import counted, line_colour, plain

MAX_EXPLAINED = 5
_File = typer.Argument(
    help="A dump, a log of passes, an object, a golden, a .npy file or a folder."
)


def command(
    a: Annotated[str, _File],
    b: Annotated[str, _File],
    level: options.Level = "reordered",
    format: options.Format = None,
    ignore_hidden: options.IgnoreHidden = False,
    graphs_only: Annotated[
        bool, typer.Option("--graphs-only", help="Leave out the text around the graphs.")
    ] = False,
    function: Annotated[
        str, typer.Option(metavar="NAME", help="Only this function, by its plain or mangled name.")
    ] = "",
    ulp: Annotated[int, typer.Option(metavar="N", min=0, help="Tolerance for arrays, in ULP.")] = 0,
    rtol: options.Rtol = 0.0,
    atol: options.Atol = 0.0,
    nan_bits: Annotated[bool, typer.Option("--nan-bits", help="Tell NaNs apart.")] = False,
    json: options.Json = None,
) -> None:
    """Compare two dumps, logs of passes, objects, goldens, .npy files or folders."""
    options.never_collect()
    folders = [path for path in (a, b) if os.path.isdir(path)]
    if len(folders) == 1 and all(os.path.exists(path) for path in (a, b)):
        raise IsoarchError(f"can't compare the folder {folders[0]} with a file")
    compare = diff_folders if folders else diff_files
    check = Check(level, ignore_hidden, ulp, atol, nan_bits, graphs_only=graphs_only, rtol=rtol)
    diff = compare(a, b, replace(check, function=function), format)
    if json != "-":
        _print(diff.finding)
        _print_files(diff)
    if json:
        write_json(json, {"schema": SCHEMA, **_as_json(diff)})
    raise typer.Exit(Exit.OK if diff.finding.passed else Exit.FAILED)


def _print(finding: Finding) -> None:
    head = f"{finding.verdict}: {finding.summary}" if finding.summary else finding.verdict
    typer.secho(plain(head), bold=True)
    _print_detail(finding, "  ")


def _print_detail(finding: Finding, indent: str) -> None:
    for line in [*finding.detail, *(f"warning: {warning}" for warning in finding.warnings)]:
        typer.secho(f"{indent}{plain(line)}", fg=line_colour(line))


def _print_files(diff: Diff) -> None:
    """Where a first pass explains the rest, the files are only listed."""
    explained = MAX_EXPLAINED if diff.finding.detail else 0
    shown = {k: v.finding for k, v in diff.files.items() if v.finding.verdict != Verdict.IDENTICAL}
    for name, finding in shown.items():
        typer.echo(f"  {finding.verdict:<12}  {plain(name)}")
        if not finding.passed and (explained < MAX_EXPLAINED or len(finding.detail) == 1):
            explained += 1
            _print_detail(finding, "    ")
    if same := len(diff.files) - len(shown):
        typer.echo(f"  {Verdict.IDENTICAL:<12}  {counted(same, 'file')}")


def _as_json(diff: Diff) -> dict[str, Any]:
    finding = diff.finding
    changes = finding.evidence.changes if isinstance(finding.evidence, Comparison) else ()
    files = [{"name": name, **_as_json(each)} for name, each in diff.files.items()]
    return {
        "verdict": finding.verdict,
        "changes": [asdict(change) for change in changes],
        "warnings": list(finding.warnings),
        "message": "\n".join(filter(None, [finding.summary, *finding.detail])),
        "first_pass": diff.first_pass,
        **({"files": files} if files else {}),
    }
