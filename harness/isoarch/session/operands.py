"""Keeping what a test hands to its assertions, by the line that each stands on."""

from __future__ import annotations

import dataclasses
import hashlib
import numbers
import re
import struct
import sys
from collections import deque
from decimal import Decimal
from typing import Any

from isoarch.capture.arrays import capture_array
from isoarch.record.assertions import END_OF_CALL, line_of
from isoarch.record.values import Leaf, Value

MAX_LINE_BYTES = 64 << 20
"""Past this much from one line of one test, an array is kept as its SHA-256."""
_PLAIN_DTYPES = {"?", "e", "f", "d", "F", "D", *"bhilqBHILQ"}
_DOUBLE = struct.Struct("<d")
_NUMERIC = re.compile(r"bool|u?int|b?float|complex|datetime|timedelta")
_NOT_NUMBERS = (str, bytes, type(None), type)


class Operands:
    def __init__(self) -> None:
        self._lines: dict[str, bytearray] = {}
        self._heads: dict[tuple[object, ...], bytes] = {}
        self._on_device = False

    def add(self, place: str, actual: object, desired: object) -> None:
        if isinstance(actual, _NOT_NUMBERS):
            return
        kept = self._lines.get(place) or bytearray()
        before = len(kept)
        try:
            self._append(kept, "actual", actual)
            if not isinstance(desired, _NOT_NUMBERS):
                self._append(kept, "desired", desired)
        # An operand may be any object at all, and the assertion must still have its own outcome.
        # Half a call would pass for the whole, so none of it is kept.
        except Exception:
            del kept[before:]
        if len(kept) > before:
            kept += END_OF_CALL
            self._lines[place] = kept

    def take(self) -> tuple[tuple[Value, ...], bool]:
        """The values so far, and whether any was on a GPU."""
        lines, on_device, self._lines, self._on_device = self._lines, self._on_device, {}, False
        return tuple(
            Value(at, "assertion", data=bytes(kept)) for at, kept in lines.items()
        ), on_device

    def _append(self, kept: bytearray, role: str, operand: Any) -> None:
        # A suite may make millions of calls, so the commonest operands take a short way.
        numpy = sys.modules.get("numpy")
        if type(operand) is float:
            kept += self._head(role, "float64", (), 8) + _DOUBLE.pack(operand)
        elif numpy and _is_plain(numpy, operand) and len(kept) + operand.nbytes <= MAX_LINE_BYTES:
            dtype = operand.dtype
            kept += self._head(role, dtype, operand.shape, dtype.itemsize)
            if sys.byteorder == "big" or not dtype.isnative:
                operand = numpy.asarray(operand).astype(dtype.newbyteorder("<"))
            kept += operand.tobytes()
        else:
            self._append_any(kept, role, operand)

    def _head(self, role: str, dtype: Any, shape: tuple[int, ...], itemsize: int) -> bytes:
        key = (role, type(dtype), dtype, shape)
        if (head := self._heads.get(key)) is None:
            name = dtype if isinstance(dtype, str) else dtype.name
            head = self._heads[key] = line_of(Leaf(role, name, shape, itemsize))
        return head

    def _append_any(self, kept: bytearray, role: str, operand: object) -> None:
        if isinstance(operand, Decimal | numbers.Real) and not hasattr(operand, "dtype"):
            # A decimal or a fraction may hold more than a float does.
            exact = not isinstance(operand, int | float)
            operand = {"near": float(operand), "exact": str(operand)} if exact else operand
        for part in capture_array(list(operand) if isinstance(operand, deque) else operand):
            leaf = dataclasses.replace(part.leaf, path=role + part.leaf.path)
            self._on_device |= part.on_device
            # Strings may be anything, such as a token, and nobody chose to record them.
            if _NUMERIC.match(leaf.dtype) and len(kept) + len(part.data) <= MAX_LINE_BYTES:
                kept += line_of(leaf) + part.data
            else:
                kept += line_of(Leaf(f"the SHA-256 of {leaf.path}", "uint8", (32,), 1))
                kept += hashlib.sha256(line_of(leaf) + part.data).digest()


def _is_plain(numpy: Any, operand: Any) -> bool:
    ours = type(operand) is numpy.ndarray or isinstance(operand, numpy.generic)
    return ours and operand.dtype.char in _PLAIN_DTYPES
