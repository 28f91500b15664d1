"""Captures a TVM module or function as TVMScript, with a token for each constant that it omits."""

from __future__ import annotations

import re
import sys
from typing import Any

from isoarch.capture.bits import bits_token


def capture(obj: Any) -> str | None:
    """An `IRModule`, a `PrimFunc` or a Relax function."""
    tvm = sys.modules["tvm"]
    if not isinstance(obj, (tvm.IRModule, tvm.ir.BaseFunc)):
        return None
    text = str(obj.script())
    if "metadata[" not in text:
        return text
    structural_map = getattr(sys.modules.get("tvm_ffi"), "structural_map", None)
    if structural_map is None:
        return str(obj.script(show_meta=True))
    # `show_meta=True` would print every weight, and on a tensor it crashes TVM 0.27.
    spelled = structural_map(obj, (tvm.ir.Constant, _spelled))
    text = str(spelled.script())
    only_strings = set(re.findall(r'metadata\["([^"]*)', text)) == {"ir.StringImm"}
    return str(spelled.script(show_meta=True)) if only_strings else text


def _spelled(constant: Any) -> Any:
    """What the printer writes in place, for a constant that it would leave to the metadata."""
    tvm, value = sys.modules["tvm"], getattr(constant, "value", None)
    if not isinstance(value, tvm.runtime.Tensor) or "metadata[" not in constant.script():
        return constant
    array = value.numpy()
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return tvm.relax.ExternFunc(bits_token(str(value.dtype), value.shape, data))
