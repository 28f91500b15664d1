"""`isoarch run-matrix --against REV`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from isoarch.cli.pieces import Piece
from isoarch.cli.selection import select_profiles
from isoarch.judge.results import Report
from isoarch.matrix.against.comparing import compare_revisions
from isoarch.matrix.against.export import Revision
from isoarch.matrix.against.sides import set_up
from isoarch.report.progress import live_progress
from isoarch.session.command.suites import runner_of


def compare_pieces(
    pieces: Sequence[Piece], name: str, arch: Sequence[str] | None, *, repeat: bool, explain: bool
) -> list[Report]:
    revision, reports = Revision.named(name, pieces[0].top.root), []
    chosen = [select_profiles(p.project, arch, python=p.project.runs_python) for p in pieces]
    with live_progress() as progress_of:
        for piece, (profiles, required) in zip(pieces, chosen, strict=True):
            mode = replace(piece.request.mode, against=name)
            if mode.command and not runner_of(mode.command.words):
                mode = replace(mode, command=replace(mode.command, across=False, rebuilt=True))
            request = replace(piece.request, mode=mode, no_goldens=True)
            with piece.in_its_folder():
                sides = set_up(revision, piece.project, profiles, request)
                compared = compare_revisions(sides, progress_of, required, repeat=repeat)
                report = compared.report
                if explain:
                    from isoarch.causes.between_revisions.search import explain as with_causes

                    report = with_causes(sides, compared)
            reports.append(report)
    return reports
