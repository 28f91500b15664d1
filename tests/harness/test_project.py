"""A project's settings, and where its goldens go."""

import codecs
import shutil

import pytest

from isoarch.errors import InputError, IsoarchError
from isoarch.project import CommandSettings, Project, find_project
from tests.harness.support import TEST, accept, recording, run, text


def test_settings_are_found_from_a_folder_below_and_checked(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/pyproject.toml").write_text('[project]\nname = "inner"')
    settings = tmp_path / "pyproject.toml"
    settings.write_bytes(codecs.BOM_UTF8 + b'[tool.isoarch]\r\ngolden = "g"\r\n')
    assert find_project(tmp_path / "tests") == Project(tmp_path, golden="g")
    settings.write_text("[tool.other]\ntarget = 1\n[tool.isoarch]\ntarget = []\n")
    with pytest.raises(
        IsoarchError, match=r'toml:4: unknown key "target"\. Did you mean "targets"'
    ):
        find_project(tmp_path)


def test_a_flat_setuptools_project_still_builds_once_it_has_goldens(workspace):
    finder = pytest.importorskip("setuptools.discovery").FlatLayoutPackageFinder
    shutil.rmtree(workspace.root / "arch_profiles")
    workspace.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    workspace.write("mine/__init__.py", "")
    assert find_project(workspace.root).golden == "tests/golden"
    assert workspace.isoarch("init").code == 0
    accept(find_project(workspace.root), [recording("x86_64", run(TEST, text("a")))])
    assert len(list(workspace.root.rglob("*.golden"))) == 1
    assert finder.find(workspace.root) == ["mine"]


@pytest.mark.parametrize("table", ["tool.IsoArch", "tool.iso-arch", "isoarch", "Tool.isoarch"])
def test_settings_under_a_misspelt_name_are_refused(workspace, table):
    workspace.write("pyproject.toml", f"# mine\n[{table}]\ntargets = ['s390x']")
    with pytest.raises(InputError, match=r"pyproject.toml:2: .* Write \[tool.isoarch\]"):
        find_project(workspace.root)


COMMANDS = "[[tool.isoarch.commands]]\nname = 'a'\nrun = 'a'\n[[tool.isoarch.commands]]\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("run = 'b'\nscrubs = []", '6: unknown key "scrubs". Did you mean "scrub"'),
        ("run = 'b'\nscrub = ['(']", r"6: scrub = '\(': missing \)"),
        ("run = 'b \"'", "5: run = .*no closing quotation"),
        ("name = 'b'", '4: this command has no "run"'),
        ("run = 'b'\nname = 'A'", '6: a second command goes by "a"'),
        ("run = 'b'\noutput = '../x'", "6: output = .*stay inside"),
        ("run = 'b'\nrtol = nan", '6: "rtol" must be a finite number'),
        ("run = 'b'\n[tool.isoarch]\nmargin = 50", '7: "margin" is a share'),
        ("run = 'b'\n[tool.isoarch]\nasserts = 'yes'", '7: "asserts" must be true or false'),
    ],
)
@pytest.mark.parametrize("file", ["pyproject.toml", "isoarch.toml"])
def test_a_bad_setting_names_its_file_line_and_cause(tmp_path, file, text, error):
    (tmp_path / file).write_text(COMMANDS + text)
    with pytest.raises(InputError, match=f"{file}:{error}"):
        find_project(tmp_path)


def test_a_file_of_our_own_holds_the_same_keys_but_not_beside_the_table(tmp_path):
    (tmp_path / "isoarch.toml").write_text("rtol = 1\n[[commands]]\nrun = 'a'\nbuild = 'make'")
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    commands = (CommandSettings("a", build=("make",)),)
    assert find_project(tmp_path) == Project(tmp_path, rtol=1.0, commands=commands)
    (tmp_path / "pyproject.toml").write_text("[tool.isoarch]\n")
    with pytest.raises(InputError, match="both here and in isoarch"):
        find_project(tmp_path)
