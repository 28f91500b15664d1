"""Disassembles a piece of an ELF file, and tells its addresses from its other numbers."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from isoarch.readers.binaries.elf import Elf, Piece


class Row(NamedTuple):
    offset: int
    text: str
    key: str
    """Without the addresses that change whenever something else grows."""
    target: int | None = None
    """Where in its own piece it branches to."""


class _Machine(NamedTuple):
    arch: str
    modes: str
    """Both as capstone names them."""
    relative: str
    """The instructions whose last operand, if it is a number, is an address."""
    upper: str = ""
    """Those that put the upper part of an address in their first operand."""
    bases: tuple[str, ...] = ()
    """The registers that always hold an address."""


_X86 = r"(?:\w+ )?(?:j\w+|call|loop\w*)"
_CONDITION = "(?:eq|ne|hs|lo|mi|pl|v[sc]|hi|ls|[gl][et])?"
_MACHINES = {
    "EM_X86_64": _Machine("X86", "64", _X86),
    "EM_386": _Machine("X86", "32", _X86),
    "EM_AARCH64": _Machine("ARM64", "ARM", r"bl?|b\.\w+|[ct]bn?z|adr", "adrp "),
    "EM_ARM": _Machine("ARM", "ARM V8", rf"(?:b|blx?){_CONDITION}(?:\.w)?|cbn?z"),
    "EM_PPC64": _Machine("PPC", "64", r"b(?!cd|r|perm)\S*", r"addis r\d+, r1?2,", ("r2",)),
    "EM_S390": _Machine("SYSZ", "", r"j\w*|br\w+|c\w*j\w*|larl|(?:l|st|c|ex)\w*rl"),
    "EM_RISCV": _Machine(
        "RISCV", "RISCV64 RISCVC", r"(?:c\.)?(?:j|jal|b(?:eq|ne|[gl][et])\w?)", "auipc ", ("gp",)
    ),
}
_NUMBER = r"-?(?:0x[0-9a-f]++|\d++)"
_NUMBERS = re.compile(rf"(?<![\w.]){_NUMBER}\b")
_LAST_NUMBER = re.compile(rf"(?:^|(?<= ))#?({_NUMBER})$")
_RIP = re.compile(rf"rip ([+-]) ({_NUMBER})")
_LITERAL = re.compile(rf"(\w++), \[pc(?:, #({_NUMBER}))?\]")
_REGISTER = re.compile(r"\b[a-z]\w*+")


def can_disassemble(elf: Elf) -> bool:
    return _engine(elf.machine, elf.byte_order, False) is not None


@cache
def _engine(machine: str, byte_order: str, thumb: bool) -> Any:
    try:
        import capstone
    except ImportError:
        return None
    if machine not in _MACHINES:
        return None
    arch, modes, *_ = _MACHINES[machine]
    names = [*modes.split(), *["THUMB"] * thumb, *["BIG_ENDIAN"] * (byte_order == "big")]
    mode = sum(getattr(capstone, f"CS_MODE_{name}") for name in names)
    engine = capstone.Cs(getattr(capstone, f"CS_ARCH_{arch}"), mode)
    engine.skipdata = True
    return engine


class Disassembly:
    def __init__(self, elf: Elf, piece: Piece) -> None:
        self._elf, self._piece = elf, piece
        self._machine = _MACHINES[elf.machine]
        self._bases = set(self._machine.bases)
        self._relocated = [each.offset for each in piece.relocations]
        self._literals: dict[int, bool] = {}
        """ARM keeps constants among its code. The offset of each, and whether it is an address."""
        self._loaded: dict[str, int] = {}
        self._above = ""

    def __iter__(self) -> Iterator[Row]:
        elf, piece, at = self._elf, self._piece, 0
        engine = _engine(elf.machine, elf.byte_order, piece.thumb)
        while at < len(piece.data):
            start = at
            # In short runs, since a constant may turn out to lie ahead.
            for _, size, name, operands in engine.disasm_lite(
                piece.data[at : at + 4096], piece.address + at, 256
            ):
                if at in self._literals:
                    break
                row = self._row(at, size, name, operands)
                self._above, at = row.text, at + size
                yield row
            if at == start:
                text = f".word {int.from_bytes(piece.data[at : at + 4], elf.byte_order):#x}"
                yield Row(at, text, ".word" if self._literals.get(at) else text)
                at += 4

    def _row(self, at: int, size: int, name: str, operands: str) -> Row:
        elf, address, text = self._elf, self._piece.address + at, f"{name} {operands}".strip()
        if (last := _LAST_NUMBER.search(operands)) and re.fullmatch(self._machine.relative, name):
            index = bisect_left(self._relocated, at)
            if index < len(self._relocated) and self._relocated[index] < at + size:
                return Row(at, text := text.removesuffix(last[0]) + "…", text)
            target = int(last[1], 0) + (address if elf.machine == "EM_RISCV" else 0)
            return self._naming(at, text.removesuffix(last[0]), target, "")
        if elf.is_linked and (rip := _RIP.search(text)):
            target = address + size + int(rip[1] + rip[2], 0)
            return self._naming(at, text[: rip.start()], target, text[rip.end() :])
        is_address = self._notes_literal(at, name, operands) or (
            elf.is_linked and self._holds_address(text, operands)
        )
        return Row(at, text, _NUMBERS.sub("", text) if is_address else text)

    def _naming(self, at: int, before: str, address: int, after: str) -> Row:
        piece = self._piece
        if 0 <= (inside := address - piece.address) < piece.size:
            return Row(at, f"{before}+{piece.offset + inside:#x}{after}", before + after, inside)
        name, is_symbol = self._elf.name_at(address) or (f"{address:#x}", False)
        key = name if is_symbol else re.sub(r"\+?0x\w++$", "", name)
        return Row(at, before + name + after, before + key + after)

    def _notes_literal(self, at: int, name: str, operands: str) -> bool:
        if self._elf.machine != "EM_ARM":
            return False
        if name.startswith("ldr") and (load := _LITERAL.fullmatch(operands)):
            address = self._piece.address + at
            counter = (address + 4) & ~3 if self._piece.thumb else address + 8
            self._loaded[load[1]] = place = counter + int(load[2] or "0", 0) - self._piece.address
            self._literals.setdefault(place, False)
            return True
        if (
            name == "add"
            and "pc" in (used := _REGISTER.findall(operands))
            and used[0] in self._loaded
        ):
            self._literals[self._loaded[used[0]]] = True
        return False

    def _holds_address(self, text: str, operands: str) -> bool:
        """Whether its numbers are parts of an address that takes several instructions to make."""
        if "get_pc_thunk" in self._above and text.startswith("add "):
            return True
        if not (self._machine.upper and (used := _REGISTER.findall(operands))):
            return False
        if re.match(self._machine.upper, text):
            self._bases.add(used[0])
            return True
        found = not self._bases.isdisjoint(used[1:])
        if used[0] not in self._machine.bases and not text.startswith("st"):
            self._bases.discard(used[0])
        return found
