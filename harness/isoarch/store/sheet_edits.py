"""The sheets' contents after an accept, and which rows have room for their operands."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from isoarch.errors import InputError
from isoarch.record.values import Value
from isoarch.store import names, sheets
from isoarch.store.envelope import Damaged
from isoarch.store.goldens import RowPlace, Store
from isoarch.store.rows import row_of
from isoarch.store.sheets import Sheet

ROOM_FOR_OPERANDS = 1 << 19
"""Operands are kept, the smallest first, until all of a project's sheets come to this."""
ROOM_FOR_TEXT = 3 << 18
"""Past this, a sheet is packed when it is written."""
_ROW_BYTES = 50
"""About what a row takes in a sheet that is text, without its operands."""


@dataclass(frozen=True)
class RowWrite:
    place: RowPlace
    source: str
    """The file whose sheet it goes in."""
    value: Value
    order: Mapping[str, str]
    """The slot of each of its test's lines, in their order today."""
    reason: str | None
    versions: Mapping[str, str]

    @property
    def path(self) -> str:
        return self.place.file


def edited(
    store: Store, writes: Sequence[RowWrite], removals: Sequence[RowPlace]
) -> dict[str, tuple[str, Sheet]]:
    """Each sheet that changes, by its path, with its source file. Other rows stay as they are."""
    found: dict[str, tuple[str, Sheet]] = {}
    size = _size(store) + _ROW_BYTES * len(writes) if writes else 0
    for place in (*(write.place for write in writes), *removals):
        if place.file not in found:
            old, key = store.sheet(place.file), store.key(place.file)
            if isinstance(old, InputError) and not isinstance(old, Damaged):
                raise old
            found[place.file] = key.test if key else "", old if isinstance(old, Sheet) else Sheet()
        sheet = found[place.file][1]
        if (row := sheet.tests.get(place.test, {}).pop(place.slot, None)) and not sheet.packed:
            size -= len(sheets.text_of(row))
    packed = size > ROOM_FOR_TEXT
    for write in sorted(writes, key=lambda write: write.value.size):
        row = row_of(write.value, write.reason)
        if size < ROOM_FOR_OPERANDS and write.value.size <= sheets.MAX_KEPT_BYTES:
            whole = sheets.keeping(row, write.value.read())
            size += len(whole.kept) + len(whole.remark)
            row = whole if size <= ROOM_FOR_OPERANDS else row
        sheet = found[write.path][1]
        sheet.tests.setdefault(write.place.test, {})[write.place.slot] = row
    for write in {(write.path, write.place.test): write for write in writes}.values():
        sheet = found[write.path][1]
        rows = sheet.tests[write.place.test]
        sheet.tests[write.place.test] = {
            s: rows[s] for s in write.order.values() if s in rows
        } | rows
        sheet = replace(sheet, versions=write.versions, packed=packed or sheet.packed)
        found[write.path] = write.source, sheet
    return found


def _size(store: Store) -> int:
    total = 0
    for owner in store.owners():
        for path in store.on_shelf(owner, names.ASSERTIONS):
            with contextlib.suppress(OSError):
                total += (store.project.root / path).stat().st_size
    return total
