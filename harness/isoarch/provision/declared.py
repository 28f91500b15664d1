"""The dependencies that a project declares, and those of them that its tests need."""

from __future__ import annotations

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from isoarch.project import Project
from isoarch.provision.installed import Installed, imported_by
from isoarch.targets.files import sources_of
from isoarch.tomlfile import TomlTable
from isoarch.wording import shown

MAIN = ""
"""The group of what is always needed."""
_FOR_TESTS = re.compile(r"test|\bdev\b|\bci\b")
_TEST_FILE = re.compile(r"(^|/)(tests?/|testing/|test_[^/]*$|conftest\.py$)|_test\.py$")
_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_MAIN_FILES = ("requirements.txt", "requirements/base.txt", "requirements/default.txt")


@dataclass
class Declared:
    name: str = ""
    groups: dict[str, list[Requirement]] = field(default_factory=dict)
    """MAIN, and each extra, dependency group and requirements file."""
    unread: list[str] = field(default_factory=list)
    """Where each line is that is no requirement, and what it says."""

    def add(self, group: str, lines: Iterable[str], path: Path) -> None:
        for line in filter(None, (re.sub(r"(^|\s)#.*", "", each).strip() for each in lines)):
            try:
                self.groups.setdefault(group, []).append(Requirement(line))
            except InvalidRequirement:
                before, found, _ = _text(path).partition(line)
                number = before.count("\n") + 1
                place = f"{shown(path)}:{number}" if found else shown(path)
                self.unread.append(f'{place}: "{line}" is not a valid requirement')


def read(root: Path, host: Mapping[str, Installed]) -> Declared:
    found = Declared()
    if (root / "setup.cfg").is_file():
        _read_setup_cfg(found, root / "setup.cfg")
    if (root / "pyproject.toml").is_file():
        _read_pyproject(found, TomlTable.read(root / "pyproject.toml"))
    if MAIN not in found.groups:
        # setup.py, Poetry and `dynamic` have no list that can be read without running them.
        made_here = (each for each in host.values() if each.origin == root.as_uri())
        if own := host.get(found.name) or next(made_here, None):
            found.name = own.name
            found.groups[MAIN] = own.requires({})
            for extra in own.extras:
                found.groups.setdefault(extra, []).extend(own.requires({}, {extra}))
    for path in sorted({path for pattern in _FILES for path in root.glob(pattern)}):
        name = path.relative_to(root).as_posix()
        # Beside a package's own list, such a file is often a whole workbench.
        is_main = name in _MAIN_FILES and not found.groups.get(MAIN)
        for source, lines in _requirement_lines(path, set()):
            found.add(MAIN if is_main else name, lines, source)
    return found


def optional(project: Project, found: Declared, host: Mapping[str, Installed]) -> list[Requirement]:
    """From the other groups: what this machine has, and the tests import or load as a plugin."""
    had = [
        (bool(_FOR_TESTS.search(group)), wanted, host[name])
        for group, members in found.groups.items()
        for wanted in members
        if group != MAIN and (name := canonicalize_name(wanted.name)) in host
        if name != found.name and host[name].satisfies(wanted)
    ]
    files = python_files(project) if had else []
    is_test = {p: _TEST_FILE.search(p.relative_to(project.root).as_posix()) for p in files}
    by_tests = imported_by(path for path in files if is_test[path])
    by_any = by_tests | imported_by(path for path in files if not is_test[path])
    return [
        wanted
        for for_tests, wanted, installed in had
        if installed.modules & (by_any if for_tests else by_tests)
        or (for_tests and installed.is_plugin and not installed.compiled)
    ]


def python_files(project: Project) -> list[Path]:
    """Those under the settings' `tests`, if it names any."""
    folders = [project.root / test.partition("::")[0] for test in project.tests] or [project.root]
    files = (path for path in sources_of(project) if path.suffix == ".py")
    return [path for path in files if any(map(path.is_relative_to, folders))]


def _read_pyproject(found: Declared, settings: TomlTable) -> None:
    project = settings.table("project")
    if "name" in project.entries:
        found.name = canonicalize_name(project.string("name"))
    if "dependencies" in project.entries:
        found.groups.setdefault(MAIN, [])
        found.add(MAIN, project.strings("dependencies"), settings.path)
    # Every group is read, so one that includes another needs no following.
    for table in (project.table("optional-dependencies"), settings.table("dependency-groups")):
        for group, members in table.entries.items():
            if not isinstance(members, list):
                raise table.error(group, f'"{group}" must be a list')
            found.add(group, (each for each in members if isinstance(each, str)), settings.path)


def _read_setup_cfg(found: Declared, path: Path) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(_text(path), shown(path))
    except configparser.Error as error:
        found.unread.append(" ".join(str(error).split()))
        return
    found.name = canonicalize_name(parser.get("metadata", "name", fallback=""))
    extras = "options.extras_require"
    lists = dict(parser[extras]) if parser.has_section(extras) else {}
    for group, key in ((MAIN, "install_requires"), ("tests_require", "tests_require")):
        lists[group] = parser.get("options", key, fallback="")
    for group, text in lists.items():
        if not text.strip().startswith("file:"):
            found.add(group, text.splitlines() if "\n" in text else text.split(";"), path)


def _requirement_lines(path: Path, seen: set[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Those that name a package: not pip's options, paths or bare URLs."""
    if path.resolve() in seen or not path.is_file():
        return
    seen.add(path.resolve())
    named = []
    for line in map(str.strip, _text(path).replace("\\\n", " ").splitlines()):
        if included := re.match(r"(?:-r|--requirement)[ =]*(\S+)", line):
            yield from _requirement_lines(path.parent / included[1], seen)
        elif not re.match(r"[-./]|[\w+]+:|[\w.-]+/", line):
            named.append(re.sub(r"\s--\w.*", "", line))
    yield path, named


def _text(path: Path) -> str:
    data = path.read_bytes()
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n")
