"""The manual's examples run, and its links lead somewhere."""

import json
import platform
import re

import pytest

from isoarch.project import Project, find_project
from isoarch.report.json_report import report_json
from isoarch.store.goldens import parse_golden
from isoarch.store.kinds import KINDS
from isoarch.targets.profile import load_profile

from .support import REPOSITORY, TEST, judge, recording, run, text

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(name, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (REPOSITORY / name).read_text(), re.M | re.S)
    found = [code for tag, code in fenced if tag == language]
    assert found
    return found


def test_the_example_tests_are_accepted_and_then_pass(workspace):
    examples = blocks("README.md", "python") + blocks("docs/first-steps.md", "python")
    for number, code in enumerate(examples):
        workspace.write(f"test_{number}.py", code)
    workspace.set_targets(platform.machine())
    ran = workspace.matrix("--accept")
    assert (ran.code, list(ran.outcomes.values())) == (0, ["accepted"] * 7), ran.out
    assert workspace.matrix().code == 0


def test_the_settings_shown_are_the_defaults(tmp_path):
    (tmp_path / "pyproject.toml").write_text(blocks("docs/first-steps.md", "toml")[0])
    assert find_project(tmp_path) == Project(tmp_path)


def test_the_example_profiles_load(workspace):
    for code in blocks("docs/targets.md", "toml"):
        path = workspace.write(code.split()[1], code)
        assert load_profile(Project(workspace.root), path.stem).arch == "ppc64le"


def test_the_example_goldens_are_what_would_be_written():
    for code in blocks("docs/stored-formats.md", ""):
        golden = parse_golden(code.encode(), "the manual")
        assert code.encode().endswith(b"".join(KINDS[golden.kind].write(golden.content)))


def test_the_example_json_has_the_real_fields(project):
    shown = json.loads(blocks("docs/ci.md", "json")[0])
    real = report_json(judge(project, [recording("one", run(TEST, text("a")))]))
    assert shown.keys() == real.keys()
    assert all(shown[key][0].keys() == real[key][0].keys() for key in ("targets", "results"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
