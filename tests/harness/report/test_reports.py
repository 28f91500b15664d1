import dataclasses
import io
import os
import re
import shlex
import shutil
import subprocess
import xml.etree.ElementTree as ET
from types import SimpleNamespace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from isoarch.judge import verdicts
from isoarch.judge.results import Report
from isoarch.judge.values import Judge
from isoarch.record.recording import (
    Cause,
    Cure,
    Environment,
    Location,
    Outcome,
    Recording,
    Status,
    Unexamined,
    UnexaminedKind,
)
from isoarch.report import progress, words
from isoarch.report.html import html_page
from isoarch.report.junit import junit_xml
from isoarch.report.markdown import github_annotations, markdown_summary
from isoarch.report.terminal import make_console, print_report
from isoarch.store.goldens import Store
from tests.harness.support import (
    PRODUCT,
    REGROUPED,
    TEST,
    accept,
    array,
    graph,
    judge,
    recording,
    run,
    text,
)

HOSTILE = "<img src=x onerror=alert(1)></script>[red]*a*|`\x1b[2J\x00\ud800]]>\n::error::x %0A"


def suite(target, changed, note):
    grid = np.linspace(1, 2, 40 * 60, dtype="f4").reshape(40, 60)
    grid.view("i4")[10:20, 30:] += np.arange(30) ** 2 * changed
    return recording(
        target,
        run("test_a.py::test_graph", graph(REGROUPED if changed else PRODUCT)),
        run("test_a.py::test_array", array(grid)),
        run(f"test_a.py::test_text[{HOSTILE}]", text(f"same\n{HOSTILE * changed}\n", HOSTILE)),
        run("test_a.py::test_override", text(target)),
        run("test_a.py::test_skipped", outcome=Outcome.SKIPPED, message=HOSTILE),
        environment=Environment({"numpy": note}, HOSTILE),
    )


@pytest.fixture
def report(project):
    accept(project, [suite("one", 0, "2.0"), suite("two", 0, "1.24")], f"a reason {HOSTILE}")
    absent = Recording("cuda", "native", Status.UNAVAILABLE, "no GPU")
    recordings = [suite("one", 0, "2.0"), suite("two", 1, "1.24"), absent]
    found = verdicts.judge_recordings(Judge(Store(project)), recordings, ["one", "two"])
    cause = (Cause("fma", "confirmed", HOSTILE, "isoarch run-matrix", "say where"),)
    results = [r if r.outcome.ok else dataclasses.replace(r, causes=cause) for r in found.results]
    return dataclasses.replace(found, results=tuple(results))


def printed(report, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    console: Console = make_console()
    console.file = io.StringIO()
    print_report(report, console)
    return console.file.getvalue()


def test_the_terminal_report_is_plain_text_that_fits_80_columns(report, monkeypatch):
    output = printed(report, monkeypatch)
    table = output.partition("\n\n")[0].splitlines()
    assert table[2].split() == ["test_graph", "passed", "reassociated", "unavailable"]
    assert max(map(len, table)) <= 80
    assert all(line.isprintable() and not line.startswith("::") for line in output.split("\n"))
    assert "[red]*a*" in output
    assert "numpy 2.0 on one; 1.24 on two" in output
    assert output.endswith(
        "FAILED: 3 failed, 5 passed, 2 skipped; cuda did not run; 0 unexamined\n"
    )


def test_every_report_leads_with_the_line_its_values_and_the_cure(report, project, monkeypatch):
    source = ("    int w = 0;", f"    w += key[i]; // {HOSTILE.splitlines()[0]}")
    place = Location("src/a.c", 17, "f", {"one": "-3", "two": "253"}, None, "cast it", source, 16)
    cause = Cause("char-sign", "confirmed", "It was tried.", locations=(place,))
    failed = next(r for r in report.results if r.kind == "text" and not r.outcome.ok)
    failed = dataclasses.replace(failed, causes=(cause,), cure=Cure(("-funsigned-char",)))
    report = dataclasses.replace(report, results=(failed,))
    output = printed(report, monkeypatch)
    heading, line, values, cure = output.split("\n\n")[1].splitlines()[1:5]
    assert heading == "  char-sign (confirmed), at src/a.c:17 in f"
    assert line.startswith("    17 |  w += key[i];") and line.isprintable()
    assert values == "       |  one gives -3, and two 253"
    assert cure == "  cure (verified): build with -funsigned-char, or cast it"
    assert "::error file=src/a.c,line=17," in list(github_annotations(report, ""))[-1]
    assert cure.strip() in markdown_summary(report)
    assert ET.fromstring(junit_xml(report)).find(".//failure").text.startswith(heading.strip())
    page = html_page(report, Store(project))
    assert '<tr class="marked"><th>17</th><td>w += key[i]; // &lt;img' in page
    assert page.index('marked"') < page.index('class="cure"') < page.index('class="pairs"')
    assert "\n+ " not in page


def test_a_remedy_and_a_cure_that_failures_share_are_spelt_out_once(report, monkeypatch):
    failures = [r for r in report.results if not r.outcome.ok]
    flags = ("-ffp-contract=off", "-ffp-contract=off", "-mfma")
    cured = (dataclasses.replace(r, cure=Cure((f,))) for r, f in zip(failures, flags, strict=True))
    output = printed(dataclasses.replace(report, results=tuple(cured)), monkeypatch)
    assert [
        line.strip() for line in output.splitlines() if line.startswith(("  remedy", "  cure"))
    ] == [
        "remedy: say where",
        "cure (verified): build with -ffp-contract=off",
        "remedy: as above",
        "cure (verified): as above",
        "remedy: as above",
        "cure (verified): build with -mfma",
    ]


@pytest.mark.parametrize("no_color", [False, True])
def test_a_terminal_gets_colour_unless_no_color_is_set(report, monkeypatch, no_color):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    if no_color:
        monkeypatch.setenv("NO_COLOR", "1")
    coloured = re.search(r"\x1b\[[\d;]*3[1-7]m", printed(report, monkeypatch))
    assert (coloured is None) == no_color


def test_many_passing_rows_are_folded_and_failing_ones_are_not(project, monkeypatch):
    runs = [run(f"test_a.py::test_{n}", text("a")) for n in range(100)]
    accept(project, [recording("one", *runs[1:])])
    table = printed(judge(project, [recording("one", *runs)]), monkeypatch).partition("\n\n")[0]
    assert [line.split() for line in table.splitlines()[1:]] == [
        ["test_a.py"],
        ["test_0", "new"],
        ["99", "tests", "passed"],
    ]


def test_the_command_that_reproduces_a_failure_is_safe_to_paste():
    test = "a b.py::test_x[$(rm x); 'y']"
    assert shlex.split(words.reproduce(Report((recording("one"),), ()), test, ["one"])) == [
        "isoarch",
        "run-matrix",
        test,
        "--arch=one",
    ]


def test_junit_counts_failures_and_never_passes_a_target_that_did_not_run(report):
    root = ET.fromstring(junit_xml(report).encode())
    counts = [(s.get("name"), s.get("tests"), s.get("failures"), s.get("skipped")) for s in root]
    assert counts == [("one", "5", "0", "1"), ("two", "5", "3", "1"), ("cuda", "1", "0", "1")]
    assert any("<img src=x" in case.get("name") for case in root.iter("testcase"))
    required = dataclasses.replace(report, required=frozenset({"cuda"}))
    assert ET.fromstring(junit_xml(required).encode())[2].get("errors") == "1"


def test_markdown_keeps_names_and_dumps_as_text(report):
    page = MarkdownIt("commonmark").enable("table").render(markdown_summary(report))
    tags = set(re.findall(r"<(\w+)", page))
    assert tags == {
        "h2",
        "h3",
        "ul",
        "li",
        "strong",
        "pre",
        "code",
        *["table", "thead", "tbody", "tr", "th", "td"],
    }
    assert page.count("<td>") == 5 * 4
    assert "&lt;img src=x onerror=alert(1)&gt;&lt;/script&gt;[red]*a*|`" in page


def test_an_annotation_is_one_line_whatever_it_quotes(report):
    lines = list(github_annotations(report, "sub/"))
    assert [line.partition("title=")[0] for line in lines] == [
        "::warning ",
        *["::error file=sub/test_a.py,"] * 3,
    ]
    assert all(line.isprintable() for line in lines)
    assert "%250A" in lines[-1]
    assert "," not in lines[-1].partition("title=")[2].partition("::")[0]


DRIVER = """<script>
const seen = {};
function shown(selector) {
  return [...document.querySelectorAll(selector)].filter((e) => e.offsetParent).length;
}
function look(name, change) {
  change(); form.dispatchEvent(new Event("input"));
  seen[name] = [shown("#matrix tr[data-test]"), shown("section")];
}
look("all", () => {});
look("failing", () => { controls.failing.checked = true; });
look("graph", () => { controls.search.value = "GRAPH"; });
look("one", () => { controls.target.value = "one"; });
seen.elements = ["img", "script", "svg.graph", ".graph .changed", ".histogram", ".map", ".pairs"]
  .map((selector) => document.querySelectorAll(selector).length);
document.title = JSON.stringify(seen);
</script>"""


def test_the_page_works_in_a_browser(report, project, tmp_path):
    page = html_page(report, Store(project))
    assert "a reason &lt;img" in page
    assert "<h4>fma (confirmed)</h4>" in page
    assert not re.search(r"""(src|href)=["'][^#]""", page)
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium")
    (tmp_path / "page.html").write_text(page + DRIVER)
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic", "dev-shm-usage"]
    command = [chromium, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    command += [
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    # Chromium makes a socket in TMPDIR, and a socket's path must be short.
    env = os.environ | {"TMPDIR": "/tmp"}
    dom = subprocess.run(command, capture_output=True, text=True, timeout=900, env=env).stdout
    assert re.search(r"<title>(.*?)</title>", dom)[1] == (
        '{"all":[5,3],"failing":[3,3],"graph":[1,1],"one":[0,0],"elements":[0,2,2,4,1,1,2]}'
    )


def test_a_warning_about_many_tests_takes_one_line(report):
    passed = [dataclasses.replace(r, warnings=("odd",)) for r in report.results if r.outcome.ok]
    warned = dataclasses.replace(report, results=tuple(passed))
    assert words.warnings(warned) == ["test_a.py::test_graph and 4 more: odd"]


def test_a_log_hears_of_progress_only_after_a_long_silence(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now = 0
    with progress.live_progress() as line_of:
        say = line_of("one")
        for now in range(70):
            say(f"{now} of 70 tests", None)
    assert capsys.readouterr().err == "one: 31 of 70 tests\none: 62 of 70 tests\n"


def test_github_is_given_no_more_annotations_than_it_shows(workspace):
    workspace.write(
        "test_a.py", "".join(f"def test_{n}(golden): golden.text('a')\n" for n in range(14))
    )
    errors = [
        line
        for line in workspace.matrix("--no-repeat", "--annotations").out.splitlines()
        if line.startswith("::error")
    ]
    assert (len(errors), "And 5 more" in errors[-1]) == (10, True)


def test_a_failure_names_the_libraries_that_changed_since_its_golden(project):
    def with_torch(target, version, value):
        versions = Environment({"torch": version, "numpy": "2.4"})
        return [recording(target, run(TEST, text(value)), environment=versions)]

    accept(project, with_torch("one", "2.13.0", "a"))
    (result,) = judge(project, with_torch("two", "2.9.1", "b")).results
    assert words.advice(result) == ["The golden was made with torch 2.13.0; two has 2.9.1."]


def test_a_factor_that_a_run_left_unexamined_is_listed(report):
    item = Unexamined(UnexaminedKind.FACTOR, "simd", "the command", left_out=True)
    target = recording("one", dataclasses.replace(run(TEST), unexamined=(item,)))
    listed = words.unexamined(dataclasses.replace(report, targets=(target,)))
    assert listed == ["factor: simd (the command) on one"]


@pytest.mark.parametrize(
    ("done", "total", "said"), [(0, 1, "running"), (0, 9, "test 1 of 9"), (9, 9, "test 9 of 9")]
)
def test_progress_names_the_test_that_is_running(done, total, said):
    assert Report((recording("one"),), ()).work.progress(done, total)[0] == said
