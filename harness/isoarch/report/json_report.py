"""The JSON report. Fields may be added within a schema, but never changed or removed."""

from __future__ import annotations

import dataclasses
from typing import Any

from isoarch.judge.results import Report, Result
from isoarch.record.recording import Recording
from isoarch.report import words

SCHEMA = 1


def report_json(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "targets": [_target(target) for target in report.targets],
        "results": [_result(result) for result in report.results],
        "unused": list(report.unused),
        "written": list(report.written),
        "removed": list(report.removed),
        "needs_run": list(report.needs_run),
        "skew": words.skew(report.targets),
    }


def _target(target: Recording) -> dict[str, Any]:
    return {
        "name": target.target,
        "runner": target.runner,
        "status": target.status,
        "machine": target.machine,
        "emulated": target.emulated,
        "reason": target.reason,
        "environment": target.environment,
    }


def _result(result: Result) -> dict[str, Any]:
    return {
        "test": result.test,
        "name": result.name,
        "target": result.target,
        "kind": result.kind,
        "outcome": result.outcome,
        "verdict": result.verdict,
        "golden": result.golden,
        "causes": [dataclasses.asdict(cause) for cause in result.causes],
        "message": "\n".join(filter(None, [result.summary, *result.detail, result.advice])),
        "warnings": list(result.warnings),
    }
