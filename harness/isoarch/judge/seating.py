"""Where in the sheets each of a run's assertions has its golden."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from isoarch.errors import InputError
from isoarch.record.ids import file_of
from isoarch.record.recording import Run, UnexaminedKind
from isoarch.store.goldens import SHARED, RowPlace, Store
from isoarch.store.rows import digest_of
from isoarch.store.sheets import Sheet
from isoarch.store.slots import Anchors, Line, assign, place_of

ASSERTION = "assertion"


@dataclass(frozen=True)
class Section:
    """The lines of a test, or those in one file of an import or a wider fixture."""

    source: str
    title: str
    slots: dict[str, str]
    """Each line's slot, by its value's name, or by its place if it was left out."""
    path: str
    """The path of its shared sheet."""
    same: set[str]
    """The values whose digest equals their shared row's, and that have no override."""


def is_a_test(title: str) -> bool:
    """The other sections, of imports and wider fixtures, have their titles in brackets."""
    return not title.startswith("(")


class Seating:
    def __init__(self, store: Store) -> None:
        self._store, self._anchors = store, Anchors(store.project.root)
        self._known: dict[tuple[str, str], tuple[Run, list[Section], dict[str, Section]]] = {}

    def sections(self, owner: str, run: Run) -> list[Section]:
        """The test's own comes first. `owner` is the target that ran."""
        return self._of(owner, run)[1]

    def section(self, owner: str, run: Run, name: str) -> Section:
        return self._of(owner, run)[2][name]

    def place(self, owner: str, section: Section, slot: str) -> RowPlace:
        return RowPlace(self._store.sheet_path(owner, section.source), section.title, slot)

    def unreached(self, owner: str, run: Run) -> Iterator[RowPlace]:
        """The rows of the run's sections that match no line that ran."""
        for section in self.sections(owner, run):
            seen = {*section.slots.values()}
            for each in (owner, SHARED):
                path = self._store.sheet_path(each, section.source)
                rows = self._store.rows(path, section.title)
                yield from (RowPlace(path, section.title, s) for s in rows if s not in seen)
                seen.update(rows)

    def sheet_below(self, owner: str, step: str) -> str | None:
        """The path of a sheet with rows of this test, or of a test in this class or file."""
        store = self._store
        file, _, title = store.stored_id(step).partition("::")
        for path in (store.sheet_path(each, file) for each in (owner, SHARED)):
            tests = sheet.tests if isinstance(sheet := store.sheet(path), Sheet) else {}
            if title in tests or any(not title or t.startswith(f"{title}::") for t in tests):
                return path
        return None

    def _of(self, owner: str, run: Run) -> tuple[Run, list[Section], dict[str, Section]]:
        known = self._known.get((owner, run.test))
        if known is None or known[0] is not run:
            known = self._known[owner, run.test] = (run, *self._seated(owner, run))
        return known

    def _seated(self, owner: str, run: Run) -> tuple[list[Section], dict[str, Section]]:
        store = self._store
        own = file_of(run.test), store.stored_id(run.test).partition("::")[2] or "-"
        groups: dict[tuple[str, str], dict[str, str]] = {own: {}}
        for value in run.values:
            if value.kind == ASSERTION:
                key = (place_of(value.name)[0], f"({value.origin})") if value.origin else own
                groups.setdefault(key, {})[value.name] = digest_of(value)
        left_out = {e.where: "" for e in run.unexamined if e.kind is UnexaminedKind.ASSERTION}
        sections, by_name = [], dict[str, Section]()
        for (source, title), digests in groups.items():
            stored: dict[str, list[str]] = {}
            shared = store.rows(path := store.sheet_path(SHARED, source), title)
            override = store.sheet_path(owner, source)
            for slot, row in (*shared.items(), *store.rows(override, title).items()):
                stored.setdefault(slot, []).append(row.digest)
            ordered = sorted((place_of(name), name) for name in left_out | digests)
            lines = [Line(n, self._anchors.at(*place), digests.get(n, "")) for place, n in ordered]
            slots, readable = (
                assign(lines, stored),
                not isinstance(store.sheet(override), InputError),
            )
            same = {
                name
                for name, digest in digests.items()
                if readable and slots[name] in shared and stored[slots[name]] == [digest]
            }
            sections.append(Section(source, title, slots, path, same))
            by_name |= dict.fromkeys(digests, sections[-1])
        return sections, by_name
