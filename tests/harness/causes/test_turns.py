"""The order in which a suite's differences get their lines, and what their searches share."""

import re

import pytest

from isoarch.causes.locate.case import Budget, OutOfTime

LIBRARY = """\
import os


def first(x):
    return x + 1e-9 * ord(os.getenv("WHO")[0])


def second(x):
    return x + 1e-9 * ord(os.getenv("WHO")[1])
"""
# The tolerances narrow towards the end, so the report's order is the reverse of the suite's.
SUITE = """\
import pytest
from library import first, second

def test_apart():
    assert second(1) == pytest.approx(1, abs=1)

@pytest.mark.parametrize("x", [1, 2, 3])
def test_many(x):
    assert first(x) == pytest.approx(x, abs=1e-1)

def test_leading():
    assert first(4) == pytest.approx(4, abs=1e-2)
    assert first(5) == pytest.approx(5, abs=1e-3)
    assert first(6) == pytest.approx(6, abs=1e-4)
    assert first(7) == pytest.approx(7, abs=1e-5)
"""


def test_the_leading_assertion_is_searched_first_and_the_others_share_their_runs(workspace):
    workspace.set_targets("one", "two")
    workspace.write("library.py", LIBRARY)
    workspace.write("test_a.py", SUITE)
    ran = workspace.matrix("--asserts", "--explain", "--budget=900")
    found = []
    for result in (each for each in ran.report["results"] if each["causes"]):
        (cause,) = result["causes"]
        (place,) = cause["locations"]
        runs = int(re.search(r"took (\d+) run", cause["evidence"])[1])
        found.append((result["name"], place["line"], bool(place["values"]), runs > 0))
    assert [each[:3] for each in found] == [
        ("test_a.py:5", 9, True),
        *[("test_a.py:9", 5, False)] * 3,
        *((f"test_a.py:{line}", 5, True) for line in range(12, 16)),
    ]
    # Only the first of those that share a session pays for it.
    assert sorted(ran_any for name, *_, ran_any in found if name == "test_a.py:9") == [0, 0, 1]
    assert ran.out.split("\n\n")[1].startswith("test_a.py:15 ")


def test_a_kept_share_of_the_budget_outlasts_an_earlier_search_that_overran(monkeypatch):
    now = [1.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    budget = Budget(100)
    with budget.keeping(0.5):
        budget.spend()
        now[0] += 70
        with pytest.raises(OutOfTime):
            budget.spend()
    assert budget.left == 50
