"""Reading what a project declares."""

import pytest

from isoarch.project import Project
from isoarch.provision import declared
from tests.harness.provision.sites import site


def main_of(root, host=None):
    return [str(each) for each in declared.read(root, host or {}).groups[declared.MAIN]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\nname = "p"\ndependencies = ["a>=1", "b"]'),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>=1  # why\n  b\n"),
        ("requirements.txt", "\ufeff# pinned\r\n-e .\r\na>=1 \\\r\n  --hash=sha256:0\r\nb\r\n"),
    ],
)
def test_each_kind_of_file_gives_the_same_list(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert main_of(tmp_path) == ["a>=1", "b"]


def test_dynamic_dependencies_are_those_of_the_installed_distribution(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "p"\ndynamic = ["dependencies"]')
    assert main_of(tmp_path, site(tmp_path / "site", "p 1 a>=1")) == ["a>=1"]


def test_includes_are_followed_once_and_a_bad_line_is_named(tmp_path):
    (tmp_path / "requirements.txt").write_text("-r more.txt\na\n")
    (tmp_path / "more.txt").write_text("-r requirements.txt\nb\nc=1\n")
    assert main_of(tmp_path) == ["b", "a"]
    (unread,) = declared.read(tmp_path, {}).unread
    assert unread.endswith('more.txt:3: "c=1" is not a valid requirement')


def test_of_the_other_groups_only_what_is_installed_and_imported_is_needed(tmp_path):
    (root := tmp_path / "p").mkdir()
    (root / "pyproject.toml").write_text(
        '[project]\nname = "p"\n'
        'optional-dependencies = {test = ["lazy", "absent", "linter"], gpu = ["big", "used"]}'
    )
    (root / "p.py").write_text("def f():\n    import lazy, big")
    (root / "test_p.py").write_text("import absent\nimport used")
    host = site(tmp_path / "site", "lazy* 1", "linter* 1", "big* 1", "used* 1")
    needed = declared.optional(Project(root), declared.read(root, host), host)
    assert [each.name for each in needed] == ["lazy", "used"]
