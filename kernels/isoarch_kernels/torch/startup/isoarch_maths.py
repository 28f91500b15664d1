"""Lead Python's and numpy's calls of maths functions to the launcher's library.

It is done beneath Python, so it holds for `**`, for `random.gauss`, and for names that were bound
earlier. Other libraries keep the C library's functions. A child runs this as it starts, so it
imports only the standard library.
"""

from __future__ import annotations

import cmath
import ctypes
import functools
import importlib
import math
import sys
import types
from collections.abc import Callable

VARIABLE = "ISOARCH_SAME_MATHS"  # the library's path
# A child loads this file under another name than the package does, so what is shared lies in `sys`.
_LIBRARY = "_isoarch_maths"
# numpy has vector code of its own for these, by the processor.
_UFUNCS = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "power": "pow",
}
_REPLACE_LOOP = 30  # the place of PyUFunc_ReplaceLoopBySignature in numpy's C API
_POINTER = ctypes.c_void_p


def is_installed() -> bool:
    return hasattr(sys, _LIBRARY)


def _redirect(module: types.ModuleType | None) -> None:
    """With none, or a built-in one, it is the interpreter itself."""
    file = getattr(module, "__file__", None)
    if module and file:
        inside = ctypes.CDLL(file)[f"PyInit_{module.__name__.rpartition('.')[2]}"]
    else:
        inside = ctypes.pythonapi.PyFloat_FromDouble
    if getattr(sys, _LIBRARY).ik_redirect(inside):
        raise OSError(f"can't replace the maths functions of {file or sys.executable}")


def install(path: str) -> None:
    library = ctypes.PyDLL(path)
    if not library.ik_runs_here():
        raise OSError(f"{path} was built for another processor")
    setattr(sys, _LIBRARY, library)
    for module in (None, math, cmath):
        _redirect(module)


def cover_numpy() -> list[str]:
    """It returns whatever of Python's or numpy's still goes elsewhere."""
    np, library = importlib.import_module("numpy"), getattr(sys, _LIBRARY)
    for name in ("numpy.random", "numpy.fft"):
        importlib.import_module(name)
    for name, module in list(sys.modules.items()):
        if name.startswith("numpy.") and str(getattr(module, "__file__", "")).endswith(".so"):
            _redirect(module)
    core = sys.modules.get("numpy._core._multiarray_umath") or np.core._multiarray_umath
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(_POINTER), ctypes.py_object, _POINTER)
    api = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(core._UFUNC_API, None)
    replace = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, *[_POINTER] * 3)(api[_REPLACE_LOOP])
    calls: dict[str, Callable[[], object]] = {
        "**": functools.partial(pow, 0.3, 0.7),
        "math.exp": functools.partial(math.exp, 0.3),
    }
    for kind, c_type in ((np.float32, "float"), (np.float64, "double")):
        calls[f"numpy.{kind.__name__}'s **"] = functools.partial(pow, kind(0.3), kind(0.7))
        for name, ours in _UFUNCS.items():
            ufunc = getattr(np, name)
            signature = (ctypes.c_int * ufunc.nargs)(*[np.dtype(kind).num] * ufunc.nargs)
            replace(ufunc, library[f"ik_{ours}_{c_type}"], signature, ctypes.byref(_POINTER()))
            # One call, where a loop over the C library's function would make several.
            operands = [np.ones(3, kind)] * ufunc.nin
            calls[f"numpy.{name} for {kind.__name__}"] = functools.partial(ufunc, *operands)

    def arrives(name: str) -> bool:
        before = library.ik_calls()
        calls[name]()
        return bool(library.ik_calls() == before + 1)

    with np.errstate(all="ignore"):
        return [name for name in calls if not arrives(name)]
