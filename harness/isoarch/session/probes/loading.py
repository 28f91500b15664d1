"""Having a Python compile the project's modules with probes, however it comes to load them."""

from __future__ import annotations
import __future__

import _imp
import builtins
import contextlib
import importlib.util
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from isoarch.session.after_import import AfterImport
from isoarch.session.asserts.places import Places
from isoarch.session.main_program import run_main_through
from isoarch.session.probes import plan as plans
from isoarch.session.probes import sites
from isoarch.session.probes.hooks import Hooks
from isoarch.session.probes.plan import Plan

_compile = compile


def start() -> None:
    """Before any of the program's own code."""
    folder = os.environ[plans.VARIABLE]
    if not (found := next(plans.records(f"{folder}/{plans.PLAN}"), None)):
        return
    loader, kind = _Loader(plan := Plan(*found), folder), Hooks
    if plan.way == plans.BY_TURN:
        from isoarch.session.probes.turns import TurnHooks as kind
    setattr(builtins, sites.NAME, kind(plan, folder, loader.is_own))
    builtins.compile = loader.compile
    plain = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, name: str) -> CodeType | None:
        code = (
            loader.cached(self.path, self.get_data(self.path)) if loader.name(self.path) else None
        )
        return code or plain(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    AfterImport({"_pytest.assertion.rewrite": _keep_pytest_from_its_cache})
    run_main_through(loader.cached)


def _keep_pytest_from_its_cache(rewrite: Any) -> None:
    rewrite._read_pyc = rewrite._write_pyc = lambda *args, **options: None


class _Loader:
    def __init__(self, plan: Plan, folder: str) -> None:
        self._plan, self._folder = plan, folder
        copy = os.environ.setdefault(plans.COPY, os.getcwd())
        self._places = [Places(root) for root in (copy, os.path.realpath(copy), plan.root)]
        self._own: dict[str, bool] = {}

    def name(self, file: str) -> str:
        """Empty for a file that is not the project's, or that the run has made."""
        name = next(filter(None, (places.name(file) for places in self._places)), "")
        return name if name and os.path.isfile(os.path.join(self._plan.root, name)) else ""

    def is_own(self, module: str) -> bool:
        if type(module) is not str:
            return False
        if (known := self._own.get(module)) is None:
            file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""
            # A module that nobody has imported was run from its file, as a test may be.
            known = bool(module) and module not in sys.modules and not module.startswith("_")
            known = known and module.partition(".")[0] not in sys.modules
            known = self._own[module] = known or (file.endswith(".py") and bool(self.name(file)))
        return known

    def compile(
        self, source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False,
        optimize: int = -1, **options: Any,
    ) -> Any:  # fmt: skip
        import ast

        if not dont_inherit:
            flags |= sys._getframe(1).f_code.co_flags & __future__.annotations.compiler_flag
        file = os.fsdecode(filename)
        if mode == "exec" and not flags & ast.PyCF_ONLY_AST and (name := self.name(file)):
            source = _compile(source, file, mode, flags | ast.PyCF_ONLY_AST, True)
            with contextlib.suppress(RecursionError):
                sites.instrument(tree := source, name, self._plan)
                return self._loaded(_compile(tree, file, mode, flags, True, optimize))
            with open(file, "rb") as original:
                source = original.read()
        return _compile(source, filename, mode, flags, True, optimize, **options)

    def cached(self, file: str, source: bytes) -> CodeType | None:
        """None where Python is to do as it always does, as in wording a syntax error."""
        if not (name := self.name(file)):
            return None
        plan = self._plan
        how = (plan.way, plan.wide, plan.skims, plan.between_targets, plan.test)
        made_of = (name, how, sys.flags.optimize)
        key = importlib.util.source_hash(ascii(made_of).encode() + source).hex()
        with contextlib.suppress(OSError, EOFError), open(f"{plan.cache}/{key}", "rb") as kept:
            code = marshal.loads(kept.read())
            _imp._fix_co_filename(code, file)  # type: ignore[attr-defined]
            return self._loaded(code)
        try:
            made: CodeType = self.compile(source, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return None
        plans.append(draft := f"{self._folder}/{os.getpid()}.{key}", marshal.dumps(made))
        with contextlib.suppress(OSError):
            os.rename(draft, f"{plan.cache}/{key}")
        return made

    def _loaded(self, code: CodeType) -> CodeType:
        plans.note(self._folder, plans.STARTED)
        return code
