"""Loading the project's modules with their assertions rewritten.

The code is cached under a name of its own, so that neither Python nor a bare pytest ever loads it,
and we never load theirs.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import marshal
import os
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from isoarch.capture.code import nested_codes
from isoarch.session.after_import import AfterImport
from isoarch.session.asserts import rewrite
from isoarch.session.asserts.nodes import NAME
from isoarch.session.asserts.places import PLACES

Finish = Callable[[ast.Module, bytes], None]


def rewrite_imports() -> None:
    """Every finder ends at this loader, those of editable installs included."""
    plain = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, name: str) -> CodeType | None:
        if PLACES.name(self.path):
            source = self.get_data(self.path)
            # On a syntax error, Python's own loader reports it.
            with contextlib.suppress(SyntaxError):
                if rewrite.WORTH_READING.search(source):
                    return code_of(self.path, source)
        return plain(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    AfterImport({"numba.core.bytecode": _hide_from_numba})


def code_of(file: str, source: bytes, finish: Finish | None = None, by: str = "") -> CodeType:
    """`finish` rewrites the tree further, and `by` says how."""
    name = PLACES.name(file)
    # The search for a line wraps `compile` to insert probes. That code must not be cached.
    if compile.__module__ != "builtins":
        return compiled(file, name, source, finish)
    cache = Path(importlib.util.cache_from_source(file, optimization=f"isoarch{bool(by):d}"))
    made_of = repr((file, name, by, sys.flags.optimize, _release())).encode(errors="replace")
    key = importlib.util.source_hash(made_of + source)
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        if (stored := cache.read_bytes()).startswith(key):
            return marshal.loads(stored[len(key) :])  # type: ignore[no-any-return]
    code = compiled(file, name, source, finish)
    if not sys.dont_write_bytecode:
        with contextlib.suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            draft = cache.with_suffix(f".{os.getpid()}")
            draft.write_bytes(key + marshal.dumps(code))
            draft.replace(cache)
    return code


def compiled(file: str, name: str, source: bytes, finish: Finish | None = None) -> CodeType:
    tree = ast.parse(source, file)
    is_test = finish is not None or "test" in name.lower()
    rewrite.instrument(tree, name, importlib.util.decode_source(source), is_test)
    if finish:
        finish(tree, source)
    return compile(tree, file, "exec", dont_inherit=True)


@functools.cache
def _release() -> bytes:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return importlib.util.source_hash(b"".join(map(Path.read_bytes, files)))


def _hide_from_numba(bytecode: Any) -> None:
    """numba compiles a function's bytecode, and would refuse our calls."""
    get_code_object = bytecode.get_code_object

    def as_written(function: Any) -> Any:
        code = get_code_object(function)
        if code is None or not any(NAME in each.co_names for each in nested_codes(code)):
            return code
        return _originals(code.co_filename).get((code.co_qualname, code.co_firstlineno), code)

    bytecode.get_code_object = as_written


@functools.cache
def _originals(file: str) -> dict[tuple[str, int], CodeType]:
    with warnings.catch_warnings(action="ignore"):
        module = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
    return {(code.co_qualname, code.co_firstlineno): code for code in nested_codes(module)}
