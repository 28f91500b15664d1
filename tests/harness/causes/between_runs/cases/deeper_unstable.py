import locale
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from built import native

C = "heap vast grown stack thread-stack small-buffer large-buffer stack-buffer arrival openmp"


@pytest.mark.parametrize("case", C.split())
def test_c(golden, target, case):
    golden.text(native(target, "native.c", case))


@pytest.mark.parametrize("case", ["member", "vector", "cache", "pool", "collate"])
def test_cxx(golden, target, case):
    golden.text(native(target, "native.cpp", case))


@pytest.mark.parametrize("size", [5, 300_000])
def test_empty(golden, size):
    np = pytest.importorskip("numpy")
    np.ones(size)
    counts = np.empty(size)
    counts[::2] = 0
    golden.array(counts[-5:] + 1)


def test_array_boundary(golden):
    np = pytest.importorskip("numpy")
    golden.array(np.zeros(5000, np.float32).ctypes.data % 32 == 0)


class Layer:
    def __init__(self, width):
        self.width = width


def test_id_as_a_key(golden):
    known = {}
    golden.array([known.setdefault(id(Layer(n)), n) for n in range(6)])


def test_two_functions(golden):
    """Few layouts move so small a set, and an alignment might."""
    golden.text(" ".join(each() for each in {lambda: "first", lambda: "second"}))


def test_python_threads(golden):
    arrived = []
    threads = [threading.Thread(target=arrived.append, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    golden.array(arrived)


def test_executor(golden):
    done = []
    with ThreadPoolExecutor(3) as pool:
        pool.map(done.append, range(6))
    golden.array(done)


def test_sort_command(golden):
    golden.text(subprocess.check_output(["sort"], input="b_1\nB2\na\nb0\n", text=True))


def test_strxfrm(golden):
    locale.setlocale(locale.LC_COLLATE, "")
    golden.text(" ".join(sorted(["beta", "Gamma", "alpha"], key=locale.strxfrm)))
    locale.setlocale(locale.LC_COLLATE, "C")
