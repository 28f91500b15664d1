"""Writing a report in each form that was asked for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import NoReturn

import typer

from isoarch.cli.options import write_json
from isoarch.judge.results import Report
from isoarch.project import Project
from isoarch.report.json_report import report_json
from isoarch.report.terminal import make_console, print_report


@dataclass(frozen=True)
class Outputs:
    json: str | None = None
    junit: str | None = None
    html: str | None = None
    markdown: str | None = None
    annotations: bool = False

    def finish(self, project: Project, report: Report) -> NoReturn:
        """Write the report, and exit with its code."""
        prefix = f"{os.path.relpath(project.root)}/".removeprefix("./")
        taken = "-" in (self.json, self.junit, self.html, self.markdown)
        print_report(report, make_console(stderr=taken), prefix)
        if self.json:
            write_json(self.json, report_json(report))
        raise typer.Exit(report.exit_code())
