"""A line's tolerances, and how much of them it used. These are kept apart from its value.

These are tuples because a suite may have one for each of its 200,000 assertions.
"""

from __future__ import annotations

from typing import NamedTuple

ACTUAL, DESIRED = "actual", "desired"
"""The roles of an assertion's two operands. An array's path starts with its operand's role."""


class Roles(NamedTuple):
    """How a tolerance applies to each operand of a call. An operand that is not listed is exact."""

    compared: tuple[str, ...] = (ACTUAL, DESIRED)
    feeding: tuple[str, ...] = ()
    """Those that the compared ones, or the bound, are computed from."""
    following: tuple[str, ...] = ()
    """Those that are computed from the compared ones, as `abs(a - b)` is."""
    exact: tuple[str, ...] = ()
    """Those that another part of the assertion compares with no tolerance."""


class Tolerance(NamedTuple):
    """At x, it allows `atol + rtol * |x|` if it `adds`, and otherwise the larger of the two."""

    rtol: float
    atol: float
    adds: bool = True
    roles: Roles = Roles()


Setting = tuple[tuple[str, float], ...]
"""A tolerance in the test's own words, such as `rtol` or `places`, each with its number."""
BOUND, FACTOR = "bound", "factor"
"""The words for the right side of `abs(a - b) < tol`: a plain number, or 1 for an expression."""


class Gauge(NamedTuple):
    margin: float
    """The largest share of its tolerance that any call used. At 1 an assertion fails."""
    setting: Setting = ()
    """The tolerance of the call with that margin."""
    stretches: tuple[tuple[int, tuple[Tolerance, ...]], ...] = ()
    """In the order of the calls: how many in a row had these tolerances."""
