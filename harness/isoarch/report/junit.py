"""JUnit XML: a suite for each target, and a case for each result."""

from __future__ import annotations

import xml.etree.ElementTree as ET

from isoarch.judge.results import Report, Result
from isoarch.record.recording import Outcome, Recording, Status
from isoarch.report import places, surroundings, words
from isoarch.wording import plain

_TAGS = {
    Outcome.FAILED: "failure",
    Outcome.NEW: "failure",
    Outcome.UNSTABLE: "failure",
    Outcome.SKIPPED: "skipped",
}
_COUNTS = {
    "tests": ".//testcase",
    "failures": ".//failure",
    "errors": ".//error",
    "skipped": ".//skipped",
}


def junit_xml(report: Report) -> str:
    root = ET.Element("testsuites", name="isoarch")
    shortfalls = report.shortfalls()
    for target in report.targets:
        suite = ET.SubElement(root, "testsuite", name=target.target)
        properties = ET.SubElement(suite, "properties")
        unexamined = {"unexamined": str(len(target.unexamined()))}
        for name, value in (surroundings.facts(target) | unexamined).items():
            ET.SubElement(properties, "property", name=plain(name), value=plain(value))
        if target.status is not Status.RAN or target.target in shortfalls:
            _add_target(suite, target, shortfalls.get(target.target))
        for result in report.results:
            if result.target == target.target:
                _add_result(suite, result)
    for element in (root, *root):
        for name, path in _COUNTS.items():
            element.set(name, str(len(element.findall(path))))
    ET.indent(root)
    return ET.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _add_target(suite: ET.Element, target: Recording, shortfall: str | None) -> None:
    """A target that gave no answer is a case of its own, so no empty suite looks green."""
    case = ET.SubElement(suite, "testcase", classname=target.target, name="the target runs")
    message = plain(shortfall or surroundings.target_state(target))
    ET.SubElement(case, "error" if shortfall else "skipped", message=message)


def _add_result(suite: ET.Element, result: Result) -> None:
    file, _, function = result.test.partition("::")
    name = plain(f"{function or file} {result.name or ''}".strip())
    classname = plain(f"{result.target}.{file.removesuffix('.py').replace('/', '.')}")
    case = ET.SubElement(suite, "testcase", classname=classname, name=name, file=plain(file))
    if result.outcome not in (Outcome.PASSED, Outcome.ACCEPTED):
        tag = _TAGS.get(result.outcome, "error")
        ending = ET.SubElement(case, tag, type=result.outcome, message=words.headline(result))
        ending.text = "\n".join([*places.lead(result), *words.body(result)])
