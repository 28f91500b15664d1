"""Reading the golden folder. `writing` changes it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from isoarch.errors import InputError
from isoarch.project import Project
from isoarch.record.ids import enclosing, file_of
from isoarch.store import envelope, names
from isoarch.store.kinds import kind_named

SHARED = "shared"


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
    return StoredGolden(
        found.kind, kind_named(found.kind, origin).read(found), found.reason, found.versions
    )


class Store:
    """The goldens as they stand at one moment: each folder is listed only once.

    Paths are strings relative to the project's root, as reports show them. An owner is SHARED or
    a target's name.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self._root = f"{project.root}/"
        self._folder = os.path.normpath(project.golden)
        self._listings: dict[str, dict[str, list[str]]] = {}

    def path(self, owner: str, key: names.Key) -> str:
        return f"{self._folder}/{owner}/{names.file_name(key)}"

    def stem(self, owner: str, test: str) -> str:
        return f"{self._folder}/{owner}/{names.stem(test)}"

    def files(self, stem: str) -> list[str]:
        """The goldens of one test."""
        return self._listing(stem.rpartition("/")[0]).get(stem, [])

    def exists(self, path: str) -> bool:
        return path in self.files(names.stem_of(path))

    def owners(self) -> list[str]:
        return self._entries(self._folder)

    def all_files(self, owner: str) -> Iterator[str]:
        for folder in self._entries(f"{self._folder}/{owner}"):
            for files in self._listing(f"{self._folder}/{owner}/{folder}").values():
                yield from files

    def load(self, path: str) -> StoredGolden:
        """Raises InputError."""
        return parse_golden(self._read(path, envelope.MAX_FILE_BYTES), path)

    def key(self, path: str) -> names.Key | None:
        """Whose golden this says it is, if its header can be read."""
        found = self._header(path)
        return found.key if found else None

    def neighbour(self, path: str) -> str | None:
        """The root of another project that shares the folder, if this golden is known to be its."""
        found = self._header(path)
        if found is None:
            return None
        root = (self.project.root / self._folder).resolve() / (found.project or envelope.PARENT)
        theirs = (root / file_of(found.key.test)).exists() and not root.samefile(self.project.root)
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
            folders = [names.folder_name(file)] if own else self._entries(f"{self._folder}/{owner}")
            for folder in folders:
                for files in self._listing(f"{self._folder}/{owner}/{folder}").values():
                    key = self.key(files[0])
                    if key and (step == "." or step in enclosing(key.test)):
                        return True
        return False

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
