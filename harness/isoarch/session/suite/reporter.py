"""Hooks for the session's main process, which turn pytest's reports into events."""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Generator
from typing import IO, Any

import pytest

from isoarch.record import wire
from isoarch.record.recording import Outcome
from isoarch.record.secrets import Secrets
from isoarch.session.suite.endings import describe, import_failure, outside_tests
from isoarch.session.suite.following import new_log
from isoarch.session.suite.worker import ENDING, PAYLOAD

_AMBIGUOUS = "several tests have this id, so they would share goldens; give their parameters ids"
_NO_DEVICE = "it never reads target.device, and records no device array"


def run_pytest(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    # Put the project's root last on the path, so that imports resolve as under bare `pytest`.
    if not sys.flags.safe_path:
        sys.path.append(sys.path.pop(0))
    os.chdir(spec.folder or ".")
    arguments = [*spec.arguments, *([] if spec.relay else [f"--numprocesses={spec.workers}"])]
    sys.argv = ["pytest", *arguments]
    with new_log(spec):
        return int(pytest.main(arguments, plugins=[Reporter(spec, stream)]))


class Reporter:
    __name__ = "isoarch-reporter"

    def __init__(self, spec: wire.SessionSpec, stream: IO[bytes]) -> None:
        self.spec, self._stream = spec, stream
        self._endings: dict[str, dict[str, Any]] = {}
        self._skipped_in_part: dict[str, bool] = {}
        """The tests that skipped a subtest, and whether they had to run it."""

    def _send(self, event: str, **fields: Any) -> None:
        wire.send(self._stream, event, **fields)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["isoarch_spec"] = pickle.dumps(self.spec)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._send("collected", tests=list(ids))

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except Exception as error:
            # pytest prints only the last of a chain of exceptions, and the cause is the first.
            if cause := import_failure(error.__cause__):
                self._send("failed_import", **outside_tests(cause.split("\n")[0], error.__cause__))
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        except pytest.UsageError as error:
            # argparse puts its usage above the cause.
            text = Secrets(os.environ).masked("\n".join(map(str, error.args)))
            cause = (text.partition("error: ")[2] or text).strip().partition("\n")[0]
            self._send("bad_usage", cause=cause)
            raise

    pytest_cmdline_main = pytest_cmdline_parse

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._send("collected", tests=[item.nodeid for item in session.items])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            run = {"test": report.nodeid or ".", **_ending(report, Outcome.ERROR)}
            on_gpu = self.spec.target.device == "cuda"
            self._send("run", run=run | {"must_run": False} if on_gpu else run)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._send("worker_down", worker=node.gateway.id, **outside_tests(error))

    def pytest_internalerror(self, excrepr: object) -> None:
        self._send("internal_error", **outside_tests(excrepr))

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
            must_run = _ending(report, Outcome.SKIPPED)["must_run"]
            self._skipped_in_part[test] = self._skipped_in_part.get(test) or must_run
        earlier = self._endings.get(test, {}).get("outcome")
        if (report.failed and earlier in (None, Outcome.SKIPPED)) or (skipped and not earlier):
            failure = Outcome.FAILED if report.when == "call" else Outcome.ERROR
            self._endings[test] = _ending(report, failure)
        elif report.when == "call" and report.passed:
            self._endings.setdefault(test, {})
        if payload := report.__dict__.pop(PAYLOAD, None):
            self._finish(test, json.loads(payload[0]), payload[1:])

    def _finish(self, test: str, notes: dict[str, Any], blobs: list[list[bytes]]) -> None:
        never_called = {"outcome": Outcome.NOT_RUN, "message": "pytest never called it"}
        ending = self._endings.pop(test, never_called)
        values = notes.pop("values")
        must_run = ending.get("must_run") or self._skipped_in_part.get(test, False)
        used_device = notes.pop("used_device")
        if self.spec.target.device == "cuda":
            # Much that a CPU does has no meaning on a GPU, so a test may skip there.
            must_run = must_run and used_device and ending.get("xfailed", False)
            # What the host's CPU computed says nothing of the GPU.
            if not used_device:
                ending = ending or {"outcome": Outcome.SKIPPED, "message": _NO_DEVICE}
                if ending["outcome"] is Outcome.SKIPPED:
                    values, blobs = [], []
                    notes |= {"unexamined": [], "counted": 0}
        if notes["no_device"]:
            ending = {"outcome": Outcome.NOT_RUN, "message": notes["no_device"]}
        if notes.pop("ambiguous"):
            ending = {"outcome": Outcome.ERROR, "message": _AMBIGUOUS}
        run = {"test": test, "outcome": Outcome.PASSED, "marks": notes.pop("marks"), **ending}
        run |= {"values": values, "skipped_in_part": test in self._skipped_in_part}
        run |= {name: notes.pop(name) for name in ("unexamined", "counted")}
        run["must_run"] = must_run
        sizes = [sum(map(len, pieces)) for pieces in blobs]
        self._send("run", blobs=[p for each in blobs for p in each], sizes=sizes, run=run, **notes)


def _ending(report: pytest.TestReport | pytest.CollectReport, failure: Outcome) -> dict[str, Any]:
    # A plugin may have changed the outcome since the worker described it.
    told = vars(report).get(ENDING, {}).get(report.outcome) or describe(report)
    return {"outcome": Outcome.SKIPPED if report.skipped else failure, **told}
