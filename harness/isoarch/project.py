"""The user's project: its root, and the settings under `[tool.isoarch]` or in isoarch.toml."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isoarch.tomlfile import TomlTable

OWN_FILE = "isoarch.toml"
if TYPE_CHECKING:
    from isoarch.targets.side import Side

_ROOT_MARKERS = (
    "pyproject.toml",
    "pytest.ini",
    "pytest.toml",
    "tox.ini",
    "setup.cfg",
    "setup.py",
    "golden/shared",
    ".git",
)


@dataclass(frozen=True)
class CommandSettings:
    """One of `[[tool.isoarch.commands]]`. Each key is the option of that name."""

    run: str
    name: str = ""
    build: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    scrub: tuple[str, ...] | None = None
    """With None, the scrubs stored with its goldens apply."""
    ignore_hidden: bool = False
    rtol: float | None = None
    atol: float | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class Project:
    root: Path
    targets: tuple[str, ...] = ("x86_64", "ppc64le", "cuda")
    golden: str = "golden"
    profiles: str = "arch_profiles"
    tests: tuple[str, ...] = ()
    """What `run-matrix` runs when it is given no tests. Empty leaves that to pytest."""
    include: tuple[str, ...] = ()
    """Patterns of files to send to containers and hosts, that would otherwise stay behind."""
    host_programs: tuple[str, ...] = ()
    """Those of this machine's programs that may run for an emulated target, beyond the usual."""
    asserts: bool = False
    margin: float | None = None
    ignore: tuple[str, ...] = ()
    """For the assertions. Each command has its own."""
    commands: tuple[CommandSettings, ...] = ()
    rtol: float | None = None
    atol: float | None = None
    timeout: float | None = None
    shelf: str = ""
    """The folder, among each owner's goldens, of this run's command or assertions."""
    machines: tuple[str, ...] = ()
    """Those that this run builds for here, which must all get one version of a compiler."""
    runs_python: bool = True
    """False for a command that has no use for the project's Python extensions."""
    side: Side | None = None
    """Under `--against`, which of the two trees this is."""

    @property
    def reference(self) -> str:
        """The target that writes the shared goldens."""
        return self.targets[0]

    def from_here(self) -> str:
        """What to put before a path in the project, to reach it from the working folder."""
        return f"{os.path.relpath(self.root)}/".removeprefix("./")


def find_project(start: Path, fallback: Path | None = None) -> Project:
    """The nearest project at or above `start`. Without one, `fallback` or `start` is the root."""
    package = nearest = None
    for folder in (start, *start.parents):
        own = _own_file(folder)
        if (folder / "pyproject.toml").is_file():
            settings = TomlTable.read(folder / "pyproject.toml")
            _refuse_misspelt(settings)
            if "isoarch" in settings.table("tool").entries:
                if own:
                    cause = f"the settings are both here and in {OWN_FILE}. Keep them in one."
                    raise settings.table("tool").error("isoarch", cause)
                return _with_settings(folder, settings.table("tool").table("isoarch"))
            package = package or (folder if "project" in settings.entries else None)
        if own:
            return _with_settings(folder, own)
        if nearest is None and any((folder / name).exists() for name in _ROOT_MARKERS):
            nearest = folder
        if (folder / ".git").exists():
            break
    root = package or nearest or fallback or start
    return Project(root, **_default_folders(root))


def _own_file(folder: Path) -> TomlTable | None:
    """Its keys stand at the top, or under the same heading as in pyproject.toml."""
    if not (folder / OWN_FILE).is_file():
        return None
    settings = TomlTable.read(folder / OWN_FILE)
    _refuse_misspelt(settings)
    if "tool" not in settings.entries:
        return settings
    if stray := next((key for key in settings.entries if key != "tool"), None):
        raise settings.error(stray, f'"{stray}" stands outside [tool.isoarch]. Move it there.')
    settings.table("tool").allow(["isoarch"])
    return settings.table("tool").table("isoarch")


def _refuse_misspelt(settings: TomlTable) -> None:
    """Ignoring it would run other targets than were asked for, and pass."""
    parents = [key for key, entry in settings.entries.items() if isinstance(entry, dict)]
    tools = [(f"{p}.", settings.table(p)) for p in parents if p.lower() in ("tool", "tools")]
    for prefix, table in [("", settings), *tools]:
        for key in table.entries:
            if re.sub(r"[-_ ]", "", key.lower()) == "isoarch" and prefix + key != "tool.isoarch":
                raise table.error(key, f"[{prefix}{key}] would be ignored. Write [tool.isoarch].")


def _default_folders(root: Path) -> dict[str, Any]:
    """Our folders go under `tests` where setuptools would take them for packages, and fail."""
    flat = _has_flat_layout(root)
    return {
        key: f"tests/{name}"
        for key, name, sign in (("golden", "golden", "shared"), ("profiles", "arch_profiles", ""))
        if not (root / name).exists() and (flat or (root / "tests" / name / sign).is_dir())
    }


def _has_flat_layout(root: Path) -> bool:
    """Whether setuptools finds the project's code by looking at what lies in its root."""
    names = ("pyproject.toml", "setup.py", "setup.cfg")
    text = "".join((root / n).read_text(errors="replace") for n in names if (root / n).is_file())
    told = r"packages\b|py[-_]modules|package[-_]dir|build-backend *= *[\"'](?!setuptools)"
    name = re.search(r"\bname *= *[\"']?([\w.-]+)", text)
    if not name or re.search(told, text) or (root / "src").is_dir():
        return False
    own = re.sub(r"[-.]", "_", name[1])
    packages = {path.parent.name for path in root.glob("*/__init__.py")} - {"test", "tests"}
    return bool(packages) or (root / own).is_dir() or (root / f"{own}.py").is_file()


def _with_settings(root: Path, table: TomlTable) -> Project:
    readers: dict[str, Callable[[str], Any]] = {
        "targets": table.strings,
        "golden": table.string,
        "profiles": table.string,
        "tests": table.strings,
        "include": table.strings,
        "host_programs": table.strings,
        "asserts": table.flag,
        "margin": table.number,
        "ignore": partial(_ignored_assertions, table),
        "commands": partial(_commands, table),
    }
    for key in ("run", "build", "output", "scrub"):
        if key in table.entries:
            raise table.error(key, f'"{key}" belongs to a command, in [[tool.isoarch.commands]]')
    settings = _read(table, readers)
    if "targets" in settings:
        settings["targets"] = tuple(dict.fromkeys(name.lower() for name in settings["targets"]))
        if not settings["targets"]:
            raise table.error("targets", '"targets" must name at least one target')
    if not 0 <= settings.get("margin", 0) <= 1:
        raise table.error("margin", '"margin" is a share of the tolerance, from 0 to 1')
    return Project(root, **_default_folders(root) | settings)


def _read(table: TomlTable, own: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    """With the keys that both the project and a command may have."""
    readers = {**own, **dict.fromkeys(("rtol", "atol", "timeout"), table.number)}
    table.allow(readers)
    settings = {key: readers[key](key) for key in table.entries}
    if not 0.01 <= settings.get("timeout", 1) <= 1e6:
        raise table.error("timeout", '"timeout" is in seconds, from 0.01 to 1000000')
    return settings


def _several(table: TomlTable, key: str) -> tuple[str, ...]:
    """A list, or the only one."""
    one = table.entries[key] and isinstance(table.entries[key], str)
    return (table.string(key),) if one else table.strings(key)


def _ignored_assertions(table: TomlTable, key: str) -> tuple[str, ...]:
    found = _several(table, key)
    for stream in sorted({"stdout", "stderr"} & {*found}):
        cause = f'this "ignore" is for assertions. Put "{stream}" in the "ignore" of its command.'
        raise table.error(key, cause)
    return found


def _commands(table: TomlTable, key: str) -> tuple[CommandSettings, ...]:
    found: dict[str, CommandSettings] = {}
    for each in table.tables(key):
        command = _command(each)
        known = command.name.lower() or shlex.join(shlex.split(command.run))
        if found.setdefault(known, command) is not command:
            cause = f'a second command goes by "{known}". Give each a "name" of its own.'
            raise each.error("name" if command.name else "run", cause)
    return tuple(found.values())


def _command(table: TomlTable) -> CommandSettings:
    readers: dict[str, Callable[[str], Any]] = {"ignore_hidden": table.flag}
    readers |= dict.fromkeys(("name", "run"), table.string)
    readers |= dict.fromkeys(("build", "output", "ignore", "scrub"), partial(_several, table))
    settings = _read(table, readers)
    if "run" not in settings:
        raise table.error(None, 'this command has no "run"')
    command = CommandSettings(**settings)
    if "name" in settings and not (command.name.strip() and command.name.isprintable()):
        raise table.error("name", 'a "name" must be one line of text, and not empty')
    checks: list[tuple[str, Callable[[str], object], tuple[str, ...]]] = [
        ("run", words_of, (command.run,)),
        ("build", words_of, command.build),
        ("scrub", re.compile, command.scrub or ()),
        ("output", _check_inside, command.output),
    ]
    for key, check, texts in checks:
        for text in texts:
            try:
                check(text)
            except (ValueError, re.error, OverflowError, RecursionError) as error:
                raise table.error(key, f"{key} = '{text}': {str(error).lower()}") from None
    return command


def words_of(command: str) -> tuple[str, ...]:
    """As a shell splits them. Raises ValueError."""
    words = tuple(shlex.split(command))
    if not words or not words[0]:
        raise ValueError("it needs a command")
    return words


def _check_inside(output: str) -> None:
    if os.path.isabs(output) or os.path.normpath(output).split("/")[0] == os.pardir:
        raise ValueError("it must be a path from the project's root, and stay inside that")
