"""Hooks for the session's main process, which turn pytest's reports into events."""

from __future__ import annotations

import json
from typing import IO, Any

import pytest

from isoarch.record import wire
from isoarch.record.recording import SKIPPED_IN_PART, Outcome
from isoarch.record.schema import to_json
from isoarch.session.worker import LUGGAGE
from isoarch.wording import error_lines

MAX_DETAIL = 8000
_AMBIGUOUS = "several tests have this id, so they would share goldens; give their parameters ids"
_NO_DEVICE = "it never reads target.device, and records no device array"


class Reporter:
    __name__ = "isoarch-reporter"

    def __init__(self, order: wire.Order, stream: IO[bytes]) -> None:
        self.order, self._stream = order, stream
        self._endings: dict[str, dict[str, str]] = {}
        self._skipped_in_part: set[str] = set()

    def _send(self, event: str, **fields: Any) -> None:
        wire.send(self._stream, event, **fields)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["isoarch_order"] = json.dumps(to_json(self.order))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._send("collected", tests=list(ids))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._send("collected", tests=[item.nodeid for item in session.items])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._send("run", run={"test": report.nodeid or ".", **_ending(report, Outcome.ERROR)})

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._send("worker_down", worker=node.gateway.id, error=str(error)[-MAX_DETAIL:])

    def pytest_internalerror(self, excrepr: object) -> None:
        self._send("internal_error", error=str(excrepr)[-MAX_DETAIL:])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._endings.pop(nodeid, None)
        self._send("start", test=nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        if report.when not in ("setup", "call", "teardown"):
            # xdist's stand-in for the test that its worker died in.
            self._send("died", test=test, worker=report.node.gateway.id)
            return
        # A skipped subtest does not skip its test. Any failure outranks a skip.
        skipped = report.skipped and type(report) is pytest.TestReport
        if report.skipped and not skipped:
            self._skipped_in_part.add(test)
        earlier = self._endings.get(test, {}).get("outcome")
        if (report.failed and earlier in (None, Outcome.SKIPPED)) or (skipped and not earlier):
            failure = Outcome.FAILED if report.when == "call" else Outcome.ERROR
            self._endings[test] = _ending(report, failure)
        elif report.when == "call" and report.passed:
            self._endings.setdefault(test, {})
        if luggage := report.__dict__.pop(LUGGAGE, None):
            self._finish(test, json.loads(luggage[0]), luggage[1:])

    def _finish(self, test: str, notes: dict[str, Any], blobs: list[bytes]) -> None:
        never_called = {"outcome": Outcome.NOT_RUN, "message": "pytest never called it"}
        ending = self._endings.pop(test, never_called)
        if not notes.pop("used_device") and not ending and self.order.target.device == "cuda":
            ending = {"outcome": Outcome.SKIPPED, "message": _NO_DEVICE}
        if notes.pop("ambiguous"):
            ending = {"outcome": Outcome.ERROR, "message": _AMBIGUOUS}
        if test in self._skipped_in_part:
            notes["marks"].append(SKIPPED_IN_PART)
        run = {"test": test, "outcome": Outcome.PASSED, "marks": notes.pop("marks"), **ending}
        run["values"] = notes.pop("values")
        if run["outcome"] is Outcome.SKIPPED:
            run["values"], blobs = [], []
        self._send("run", blobs=blobs, run=run, **notes)


def _ending(report: pytest.TestReport | pytest.CollectReport, failure: Outcome) -> dict[str, str]:
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "an expected failure"
        return {"outcome": Outcome.SKIPPED, "message": reason.removeprefix("Skipped: ")}
    text = report.longreprtext
    errors = error_lines(text)
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    message = crash or (errors[-1] if errors else text)
    if report.capstderr.strip():
        text += f"\nits standard error:\n{report.capstderr[-MAX_DETAIL // 4 :]}"
    return {
        "outcome": failure,
        "message": message.strip().partition("\n")[0][:500],
        "detail": text[-MAX_DETAIL:],
    }
