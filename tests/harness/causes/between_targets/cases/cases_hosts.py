"""Differences between two x86_64 targets."""

import pytest


@pytest.fixture(scope="module")
def program(target):
    if target.machine != "x86_64":
        pytest.skip("it is for x86_64")
    return target.compile(["hosts.c"], ["-O2"])


def test_sum(golden, target, program):
    golden.array(float.fromhex(target.run([program, "sum"]).stdout))


def test_estimate(golden, target, program):
    golden.array(float.fromhex(target.run([program, "estimate"]).stdout))
