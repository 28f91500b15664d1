"""Goldens in `isoarch.unittest.TestCase`."""

import sys

import pytest


@pytest.mark.parametrize(
    "body",
    [
        "with self.subTest(): self.skipTest('no')\n        with self.subTest(): record(self)",
        "record(self); self.skipTest('no')",
        "record(self); assert False\n    test_x = unittest.expectedFailure(test_x)",
    ],
)
def test_unittest_judges_a_value_beside_a_skip_or_an_expected_failure(workspace, body):
    workspace.store("test_a.py::TestA::test_x", v="a", other="not reached")
    for value, code in (("a", 0), ("b", 1)):
        workspace.write(
            "test_a.py",
            "import unittest, isoarch.unittest\n"
            f"def record(self): self.golden.text({value!r}, name='v')\n"
            f"class TestA(isoarch.unittest.TestCase):\n    def test_x(self):\n        {body}\n",
        )
        ran = workspace.run("sh", "-c", '"$0" -m unittest 2>&1', sys.executable)
        assert ran.code == workspace.pytest().code == code, ran.out
