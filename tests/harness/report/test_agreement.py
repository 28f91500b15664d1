"""Reports of many targets."""

import io

from rich.console import Console

from isoarch.judge.peers import compare_targets
from isoarch.judge.values import Judge
from isoarch.project import Project
from isoarch.record.recording import Recording, Status
from isoarch.report import agreement
from isoarch.report.html import html_page
from isoarch.report.markdown import markdown_summary
from isoarch.report.terminal import print_report
from isoarch.store.goldens import Store
from tests.harness.support import TEST, recording, run, text


def report_of(store, *more, **printed):
    recordings = [recording(name, run(TEST, text(each))) for name, each in printed.items()]
    return compare_targets(Judge(store), [*recordings, *more], ())


def test_targets_that_differ_from_the_reference_agree_only_if_they_differ_alike(tmp_path):
    store = Store(Project(tmp_path, ("a",)))
    absent = [Recording(name, "qemu", Status.UNAVAILABLE, reason="no") for name in "xy"]
    report = report_of(store, *absent, a="1", b="2", c="1", d="3", e="2")
    assert [*map(agreement.names, agreement.groups(report))] == ["a, c", "b, e", "d", "x", "y"]
    assert "| test | a, c | b, e | d | x | y |" in markdown_summary(report)
    assert '<th data-target="b e">b, e</th>' in html_page(report, store)
    print_report(report, console := Console(file=io.StringIO()))
    assert "Targets that agree:\n  a, c\n  b, e\n" in console.file.getvalue()


def test_a_few_targets_keep_their_own_columns(tmp_path):
    report = report_of(Store(Project(tmp_path, ("a",))), a="1", b="1", c="1")
    assert "| test | a | b | c |" in markdown_summary(report)
