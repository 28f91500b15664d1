"""The JSON report. Fields may be added within a schema, but never changed or removed."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

from isoarch.comparison.result import Comparison
from isoarch.judge.results import Departure, Report, Result
from isoarch.record.recording import Recording
from isoarch.report import operations, surroundings, words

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
        "skew": surroundings.skew(report.targets) + surroundings.processors(report.targets),
    }


def _target(target: Recording) -> dict[str, Any]:
    return {
        "name": target.target,
        "runner": target.runner,
        "status": target.status,
        "machine": target.machine,
        "emulated": target.emulated,
        "reason": target.reason,
        "notes": list(target.notes),
        "stands_for": target.stands_for or None,
        "environment": surroundings.facts(target),
        "sent": dataclasses.asdict(target.sent) if target.sent else None,
        "unexamined": [
            {"kind": each.kind, "what": each.what, "where": each.where}
            for each in target.unexamined()
        ],
    }


def _result(result: Result) -> dict[str, Any]:
    told = [
        *(operations.lines(result.operations) if result.operations else ()),
        *words.advice(result),
    ]
    return {
        "test": result.test,
        "name": result.name,
        "target": result.target,
        "kind": result.kind,
        "outcome": result.outcome,
        "verdict": result.verdict,
        "golden": result.golden,
        "causes": [dataclasses.asdict(cause) for cause in result.causes],
        "cure": dataclasses.asdict(result.cure) if result.cure else None,
        "message": "\n".join(filter(None, [words.summary(result), *result.detail, *told])),
        "warnings": list(result.warnings),
    } | {name: found for name, found in _particulars(result).items() if found is not None}


def _particulars(result: Result) -> dict[str, Any]:
    """Fields that only some results have."""
    fields: dict[str, Any] = {"against": result.against, "margin": result.margin}
    fields["proposed_tolerance"] = result.proposal or None
    if isinstance(result.evidence, Comparison):
        fields["first_pass"] = result.evidence.first_pass
    if found := result.operations:
        fields |= {"operations": list(map(_operation, found.departures))}
        fields["reproducer"] = found.reproducer or None
    return fields


def _operation(found: Departure) -> dict[str, Any]:
    # JSON has no infinity.
    errors = {
        name: e if e is None else min(e, sys.float_info.max) for name, e in found.error.items()
    }
    return {
        **{name: getattr(found, name) for name in ("step", "op", "source", "module", "ulp")},
        "error": errors,
        "rounding": found.rounding,
        "wrong": found.wrong,
    }
