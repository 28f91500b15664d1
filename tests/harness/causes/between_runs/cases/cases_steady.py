import os
import random
import threading
import time
from pathlib import Path

from built import built


def test_by_id(golden, target):
    golden.text(target.run([built(target, "programs.cpp"), "by-id"]).stdout)


def test_sorted(golden):
    golden.text(" ".join(sorted({"a", "b", "c"})))
    golden.text(" ".join(sorted(path.name for path in Path(__file__).parent.glob("*.c*"))))


def test_seeded(golden):
    golden.array(random.Random(1).random())


def test_reads_a_file_of_the_project(golden):
    golden.text(Path("fast.c").read_text())


def test_waits(golden):
    start = time.time()
    threading.Event().wait(0.02)
    golden.array(0.02 <= time.time() - start < 60)


def test_shell_says_nothing(golden):
    golden.text(os.popen("echo hello 2>&1").read())


def test_within_its_tolerance(golden):
    golden.array(1.0 + random.random() * 1e-12, atol=1e-9)
