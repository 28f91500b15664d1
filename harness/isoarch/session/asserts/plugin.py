"""The hooks for pytest. The package is named with `-p`, so they come before any conftest."""

from __future__ import annotations

import ast
import functools
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.assertion import rewrite as pytests

from isoarch.record.assertions import ignoring
from isoarch.record.recording import Unexamined, UnexaminedKind
from isoarch.record.values import Check, Value
from isoarch.session.asserts import functions, loading
from isoarch.session.asserts.children import Children
from isoarch.session.asserts.hooks import import_of
from isoarch.session.asserts.journal import JOURNAL, Entry
from isoarch.session.asserts.nodes import Kept
from isoarch.session.asserts.places import PLACES
from isoarch.session.asserts.seeds import Seeds

if TYPE_CHECKING:
    from isoarch.session.suite.worker import Worker

_CHECK = Check(short_words=sys.maxsize < 2**32)
_SEEDS: pytest.StashKey[Seeds] = pytest.StashKey()


def pytest_addoption() -> None:
    # The first hook that a plugin gets, and so before a conftest can import anything.
    functions.wrap_libraries()
    loading.rewrite_imports()
    _rewrite_tests()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    PLACES.set_root(str(early_config.rootpath))
    early_config.stash[_SEEDS] = Seeds()


def pytest_sessionstart(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if worker := plugins.get_plugin("isoarch-worker"):
        plugins.register(_Session(worker, session.config.stash[_SEEDS]))


def _rewrite_tests() -> None:
    """We rewrite a test file first, and then pytest does, to explain a failure as it always has."""
    execute = pytests.AssertionRewritingHook.exec_module

    def exec_module(hook: Any, module: ModuleType) -> None:
        __tracebackhide__ = True
        file = str(module.__spec__ and module.__spec__.origin)
        if not PLACES.name(file):
            return execute(hook, module)
        hook._rewritten_names[module.__name__] = Path(file)

        def finish(tree: ast.Module, source: bytes) -> None:
            pytests.rewrite_asserts(tree, source, file, hook.config)

        by = f"{pytest.__version__} {hook.config.getini('enable_assertion_pass_hook')}"
        return exec(loading.code_of(file, Path(file).read_bytes(), finish, by), vars(module))

    def visit_kept(rewriter: Any, node: Kept) -> Any:
        name, explanation = rewriter.visit(node.args[0])
        rewriter.statements.append(ast.Expr(ast.Call(node.func, [name, *node.args[1:]], [])))
        return name, explanation

    pytests.AssertionRewritingHook.exec_module = exec_module  # type: ignore[method-assign, assignment]
    setattr(pytests.AssertionRewriter, f"visit_{Kept.__name__}", visit_kept)


class _Session:
    def __init__(self, worker: Worker, seeds: Seeds) -> None:
        self._worker, self._seeds = worker, seeds
        self._children: Children | None = None
        self._waiting: set[str] = set()
        """The imports of test files whose first test is still to come."""
        self._homes: dict[str, tuple[str, range]] = {}
        """The file and the lines of each wider fixture."""
        self._test = ""
        worker.add_assertions = self._hand_over
        if worker.spec.ignored:
            JOURNAL.is_left_out = lambda place: self._ignoring(place, JOURNAL.page is JOURNAL.own)

    def _ignoring(self, place: str, is_the_tests: bool) -> str:
        return ignoring(self._worker.spec.ignored, self._test if is_the_tests else "", place)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # Not before now, since the workers that xdist starts are no test's children.
        if self._children is None:
            folder = tempfile.mkdtemp(prefix="isoarch-asserts-")
            collector.config.add_cleanup(functools.partial(shutil.rmtree, folder, True))
            self._children = Children(folder)
        if isinstance(collector, pytest.File):
            PLACES.add_tests(str(collector.path.parent))
            self._seeds.reseed(collector.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, Any]:
        with JOURNAL.on_behalf_of("collection"):
            result = yield
        self._waiting = set(map(_import_of, {item.path for item in session.items}))
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test = item.nodeid
        JOURNAL.test = f"{PLACES.name(str(item.path))}:{(item.location[1] or 0) + 1}"
        self._seeds.reseed(item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        """A wider fixture's assertions and seed must not depend on which test comes first."""
        if fixturedef.scope == "function":
            return (yield)
        index, seed = getattr(request, "param_index", 0), self._seeds.seed
        name = f"fixture {fixturedef.argname}{f'[{index}]' if index else ''}"
        name += f" of {request.node.nodeid}" if request.node.nodeid not in ("", ".") else ""
        self._homes[name] = self._homes[f"the end of {name}"] = _home(fixturedef.func)
        pages: list[Any] = []
        # Finalizers run last first, so these two stand around the fixture's own.
        fixturedef.addfinalizer(lambda: JOURNAL.leave(pages.pop()))
        self._seeds.reseed(f"{fixturedef.argname} {index}")
        try:
            with JOURNAL.on_behalf_of(name):
                return (yield)
        finally:
            fixturedef.addfinalizer(lambda: pages.append(JOURNAL.enter(f"the end of {name}")))
            self._seeds.set_seed(seed)

    def _hand_over(self, item: pytest.Item) -> None:
        """The test and its teardown are over."""
        worker, values = self._worker, {}
        for owner, place, entry in self._entries(item):
            if pattern := self._ignoring(place, not owner):
                why = f"left out by --ignore {pattern}"
                worker.unexamined.append(Unexamined(UnexaminedKind.ASSERTION, why, place, True))
                continue
            worker.counted += entry.counted
            if entry.missed:
                worker.unexamined.append(Unexamined(UnexaminedKind.ASSERTION, entry.missed, place))
            elif entry.pieces:
                name = place
                if owner and (name in values or not self._is_at_home(owner, place)):
                    name = f"{place} for {owner}"
                check = replace(_CHECK, gauge=entry.gauge) if entry.gauge else _CHECK
                values[name] = Value(name, "assertion", check, origin=owner), entry.pieces
                worker.used_device |= entry.on_device
        worker.values += values.values()

    def _entries(self, item: pytest.Item) -> Iterator[tuple[str, str, Entry]]:
        if self._children:
            self._children.collect()
        self._waiting.discard(_import_of(item.path))
        owners = [owner for owner in list(JOURNAL.shared) if owner not in self._waiting]
        pages = {"": JOURNAL.own} | {owner: JOURNAL.shared.pop(owner) for owner in owners}
        for owner, page in pages.items():
            for place, entry in page.take().items():
                yield owner, place, entry

    def _is_at_home(self, owner: str, place: str) -> bool:
        """Whether the line is the owner's own, and not a helper's that others may call too."""
        file, _, line = place.rpartition(":")
        home, lines = self._homes.get(owner, ("", range(0)))
        return owner == import_of(file) or (file == home and int(line) in lines)


@functools.lru_cache(1)
def _import_of(path: Path) -> str:
    return import_of(PLACES.name(str(path)))


def _home(function: Any) -> tuple[str, range]:
    if (code := getattr(function, "__code__", None)) is None:
        return "", range(0)
    last = max(line or 0 for *_, line in code.co_lines())
    return PLACES.name(code.co_filename), range(code.co_firstlineno, last + 1)
