"""Finding the line that makes a difference. Adding a way to is a module here, in this table."""

from isoarch.causes.locate.callers import by_library
from isoarch.causes.locate.case import Locator
from isoarch.causes.locate.gcc import in_gcc
from isoarch.causes.locate.python import in_python
from isoarch.causes.locate.sources import in_go, in_rust
from isoarch.causes.locate.uses import in_compiled_code

LOCATORS: tuple[Locator, ...] = (in_gcc, in_rust, in_go, in_compiled_code, in_python, by_library)
"""Tried in turn until one proves a line. Compiled code comes before the Python that calls it."""
