"""A golden with no numbers calls a difference close only where the numbers would."""

import unittest

import numpy as np
import pytest

from isoarch.comparison.values.margins import gap
from isoarch.record.values import Check, Value
from isoarch.session.asserts import hooks, journal
from isoarch.store import rows
from isoarch.store.assertions import calls_in
from tests.harness.support.assertions import assertion


def verdict(then, now, *, with_numbers=False):
    found = rows.compare(rows.row_of(then, None), now, "", lambda: then if with_numbers else None)
    return str(found.verdict)


def test_whatever_is_called_close_is_within_the_margin():
    rng, close = np.random.default_rng(0), 0
    for _ in range(600):
        dtype = rng.choice(["f8", "f4", "c16"])
        limits = {name: rng.choice([0, 1e-3, 1e-7]) for name in ("rtol", "atol")}
        x = rng.choice([0, 1, -1, 0.3, 1e-9, 1e30], 2) * rng.choice([1, rng.random()])
        allowed, margin = limits["atol"] + limits["rtol"] * abs(x), rng.choice([0.02, 0.5])

        def near(x=x, allowed=allowed, dtype=dtype):
            return (x + allowed * rng.normal(size=2) * rng.choice([0, 1e-4, 0.02, 0.4])).astype(
                dtype
            )

        desired = near()
        then = assertion(2, near(), desired, **limits)
        now = assertion(
            2, near(), near() if rng.random() < 0.5 else desired, **limits, margin=margin
        )
        if verdict(then, now) == "close":
            close += 1
            apart = gap(calls_in(then.read()), calls_in(now.read()), now.check.gauge)
            assert max(apart, then.check.gauge.margin, now.check.gauge.margin) <= margin * 1.01
    assert close > 60


X = np.arange(1000.0)
UP, SINGLES = np.nextafter(X, np.inf), X.astype("f4")
LOOSE = {"rtol": 1e-7, "atol": 1e-12}


@pytest.mark.parametrize(
    ("actual", "desired", "margin", "expected"),
    [
        (UP, UP, 0.1, "close"),
        (X * (1 + 3e-8), X, 0.5, "close"),
        (UP, UP, None, "different"),
        (X * (1 + 7e-8), X, 0.5, "different"),
        (X * 2, X * 2, 1, "different"),
        (np.where(X, X, np.nan), np.where(X, X, np.nan), 1, "different"),
        (X[1:], X[1:], 1, "different"),
        (SINGLES, SINGLES, 1, "different"),
    ],
)
def test_last_bits_are_close_and_nothing_else(actual, desired, margin, expected):
    now = assertion(2, actual, desired, **LOOSE, margin=margin)
    assert verdict(assertion(2, X, X, **LOOSE), now) == expected


@pytest.mark.parametrize(("rtol", "expected"), [(1e-3, "different"), (5e-3, "close")])
def test_the_goldens_own_margin_counts_until_the_tolerance_is_widened(rtol, expected):
    then = assertion(2, 1.0007, 1.0, rtol=1e-3)
    now = assertion(2, 1.0004, 1.0, rtol=rtol, margin=0.5)
    assert verdict(then, now, with_numbers=True) == expected


def test_last_bits_are_close_though_a_few_of_many_numbers_cross_a_cells_edge():
    for seed in range(8):
        x = np.random.default_rng(seed).uniform(1, 2, 20_000)
        then = assertion(2, x, x, atol=1e-9, rtol=0)
        up = np.nextafter(x, np.inf)
        assert verdict(then, assertion(2, up, up, atol=1e-9, rtol=0, margin=0.5)) == "close"


def test_a_tightened_tolerance_does_not_inherit_the_goldens_margin():
    then = assertion(2, 1.0 + 1e-4, 1.0, rtol=1e-2)
    assert verdict(then, assertion(2, 1.0, 1.0, rtol=1e-7, margin=0.5)) == "different"


class Uncertain:
    def __init__(self, spread):
        self.value, self.spread = 1.0, spread

    def __float__(self):
        return self.value

    def __eq__(self, other):
        return self.value == other


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("assertLess", lambda x: (-x, 1e-6)),
        ("assertGreater", lambda x: (1e-6, -x)),
        ("assertAlmostEqual", lambda x: (Uncertain(x), 1.0)),
    ],
)
def test_a_number_that_the_margin_does_not_measure_is_not_close(monkeypatch, name, operands):
    monkeypatch.setattr(hooks, "place_of", lambda frame: "test_a.py:2")
    monkeypatch.setattr(hooks, "_of_errors", {"test_a.py:2"})
    check = hooks.wrapped(getattr(unittest.TestCase, name), name, skip=1)

    def recorded(x):
        monkeypatch.setattr(hooks, "JOURNAL", book := journal.Journal())
        check(unittest.TestCase(), *operands(x))
        (entry,) = book.own.take().values()
        assert entry.gauge.margin == 0
        return Value("", "assertion", Check(gauge=entry.gauge, margin=0.5), data=entry.pieces[0])

    assert verdict(recorded(1.0), recorded(5000.0)) == "different"
