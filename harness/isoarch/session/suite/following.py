"""The pytest hooks that attribute each program that starts to the tests that used it."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from isoarch.record.recording import Unexamined
from isoarch.record.variation import Observed
from isoarch.record.wire import SessionSpec
from isoarch.session.followed import LIBRARIES, LOG, TARGETS_PLACES, Accounts, loaded, read_log
from isoarch.session.ready_made import now

_SINCE = "ISOARCH_SINCE"
"""When the session began. xdist's workers inherit it."""


@contextlib.contextmanager
def new_log(spec: SessionSpec) -> Iterator[None]:
    """Have the programs that start meanwhile logged, if the session needs that."""
    if not spec.follows_tests:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="isoarch-", ignore_cleanup_errors=True) as folder:
        places = (spec.target.sysroot, os.getcwd(), tempfile.gettempdir())
        os.environ[TARGETS_PLACES] = "".join(f"{os.path.realpath(p)}/\n" for p in places)
        os.environ[LOG] = folder
        if spec.against:
            os.environ.setdefault(_SINCE, str(now()))
            os.environ[LIBRARIES] = "1"
        yield


class Following:
    def __init__(
        self,
        config: pytest.Config,
        spec: SessionSpec,
        found: list[Unexamined],
        seen: Observed,
    ) -> None:
        own, here = (config.rootpath, Path(tempfile.gettempdir())), config.invocation_params.dir
        self._accounts = Accounts(
            spec,
            own,
            is_private=lambda path: path.is_relative_to(here),
            since=int(os.environ.get(_SINCE) or now()),
        )
        self._found, self._seen = found, seen
        self._folder = Path(os.environ.get(LOG, ""))
        self._for_all = self._take("a conftest", keep=True) if LOG in os.environ else []
        self._for_fixture: dict[pytest.FixtureDef[Any], list[Unexamined]] = {}
        self._for_test: list[Unexamined] = []
        self._test = ""
        # Each of xdist's workers needs a log of its own.
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(new_log(spec))
        self._folder = Path(os.environ[LOG])

    def _take(self, where: str, *, keep: bool = False) -> list[Unexamined]:
        entries = read_log(self._folder, keep=keep)
        self._accounts.note_unreached(entries, self._seen)
        return self._accounts.strangers(entries, where)

    def pytest_collection_finish(self) -> None:
        # A module is imported once, whichever files use it.
        self._for_all += self._take("collection")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test = item.nodeid

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        self._for_test += self._take(self._test)
        try:
            return (yield)
        finally:
            found = self._take(f"the fixture {fixturedef.argname}")
            self._for_fixture.setdefault(fixturedef, []).extend(found)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            self._found += [*self._for_all, *self._for_test, *self._take(item.nodeid)]
            self._for_test = []
            if (against := self._accounts.spec.against) and against.rebuilds:
                # A library stays loaded, so any later test may use it too.
                self._found += self._accounts.ready_made(loaded(), "pytest")
            for fixture, found in self._for_fixture.items():
                uses = fixture.argname in getattr(item, "fixturenames", ())
                self._found += found if uses and item.nodeid.startswith(fixture.baseid) else []
