"""Acting on a module as soon as it is imported, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


class AfterImport:
    """A finder that finds nothing itself."""

    def __init__(self, actions: dict[str, Action]) -> None:
        self._pending = dict(actions)
        for name in actions.keys() & sys.modules.keys():
            self._pending.pop(name)(sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name not in self._pending:
            return None
        # The search below comes past this finder again.
        action = self._pending.pop(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._pending[name] = action
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, action)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, action: Action) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)
