"""Cuts an ELF file into pieces: one for each symbol, and one for each stretch between them."""

from __future__ import annotations

import io
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.descriptions import describe_reloc_type
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Section, Symbol, SymbolTableSection

from isoarch.readers.limits import MAX_BYTES

# What pyelftools raises, since it checks little of what it reads.
_DAMAGE = (
    ELFError,
    ConstructError,
    struct.error,
    zlib.error,
    LookupError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    TypeError,
)
_LOADED = SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_TLS
_FOLLOWS = (
    ".llvmbc",
    ".eh_frame",
    ".got",
    ".plt",
    ".toc",
    ".sframe",
    ".ARM.ex",
    ".gcc_except",
    ".note.gnu.b",
)
_CONTENT = ("SHT_PROGBITS", "SHT_NOBITS", "SHT_INIT_ARRAY", "SHT_FINI_ARRAY")


class Role(IntEnum):
    """What a piece holds, the most important first."""

    CODE = auto()
    DATA = auto()
    NOTES = auto()
    """It is not loaded: debug information, or the compiler's name."""
    TABLE = auto()
    """It is worked out from the rest, and so changes along with it."""


class Relocation(NamedTuple):
    offset: int
    text: str
    is_private: bool = False
    """It leads to a place in this file that has no public name, such as a constant's."""

    def moved(self, by: int) -> Relocation:
        return self._replace(offset=self.offset + by)


@dataclass(frozen=True)
class Piece:
    """Pieces are equal if their content is, wherever they lie."""

    role: Role
    data: bytes
    size: int
    """More than that of `data`, if it is zeros that the file does not hold."""
    relocations: tuple[Relocation, ...] = ()
    address: int = field(default=0, compare=False)
    offset: int = field(default=0, compare=False)
    """From the start of its symbol, or else of its section."""
    thumb: bool = False
    strings: bool = False

    def part(self, start: int, length: int) -> Piece:
        if len(self.data) <= length:
            return self
        data = self.data[start : start + length]
        moved = [each.moved(-start) for each in self.relocations]
        inside = tuple(each for each in moved if 0 <= each.offset < len(data))
        return replace(
            self,
            data=data,
            size=len(data),
            relocations=inside,
            address=self.address + start,
            offset=self.offset + start,
        )


class Key(NamedTuple):
    section: str
    symbol: str
    after: str = ""
    """For what lies between symbols: the one above."""
    copy: int = 0
    """Several files' static functions may have one name."""


@dataclass
class Elf:
    machine: str
    bits: int
    byte_order: Literal["little", "big"]
    is_linked: bool
    facts: list[str]
    """Its header, and what its tables say of each section and symbol, without any address."""
    pieces: dict[Key, Piece] = field(default_factory=dict)
    symbols: list[tuple[int, int, str]] = field(default_factory=list)
    sections: list[tuple[int, int, str]] = field(default_factory=list)
    """The addresses at which each starts and ends, in order."""

    def name_at(self, address: int) -> tuple[str, bool] | None:
        """`symbol+0x10`, or else `section+0x10`; and whether it is a symbol."""
        for spans in (self.symbols, self.sections):
            index = bisect_right(spans, address, key=lambda span: span[0]) - 1
            if index >= 0 and address < spans[index][1]:
                start, _, name = spans[index]
                return _plus(name, address - start), spans is self.symbols
        return None


def read_elf(data: bytes) -> Elf:
    """Raises `ValueError` if it is damaged."""
    try:
        return _read(ELFFile(io.BytesIO(data)), data)
    except _DAMAGE as error:
        raise ValueError(f"the ELF file is damaged ({error})") from None


class _Span(NamedTuple):
    """Where a symbol lies in its section."""

    start: int
    end: int
    name: str
    thumb: bool


def _read(file: ELFFile, data: bytes) -> Elf:
    header, sections = file.header, list(file.iter_sections())
    order: Literal["little", "big"] = "little" if file.little_endian else "big"
    facts = [f"{key[2:]} {header[key]}" for key in ("e_machine", "e_type", "e_flags")]
    facts.append(f"{file.elfclass} bits, {order}-endian")
    elf = Elf(str(header["e_machine"]), file.elfclass, order, header["e_type"] != "ET_REL", facts)
    tables = {
        index: list(section.iter_symbols())
        for index, section in enumerate(sections)
        if isinstance(section, SymbolTableSection)
    }
    # The compiler's own labels are numbered anew whenever one is added.
    symbols = [
        s for t in tables.values() for s in t if s.name and not s.name.startswith((".L", "$"))
    ]
    facts += sorted(set(map(_described, symbols)))
    facts += dict.fromkeys(f"section {_name(s)}, flags {s['sh_flags']:#x}" for s in sections[1:])
    defined: defaultdict[object, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        if symbol["st_size"]:
            defined[symbol["st_shndx"]].append(symbol)
    spans = [_spans(elf, section, defined[index]) for index, section in enumerate(sections)]
    for section, own in zip(sections, spans, strict=True):
        is_named = elf.is_linked or _role(section) is Role.CODE
        if is_named and section["sh_flags"] & _LOADED == SH_FLAGS.SHF_ALLOC:
            base = _base(elf, section)
            elf.sections.append((base, base + section["sh_size"], section.name))
            elf.symbols += [(base + span.start, base + span.end, span.name) for span in own]
    elf.symbols.sort()
    elf.sections.sort()
    relocations = _relocations(elf, file, sections, tables)
    for index, section in enumerate(sections):
        if index and (elf.is_linked or not isinstance(section, RelocationSection)):
            _cut(elf, section, data, spans[index], relocations[0 if elf.is_linked else index])
    return elf


def _base(elf: Elf, section: Section) -> int:
    """Its address, or in an unlinked object its offset in the file."""
    return int(section["sh_addr" if elf.is_linked else "sh_offset"])


def _described(symbol: Symbol) -> str:
    words = symbol["st_info"]["bind"], symbol["st_other"]["visibility"], symbol["st_info"]["type"]
    said = " ".join(str(word)[4:].lower() for word in words if word != "STV_DEFAULT")
    return f"{'undefined ' * (symbol['st_shndx'] == 'SHN_UNDEF')}{said} {symbol.name}"


def _spans(elf: Elf, section: Section, symbols: list[Symbol]) -> list[_Span]:
    """In order. Of those that overlap, only the first."""
    found: list[_Span] = []
    is_arm = elf.machine == "EM_ARM" and _role(section) is Role.CODE
    is_placed = elf.is_linked and not section["sh_flags"] & SH_FLAGS.SHF_TLS
    for symbol in sorted(symbols, key=lambda each: (each["st_value"], each.name)):
        # On ARM, the lowest bit of a function's address says that it is Thumb code.
        thumb = is_arm and bool(symbol["st_value"] & 1)
        start = symbol["st_value"] - thumb - (section["sh_addr"] if is_placed else 0)
        end = start + symbol["st_size"]
        if (found[-1].end if found else 0) <= start and end <= section["sh_size"]:
            found.append(_Span(start, end, symbol.name, thumb))
    return found


def _relocations(
    elf: Elf, file: ELFFile, sections: list[Section], tables: dict[int, list[Symbol]]
) -> defaultdict[int, list[Relocation]]:
    """By the section that they change. The loader's, which go by address, are those of 0."""
    found: defaultdict[int, list[Relocation]] = defaultdict(list)
    for section in sections:
        is_used = not elf.is_linked or section["sh_flags"] & SH_FLAGS.SHF_ALLOC
        if not (isinstance(section, RelocationSection) and is_used):
            continue
        for entry in section.iter_relocations():
            is_private = True
            name, addend = "", entry["r_addend"] if entry.is_RELA() else 0
            if entry["r_info_sym"]:
                symbol = tables[section["sh_link"]][entry["r_info_sym"]]
                name = symbol.name or sections[symbol["st_shndx"]].name
                is_private = symbol["st_info"]["bind"] == "STB_LOCAL"
            if elf.is_linked:
                # Where there is no addend, the address is what the file holds in that place.
                text = _plus(name, addend) if name or not addend else _pointer(elf, addend)
            else:
                kind = describe_reloc_type(entry["r_info_type"], file)
                kind = kind if kind.startswith("R_") else f"relocation {entry['r_info_type']}"
                text = f"{kind} {_plus(name, addend)}".strip()
            home = 0 if elf.is_linked else section["sh_info"]
            base = _base(elf, sections[home])
            found[home].append(Relocation(base + entry["r_offset"], text, is_private))
    for listed in found.values():
        listed.sort()
    return found


def _pointer(elf: Elf, address: int) -> str:
    return (elf.name_at(address) or (f"{address:#x}",))[0]


def _cut(
    elf: Elf, section: Section, file: bytes, spans: list[_Span], relocations: list[Relocation]
) -> None:
    role, size, flags = _role(section), section["sh_size"], section["sh_flags"]
    base, offset = _base(elf, section), section["sh_offset"]
    data = b"" if section["sh_type"] == "SHT_NOBITS" else file[offset : offset + size]
    if section["sh_type"] != "SHT_NOBITS" and len(data) < size:
        raise ValueError(f"the section {section.name} is cut short")
    if section.compressed and section.data_size <= MAX_BYTES:
        size = len(data := section.data())
    if elf.is_linked and role is not Role.DATA:
        relocations = []

    def add(key: Key, start: int, end: int, thumb: bool) -> None:
        first, last = (bisect_left(relocations, (base + edge, "")) for edge in (start, end))
        own = [each.moved(-base - start) for each in relocations[first:last]]
        content = data[start:end]
        if start == end or (key.after and not own and not content.strip(b"\0")):
            return
        if elf.is_linked and own and content:
            content, own = _without_pointers(elf, content, own)
        if "..L" in section.name and not key.symbol and content:
            _append(elf, Key(_name(section), ""), Piece(role, content, len(content), tuple(own)))
            return
        while key in elf.pieces:
            key = key._replace(copy=key.copy + 1)
        place = base + start, 0 if key.symbol else start
        strings = bool(flags & SH_FLAGS.SHF_STRINGS)
        elf.pieces[key] = Piece(role, content, end - start, tuple(own), *place, thumb, strings)

    reached, between = 0, Key(section.name, "")
    # Debian builds for armhf as Thumb, and a stripped file no longer says so.
    mostly_thumb = elf.machine == "EM_ARM" and section.name == ".text"
    for span in spans:
        add(between, reached, span.start, mostly_thumb)
        add(Key(section.name, span.name), span.start, span.end, span.thumb)
        reached, between = span.end, Key(section.name, "", span.name)
    add(between, reached, size, mostly_thumb)


def _name(section: Section) -> str:
    """Some compilers give each constant a section, named after its numbered label."""
    name, label, _ = str(section.name).partition("..L")
    return f"{name}..L…" if label else name


def _append(elf: Elf, key: Key, piece: Piece) -> None:
    if above := elf.pieces.get(key):
        start = (above.size + 8) & -8
        moved = [each.moved(start) for each in piece.relocations]
        data = above.data.ljust(start, b"\0") + piece.data
        piece = Piece(piece.role, data, len(data), (*above.relocations, *moved))
    elf.pieces[key] = piece


def _without_pointers(
    elf: Elf, content: bytes, relocations: list[Relocation]
) -> tuple[bytes, list[Relocation]]:
    """A pointer counts by what it points to."""
    data, named = bytearray(content), []
    for at, text, _ in relocations:
        word = data[at : at + elf.bits // 8]
        data[at : at + len(word)] = bytes(len(word))
        named.append(Relocation(at, text or _pointer(elf, int.from_bytes(word, elf.byte_order))))
    return bytes(data), named


def _role(section: Section) -> Role:
    flags = section["sh_flags"]
    if section.name.startswith(_FOLLOWS) or section["sh_type"] not in _CONTENT:
        return Role.TABLE
    if section.name.startswith(".debug_") and not flags & SH_FLAGS.SHF_STRINGS:
        return Role.TABLE
    if flags & SH_FLAGS.SHF_EXECINSTR:
        return Role.CODE
    return Role.DATA if flags & SH_FLAGS.SHF_ALLOC else Role.NOTES


def _plus(name: str, offset: int) -> str:
    return f"{name}{offset:+#x}" if offset else name
