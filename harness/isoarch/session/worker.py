"""Hooks for a process that runs tests. What it learns rides on each test's last report.

Reports are the one thing that xdist carries from a worker to its controller, whichever machine
the worker is on.
"""

from __future__ import annotations

import faulthandler
import json
import os
import time
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from isoarch.record import environment
from isoarch.record.recording import SAME_EVERYWHERE, SHAKE
from isoarch.record.schema import from_json, to_json
from isoarch.record.values import Value
from isoarch.record.wire import Order
from isoarch.session.golden import Golden, close
from isoarch.session.target import MissingTool

LUGGAGE = "isoarch_luggage"
"""The report's attribute: a JSON object, then each value's bytes. execnet takes nothing richer."""


class Keeper:
    """Holds the running test's `golden` fixture, until its values are taken."""

    _golden: Golden | None = None

    def open_golden(self) -> Golden:
        self._golden = Golden()
        return self._golden

    def passed(self, item: pytest.Item) -> None:
        """The test's own code has returned."""

    def ended(self) -> None:
        """Its teardown is about to begin."""
        self._take()

    def _take(self) -> tuple[tuple[Value, ...], bool]:
        golden, self._golden = self._golden, None
        return close(golden) if golden else ((), False)


def enlist(config: pytest.Config, order: Order | None) -> Worker:
    """Have this process record its tests. An xdist worker finds its order in its input."""
    if order is None:
        order = from_json(Order, json.loads(vars(config)["workerinput"]["isoarch_order"]))
    worker = Worker(order)
    config.pluginmanager.register(worker, "isoarch-worker")
    if order.conditions:
        from isoarch.session.conditions import apply

        apply(config, order.conditions, worker.observed)
    return worker


class Worker(Keeper):
    def __init__(self, order: Order) -> None:
        self.order = order
        self.observed: dict[str, str] = {}
        """What a varied run saw of its own conditions. It is sent with the environment."""
        # Taken now, since pytest redirects standard error while a test runs.
        self._log = os.dup(2)
        self._deadline = 0.0
        self._files: list[str] = []
        self._collected: Counter[str] = Counter()
        self._deselected: list[str] = []
        self._sent: dict[str, str] = {}
        self._values: tuple[Value, ...] = ()
        self._missing_tool = ""
        self._used_device = False
        self._fixtures_setting_up: list[pytest.FixtureDef[Any]] = []
        self._device_fixtures: set[pytest.FixtureDef[Any]] = set()

    def note_device_read(self) -> None:
        self._used_device = True
        # A wider fixture reads it once, on behalf of every test that uses the fixture.
        self._device_fixtures.update(f for f in self._fixtures_setting_up if f.scope != "function")

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._files.append(collector.nodeid)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Counted here, since a conftest may drop tests without calling pytest_deselected.
        self._collected[item.nodeid] += 1

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_id = {item.nodeid: item for item in items}
        self._deselected = [test for test in self._collected if test not in by_id]
        self._collected = Counter(item.nodeid for item in items)
        wanted = by_id if self.order.only is None else self.order.only
        done = set(self.order.done)
        items[:] = [by_id[test] for test in wanted if test in by_id and test not in done]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        self._fixtures_setting_up.append(fixturedef)
        try:
            return (yield)
        finally:
            self._fixtures_setting_up.pop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, Any]:
        self._values, self._missing_tool, self._used_device = (), "", False
        self._deadline = time.monotonic() + self.order.timeout
        self._arm()
        try:
            return (yield)
        finally:
            faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector) -> None:
        # pytest has just disarmed the watchdog, but the teardown is still to come.
        if isinstance(node, pytest.Item):
            self._arm()

    def _arm(self) -> None:
        # faulthandler's thread needs no interpreter lock, so it also ends a hang in C.
        if self.order.timeout:
            remaining = max(self._deadline - time.monotonic(), 0.001)
            faulthandler.dump_traceback_later(remaining, exit=True, file=self._log)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and isinstance(call.excinfo.value, MissingTool):
            self._missing_tool = str(call.excinfo.value)
        if call.when == "teardown":
            luggage = [json.dumps(self._notes(item)), *(value.read() for value in self._values)]
            setattr(report, LUGGAGE, luggage)
            self._values = ()
        return report

    def ended(self) -> None:
        self._values, on_device = self._take()
        self._used_device |= on_device

    def _notes(self, item: pytest.Item) -> dict[str, Any]:
        fixtures = getattr(item, "fixturenames", ())
        through_fixture = any(
            fixture.argname in fixtures and item.nodeid.startswith(fixture.baseid)
            for fixture in self._device_fixtures
        )
        notes = {
            "values": to_json(self._values),
            "marks": [mark for mark in (SAME_EVERYWHERE, SHAKE) if item.get_closest_marker(mark)],
            "used_device": self._used_device or through_fixture,
            "ambiguous": self._collected[item.nodeid] > 1,
            "missing_tool": self._missing_tool,
        }
        if not self._sent:
            config = item.config
            narrowed = any("::" in a for a in config.args) or config.getoption("lf", False)
            notes["coverage"] = {
                "whole": not narrowed,
                "files": self._files,
                "deselected": self._deselected,
            }
        if (facts := environment.describe() | self.observed) != self._sent:
            notes["environment"] = self._sent = facts
        return notes
