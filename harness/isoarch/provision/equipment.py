"""Which languages some work needs, and their toolchains for a target on this machine."""

from __future__ import annotations

import dataclasses
import functools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch.copying import reached
from isoarch.project import Project
from isoarch.provision import cache, debian, toolchain
from isoarch.provision.languages import LANGUAGES
from isoarch.provision.languages.base import Language, Site
from isoarch.provision.languages.c import C
from isoarch.record.elf import head_of
from isoarch.record.wire import TargetFacts, Toolchain
from isoarch.targets.arches import arch_of, host_machine
from isoarch.targets.files import walked
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable

_BUILD_SCRIPT = re.compile(
    r"(gnu)?makefile.*|[^.]+|cmakelists\.txt|meson\.build|pyproject\.toml|configure\.ac|lit\..*"
    r"|.*\.(mk|make|inc|cmake|sh|bash|bats|py|ninja|ya?ml|test)",
    re.IGNORECASE,
)
_PROSE = re.compile(r"README|CHANGE|NEWS|LICEN[CS]E|COPY|INSTALL|AUTHORS|TODO", re.IGNORECASE)
_SCRIPT_BYTES = 1 << 18


@dataclass(frozen=True)
class Sources:
    languages: tuple[Language, ...]
    python: bool

    def remedy(self, factor: str, usual: str) -> str:
        """Each language's own, and the usual one where C or Python may be at fault."""
        own = [each.advice[factor] for each in self.languages if factor in each.advice]
        general = self.python or C in self.languages or not own
        return " ".join([*([usual] if general else []), *own])


@functools.cache
def of_command(folder: Path, steps: tuple[tuple[str, ...], ...]) -> Sources:
    words = [word for step in steps for word in step]
    tops = reached(folder, words)
    files = [path for top in tops for path in (walked(top) if top.is_dir() else [top])]
    return of_files(files, " ".join(words))


def of_files(files: Iterable[Path], command: str) -> Sources:
    """A language is needed if the command names its tools, or a build script names its sources."""
    files = list(files)

    def is_needed(language: Language) -> bool:
        present = any(language.sources.search(path.name) for path in files)
        if not (mention := language.mention):
            return present
        scripts = (path for path in files if present and _is_a_build_script(path))
        texts = (head_of(path, _SCRIPT_BYTES).decode(errors="replace") for path in scripts)
        return bool(mention.search(command)) or any(map(mention.search, texts))

    python = "python" in command or any(path.suffix == ".py" for path in files)
    return Sources(tuple(filter(is_needed, LANGUAGES)) or (C,), python)


def _is_a_build_script(path: Path) -> bool:
    in_ci = ".github" in path.parts or path.name.startswith(".")
    named = _BUILD_SCRIPT.fullmatch(path.name) and not _PROSE.match(path.name)
    return bool(named) and not in_ci and path.is_file() and b"\0" not in head_of(path)


class _Local(Site):
    def unpacked(self, name: str, packages: tuple[str, ...], programs: Sequence[str] = ()) -> Path:
        def build(root: Path) -> None:
            debian.unpack(toolchain.host_arch().debian, packages, root, name, self.progress)
            for program in programs:
                (root / "usr/bin" / program).rename(root / "usr/bin" / f".{program}")
                start = f'exec {toolchain.starting(entry)} --argv0 "$0" {entry}/usr/bin/.{program}'
                toolchain.write_script(root / "usr/bin" / program, start)

        entry = cache.entry(f"{name}-{self.host.machine}", debian.suite(), packages, programs)
        return cache.provide(entry, build, self.progress)

    def gcc(self, driver: str) -> tuple[Path, list[str]]:
        root = toolchain.with_driver(self.arch, driver, self.progress)
        sysroot = Path(self.sysroot) if self.sysroot else None
        folder, flags = toolchain.drivers_in(self.arch, root, sysroot)
        # Natively it links the libraries of this machine, as the user's own compiler would.
        return root, [str(folder / driver), *(flags if sysroot else flags[1:])]

    def host_compiler(self) -> list[str]:
        return toolchain.host_compiler(self.progress)


def site_of(
    project: Project,
    profile: Profile,
    facts: TargetFacts,
    variables: Mapping[str, str],
    progress: Progress,
) -> Site:
    arch, host = arch_of(profile.arch), arch_of(host_machine())
    compared = tuple({arch, *map(arch_of, project.machines)})
    emulated, variables = bool(facts.guest_follower), {**variables, **profile.env}
    place = (facts.sysroot, variables, project.root, progress)
    return _Local(profile, arch, host, compared, emulated, *place, bool(project.side))


def equipped(facts: TargetFacts, site: Site, languages: Iterable[Language]) -> TargetFacts:
    """A language that can't be had stops only the work that does call it."""
    found = []
    for language in languages:
        try:
            found += [language.toolchain(site)] if language.toolchain else []
        except Unavailable as error:
            refusal = f"echo {shlex.quote(str(error))} >&2; exit 127"
            scripts = dict.fromkeys(language.programs, refusal)
            found.append(Toolchain(language.name, "", scripts, obstacle=str(error)))
    return dataclasses.replace(facts, toolchains=tuple(found))
