"""Kills, full disks and second writers lose nothing."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.store import writing
from tests.harness.support import NOBODY, accept, goldens, recording, run, text

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")


def suite(content, tests=range(3)):
    return [
        recording("one", *(run(f"test_a.py::test_{n}", text(f"{content} {n}\n")) for n in tests))
    ]


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return child


def finished(child):
    child.join(900)
    return child.exitcode


def accept_until(project, recordings, lines, stop):
    """Accept, and call `stop` after that many lines of the store's own code. Gives the count."""
    seen = 0

    def trace(frame, event, argument):
        nonlocal seen
        if "/isoarch/store/" not in frame.f_code.co_filename:
            return None
        if seen or frame.f_code is writing.apply.__code__:
            seen += 1
            if seen == lines:
                stop()
        return trace

    sys.settrace(trace)
    try:
        accept(project, recordings)
    finally:
        sys.settrace(None)
    return seen


def test_an_accept_killed_at_200_points_leaves_every_golden_whole(project):
    old, new = suite("old", range(10)), suite("new", range(10))
    accept(project, old)
    before = goldens(project.root)
    total = accept_until(project, new, -1, None)
    after, mixed = goldens(project.root), 0
    for point in random.Random(7).sample(range(1, total), 200):
        for name, data in before.items():
            (project.root / "golden" / name).write_bytes(data)

        def killed(point=point):
            accept_until(project, new, point, lambda: os.kill(os.getpid(), signal.SIGKILL))

        assert finished(in_child(killed)) == -signal.SIGKILL
        writing.sweep(project)
        now = goldens(project.root)
        assert now.keys() == before.keys()
        assert all(data in (before[name], after[name]) for name, data in now.items())
        mixed += now not in (before, after)
    assert mixed, "no kill fell between two replacements"


def test_ctrl_c_during_an_accept_leaves_nothing_behind(project):
    def interrupt():
        raise KeyboardInterrupt

    accept(project, suite("old"))
    before = goldens(project.root)
    with pytest.raises(KeyboardInterrupt):
        accept_until(project, suite("new"), 40, interrupt)
    assert goldens(project.root) == before


def test_accepts_at_the_same_time_lose_no_write(project):
    parts = [suite("value", range(start, start + 40)) for start in range(0, 160, 40)]
    children = [in_child(lambda part=part: accept(project, part)) for part in parts]
    assert [finished(child) for child in children] == [0] * 4
    assert len(goldens(project.root)) == 160


def test_a_full_disk_changes_no_golden(project):
    def too_large():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        large = run("test_a.py::test_2", text("x" * 5000))
        with pytest.raises(IsoarchError, match=r"File too large\. No golden was changed"):
            accept(project, [recording("one", *suite("new", range(2))[0].runs, large)])

    accept(project, suite("old"))
    before = goldens(project.root)
    assert finished(in_child(too_large)) == 0
    assert goldens(project.root) == before


@pytest.mark.parametrize("folder", ["golden", "golden/shared/test_a"])
def test_a_read_only_folder_is_named_and_changes_no_golden(folder):
    # Any user can reach /tmp, as they may not TMPDIR.
    project = Project(Path(tempfile.mkdtemp(dir="/tmp")), ("one",))

    def refused():
        if os.getuid() == 0:
            for path in (project.root, *project.root.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
            os.setuid(NOBODY)
        with pytest.raises(IsoarchError, match=f"{folder}: Permission denied. No golden was"):
            accept(project, suite("new"))

    accept(project, suite("old"))
    before = goldens(project.root)
    (project.root / folder).chmod(0o555)
    try:
        assert finished(in_child(refused)) == 0
        assert goldens(project.root) == before
    finally:
        (project.root / folder).chmod(0o755)
        shutil.rmtree(project.root)
