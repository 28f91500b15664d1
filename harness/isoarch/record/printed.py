"""What Python and pytest say only in print, as a child process's traceback does."""

from __future__ import annotations

import re


def error_lines(text: str) -> list[str]:
    """The lines that pytest marks with "E" in a traceback, without the mark."""
    return [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]


def absent_module(text: str) -> str:
    """The top-level module that an import did not find, if there is one."""
    found = re.search(r"No module named '(\w+)", text)
    return found[1] if found else ""
