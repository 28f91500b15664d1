import ctypes
import datetime
import locale
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from built import built


class Node:
    def __init__(self, number):
        self.number = number


def output(target, *arguments):
    return target.run([built(target, "programs.cpp"), *arguments]).stdout


@pytest.fixture
def folder(tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize("program", ["unordered", "ordered", "sizes", "device", "year"])
def test_cpp(golden, target, program):
    golden.text(output(target, program))


def test_library(golden, target):
    library = ctypes.CDLL(built(target, "programs.cpp", shared=True))
    golden.array(library.order_in_a_library())


def test_objects(golden):
    golden.array([node.number for node in {Node(number) for number in range(8)}])


def test_objects_in_a_child(golden):
    code = "xs = [object() for _ in range(5)]; print([xs.index(x) for x in set(xs)])"
    golden.text(subprocess.check_output([sys.executable, "-S", "-c", code], text=True))


def test_static_address(golden):
    golden.text(hex(id(int)))


def test_strings(golden):
    golden.text(", ".join({"x_ptr", "y_ptr", "n_elements"}))
    golden.text("x_ptr", name="steady")


def test_names(golden):
    first = next(iter({"left", "right", "up", "down"}))
    golden.graph(f"graph(%{first} : Tensor):\n  %y : Tensor = aten::neg(%{first})\n  return (%y)\n")


def test_outcome():
    assert not sys.flags.hash_randomization


def test_glob(golden, folder):
    golden.text(" ".join(path.name for path in folder.glob("*.txt")))


def test_readdir(golden, target, folder):
    golden.text(output(target, "list", folder))


def test_chunks(golden):
    numbers, total = [1e16, 1.0, -1e16, 1.0], 0.0
    size = -(-len(numbers) // int(os.environ["OMP_NUM_THREADS"]))
    for start in range(0, len(numbers), size):
        part = 0.0
        for number in numbers[start : start + size]:
            part += number
        total += part
    golden.array(total)


def test_core_count(golden):
    golden.array(os.cpu_count())


def test_random(golden):
    golden.array(random.random())


def test_year(golden):
    golden.array(datetime.datetime.now(datetime.UTC).year)


def test_nanoseconds(golden):
    golden.array(time.time_ns())


def test_file(golden):
    golden.text(str(Path(__file__).resolve()))


def test_temporary_folder(golden, tmp_path):
    golden.text(str(tmp_path))


def test_time_zone(golden):
    golden.text(time.ctime(86400))


def test_decimal_point(golden):
    locale.setlocale(locale.LC_NUMERIC, "")
    golden.text(locale.str(1.5))
    locale.setlocale(locale.LC_NUMERIC, "C")


def test_process_id(golden):
    golden.array(os.getpid())
