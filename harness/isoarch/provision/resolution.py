"""A project's declared dependencies, resolved for one target, as additions to its profile."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from isoarch.project import Project
from isoarch.provision import cache, debian, declared, dependencies, requirements, sources, sysroot
from isoarch.provision.installed import Installed, applying, imported_by, installed_in
from isoarch.provision.sources import Plan, Supply
from isoarch.targets.arches import ARCHES
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable

_FILE = "resolution.json"
_INDEX_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX")


class Prefer(StrEnum):
    """Whose versions of compiled packages."""

    HOST = auto()
    SYSROOT = auto()
    """Those that are there, if none is missing, since goldens hold their bits. Or the host's."""
    DEBIAN = auto()
    """As a reference in a sysroot has."""


@dataclass(frozen=True)
class Resolution:
    packages: Sequence[str] = ()
    pins: Sequence[str] = ()
    unmet: Sequence[str] = ()
    """Each version that is not what the project asks for, and what that is."""
    lacking: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """Each distribution that can't be had, and the declared ones that need it."""


def fit(
    project: Project, profile: Profile, prefer: Prefer, progress: Progress
) -> tuple[Profile, tuple[str, ...]]:
    """The profile, with all that the project needs in a sysroot; and notes for reports."""
    host = dependencies.on_host()
    found = declared.read(project.root, host)
    essential = dependencies.essential(host)
    # What isoarch itself requires is the controller's.
    main = [] if found.name == "isoarch" else found.groups.get(declared.MAIN, [])
    unwanted = {found.name, *essential, *_meant_to_lack(profile, host)}
    wanted = [*main, *declared.optional(project, found, host)]
    wanted = [each for each in wanted if canonicalize_name(each.name) not in unwanted]
    absent = {canonicalize_name(each.name) for each in wanted} - host.keys()
    if absent and prefer is not Prefer.DEBIAN:
        # The reference does without these, so they may be no more than an author's tools.
        imports = imported_by(declared.python_files(project))
        idle = {name for name in absent if not _modules(name, host) & imports}
        wanted = [each for each in wanted if canonicalize_name(each.name) not in idle]
    if not wanted:
        return profile, tuple(found.unread)
    resolver = _Resolver(project, profile, host, wanted, progress)
    try:
        resolved = resolver.cached(prefer)
    except Unavailable as error:
        if not resolver.has_every_compiled_one():
            raise
        return profile, (*found.unread, f"its packages may not fit each other: {error}")
    notes = [*found.unread]
    if resolved.unmet:
        notes.append(f"it can't have the declared versions, and has {'; '.join(resolved.unmet)}")
        notes.append("if the tests need those, give it wheels under `requirements`, or use `hosts`")
    if resolved.lacking:
        notes.append(_lacking(project, profile, resolved.lacking, main, host))
    packages = (*profile.packages, *resolved.packages)
    return dataclasses.replace(profile, packages=packages, pins=tuple(resolved.pins)), tuple(notes)


def _modules(name: str, host: Mapping[str, Installed]) -> set[str]:
    return host[name].modules if name in host else {name.replace("-", "_")}


def _meant_to_lack(profile: Profile, host: Mapping[str, Installed]) -> set[str]:
    having = (name for name in host if profile.without and host[name].modules & {*profile.without})
    return {*having, *map(canonicalize_name, profile.without)}


def _lacking(
    project: Project,
    profile: Profile,
    lacking: Mapping[str, Sequence[str]],
    main: Sequence[Requirement],
    host: Mapping[str, Installed],
) -> str:
    """A note, if the tests may do without them. Otherwise raises Unavailable."""
    told = (
        name if name in users else f"{name} (for {', '.join(users)})"
        for name, users in lacking.items()
    )
    what = f"neither the package index nor Debian has {', '.join(told)} for {profile.arch}"
    users = {user for each in lacking.values() for user in each}
    always = users & {canonicalize_name(each.name) for each in main}
    imports = imported_by(declared.python_files(project))
    if not any(_modules(name, host) & imports for name in always):
        return what
    without = json.dumps(sorted(name.replace("-", "_") for name in users))
    raise Unavailable(
        f"{what}.\n{how_to_edit(project, profile)} a wheel of your own for each, as in "
        f'requirements = ["wheels/NAME.whl"], or without = {without} to run the tests that can do '
        "without them. Or use a real machine, with `hosts`."
    )


def how_to_edit(project: Project, profile: Profile) -> str:
    file = f"{project.profiles}/{profile.name}.toml"
    if (project.root / file).exists():
        return f"In {file}, add"
    return f'Create {file} with extends = "{profile.name}", and add'


class _Resolver:
    def __init__(
        self,
        project: Project,
        profile: Profile,
        host: Mapping[str, Installed],
        wanted: Sequence[Requirement],
        progress: Progress,
    ) -> None:
        self.profile, self.host, self.progress = profile, host, progress
        self.arch = ARCHES[profile.arch]
        self.base = sysroot.provide(self.arch, profile.packages, progress)
        self.platform = requirements.platform_of(self.base)
        self.roots = applying(wanted, self.platform.markers)
        self.named: list[Path] = []
        """The folder of the profile's own `requirements`."""
        if lines := profile.requirements:
            self.named.append(requirements.provide(lines, self.platform, project.root, progress))

    def cached(self, prefer: Prefer) -> Resolution:
        def build(folder: Path) -> None:
            self.progress("resolving the project's dependencies", None, slow=True)
            (folder / _FILE).write_text(json.dumps(dataclasses.asdict(self._resolve(prefer))))

        host = sorted((each.name, each.version) for each in self.host.values())
        index = [os.environ.get(name) for name in _INDEX_VARIABLES]
        key = (sorted(map(str, self.roots)), host, self.base.path, self.named, prefer.value, index)
        folder = cache.provide(cache.entry("resolution", *key), build, self.progress)
        return Resolution(**json.loads((folder / _FILE).read_text()))

    def has_every_compiled_one(self) -> bool:
        nothing = dataclasses.replace(self._supply, wheels=lambda name: (), debian=dict)
        return not sources.plan(self.roots, nothing, self._settled(self.base)).lacking

    @functools.cached_property
    def _supply(self) -> Supply:
        return Supply(
            self.host,
            self.platform.markers,
            functools.cache(lambda name: requirements.wheel_versions(name, self.platform)),
            functools.cache(lambda: debian.python_packages(self.arch.debian, self.progress)),
            _versions([self.base.site]),
        )

    def _settled(self, root: sysroot.Sysroot | None) -> dict[str, str]:
        """In the order in which the target would find them."""
        ours = {name: self.host[name].version for name in dependencies.essential(self.host)}
        return _versions([*self.named, *([root.site] if root else ())]) | ours

    def _resolve(self, prefer: Prefer) -> Resolution:
        named = any(name.startswith("python3-") for name in self.profile.packages)
        chosen = named or prefer is Prefer.DEBIAN
        stays = chosen or (prefer is Prefer.SYSROOT and self.has_every_compiled_one())
        try:
            return self._attempt(stays, debian_first=chosen, as_declared=True)
        except requirements.Conflict:
            return self._attempt(stays, debian_first=True, as_declared=False)

    def _attempt(self, stays: bool, *, debian_first: bool, as_declared: bool) -> Resolution:
        settled = self._settled(self.base if stays else None)
        found = sources.plan(self.roots, self._supply, settled, debian_first=debian_first)
        packages = sorted(set(filter(None, found.debian.values())))
        if packages:
            root = sysroot.provide(self.arch, (*self.profile.packages, *packages), self.progress)
            # Debian's own dependencies have come along, and its exact versions are now known.
            there = self._settled(root)
            # A wheel that none of Debian's needs may still go before the base's.
            free = found.wheels & self._supply.base.keys()
            settled = {name: version for name, version in there.items() if name not in free}
            settled |= {n: found.versions[n] for n in found.debian.keys() - there.keys()}
        else:
            root = self.base
            settled |= {name: found.versions[name] for name in found.debian}
        found = sources.plan(self.roots, self._supply, settled)
        # Debian's copy of a pure package can give way, where another needs this machine's.
        stale = {
            name
            for wanted in (*self.roots, *(r for needs in found.needs.values() for r in needs))
            if not found.meets(wanted) and (name := canonicalize_name(wanted.name)) in self.host
            if name not in self._settled(None) and not self.host[name].compiled
        }
        settled = {name: version for name, version in settled.items() if name not in stale}
        found = sources.plan(self.roots, self._supply, settled)
        versions = self._fitting(found, settled, as_declared)
        shadowed = _versions([root.site])
        pins = [
            f"{name}=={version}"
            for name, version in sorted(versions.items())
            if name not in settled and name not in found.lacking
            if name in shadowed or not self._is_linked(name, version)
        ]
        final = Plan(versions)
        unmet = [
            f"{each.name} {versions[canonicalize_name(each.name)]}, not {each.specifier}"
            for each in self.roots
            if not final.meets(each)
        ]
        tops = sorted({canonicalize_name(each.name) for each in self.roots})
        lacking = {n: [top for top in tops if n in found.below(top)] for n in sorted(found.lacking)}
        return Resolution(packages, pins, list(dict.fromkeys(unmet)), lacking)

    def _is_linked(self, name: str, version: str) -> bool:
        own = self.host.get(name)
        if own is None or own.version != version:
            return False
        # No index has a private one.
        return bool(own.origin) or dependencies.can_link(name, self.host)

    def _fitting(
        self, found: Plan, settled: Mapping[str, str], as_declared: bool
    ) -> dict[str, str]:
        """The plan's versions, or where they don't fit each other, the nearest that pip finds."""
        misfits = found.misfits(self.platform.python, self.host)
        misfits = {name for name in misfits if not self.host[name].origin}
        if not misfits and all(found.versions[name] for name in found.wheels):
            return found.versions
        fixed = {**settled, **dict.fromkeys(found.lacking, "")}
        fixed |= {n: self.host[n].version for n in found.needs if self.host[n].origin}
        roots = [
            f"{name}[{','.join(sorted(each.extras))}]{each.specifier if strict else ''}"
            for each in self.roots
            if (name := canonicalize_name(each.name)) not in fixed
            for strict in [as_declared and found.meets(each)]
        ]
        # What this machine's private packages need is needed all the same.
        roots += [r.name for n in fixed for r in found.needs.get(n, ()) if not r.url]
        known: dict[str, tuple[str, Sequence[Requirement]]]
        known = {name: (version, []) for name, version in fixed.items() if version}
        known |= {
            name: (found.versions[name], [r for r in needs if not _among(r, found.lacking)])
            for name, needs in found.needs.items()
            if name not in misfits and name not in fixed
        }
        # pip takes the highest version that it may, which is then this machine's if that fits.
        limits = [f"{name}=={version}" for name, version in fixed.items() if version]
        limits += [f"{n}<={found.versions[n]}" for n in found.needs if n not in fixed]
        return found.versions | requirements.resolve(roots, limits, known, self.platform)


def _among(wanted: Requirement, names: set[str]) -> bool:
    return canonicalize_name(wanted.name) in names


def _versions(sites: Sequence[Path]) -> dict[str, str]:
    return {name: each.version for name, each in installed_in(sites).items()}
