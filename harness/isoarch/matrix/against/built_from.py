"""Whether a change may have a part in a compiled program."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from isoarch.provision.languages import LANGUAGES

_OTHER_SOURCES = re.compile(
    r"\.(h|hh|hpp|hxx|cuh|inc|[sS]|asm|pyx|zig|nim|swift|hs|ml|adb|pas|cr|d|mm?)$"
)
_BUILD_SCRIPTS = re.compile(
    r"(^|/)(CMake\w+\.(txt|json)|meson_options\.txt|Cargo\.toml|setup\.py)$"
)
_NOT_COMPILED = re.compile(
    r"\.(pyi?|ipynb|sh|bash|[cm]?js|ts|rb|pl|lua|r|jl|sql|md|rst|txt|html|css|pdf|svg|png|jpe?g"
    r"|jsonl?|ya?ml|toml|ini|cfg|xml|[ct]sv|dat|np[yz]|parquet|log|out|expected)$"
    r"|(^|/)(\.[^/]*|README|LICENSE|NEWS|AUTHORS|(docs?|goldens?|\.github)/.*)$",
    re.IGNORECASE,
)


def _is_source(name: str) -> bool:
    return any(each.search(name) for each in (_OTHER_SOURCES, *(row.sources for row in LANGUAGES)))


def needs_a_rebuild(changed: Sequence[str], files: Iterable[str]) -> bool:
    """In a project with compiled sources, all changes do but for documents, data and scripts."""
    unknown = (
        name for name in changed if _BUILD_SCRIPTS.search(name) or not _NOT_COMPILED.search(name)
    )
    return any(map(_is_source, changed)) or (any(unknown) and any(map(_is_source, files)))
