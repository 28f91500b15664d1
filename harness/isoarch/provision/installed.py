"""The Python distributions in a site folder, and what each is and needs."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

_COMPILED = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib)$")
_IMPORTS = re.compile(
    rb"^[ \t]*from[ \t]+(\w+)|(?:^|[:;])[ \t]*import[ \t]+([\w., \t]+)"
    rb"|(?:importorskip|import_module|__import__|find_spec)\(\s*['\"](\w+)"
    rb"|^pytest_plugins\b([^\])]*)|[ '\"]-[pm][ '\",]+(\w+)",
    re.MULTILINE,
)


class Installed:
    def __init__(self, distribution: importlib.metadata.Distribution) -> None:
        self._distribution, self._metadata = distribution, distribution.metadata
        self.name: str = canonicalize_name(self._field("Name"))
        self.site = Path(str(distribution.locate_file("")))
        self.version = public(self._field("Version"))
        self.python = self._field("Requires-Python")
        self.extras: list[str] = self._metadata.get_all("Provides-Extra") or []

    def _field(self, name: str) -> str:
        return str((self._metadata.get_all(name) or [""])[0])

    @functools.cached_property
    def files(self) -> list[str]:
        """Relative to its site folder."""
        if record := self._distribution.read_text("RECORD"):
            names = (line.rsplit(",", 2)[0].strip('"') for line in record.splitlines())
            return [name for name in names if name and ".." not in name.split("/")]
        # Debian's own packages keep no list of their files.
        name = self.name.replace("-", "_")
        modules = (self._distribution.read_text("top_level.txt") or name).split()
        patterns = [p for m in modules for p in (f"{m}/**/*", f"{m}.*")] + [f"{name}-*-info/*"]
        found = (path for pattern in patterns for path in self.site.glob(pattern))
        return [str(path.relative_to(self.site)) for path in found if path.is_file()]

    @functools.cached_property
    def compiled(self) -> bool:
        return any(map(_COMPILED.search, self.files))

    @functools.cached_property
    def modules(self) -> set[str]:
        tops = {file.partition("/")[0].partition(".")[0] for file in self.files}
        return {*filter(str.isidentifier, tops), self.name.replace("-", "_")} - {"__pycache__"}

    @property
    def is_plugin(self) -> bool:
        return bool(self._distribution.entry_points.select(group="pytest11"))

    @property
    def origin(self) -> str:
        """The URL that it was installed from. Empty if it came from an index."""
        return str(
            json.loads(self._distribution.read_text("direct_url.json") or "{}").get("url", "")
        )

    def requires(
        self, markers: Mapping[str, str], extras: Collection[str] = ()
    ) -> list[Requirement]:
        """What applies where `markers` replace this machine's."""
        found = []
        for line in self._distribution.requires or ():
            with contextlib.suppress(InvalidRequirement):
                found.append(Requirement(line))
        return applying(found, markers, extras)

    def satisfies(self, wanted: Requirement) -> bool:
        return allows(str(wanted.specifier), self.version)


def installed_in(sites: Iterable[Path]) -> dict[str, Installed]:
    """By name. The first site to have one wins."""
    found: dict[str, Installed] = {}
    for each in map(Installed, importlib.metadata.distributions(path=list(map(str, sites)))):
        found.setdefault(each.name, each)
    return found


def applying(
    wanted: Iterable[Requirement], markers: Mapping[str, str], extras: Collection[str] = ()
) -> list[Requirement]:
    """Those whose markers hold, without the markers."""
    found = [Requirement(str(each)) for each in wanted]
    places = [{**markers, "extra": extra} for extra in ("", *extras)]
    found = [each for each in found if not each.marker or any(map(each.marker.evaluate, places))]
    for each in found:
        each.marker = None
    return found


def closure(names: Iterable[str], found: Mapping[str, Installed]) -> set[str]:
    seen, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) in found and name not in seen:
            seen.add(name)
            pending += (canonicalize_name(each.name) for each in found[name].requires({}))
    return seen


def public(version: str) -> str:
    """Without a local part, as in 2.13.0+cpu, which names a build that no index has."""
    try:
        return Version(version).public
    except InvalidVersion:
        return "0"


def allows(specifier: str, version: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(version, prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return True


def imported_by(files: Iterable[Path]) -> set[str]:
    """The top-level modules that the files name."""
    names = set()
    for path in files:
        if path.suffix in (".py", ".pyx", ".toml", ".ini", ".cfg") and path.is_file():
            for groups in _IMPORTS.findall(path.read_bytes()):
                for clause in b"".join(groups).split(b","):
                    names |= set(re.findall(r"\w+", clause.decode(errors="replace"))[:1])
    return names
