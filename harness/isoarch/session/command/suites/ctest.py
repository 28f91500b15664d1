"""CMake's ctest, from 3.21 on, by its JUnit report."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, any_of, option, raw

_SIZES = [word for kind in ("passed", "failed") for word in (f"--test-output-size-{kind}", "0")]
_CUT = re.compile(r"test output was removed since it exceeds the threshold of \d+ bytes")


class CTest(TestRunner):
    name = program = "ctest"
    other_jobs = (
        "-h|--help.*|--version|-N|--show-only|--print-labels|--list-presets|--build-and-test"
        "|-SP?|--script.*|-[DMT]|--dashboard|--test-(model|action)|--output-junit"
    )

    def spreading(self, cores: int) -> list[str]:
        chosen = any(word.startswith(("-j", "--parallel")) for word in self.arguments)
        return [] if chosen or "CTEST_PARALLEL_LEVEL" in os.environ else [f"-j{cores}"]

    @functools.cached_property
    def _needs(self) -> dict[str, list[str]]:
        """Each test, with those that must run before it. ctest adds fixtures by itself."""
        tests = json.loads(self._answer([*self.arguments, "--show-only=json-v1"]))["tests"]
        needs: dict[str, list[str]] = {}
        for test in tests:
            properties = {each["name"]: each["value"] for each in test.get("properties", ())}
            needs.setdefault(test["name"], []).extend(properties.get("DEPENDS", ()))
        return needs

    def listed(self) -> list[str]:
        return list(self._needs)

    def run(self, names: Sequence[str] | None) -> Told:
        wanted = list(names or ())
        for name in wanted:
            wanted += [n for n in self._needs.get(name, ()) if n in self._needs and n not in wanted]
        # -I counts among the tests that -R leaves, and -U would add those that it does not.
        narrows = wanted and not option(self.arguments, "-I", "-U", "--tests-information")
        chosen = ["-R", any_of(wanted)] if narrows else []
        told = Told(
            self.call([*self.arguments, *chosen, *_SIZES, "--output-junit", str(self.report)])
        )
        if self.report.exists():
            try:
                told.cases = list(map(_case, ElementTree.parse(self.report).iter("testcase")))
            except ElementTree.ParseError as error:
                raise ValueError(error) from None
        elif self._needs:
            told.fault = "it wrote no report, which takes CMake 3.21 or later"
        ran = {case.name for case in told.cases}
        told.cases += (
            Case(name, Ending.NOT_RUN, why="ctest stopped before it")
            for name in (wanted if narrows else self._needs)
            if name not in ran
        )
        places = {name: place for place, name in enumerate(self._needs)}
        told.cases.sort(key=lambda case: places.get(case.name, -1))
        return told


def _case(test: ElementTree.Element) -> Case:
    output = test.findtext("system-out") or ""
    why = "".join(each.get("message", "") for each in test if each.tag in ("skipped", "failure"))
    ending = {
        "run": Ending.CUT if _CUT.search(output) else Ending.PASSED,
        "fail": Ending.TIMEOUT if why == "Timeout" else Ending.FAILED,
        "disabled": Ending.SKIPPED,
        # Its report also calls a test skipped whose program is missing.
        "notrun": Ending.SKIPPED if why.startswith("SKIP_") else Ending.NOT_RUN,
    }[test.attrib["status"]]
    return Case(test.attrib["name"], ending, raw(output), why=why)
