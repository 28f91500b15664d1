"""Data that stands at the repository's root, and that the wheel carries inside the package."""

from __future__ import annotations

from pathlib import Path


def shipped(folder: str) -> Path:
    # An editable install does not see what the wheel force-includes.
    packaged = Path(__file__).parent / "data" / folder
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / folder
