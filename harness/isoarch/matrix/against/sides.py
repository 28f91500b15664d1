"""Setting up the two trees, each as a project that builds and imports only its own sources."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from isoarch.copying import GENERATED, is_environment
from isoarch.matrix.against.built_from import needs_a_rebuild
from isoarch.matrix.against.export import Revision, export, git
from isoarch.matrix.against.trespass import built_in
from isoarch.matrix.workflow import Matrix
from isoarch.project import Project
from isoarch.provision import cache, dependencies, own_sources
from isoarch.record.elf import head_of, is_compiled
from isoarch.record.wire import Against, Command
from isoarch.session.ready_made import is_an_interpreter, products_among, sample_of, stem_of
from isoarch.targets.files import IMPORT_FOLDERS, listed_by_git
from isoarch.targets.profile import Profile
from isoarch.targets.side import Side
from isoarch.targets.target import Progress, no_progress
from isoarch.tomlfile import TomlTable
from isoarch.work import Request

_GENERATED_VERSIONS = ("*/_version.py", "src/*/_version.py")
"""Where setuptools-scm and hatch-vcs write what a package needs in order to be imported."""


@dataclass
class Sides:
    revision: Revision
    project: Project
    profiles: Sequence[Profile]
    request: Request
    folder: Path
    old: Side
    new: Side
    borrowed: tuple[str, ...] = ()
    """Files that git does not track, which the revision has from the working tree."""
    changed: list[str] = field(default_factory=list)
    """The files that differ between the trees, from their tops."""

    def root(self, side: Side) -> Path:
        return side.tree / self.project.root.resolve().relative_to(side.checkout)

    def matrix(
        self,
        side: Side,
        request: Request,
        progress_of: Callable[[str], Progress] = lambda target: no_progress,
    ) -> Matrix:
        project = replace(self.project, side=side)
        if side is self.old:
            profiles = str(project.root / project.profiles)
            project = replace(project, root=self.root(side), profiles=profiles)
        if command := request.mode.command:
            words, *builds = (tuple(map(side.moved, w)) for w in (command.words, *command.builds))
            command = replace(command, words=words, builds=tuple(builds))
            request = replace(request, mode=replace(request.mode, command=command))
        request = replace(request, pytest_args=tuple(map(side.moved, request.pytest_args)))
        own = [replace(each, env=_environment(each, side)) for each in self.profiles]
        return Matrix(project, own, request, progress_of)

    def content(self, side: Side, name: str) -> bytes | None:
        """As the revision's tree would hold it. None if there is no such file."""
        if not (path := side.tree / name).is_file():
            return None
        data = path.read_bytes()
        if b"\0" in data or os.fsencode(side.checkout) not in data:
            return data
        return os.fsencode(self.old.moved(os.fsdecode(data)))


def _environment(profile: Profile, side: Side) -> dict[str, str]:
    moved = side.environment(profile.env)
    return {name: moved[name] for name in profile.env}


def set_up(
    revision: Revision, project: Project, profiles: Sequence[Profile], request: Request
) -> Sides:
    checkout = revision.checkout
    folder = cache.scratch("isoarch-against", checkout, project.root).resolve()
    # A program may print the name of its folder.
    old = Side(checkout, folder / "tree" / checkout.name, folder / "old")
    new = Side(checkout, checkout, folder / "new")
    sides = Sides(revision, project, profiles, request, folder, old, new)
    export(checkout, revision.commit, old.tree)
    sides.root(old).mkdir(parents=True, exist_ok=True)
    _relocate(sides)
    sides.borrowed = tuple(_borrow(sides, request.mode.command))
    modules = _own_modules(sides)
    for side in (old, new):
        side.hook.mkdir()
        shutil.copy(own_sources.__file__, side.hook / "sitecustomize.py")
        homes = {home for name in modules for home in _homes(sides, side, name)[:1]}
        settings = {
            "checkout": str(checkout),
            "tree": os.path.relpath(side.tree, side.hook),
            "folders": sorted(os.path.relpath(home, side.tree) for home in homes),
            "modules": modules,
        }
        (side.hook / "side.json").write_text(json.dumps(settings))
    _note_changes(sides, [_declared_name(project), *modules])
    return sides


def _note_changes(sides: Sides, packages: Sequence[str]) -> None:
    both, checkout = (sides.old, sides.new), sides.new.tree
    digests, samples = set[str](), set[tuple[str, tuple[int, ...]]]()
    names = {str(p.relative_to(s.tree)) for s in both for p in listed_by_git(s.tree) or {}}
    for name in sorted(names):
        old, new = (sides.content(side, name) for side in both)
        if old != new:
            sides.changed.append(name)
            digests.update(hashlib.sha256(data).hexdigest() for data in (old, new) if data)
            samples.update((stem_of(name), sample_of(data or b"")) for data in (old, new))
    titles = [checkout.name.lower(), *filter(None, packages[:1])]
    products = {*titles, *(f"lib{title}" for title in titles), *products_among(built_in(checkout))}
    against = Against(
        str(checkout),
        (os.path.realpath(cache.entry("build").parent),),
        tuple(name.lower().replace("-", "_") for name in packages),
        needs_a_rebuild(sides.changed, names),
        tuple(sorted(digests)),
        tuple(sorted(samples)),
        tuple(sorted(products)),
    )
    sides.old, sides.new = (
        replace(side, against=replace(against, own=(str(side.tree), *against.own))) for side in both
    )


def _declared_name(project: Project) -> str:
    declared = project.root / "pyproject.toml"
    table = TomlTable.read(declared).table("project").entries if declared.is_file() else {}
    return canonicalize_name(str(table.get("name", "")))


def _relocate(sides: Sides) -> None:
    """A script or a link may name the checkout by its whole path."""
    old = sides.old
    named = git(old.tree, "grep", "-lIzF", "-e", old.checkout, allowed=1).split(b"\0")[:-1]
    for name in map(os.fsdecode, named):
        if not (old.tree / name).is_symlink():
            (old.tree / name).write_bytes(sides.content(old, name) or b"")
    for link in filter(Path.is_symlink, listed_by_git(old.tree) or {}):
        # A relative one may leave the tree, and so must start from the checkout.
        start = old.checkout / link.parent.relative_to(old.tree)
        own = old.moved(os.path.normpath(start / link.readlink()))
        if own != os.path.normpath(link.parent / link.readlink()):
            link.unlink()
            link.symlink_to(own)


def _script_of(words: Sequence[str]) -> str:
    """What an interpreter is to run, as in `node dist/app.js` or `java -jar app.jar`."""
    given = words[1:] if is_an_interpreter(os.path.basename(words[0])) else ()
    return next((word for word in given if not word.startswith("-")), "")


def _borrow(sides: Sides, command: Command | None) -> Iterator[str]:
    """What belongs to no revision: environments, a command's inputs, and what `include` names."""
    root, checkout = sides.project.root.resolve(), sides.new.tree
    known = listed_by_git(checkout) or {}
    built = {word for build in (command.builds if command else ()) for word in build}
    script = Path(os.path.normpath(root / _script_of(command.words))) if command else None
    patterns = (*sides.project.include, *_GENERATED_VERSIONS)
    named = (name for each in patterns for name in glob.glob(each, root_dir=root, recursive=True))
    wanted = (Path(os.path.normpath(root / name)) for name in named if name not in built)
    files = {each for path in wanted for each in (path, *path.rglob("*")) if each.is_file()}
    for path in sorted(each for each in files if checkout in each.parents and not known.get(each)):
        place = sides.old.tree / path.relative_to(checkout)
        is_a_program = path == script or os.access(path, os.X_OK)
        product = is_compiled(head_of(path)) or (is_a_program and path not in known)
        shared = any(map(is_environment, path.parents))
        if not (product or shared or os.path.lexists(place)):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, place)
            # If the build makes it, it must make it again.
            os.utime(place, (GENERATED, GENERATED))
            yield os.path.relpath(path, root)
    for path in filter(is_environment, {*root.iterdir(), *checkout.iterdir()}):
        with contextlib.suppress(FileExistsError):
            (sides.old.tree / path.relative_to(checkout)).symlink_to(path)


def _own_modules(sides: Sides) -> list[str]:
    """The top-level modules that are the project's, though an installed copy may have them too."""
    both, checkout = (sides.old, sides.new), sides.new.tree
    names = {path.stem for side in both for path in sides.root(side).glob("src/*")}
    declared = _declared_name(sides.project)
    for name, installed in dependencies.on_host().items():
        origin = Path(unquote(urlparse(installed.origin).path) or "/")
        from_here = origin.is_relative_to(checkout) and origin.is_dir()
        if from_here or name == declared:
            names |= installed.modules
    found = (name for name in names - {"isoarch"} if name.isidentifier())
    return sorted(name for name in found if any(_homes(sides, side, name) for side in both))


def _homes(sides: Sides, side: Side, module: str) -> list[Path]:
    """The folders that it can be imported from, the likeliest first."""
    usual = [sides.root(side) / layout for layout in IMPORT_FOLDERS]
    others = (
        path.parent
        for depth in ("*", "*/*", "*/src/*")
        for path in side.tree.glob(depth)
        if path.stem == module
    )
    return [
        folder
        for folder in (*usual, *sorted(others))
        if (folder / module / "__init__.py").is_file() or (folder / f"{module}.py").is_file()
        if not (folder / "__init__.py").exists()
    ]
