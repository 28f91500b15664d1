"""Tokens that stand for a constant's exact bits in a captured dump.

A live object's text hides or rounds its constants. Capture writes a token in their place, such
as `bits:float32:2x3:9f86d081884c7d659a2feaa0c55ad015`. It is one word, with no space, comma,
quote or bracket, and is the same on every machine. A reader keeps it as an attribute's value or
a literal, and doesn't mark the operation hidden.
"""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterable
from typing import Any

from isoarch.capture.raw import tensor_bytes

TOKEN = r"bits:\w+:[0-9x]*:[0-9a-f]{32}"
"""A pattern for a token."""
OBJECT = "object:"
"""Starts the digest of a whole object, in place of its `repr`."""
UNKNOWN_OBJECT = "<unknown "
"""Starts what stands for an object that can't be taken whole."""
CALLBACKS = "callbacks:"
"""Starts the digest of the Python functions that a compiled module calls."""
EXACT_MARK = "# isoarch: the constants above are exact"
"""The last line of a capture. Without it, a reader assumes all that its printer may lose."""


def bits_token(dtype: str, shape: Iterable[int], data: bytes | memoryview) -> str:
    """The token for elements that are given in row-major order, little-endian."""
    name = re.sub(r"\W", "_", dtype)
    return f"bits:{name}:{'x'.join(map(str, shape))}:{hashlib.sha256(data).hexdigest()[:32]}"


def array_token(array: Any) -> str:
    """The token for a numpy array or scalar. Strides and byte order don't count."""
    dtype = array.dtype
    if dtype.hasobject:
        raise TypeError("an array of Python objects has no bits to record")
    if dtype.byteorder == ">" or (dtype.byteorder == "=" and sys.byteorder == "big"):
        array = array.byteswap()
    return bits_token(dtype.name, array.shape, array.tobytes())


def tensor_token(tensor: Any) -> str | None:
    """The token for a PyTorch tensor, or None if it has no plain data (meta, fake, sparse).

    Its strides follow the bits, as in `…:strides:3x1`: they choose the kernel that reads it.
    """
    torch = sys.modules["torch"]
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not plain or tensor.is_meta or tensor.is_quantized or tensor.is_nested:
        return None
    strides = tensor.stride()
    # An expanded dimension repeats one slice, which the strides say.
    stored = tensor.detach()[tuple(slice(None if stride else 1) for stride in strides)]
    # A fresh row-major copy also resolves lazy conjugation and negation.
    copy = torch.empty(stored.shape, dtype=tensor.dtype, device="cpu").copy_(stored)
    token = bits_token(str(tensor.dtype).removeprefix("torch."), tensor.shape, tensor_bytes(copy))
    return f"{token}:strides:{'x'.join(map(str, strides))}"
