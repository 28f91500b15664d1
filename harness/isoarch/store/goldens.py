"""Reading the golden folder. `writing` changes it."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from isoarch.errors import InputError
from isoarch.project import Project
from isoarch.record.ids import enclosing, file_of
from isoarch.record.secrets import known_secrets
from isoarch.store import envelope, names, sheets
from isoarch.store.kinds import kind_named

SHARED = "shared"
SCRUBS = "scrubs"


class RowPlace(NamedTuple):
    """Where an assertion's golden is, or would be."""

    file: str
    test: str
    slot: str


Place = str | RowPlace
"""Any other golden has a file to itself."""


def file_at(place: Place) -> str:
    return place if isinstance(place, str) else place.file


def shown_place(place: Place) -> str:
    return place if isinstance(place, str) else f"{place.file} ({place.test.strip('()')})"


class StoredGolden(NamedTuple):
    kind: str
    content: Any
    reason: str | None = None
    versions: Mapping[str, str] = {}


def way_to_root(project: Project) -> str:
    """From the golden folder. It tells apart the projects that share one."""
    return os.path.relpath(project.root.resolve(), (project.root / project.golden).resolve())


def parse_golden(data: bytes, origin: str) -> StoredGolden:
    found = envelope.parse(data, origin)
    if found.kind == sheets.KIND:
        raise InputError("it has a whole file's assertions. `run-matrix` compares those.", origin)
    return StoredGolden(
        found.kind, kind_named(found.kind, origin).read(found), found.reason, found.versions
    )


class Store:
    """The goldens as they stand at one moment: each folder is listed only once.

    Paths are strings relative to the project's root, as reports show them. An owner is SHARED or
    a target's name. A command's store has only its own shelf. That of the assertions has both
    their shelf and the goldens of the `golden` fixture.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self._root = f"{project.root}/"
        self._folder = os.path.normpath(project.golden)
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._sheets: dict[str, sheets.Sheet | InputError | None] = {}
        self._neighbours: dict[str, str | None] = {}
        self.has_sheets = project.shelf == names.ASSERTIONS
        self.command = "" if self.has_sheets else project.shelf
        """Its shelf, if it is a command's store."""

    @functools.cached_property
    def stored_id(self) -> Callable[[str], str]:
        """Masks the secrets in a test's id, as recordings do."""
        return functools.cache(known_secrets().in_id)

    def path(self, owner: str, key: names.Key) -> str:
        return names.value_file(self.stem(owner, key.test), key.name)

    def stem(self, owner: str, test: str) -> str:
        if self.command:
            own = names.stem(self.stored_id(test)).partition("/")[2]
            return f"{self._folder}/{owner}/{self.command}/{own}"
        return f"{self._folder}/{owner}/{names.stem(test)}"

    def sheet_path(self, owner: str, source: str) -> str:
        name = names.folder_name(source)
        return f"{self._folder}/{owner}/{names.ASSERTIONS}/{name}{names.SUFFIX}"

    def sheet(self, path: str) -> sheets.Sheet | InputError | None:
        """The error if it can't be read, and None if there is none."""
        if path not in self._sheets:
            try:
                there = os.path.lexists(self._absolute(path))
                data = self._read(path, envelope.MAX_FILE_BYTES) if there else b""
                self._sheets[path] = sheets.read(envelope.parse(data, path)) if there else None
            except InputError as error:
                self._sheets[path] = error.with_traceback(None)
        return self._sheets[path]

    def rows(self, path: str, test: str) -> Mapping[str, sheets.Row]:
        sheet = self.sheet(path)
        return sheet.tests.get(test, {}) if isinstance(sheet, sheets.Sheet) else {}

    def on_shelf(self, owner: str, shelf: str) -> list[str]:
        folder = f"{self._folder}/{owner}/{shelf}"
        return [f"{folder}/{name}" for name in self._entries(folder) if name.endswith(names.SUFFIX)]

    def folders(self) -> dict[str, str]:
        """Each shelf and each test file's folder that has goldens, with one place where it is."""
        owners = sorted(self.owners(), key=lambda owner: owner == SHARED)
        return {
            name: f"{self._folder}/{owner}/{name}"
            for owner in owners
            for name in self._entries(f"{self._folder}/{owner}")
            if not owner.startswith(".") and self.on_shelf(owner, name)
        }

    @functools.cached_property
    def has_only_sheets(self) -> bool:
        """If so, there is no need to look for the `golden` fixture's files."""
        return self.has_sheets and all(map(names.is_shelf, self.folders()))

    @property
    def scrubs_path(self) -> str:
        return f"{self._folder}/{SHARED}/{self.command}/{SCRUBS}{names.SUFFIX}"

    def scrubs(self) -> tuple[str, ...]:
        """Those that the command's goldens were made with. Raises InputError."""
        if not os.path.lexists(self._absolute(path := self.scrubs_path)):
            return ()
        content = self.load(path).content
        try:
            return tuple(re.compile(json.loads(line)).pattern for line in content.splitlines())
        except (ValueError, TypeError, AttributeError, re.error) as error:
            cause = f"a scrub is damaged: {error}. Restore it, or give --scrub and accept again."
            raise InputError(cause, path) from None

    def files(self, stem: str) -> list[str]:
        """The goldens of one test."""
        return self._listing(stem.rpartition("/")[0]).get(stem, [])

    def exists(self, place: Place) -> bool:
        """A sheet that can't be read may have any row."""
        if isinstance(place, str):
            return place in self.files(names.stem_of(place))
        sheet = self.sheet(place.file)
        if isinstance(sheet, sheets.Sheet):
            return place.slot in sheet.tests.get(place.test, ())
        return sheet is not None

    def owners(self) -> list[str]:
        return self._entries(self._folder)

    def all_files(self, owner: str) -> Iterator[str]:
        """Every golden of this owner, except the sheets."""
        for folder in self._own_folders(owner):
            for files in self._listing(f"{self._folder}/{owner}/{folder}").values():
                yield from files

    def load(self, place: Place) -> StoredGolden:
        """Raises InputError. An assertion's content is its row."""
        if isinstance(place, str):
            return parse_golden(self._read(place, envelope.MAX_FILE_BYTES), place)
        if isinstance(sheet := self.sheet(place.file), InputError):
            raise sheet
        if sheet is None or (row := sheet.tests.get(place.test, {}).get(place.slot)) is None:
            raise InputError(f"it has no such row for {place.test}", place.file)
        return StoredGolden("assertion", row, row.reason, sheet.versions)

    def key(self, path: str) -> names.Key | None:
        """Whose golden this says it is, if its header can be read."""
        found = self._header(path)
        return found.key if found else None

    def neighbour(self, place: Place) -> str | None:
        """The root of another project that shares the folder, if this golden is known to be its."""
        path = file_at(place)
        if path not in self._neighbours:
            self._neighbours[path] = self._neighbour(path)
        return self._neighbours[path]

    def _neighbour(self, path: str) -> str | None:
        found = self._header(path)
        if found is None:
            return None
        root = (self.project.root / self._folder).resolve() / (found.project or envelope.PARENT)
        source = root if self.command else root / file_of(found.key.test)
        theirs = source.exists() and not root.samefile(self.project.root)
        return os.path.normpath(root) if theirs else None

    def is_surely_ours(self, path: str) -> bool:
        found, way = self._header(path), way_to_root(self.project)
        if found is None or found.project is not None:
            return found is not None and found.project == way
        # Format 1 does not say. Then the folder must be in our root, and no nested project fit.
        file, root = file_of(found.key.test), self.project.root
        nested = (p.parent for depth in ("*", "*/*") for p in root.glob(f"{depth}/pyproject.toml"))
        inside = set(way.split("/")) <= {"..", "."}
        return inside and not any((folder / file).exists() for folder in nested)

    def has_any_below(self, step: str, owners: Collection[str]) -> bool:
        """Whether a test, or any test in a class, a file or a folder, has a golden."""
        if any(self.files(self.stem(owner, step)) for owner in owners):
            return True
        if step.endswith("]"):
            return False
        file = file_of(step)
        for owner in owners:
            own = (self.project.root / file).is_file()
            folders = [names.folder_name(file)] if own else self._own_folders(owner)
            for folder in folders:
                for files in self._listing(f"{self._folder}/{owner}/{folder}").values():
                    key = self.key(files[0])
                    if key and (step == "." or step in enclosing(key.test)):
                        return True
        return False

    def _own_folders(self, owner: str) -> list[str]:
        if self.command:
            return [self.command]
        return [f for f in self._entries(f"{self._folder}/{owner}") if not names.is_shelf(f)]

    def _header(self, path: str) -> envelope.Envelope | None:
        try:
            with open(self._absolute(path), "rb") as file:
                return envelope.parse(file.read(1 << 20), path)
        except (OSError, InputError):
            return None

    def _absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._root + path

    def _read(self, path: str, limit: int) -> bytes:
        try:
            with open(self._absolute(path), "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                if size > limit:
                    raise InputError(f"larger than the limit of {limit >> 30} GiB", path)
                return file.read(size)
        except OSError as error:
            raise InputError(error.strerror or "can't be read", path) from None

    def _entries(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self._absolute(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise InputError(error.strerror or "can't be listed", folder) from None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            by_stem = self._listings[folder] = {}
            for name in self._entries(folder):
                if name.endswith(names.SUFFIX) and name.count(".") == 2:
                    path = f"{folder}/{name}"
                    by_stem.setdefault(names.stem_of(path), []).append(path)
        return self._listings[folder]
