"""The diff between two trees, as hunks and lines of which any choice can be applied."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from isoarch.matrix.against.export import git
from isoarch.matrix.against.sides import Sides

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.M)
_NAME = re.compile(rb"\b([A-Za-z_]\w*)")
_MAX_ALIGNED = 2500


@dataclass(frozen=True, order=True)
class Edit:
    """One line that is changed, added or removed; or a whole file that has no lines to go by."""

    file: str
    old: int
    """The index of the revision's line that it replaces, or comes before."""
    new: int
    """Likewise in the working tree."""
    removes: bytes | None
    adds: bytes | None
    whole: bool = False


Hunk = tuple[Edit, ...]


class Edits:
    def __init__(self, sides: Sides, changed: Sequence[str]) -> None:
        self._sides = sides
        self.old = {name: sides.content(sides.old, name) for name in changed}
        self.new = {name: sides.content(sides.new, name) for name in changed}
        self.hunks = [hunk for name in changed for hunk in self._hunks(name)]
        self._applied = dict(self.old)

    def _hunks(self, name: str) -> Iterator[Hunk]:
        old, new = self.old[name], self.new[name]
        if old is None or new is None or b"\0" in old or b"\0" in new:
            yield (Edit(name, 0, 0, None, None, whole=True),)
            return
        folder = self._sides.folder
        (folder / "a").write_bytes(old)
        (folder / "b").write_bytes(new)
        options = ("--no-index", "--no-ext-diff", "--no-color", "--text", "--patience")
        diff = git(folder, "diff", *options, "-U0", "--inter-hunk-context=0", "a", "b", allowed=1)
        ours, theirs = lines_of(old), lines_of(new)
        for found in _HUNK.finditer(diff):
            a, m, b, n = (int(each or 1) for each in found.groups())
            # An empty range is numbered by the line before it.
            i, j = a - bool(m), b - bool(n)
            yield tuple(_lines(name, i, j, ours[i : i + m], theirs[j : j + n]))

    def apply(self, chosen: Collection[Edit]) -> None:
        """Make the revision's tree hold just these."""
        for name in self.old:
            data = self._with(name, [edit for edit in chosen if edit.file == name])
            if data != self._applied[name]:
                path, model = self._sides.old.tree / name, self._sides.new.tree / name
                mode = next(each for each in (path, model, None) if not each or each.exists())
                permissions = mode.stat().st_mode if mode else 0o644
                # It may be a link, which must not be written through.
                path.unlink(missing_ok=True)
                if data is not None:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
                    path.chmod(permissions)
                self._applied[name] = data

    def _with(self, name: str, edits: list[Edit]) -> bytes | None:
        if not edits or edits[0].whole:
            return self.new[name] if edits else self.old[name]
        lines = lines_of(self.old[name] or b"")
        for edit in sorted(edits, key=lambda each: (each.old, each.new), reverse=True):
            end = edit.old + (edit.removes is not None)
            lines[edit.old : end] = [] if edit.adds is None else [edit.adds]
        return b"".join([*(line.rstrip(b"\n") + b"\n" for line in lines[:-1]), *lines[-1:]])


def only_renamed(edit: Edit, others: Sequence[Edit]) -> Edit:
    """The revision's line, with the new names of those edits that change nothing but names."""
    names: dict[bytes, bytes] = {}
    for other in others:
        old, new = (_NAME.split(line or b"") for line in (other.removes, other.adds))
        if other != edit and old[::2] == new[::2]:
            names |= {a: b for a, b in zip(old[1::2], new[1::2], strict=True) if a != b}
    if not (edit.removes and edit.adds):
        return edit
    return replace(edit, adds=_NAME.sub(lambda found: names.get(found[0], found[0]), edit.removes))


def lines_of(data: bytes) -> list[bytes]:
    """As git counts them."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _lines(name: str, i: int, j: int, old: list[bytes], new: list[bytes]) -> Iterator[Edit]:
    """Each old line with the new one that it most likely became, so that the two go together."""
    if not (old and new):
        yield from (Edit(name, i + n, j, line, None) for n, line in enumerate(old))
        yield from (Edit(name, i, j + n, None, line) for n, line in enumerate(new))
        return
    if len(old) * len(new) > _MAX_ALIGNED:
        pairs = [(n, n) for n in range(min(len(old), len(new)))]
    else:
        every = [(x, y) for x in range(len(old)) for y in range(len(new))]
        pairs = [max(every, key=lambda p: SequenceMatcher(None, old[p[0]], new[p[1]]).ratio())]
    (first, start), (x, y) = pairs[0], pairs[-1]
    yield from _lines(name, i, j, old[:first], new[:start])
    yield from (Edit(name, i + a, j + b, old[a], new[b]) for a, b in pairs)
    yield from _lines(name, i + x + 1, j + y + 1, old[x + 1 :], new[y + 1 :])
