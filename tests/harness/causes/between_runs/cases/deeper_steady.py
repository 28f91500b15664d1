import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from built import native


@pytest.mark.parametrize("case", ["slots", "aligned-buffer", "zeros", "kept", "openmp-slots"])
def test_steady_c(golden, target, case):
    golden.text(native(target, "native.c", case))


def test_numpy(golden):
    x = np.random.default_rng(1).standard_normal(3001)
    golden.array(np.array([x.sum(), x.std(), np.exp(x).sum(), np.sort(x).cumsum()[-1]]))
    golden.array(np.zeros(1 << 18).sum() + np.zeros(7).sum())


def test_padding_that_is_no_part_of_the_value(golden):
    table = np.empty(3, np.dtype([("tag", "u1"), ("weight", "f8")], align=True))
    table["tag"], table["weight"] = 1, 0.5
    golden.array(table)
    golden.array(np.arange(3, dtype=np.longdouble) / 3)


def test_a_vast_array_stays_untouched(golden):
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    before, vast = resident(), np.empty(1 << 27)
    vast[12345] = 1
    golden.array([vast[12345], resident() - before < 1 << 27])


def test_results_in_the_order_of_the_work(golden):
    with ThreadPoolExecutor(3) as pool:
        golden.array(list(pool.map(abs, range(-6, 0))))


def test_a_consumer(golden):
    work, seen = queue.Queue(1), []
    thread = threading.Thread(target=lambda: seen.extend(iter(work.get, None)))
    thread.start()
    for item in (1, 2, 3, None):
        work.put(item)
    thread.join()
    golden.array(seen)
