"""The JSON report. Fields may be added within a schema, but never changed or removed."""

from __future__ import annotations

import dataclasses
from typing import Any

from isoarch.judge.results import Report, Result
from isoarch.record.recording import Recording
from isoarch.report import surroundings, words

SCHEMA = 1


def report_json(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "reference": report.reference,
        "targets": [_target(target) for target in report.targets],
        "results": [_result(result) for result in report.results],
        "unused": list(report.unused),
        "kept": list(report.kept),
        "written": list(report.written),
        "removed": list(report.removed),
        "needs_run": list(report.needs_run),
        "skew": surroundings.skew(report.targets),
    }


def _target(target: Recording) -> dict[str, Any]:
    return {
        "name": target.target,
        "runner": target.runner,
        "status": target.status,
        "machine": target.machine,
        "emulated": target.emulated,
        "reason": target.reason,
        "environment": surroundings.facts(target),
        "sent": dataclasses.asdict(target.sent) if target.sent else None,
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
        "message": "\n".join(
            filter(None, [words.summary(result), *result.detail, *words.advice(result)])
        ),
        "warnings": list(result.warnings),
    } | {name: found for name, found in _particulars(result).items() if found}


def _particulars(result: Result) -> dict[str, Any]:
    """Fields that only some results have."""
    from isoarch.comparison.passes import FirstPass

    first = result.evidence.name if isinstance(result.evidence, FirstPass) else None
    return {"against": result.against, "first_pass": first}
