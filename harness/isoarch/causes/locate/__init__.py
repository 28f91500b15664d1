"""Finding the line that makes a difference. Each method is a module here, listed in LOCATORS."""

from isoarch.causes.locate.callers import by_library
from isoarch.causes.locate.case import Locator
from isoarch.causes.locate.files import by_file
from isoarch.causes.locate.gcc import in_gcc
from isoarch.causes.locate.python import in_python
from isoarch.causes.locate.sources import in_go, in_rust
from isoarch.causes.locate.uses import in_compiled_code

LOCATORS: tuple[Locator, ...] = (
    in_gcc,
    in_rust,
    in_go,
    in_compiled_code,
    in_python,
    by_library,
    by_file,
)
"""Tried in turn until one proves a line. Compiled code comes before the Python that calls it."""
