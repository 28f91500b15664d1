"""Where each of a project's dependencies comes from on one target. It only decides."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from isoarch.provision.installed import Installed, allows


@dataclass(frozen=True)
class Supply:
    """What there is to choose from. Asking the functions may be slow."""

    host: Mapping[str, Installed]
    markers: Mapping[str, str]
    wheels: Callable[[str], Sequence[str]]
    """The versions of a distribution that have a wheel for the target."""
    debian: Callable[[], Mapping[str, str]]
    """The version of each of Debian's packages for it."""
    base: Mapping[str, str]
    """The versions in its sysroot as it is."""


@dataclass
class Plan:
    versions: dict[str, str] = field(default_factory=dict)
    """Of all that is needed. Empty where only a resolver can tell."""
    wheels: set[str] = field(default_factory=set)
    debian: dict[str, str] = field(default_factory=dict)
    """Each one's package. Empty if the sysroot has it already."""
    lacking: set[str] = field(default_factory=set)
    """What can't be had at all."""
    needs: dict[str, list[Requirement]] = field(default_factory=dict)
    """What each that is taken at this machine's version requires."""

    def misfits(self, python: str, host: Mapping[str, Installed]) -> set[str]:
        """Those that can't have this machine's version beside the others."""
        return {
            name
            for name, needs in self.needs.items()
            if not allows(host[name].python, python) or not all(map(self.meets, needs))
        }

    def meets(self, wanted: Requirement) -> bool:
        version = self.versions.get(canonicalize_name(wanted.name))
        return not version or allows(str(wanted.specifier), version)

    def below(self, name: str) -> set[str]:
        """It, and all that it requires."""
        found = [name]
        for each in found:
            found += {canonicalize_name(r.name) for r in self.needs.get(each, ())} - {*found}
        return set(found)


def plan(
    roots: Sequence[Requirement],
    supply: Supply,
    settled: Mapping[str, str],
    *,
    debian_first: bool = False,
) -> Plan:
    """`settled` has the versions that are not to change.

    A compiled package is a wheel at this machine's version, or else Debian's, or else another
    wheel. Debian's are built against each other, so one of them brings those around it.
    """
    forced: set[str] = set()
    while True:
        found = _walk(roots, supply, settled, forced, debian_first)
        around = {
            name for name in found.wheels if not all(map(found.meets, found.needs.get(name, ())))
        }
        for name in found.debian.keys() & supply.host.keys():
            around |= {
                canonicalize_name(r.name) for r in supply.host[name].requires(supply.markers)
            }
        unmet = (
            r for r in roots if canonicalize_name(r.name) in found.debian and not found.meets(r)
        )
        if any(unmet):
            # Wheels that are as new as the project asks would not work with this one.
            around |= found.wheels
        if not (more := (around & found.wheels) - forced):
            return found
        forced |= more


def _walk(
    roots: Sequence[Requirement],
    supply: Supply,
    settled: Mapping[str, str],
    forced: Collection[str],
    debian_first: bool,
) -> Plan:
    found, pending, seen = Plan(), list(roots), set()
    for wanted in pending:
        name = canonicalize_name(wanted.name)
        own = supply.host.get(name)
        if name not in found.versions:
            if name in settled:
                found.versions[name] = settled[name]
            elif own and not own.compiled:
                found.versions[name], found.needs[name] = own.version, []
            else:
                asked = [each for each in roots if canonicalize_name(each.name) == name]
                _choose(found, name, asked, supply, debian_first or name in forced)
        if own and name in found.needs and (key := (name, frozenset(wanted.extras))) not in seen:
            seen.add(key)
            needs = own.requires(supply.markers, wanted.extras)
            found.needs[name] += needs
            pending += needs
    return found


def _choose(
    found: Plan, name: str, asked: Sequence[Requirement], supply: Supply, debian_first: bool
) -> None:
    def allowed(version: str) -> bool:
        return all(allows(str(each.specifier), version) for each in asked)

    own = supply.host.get(name)
    # An index's package of that name may be a stranger's.
    private = any(each.url for each in asked) or bool(own and own.origin)

    def wheels() -> Sequence[str]:
        return () if private else supply.wheels(name)

    def take_wheel(version: str) -> None:
        found.wheels.add(name)
        found.versions[name] = version
        if version:
            found.needs[name] = []

    has_own = own is not None and not debian_first and own.version in wheels()
    if own and has_own:
        return take_wheel(own.version)
    package, version = _in_debian(name, own, supply)
    as_asked = version and allowed(version) and own
    if version and (debian_first or as_asked or not any(map(allowed, wheels()))):
        found.debian[name], found.versions[name] = package, version
    elif wheels():
        take_wheel(own.version if own and own.version in wheels() else "")
    else:
        found.lacking.add(name)
        found.versions[name] = ""
    return None


def _in_debian(name: str, own: Installed | None, supply: Supply) -> tuple[str, str]:
    """Its package and its version there. Debian names most after their modules."""
    if name in supply.base:
        return "", supply.base[name]
    modules = sorted(m for m in (own.modules if own else ()) if not m.startswith("_"))
    sole = [m for m in modules if m != name.replace("-", "_")]
    stems = [name, name.removeprefix("python-"), *(sole if len(sole) == 1 else ())]
    for package in (f"python3-{stem.lower().replace('_', '-')}" for stem in stems):
        if version := re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", supply.debian().get(package, "")):
            return package, version[1]
    return "", ""
