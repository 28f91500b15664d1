"""CMake's ctest, from 3.21 on, by its JUnit report."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, any_of, option, raw
from isoarch.session.command.suites.tap import LOST, tap

_SIZES = [word for kind in ("passed", "failed") for word in (f"--test-output-size-{kind}", "0")]
_CUT = re.compile(r"test output was removed since it exceeds the threshold of \d+ bytes")
_STREAMS = 'exec > >(copy "$0.$1") 2>&1; wait $!; shift'
_TAPPING = r"""
function(add_test)
  set(words "\"\${ARGV0}\"")
  set(at 1)
  string(MD5 key "${ARGV0}")
  if(DEFINED isoarch_${key})
    string(APPEND words " ${isoarch_${key}}")
    set(at 2)
  endif()
  while(at LESS ARGC)
    string(APPEND words " \"\${ARGV${at}}\"")
    math(EXPR at "${at} + 1")
  endwhile()
  cmake_language(EVAL CODE "_add_test(${words})")
endfunction()
"""
"""Puts other words in place of a test's program. A list would lose empty ones and semicolons."""
_NEEDS_ITS_FOLDER = re.compile(r"--(preset|rerun-failed|resource-spec-file|\w+-from-file)|-[IF]")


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
    def _tests(self) -> list[dict[str, Any]]:
        return list(json.loads(self._answer([*self.arguments, "--show-only=json-v1"]))["tests"])

    @functools.cached_property
    def _needs(self) -> dict[str, list[str]]:
        """Each test, with those that must run before it. ctest adds fixtures by itself."""
        needs: dict[str, list[str]] = {}
        for test in self._tests:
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
        ours = [*chosen, *self._tapping(), *_SIZES, "--output-junit", str(self.report)]
        told = Told(self.call([*self.arguments, *ours]))
        if self.report.exists():
            try:
                cases = map(_case, ElementTree.parse(self.report).iter("testcase"))
                told.cases = self._completed(list(cases))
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

    def _tapping(self) -> list[str]:
        """The arguments that start it in a folder of ours, which leads to the user's tests."""
        theirs, ours = self.folder / option(self.arguments, "--test-dir"), self.report.parent
        customs = list(theirs.glob("CTestCustom.c*"))
        if (
            not self._tests
            or any(map(_NEEDS_ITS_FOLDER.match, self.arguments))
            or any(re.search(rb"(PRE|POST)_TEST\b", file.read_bytes()) for file in customs)
            or not (wrapper := tap(ours / "tap", _STREAMS))
        ):
            return []
        lines, counts = [_TAPPING], Counter(test["name"] for test in self._tests)
        for test in self._tests:
            if test.get("command") and counts[test["name"]] == 1:
                key = _key(test["name"])
                words = " ".join(f"[=[{w}]=]" for w in (*wrapper, key, test["command"][0]))
                lines.append(f"set(isoarch_{key} [==[{words}]==])")
        (ours / "CTestTestfile.cmake").write_text("\n".join([*lines, f"subdirs([=[{theirs}]=])"]))
        for file in customs:
            (ours / file.name).write_bytes(file.read_bytes())
        # Only a dashboard's report has each exit status. The mode keeps the tests' variables.
        return ["--test-dir", str(ours), "-T", "Test", "--interactive-debug-mode", "1"]

    def _completed(self, cases: list[Case]) -> list[Case]:
        """With what the JUnit report leaves out."""
        statuses = {
            test.findtext("Name"): int(status)
            for file in self.report.parent.glob("Testing/*/Test.xml")
            for test in ElementTree.parse(file).iterfind("Testing/Test")
            if (status := test.findtext("Results/NamedMeasurement[@name='Exit Value']/Value"))
        }
        return [
            replace(case, output=copy.read_bytes(), status=statuses.get(case.name, 0))
            if (copy := self.report.with_name(f"tap.{_key(case.name)}")).exists()
            else replace(case, unseen=f"measurements, exit statuses, {LOST}")
            for case in cases
        ]


def _key(name: str) -> str:
    return hashlib.md5(raw(name), usedforsecurity=False).hexdigest()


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
