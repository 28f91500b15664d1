"""A project with compiled extensions, built for the target by its own build backend."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
import os
import pickle
import re
import shutil
import sys
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from isoarch.copying import Plan
from isoarch.project import Project
from isoarch.provision import build_requirements, cache, equipment, requirements
from isoarch.provision.languages.c import C
from isoarch.provision.sysroot import Sysroot
from isoarch.record.wire import TargetFacts
from isoarch.session.build_wheel import WheelJob
from isoarch.targets.files import IMPORT_FOLDERS, is_code, is_input, sources_of
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable
from isoarch.tomlfile import TomlTable

_DECLARED = re.compile(
    r"ext[_-]modules|\bmesonpy\b|scikit_build_core|\bmaturin\b|setuptools[-_]rust"
)
_FINDER = Path(__file__).with_name("finder.py")


@dataclass(frozen=True)
class BuildTarget:
    """A target, as far as building for it goes."""

    profile: Profile
    facts: TargetFacts
    python: str
    env: Mapping[str, str]
    sysroot: Sysroot | None = None


def are_declared(project: Project) -> bool:
    scripts = (project.root / name for name in ("setup.py", "pyproject.toml"))
    texts = (path.read_text(errors="replace") for path in scripts if path.is_file())
    return project.runs_python and any(map(_DECLARED.search, texts))


def sources(project: Project) -> equipment.Sources:
    """What a suite's compiled parts are written in. Any test may compile C."""
    found = equipment.of_files(sources_of(project), "") if are_declared(project) else None
    return equipment.Sources(tuple(dict.fromkeys([C, *(found.languages if found else ())])), True)


def provide(
    project: Project, builder: BuildTarget, progress: Progress, *, unless_built: bool = False
) -> Path | None:
    """The project's build for this target, or None if it needs none of ours."""
    # Between revisions, a build that the user made earlier could be of either.
    trusting = unless_built and not project.side
    if not are_declared(project) or (trusting and _has_own_build(project.root)):
        return None
    files = list(sources_of(project))
    inputs = _inputs(project.root, files)
    site = equipment.site_of(project, builder.profile, builder.facts, builder.env, progress)
    facts = equipment.equipped(builder.facts, site, sources(project).languages)
    builder = dataclasses.replace(builder, facts=facts)

    def entry() -> Path:
        profile = builder.profile
        key = (_digest(inputs), builder.python, builder.env.get("CC"), _FINDER.read_bytes())
        settings = (profile.cflags, profile.compiler, profile.requirements, profile.env)
        versions = () if builder.sysroot else (sys.version, _host_version("numpy"))
        path = cache.entry(f"extensions-{profile.arch}", key, settings, versions, *facts.toolchains)
        return cache.provide(
            path, lambda at: _build(project, builder, files, at, progress), progress
        )

    built = entry()
    # Python that was compiled, or that is found only in the wheel, is an input after all.
    if more := sorted(_python_inputs(project.root, built, files) - {*inputs}):
        inputs += more
        return entry()
    return built


def search_path(root: Path, built: Path, sources: list[Path]) -> list[Path]:
    layouts = [root / name for name in IMPORT_FOLDERS if _tops(built) & _names_in(root / name)]
    return list(dict.fromkeys([built / "finder", *sources, *layouts, built / "wheel"]))


def _has_own_build(root: Path) -> bool:
    """Whether the user has built it in place, or installed it as editable."""
    patterns = (f"{depth}*{EXTENSION_SUFFIXES[0]}" for depth in ("", "*/", "*/*/", "*/*/*/"))
    in_place = (path.relative_to(root) for pattern in patterns for path in root.glob(pattern))
    if any(path.parts[0] != "build" and path.parts[0][0] != "." for path in in_place):
        return True
    origins = (d.read_text("direct_url.json") for d in importlib.metadata.distributions())
    editable = {"dir_info": {"editable": True}, "url": root.as_uri()}
    return any(json.loads(origin) == editable for origin in origins if origin)


def _host_version(name: str) -> str:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    return ""


def _inputs(root: Path, files: list[Path]) -> list[Path]:
    """A package's own Python is imported from the working tree, so editing it needs no build."""
    with_sources = {path.parent for path in files if path.suffix != ".py" and is_code(path)}

    def is_built_in(path: Path) -> bool:
        if path.suffix != ".py":
            return is_input(path)
        if _is_a_test(path):
            return False
        # One that stands beside C may well generate some.
        return path.parent in with_sources or not (path.parent / "__init__.py").exists()

    return list(filter(is_built_in, files))


def _is_a_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.name == "conftest.py"


def _python_inputs(root: Path, built: Path, files: list[Path]) -> set[Path]:
    python = {path for path in files if path.suffix == ".py" and not _is_a_test(path)}
    wheel = built / "wheel"
    packages = {top for top in _tops(built) if (wheel / top / "__init__.py").exists()}
    if packages - {name for layout in IMPORT_FOLDERS for name in _names_in(root / layout)}:
        return python
    stems = [p.relative_to(wheel).with_name(p.name.partition(".")[0]) for p in wheel.rglob("*.so")]
    return python & {root / layout / f"{stem}.py" for layout in IMPORT_FOLDERS for stem in stems}


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _tops(built: Path) -> set[str]:
    return {name for name in _names_in(built / "wheel") if name.isidentifier()}


def _names_in(folder: Path) -> set[str]:
    return {path.name.partition(".")[0] for path in folder.glob("*")}


def _build(
    project: Project, builder: BuildTarget, files: list[Path], at: Path, progress: Progress
) -> None:
    work = at / "work"
    source = work / "source"
    # With new times, since a wheel can't hold one from before 1980.
    Plan(files=[(p, source / p.relative_to(project.root)) for p in files]).carry_out(shutil.copy)
    system = {"requires": ["setuptools"], "build-backend": "setuptools.build_meta:__legacy__"}
    if (project.root / "pyproject.toml").is_file():
        system |= TomlTable.read(project.root / "pyproject.toml").table("build-system").entries
    backend = str(system["build-backend"])
    platform = requirements.platform_of(builder.sysroot) if builder.sysroot else None
    needs = [*system["requires"], *build_requirements.implied(backend, files)]
    sites = build_requirements.provide(needs, platform, project.root, progress)
    build_requirements.write_programs(sites, work / "bin")
    first = [*(source / name for name in system.get("backend-path", ())), *sites.target]
    job = WheelJob(
        builder.facts, backend, tuple(map(str, first)), tuple(map(str, sites.host)), str(work)
    )
    (work / "job").write_bytes(pickle.dumps(job))
    env = {**builder.env, **builder.profile.env}
    env["PATH"] = os.pathsep.join([str(work / "bin"), env.get("PATH", os.defpath)])
    if not (source / "PKG-INFO").exists():
        # The copy has no git history to take a version from.
        env.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "0")
    progress("building the project's extensions", None, slow=True)
    try:
        run([builder.python, "-P", "-m", "isoarch.session.build_wheel", work / "job"], env, source)
    except CommandFailed as error:
        raise Unavailable(
            f"the project's extensions don't build for it:\n{_cause(error)}"
        ) from None
    with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
        wheel.extractall(at / "wheel")
    shutil.rmtree(work)
    (at / "finder").mkdir()
    shutil.copy(_FINDER, at / "finder/sitecustomize.py")


def _cause(error: CommandFailed) -> str:
    """A compiler's or a build tool's own complaints, which a traceback would push out of sight."""
    complaints = re.findall(
        r"^.*\b(?:error|ERROR|Error)(?: at .*)?:.*", error.args[0], re.MULTILINE
    )
    return "\n".join(line[:300] for line in list(dict.fromkeys(complaints))[:8]) or str(error)
