"""Writing a report in each form that was asked for."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from isoarch.cli import options
from isoarch.cli.files import write_json, write_output
from isoarch.errors import IsoarchError
from isoarch.judge.joining import joined
from isoarch.judge.margins import with_margins
from isoarch.judge.results import Exit, Report
from isoarch.matrix.discretion import discreet
from isoarch.project import Project
from isoarch.report.json_report import report_json
from isoarch.report.junit import junit_xml
from isoarch.report.markdown import github_annotations, markdown_summary
from isoarch.report.terminal import make_console, print_report
from isoarch.store.goldens import Store


@dataclass(frozen=True)
class Outputs:
    json: options.Json = None
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one self-contained page.")
    ] = None
    markdown: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")
    ] = None
    annotations: Annotated[
        bool, typer.Option("--annotations", help="Print annotations for GitHub Actions.")
    ] = False

    def __post_init__(self) -> None:
        if [self.json, self.junit, self.html, self.markdown].count("-") > 1:
            raise IsoarchError('only one report can go to "-"')

    def paths(self, *others: Path | None) -> tuple[str, ...]:
        named = (self.json, self.junit, self.html, self.markdown, *others)
        return tuple(os.path.abspath(name) for name in named if name and name != "-")

    def finish(self, project: Project, *parts: Report, at_least: Exit = Exit.OK) -> NoReturn:
        """Join the reports of all the pieces of work, write that, and exit with its code."""
        report = joined([discreet(with_margins(part)) for part in parts])
        prefix = project.from_here()
        taken = "-" in (self.json, self.junit, self.html, self.markdown)
        print_report(report, make_console(stderr=taken), prefix)
        if self.json:
            write_json(self.json, report_json(report))
        if self.junit:
            write_output(self.junit, junit_xml(report))
        if self.markdown:
            write_output(self.markdown, markdown_summary(report))
        if self.html:
            # jinja2 and networkx are slow to import, and only the page needs them.
            from isoarch.report.html import html_page

            write_output(self.html, html_page(report, Store(project)))
        for line in github_annotations(report, prefix) if self.annotations else ():
            print(line, file=sys.stderr if taken else sys.stdout)
        raise typer.Exit(max(report.exit_code(), at_least))
