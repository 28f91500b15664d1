"""Hooks for a process that runs tests. What it learns rides on each test's last report.

Reports are the one thing that xdist carries from a worker to its controller, whichever machine
the worker is on.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import platform
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any

import pytest

from isoarch.record import environment
from isoarch.record.assertions import ignoring
from isoarch.record.recording import SAME_EVERYWHERE, SHAKE, Environment, Unexamined
from isoarch.record.schema import to_json
from isoarch.record.secrets import Secrets
from isoarch.record.usage import WATCHED
from isoarch.record.values import Value
from isoarch.record.variation import Observed
from isoarch.record.wire import SessionSpec
from isoarch.session.golden import GoldenOwner
from isoarch.session.suite import endings
from isoarch.session.target import MissingTool

PAYLOAD = "isoarch_payload"
"""The last report's attribute: a JSON object, then each value's bytes in a list of pieces.

execnet takes no more."""
ENDING = "isoarch_ending"
"""The attribute of a report that did not pass: its description, under its outcome."""
_SHARED_SECONDS = 0.2


def enlist(config: pytest.Config, spec: SessionSpec | None) -> Worker:
    """Have this process record its tests. An xdist worker finds its spec in its input."""
    worker = Worker(spec or pickle.loads(vars(config)["workerinput"]["isoarch_spec"]))
    config.pluginmanager.register(worker, "isoarch-worker")
    if worker.spec.follows_tests:
        from isoarch.session.suite.following import Following

        following = Following(config, worker.spec, worker.unexamined, worker.observed)
        config.pluginmanager.register(following)
    if WATCHED in os.environ:
        from isoarch.session.suite.watching import Watching

        config.pluginmanager.register(Watching(config.rootpath))
    if worker.spec.variation:
        from isoarch.session.suite.conditions import apply

        apply(config, worker.spec.variation, worker.spec.target.emulated, worker.observed)
    return worker


class Worker(GoldenOwner):
    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.observed = Observed()
        """What a varied run saw of its own conditions."""
        self.add_assertions: Callable[[pytest.Item], None] = lambda item: None
        """Called after a test's teardown. It adds to the four attributes that follow."""
        self.values: list[tuple[Value, list[bytes]]] = []
        """Each with its bytes in pieces, since joining large ones would cost a copy."""
        self.used_device = False
        self.counted = 0
        self.unexamined: list[Unexamined] = []
        """It goes with the run of the test in progress."""
        self._secrets = Secrets(os.environ)
        self._plugins = set(sys.modules)
        self._modules_seen = 0
        self._compiles = False
        # Taken now, since pytest redirects standard error while a test runs.
        self._log = os.dup(2)
        self._deadline = 0.0
        self._files: list[str] = []
        self._collected: Counter[str] = Counter()
        self._deselected: list[str] = []
        self._missing_tool = self._no_device = ""
        self._fixtures_setting_up: list[pytest.FixtureDef[Any]] = []
        self._device_fixtures: set[pytest.FixtureDef[Any]] = set()

    def note_compile(self) -> None:
        self._compiles = True

    def note_device_read(self) -> None:
        self.used_device = True
        # A wider fixture reads it once, on behalf of every test that uses the fixture.
        self._device_fixtures.update(f for f in self._fixtures_setting_up if f.scope != "function")

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._files.append(collector.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, Any, pytest.CollectReport]:
        report: pytest.CollectReport = yield
        self._describe(collector, report, vars(report).get("call"))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Counted here, since a conftest may drop tests without calling pytest_deselected.
        self._collected[item.nodeid] += 1

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_id = {item.nodeid: item for item in items}
        self._deselected = [test for test in self._collected if test not in by_id]
        self._collected = Counter(item.nodeid for item in items)
        wanted = by_id if self.spec.only is None else self.spec.only
        done = set(self.spec.done)
        items[:] = [by_id[test] for test in wanted if test in by_id and test not in done]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        self._fixtures_setting_up.append(fixturedef)
        try:
            return (yield)
        finally:
            self._fixtures_setting_up.pop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._probes = self.spec.probes.get(item.nodeid, {})
        self.values, self.used_device, self.counted = [], False, 0
        self._missing_tool = self._no_device = ""
        # Setting the watchdog starts a thread, so quick tests share one that allows a little more.
        if self._deadline < time.monotonic() + self.spec.timeout:
            self._deadline = time.monotonic() + self.spec.timeout + _SHARED_SECONDS
            self._arm()
        try:
            return (yield)
        finally:
            # An xdist worker may wait long for its next test.
            if hasattr(item.config, "workerinput"):
                self.pytest_sessionfinish()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._deadline = 0.0
        if self.spec.timeout:
            faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector) -> None:
        # pytest has just disarmed the watchdog, but the teardown is still to come.
        if isinstance(node, pytest.Item):
            self._arm()

    def _arm(self) -> None:
        # faulthandler's thread needs no interpreter lock, so it also ends a hang in C.
        if self.spec.timeout:
            remaining = max(self._deadline - time.monotonic(), 0.001)
            faulthandler.dump_traceback_later(remaining, exit=True, file=self._log)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._describe(item, report, call)
        for error in endings.chain(call.excinfo.value if call.excinfo and report.failed else None):
            if isinstance(error, MissingTool):
                self._missing_tool = str(error)
            elif (
                getattr(error, "__isoarch_unavailable__", False)
                and self.spec.target.device != "cpu"
            ):
                self._no_device = str(error)
        if call.when == "teardown":
            self.add_assertions(item)
            notes = to_json(self._notes(item))
            setattr(report, PAYLOAD, [notes, *(pieces for _, pieces in self.values)])
            self.values = []
        return report

    def ended(self) -> None:
        values, on_device = self._take()
        self.values += [(value, [self._without_secrets(value)]) for value in values]
        self.used_device |= on_device

    def _without_secrets(self, value: Value) -> bytes:
        return self._secrets.hashed(value.read()) if value.kind == "text" else value.read()

    def _notes(self, item: pytest.Item) -> dict[str, Any]:
        fixtures = getattr(item, "fixturenames", ())
        through_fixture = any(
            fixture.argname in fixtures and item.nodeid.startswith(fixture.baseid)
            for fixture in self._device_fixtures
        )
        notes: dict[str, Any] = {
            "values": [value for value, _ in self.values],
            "marks": [mark for mark in (SAME_EVERYWHERE, SHAKE) if item.get_closest_marker(mark)],
            "used_device": self.used_device or through_fixture,
            "ambiguous": self._collected[item.nodeid] > 1,
            "missing_tool": self._missing_tool,
            "no_device": self._no_device,
            "compiles": self._compiles,
            "counted": self.counted,
            "unexamined": list(dict.fromkeys(self.unexamined)),
        }
        self.unexamined.clear()
        if not self._modules_seen:
            config = item.config
            narrowed = any("::" in a for a in config.args) or config.getoption("lf", False)
            notes["coverage"] = {
                "whole": not narrowed,
                "files": self._files,
                "deselected": self._deselected,
            }
        if len(sys.modules) != self._modules_seen:
            self._modules_seen = len(sys.modules)
            versions = environment.system_versions() | environment.library_versions(self._plugins)
            notes |= {"machine": platform.machine(), "environment": Environment(versions)}
        if self.spec.variation:
            notes["observed"] = self.observed.take()
        return notes

    def _describe(
        self,
        node: pytest.Item | pytest.Collector,
        report: pytest.TestReport | pytest.CollectReport,
        call: pytest.CallInfo[Any] | None,
    ) -> None:
        if not report.passed:
            error = call.excinfo.value if call and call.excinfo else None
            ending = endings.describe(report, error)
            if ending.get("must_run"):
                reason = getattr(report, "wasxfail", "") or ending["message"]
                ending["must_run"] = not self._allows_skip(node, reason, error)
            setattr(report, ENDING, {report.outcome: ending})

    def _allows_skip(
        self, node: pytest.Item | pytest.Collector, reason: str, error: BaseException | None
    ) -> bool:
        if ignoring(self.spec.ignored, node.nodeid, ""):
            return True
        if not self.spec.without:
            return False
        from isoarch.session.suite.skips import is_about

        frames = traceback.walk_tb(error.__traceback__ if error else None)
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        places = [place for place in places if not re.search(r"/(_pytest|pluggy)/", place[0])]
        if isinstance(node, pytest.Item):
            places.append((str(node.path), (node.location[1] or 0) + 1))
        return is_about(self.spec.without, reason, places)
