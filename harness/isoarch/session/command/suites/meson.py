"""`meson test`, by its log in JSON."""

from __future__ import annotations

import functools
import glob
import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, option, raw
from isoarch.session.command.suites.tap import LOST, tap

_ENDINGS = {
    "OK": Ending.PASSED,
    "SKIP": Ending.SKIPPED,
    "IGNORED": Ending.SKIPPED,
    "EXPECTEDFAIL": Ending.XFAILED,
    "INTERRUPT": Ending.NOT_RUN,
    "TIMEOUT": Ending.TIMEOUT,
    **dict.fromkeys(("FAIL", "UNEXPECTEDPASS", "ERROR"), Ending.FAILED),
}
_STREAMS = """n=$$-$RANDOM; echo "isoarch's copy: $n" >&2
exec > >(copy "$0.$n.stdout"); wait $!
exec 2> >(copy "$0.$n.stderr" >&2); wait $!"""
"""meson does not tell a wrapper which test it is, so the wrapper tells meson's log."""
_COPY = re.compile(r"^isoarch's copy: ([\d-]+)$", re.MULTILINE)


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
        splits = "--no-stdsplit" not in self.arguments
        if splits and (wrapper := tap(self.report.with_name("tap"), _STREAMS)):
            told = self._told([f"--wrapper={shlex.join(wrapper)}", *chosen])
            # It refuses to start if the test setup has a wrapper too.
            if told.cases:
                return told
        return self._told(chosen)

    def _told(self, ours: Sequence[str]) -> Told:
        verb, *rest = self.arguments
        told = Told(self.call([verb, f"--logbase={self.report}", *ours, *rest]))
        # A setup or a wrapper adds to the log's name.
        for log in self.report.parent.glob(f"{self.report.name}*.json"):
            told.cases += (self._case(json.loads(line)) for line in log.read_bytes().splitlines())
        told.cases.sort(key=lambda case: case.name)
        return told

    def _case(self, test: dict[str, Any]) -> Case:
        output, errors = (raw(test.get(name) or "") for name in ("stdout", "stderr"))
        if copy := _COPY.search(test.get("stderr") or ""):
            files = (self.report.with_name(f"tap.{copy[1]}.{n}") for n in ("stdout", "stderr"))
            output, errors = (file.read_bytes() for file in files)
        ending, status = _ENDINGS[test["result"]], test["returncode"] or 0
        why = f"{test['result']}, with status {status}"
        return Case(test["name"], ending, output, errors, why, status, "" if copy else LOST)

    def _own_name(self, shown: str) -> str:
        """meson shows a test's suites and project before its name."""
        return next((n for n in self._declared if f" {shown}".endswith((f" {n}", f":{n}"))), "")
