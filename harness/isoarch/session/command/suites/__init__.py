"""The test runners whose tests each get a result. Adding one is a module and a row here."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.session.command.suites.base import TestRunner
from isoarch.session.command.suites.cargo import Cargo
from isoarch.session.command.suites.ctest import CTest
from isoarch.session.command.suites.go import Go
from isoarch.session.command.suites.lit import Lit
from isoarch.session.command.suites.meson import Meson

TEST_RUNNERS: tuple[type[TestRunner], ...] = (CTest, Meson, Cargo, Go, Lit)


def runner_of(words: Sequence[str]) -> type[TestRunner] | None:
    return next((runner for runner in TEST_RUNNERS if runner.serves(words)), None)
