"""`meson test`, by its log in JSON."""

from __future__ import annotations

import functools
import glob
import json
from collections.abc import Sequence

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, option, raw

_ENDINGS = {
    "OK": Ending.PASSED,
    "SKIP": Ending.SKIPPED,
    "IGNORED": Ending.SKIPPED,
    "EXPECTEDFAIL": Ending.XFAILED,
    "INTERRUPT": Ending.NOT_RUN,
    "TIMEOUT": Ending.TIMEOUT,
    **dict.fromkeys(("FAIL", "UNEXPECTEDPASS", "ERROR"), Ending.FAILED),
}


class Meson(TestRunner):
    name, program, verbs = "meson", r"meson(\.py)?", ("test",)
    other_jobs = "-h|--help|--list|--benchmark|--gdb|-i|--interactive|--logbase"
    compiles = two_streams = True

    @staticmethod
    def building(arguments: Sequence[str]) -> list[str] | None:
        if "--no-rebuild" in arguments:
            return None
        return [
            "compile",
            "-C",
            option(arguments, "-C") or ".",
            "--ninja-args=all,meson-test-prereq",
        ]

    @functools.cached_property
    def _declared(self) -> list[str]:
        """The names that `test()` was given, the longest first."""
        file = self.folder / option(self.arguments, "-C") / "meson-info/intro-tests.json"
        return sorted({test["name"] for test in json.loads(file.read_bytes())}, key=len)[::-1]

    def listed(self) -> list[str]:
        lines = self._answer([*self.arguments, "--no-rebuild", "--list"]).splitlines()
        return [line for line in lines if self._own_name(line)]

    def run(self, names: Sequence[str] | None) -> Told:
        own = [self._own_name(name) for name in names or ()]
        # It takes wildcards, and a colon for the end of a project's name.
        chosen = [f"*:{glob.escape(name)}" for name in own] if all(own) else []
        verb, *rest = self.arguments
        told = Told(self.call([verb, f"--logbase={self.report}", *chosen, *rest]))
        # A setup or a wrapper adds to the log's name.
        for log in self.report.parent.glob(f"{self.report.name}*.json"):
            for test in map(json.loads, log.read_bytes().splitlines()):
                streams = (raw(test.get(name) or "") for name in ("stdout", "stderr"))
                output, errors = streams
                why = f"{test['result']}, with status {test['returncode']}"
                told.cases.append(Case(test["name"], _ENDINGS[test["result"]], output, errors, why))
        told.cases.sort(key=lambda case: case.name)
        return told

    def _own_name(self, shown: str) -> str:
        """meson shows a test's suites and project before its name."""
        return next((n for n in self._declared if f" {shown}".endswith((f" {n}", f":{n}"))), "")
