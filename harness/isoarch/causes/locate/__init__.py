"""Finding the line that makes a difference. Adding a way to is a module here, in this table."""

from isoarch.causes.locate.callers import by_caller, by_library
from isoarch.causes.locate.case import Locator
from isoarch.causes.locate.gcc import in_gcc
from isoarch.causes.locate.python import in_python

LOCATORS: tuple[Locator, ...] = (in_gcc, by_caller, in_python, by_library)
"""Tried in turn until one proves a line. Compiled code comes before the Python that calls it."""
