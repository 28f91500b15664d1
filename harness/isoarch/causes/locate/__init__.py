"""Finding the line that makes a difference. Adding a way to is a module here, in this table."""

from isoarch.causes.locate.case import Locator

LOCATORS: tuple[Locator, ...] = ()
"""Tried in turn until one proves a line. Compiled code comes before the Python that calls it."""
