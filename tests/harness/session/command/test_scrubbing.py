"""What isoarch or a test runner brought into a command's text does not count. All else does."""

from pathlib import Path

import pytest

from isoarch.record.wire import TargetFacts
from isoarch.session.command.scrubbing import Scrubber
from isoarch.targets.arches import ARCHES


@pytest.mark.parametrize(
    "line, counts",
    [
        ("1/2 Test #1: sum ......   Passed    {} sec", False),
        ("Total Test time (real) =   {} sec", False),
        ("quick    =   {} sec*proc (1 test)", False),
        ("Testing Time: {}s", False),
        ("==== 3 passed, 1 warning in {}s ====", False),
        ("1/1 sum        OK              {}s", False),
        ("1/2 Test #1: sum-{} ......   Passed    0.01 sec", True),
        ("the period is {} sec", True),
    ],
)
def test_only_a_runners_own_times_are_left_out(line, counts):
    scrubber = Scrubber(TargetFacts("one", drivers=()), Path("/tmp/place"), ())
    a, b = (scrubber.scrubbed(line.format(n).encode(), compiled=False) for n in (0.25, 10.5))
    assert (a != b) is counts


def test_no_targets_compiler_shows_its_name(tmp_path):
    scrubber = Scrubber(TargetFacts("one", drivers=()), tmp_path, ())
    said = (f"/a/{arch.triplet}-gcc: warning".encode() for arch in ARCHES.values())
    assert {scrubber.scrubbed(each, compiled=True) for each in said} == {b"gcc: warning"}
