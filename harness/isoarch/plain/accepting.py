"""`pytest --golden-accept`: record the tests, then repeat and accept as `run-matrix` does."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from pathlib import Path

import pytest

from isoarch.errors import IsoarchError
from isoarch.judge.verdicts import accept
from isoarch.matrix.transcript import Transcript
from isoarch.matrix.workflow import Matrix
from isoarch.plain.host import host_facts, host_profile
from isoarch.plain.locating import project_of, test_id
from isoarch.record import wire
from isoarch.record.blobs import BlobFile
from isoarch.record.ids import file_of
from isoarch.record.recording import Outcome, Recording, Status
from isoarch.report.words import changes, describe
from isoarch.session.suite.reporter import Reporter
from isoarch.work import Request


def start_accepting(config: pytest.Config) -> Reporter:
    try:
        accepting = _Accepting(config)
    except IsoarchError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(accepting)
    config.pluginmanager.register(accepting.reporter)
    return accepting.reporter


class _Accepting:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._events = tempfile.TemporaryFile()  # noqa: SIM115
        config.add_cleanup(self._events.close)
        self._events.write(wire.GREETING)
        first = config.invocation_params.dir / file_of(config.args[0] if config.args else ".")
        self._project = project_of(
            Path(os.path.abspath(first / "_" if first.is_dir() else first)), config.rootpath
        )
        self.reporter = Reporter(
            wire.SessionSpec(host_facts(self._project), timeout=0), self._events
        )
        self._lines: list[str] = []

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self._lines = ["The session did not reach its end, so nothing was accepted."]
            return
        try:
            passed = self._accept()
        except IsoarchError as error:
            self._lines, passed = [str(error)], False
        if not passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("goldens")
        for line in self._lines:
            terminalreporter.line(line)

    def _accept(self) -> bool:
        profile, reason = host_profile(self._project), self._config.option.golden_reason
        # The repeats get the same command line. A session of ours ignores --golden-accept.
        given = self._config.invocation_params
        request = Request(pytest_args=tuple(map(str, given.args)), folder=str(given.dir))
        matrix = Matrix(self._project, [profile], request)
        recordings = matrix.repeat([self._recording(profile.name)])
        report = accept(self._project, recordings, (), (reason or "").strip() or None)
        refused = [result for result in report.results if result.name and not result.outcome.ok]
        for result in refused:
            self._lines += [
                result.test,
                *(f"  {line}" for line in describe(result, "--golden-reason")),
            ]
        self._lines += changes(report) or ["No golden changed."]
        return not refused

    def _recording(self, target: str) -> Recording:
        self._events.seek(0)
        transcript = Transcript(BlobFile.temporary())
        transcript.read(self._events)
        runs = tuple(
            dataclasses.replace(run, test=test_id(self._project, self._file(run.test), run.test))
            for run in transcript.runs.values()
            if run.values or run.outcome is Outcome.PASSED
        )
        return Recording(
            target, "native", Status.RAN, environment=transcript.environment, runs=runs
        )

    def _file(self, nodeid: str) -> Path:
        return self._config.rootpath / file_of(nodeid)
