"""Keeping what a test hands to its assertions, by the line that each stands on."""

from __future__ import annotations

import dataclasses
import functools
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
_BIG = ">=" if sys.byteorder == "big" else ">"
_DOUBLE = struct.Struct("<d")
_NUMERIC = re.compile(r"bool|u?int|b?float|complex|datetime|timedelta")
_NOT_NUMBERS = (str, bytes, type(None), type)


class Operands:
    def __init__(self) -> None:
        self._lines: dict[str, bytearray] = {}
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
        kind: Any = type(operand)
        if kind is float:
            kept += _head(role, "float64", (), 8) + _DOUBLE.pack(operand)
        elif _is_numpys(kind) and (head := _plain_head(role, operand.dtype, operand.shape)):
            numpy = sys.modules["numpy"]
            if operand.dtype.byteorder in _BIG:
                operand = numpy.asarray(operand, operand.dtype.newbyteorder("<"))
            if len(kept) + operand.nbytes <= MAX_LINE_BYTES:
                kept += head
                kept += operand.tobytes()
            else:
                kept += _digest(role, head, numpy.ascontiguousarray(operand))
        else:
            self._append_any(kept, role, operand)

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
                kept += _digest(leaf.path, line_of(leaf), part.data)


def _digest(path: str, head: bytes, data: Any) -> bytes:
    digest = hashlib.sha256(head)
    digest.update(data)
    return line_of(Leaf(f"the SHA-256 of {path}", "uint8", (32,), 1)) + digest.digest()


@functools.lru_cache(1 << 8)
def _is_numpys(kind: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and (kind is numpy.ndarray or issubclass(kind, numpy.generic))


@functools.lru_cache(1 << 12)
def _head(role: str, dtype: str, shape: tuple[int, ...], itemsize: int) -> bytes:
    return line_of(Leaf(role, dtype, shape, itemsize))


@functools.lru_cache(1 << 12, typed=True)
def _plain_head(role: str, dtype: Any, shape: tuple[int, ...]) -> bytes:
    return _head(role, dtype.name, shape, dtype.itemsize) if dtype.char in _PLAIN_DTYPES else b""
