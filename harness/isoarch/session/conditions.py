"""The part of a varied run that happens inside the session, and what it sees of its conditions."""

from __future__ import annotations

import contextlib
import gc
import locale
import os
import random
import sys
import tempfile
import time
import zlib
from collections.abc import Mapping
from typing import Any

import pytest

_RESTARTS = ("isoarch_restart_heap", "isoarch_restart_clock", "isoarch_restart_entropy")


def apply(config: pytest.Config, conditions: Mapping[str, str], observed: dict[str, str]) -> None:
    plugins = config.pluginmanager
    if "heap" in conditions:
        plugins.register(_Scatter(int(conditions["heap"])))
    if "held" in conditions:
        plugins.register(_Restart())
    if "observe" in conditions:
        plugins.register(_Observe(observed))
    if "alone" in conditions and not hasattr(config, "workerinput"):
        plugins.register(_Alone(float(conditions["alone"]), int(conditions["threads"]), observed))


def _process() -> Any:
    """The C functions of this process, or None in a Python without ctypes."""
    try:
        import ctypes
    except ImportError:
        return None
    library = ctypes.CDLL(None)
    library.malloc.restype, library.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    library.free.restype, library.free.argtypes = None, [ctypes.c_void_p]
    return library


class _Scatter:
    """Where no library can be preloaded: leave holes in this process's heaps, in a random order."""

    def __init__(self, seed: int) -> None:
        self._random, self._c = random.Random(seed), _process()
        self._objects: list[object] = []
        self._blocks: list[int] = []

    def _scatter(self) -> None:
        shuffle, objects, blocks = self._random.shuffle, self._objects, self._blocks
        for _ in range(48):
            objects += [object(), complex(len(objects)), *(bytes(n) for n in range(8, 480, 16))]
        shuffle(objects)
        del objects[len(objects) // 3 :]
        if self._c:
            blocks += [self._c.malloc(size) for _ in range(32) for size in range(24, 280, 16)]
            shuffle(blocks)
            for _ in range(len(blocks) * 2 // 3):
                self._c.free(blocks.pop())

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._scatter()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._scatter()


class _Restart:
    """Give each file and each test addresses, times and entropy that owe nothing to the others."""

    def __init__(self) -> None:
        process = _process()
        self._restarts = [getattr(process, name) for name in _RESTARTS if hasattr(process, name)]

    def _restart(self, key: str, freeze: bool = True) -> None:
        # A full collection also empties the lists of objects that Python keeps for reuse.
        gc.collect()
        if freeze:
            # That makes the next one quick.
            gc.freeze()
        for restart in self._restarts:
            restart(zlib.crc32(ascii(key).encode()) >> 1)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._restart(collector.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._restart(f"before {item.nodeid}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._restart(item.nodeid, freeze=False)


class _Observe:
    """Whether each variation took effect, once the project's own code has had its say."""

    def __init__(self, observed: dict[str, str]) -> None:
        self._observed = observed

    def pytest_collection_finish(self) -> None:
        process = _process()
        addresses = [id(each) for each in [object() for _ in range(32)]]
        with tempfile.TemporaryFile() as file:
            true_time = os.fstat(file.fileno()).st_mtime
        seen = {
            "hash-seed": sys.flags.hash_randomization,
            "address-order": addresses not in (sorted(addresses), sorted(addresses, reverse=True)),
            "directory-order": hasattr(process, "isoarch_listed") and process.isoarch_listed(),
            "threads": os.environ.get("OMP_NUM_THREADS", "1") != "1",
            "clock": true_time - time.time() > 365 * 86400,
            "path": os.getcwd() == os.path.realpath(os.environ.get("ISOARCH_MOVED_TO", "/")),
            "time zone": time.localtime().tm_gmtoff,
            "decimal comma": _decimal_point() == ",",
            "allocator": hasattr(process, "isoarch_scatters") and process.isoarch_scatters(),
        }
        self._observed |= {name: "yes" for name, found in seen.items() if found}
        self._observed["random"] = os.urandom(8).hex()


def _decimal_point() -> object:
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_NUMERIC, "")
        return locale.localeconv()["decimal_point"]
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


class _Alone:
    """Run each test in a fork of its own, so that none has run before it, while time lasts."""

    def __init__(self, seconds: float, threads: int, observed: dict[str, str]) -> None:
        self._seconds, self._threads, self._observed = seconds, threads, observed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        # A fork keeps only one thread, and would wait for ever on the others.
        tasks = "/proc/self/task"
        if not os.path.isdir(tasks) or len(os.listdir(tasks)) > self._threads:
            return None
        self._observed["alone"] = "yes"
        deadline, state = time.monotonic() + self._seconds, random.getstate()
        gc.freeze()
        for item in session.items:
            if not (child := os.fork()):
                try:
                    # Python reseeds it in a child, though a test's file may have seeded it.
                    random.setstate(state)
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                finally:
                    os._exit(0)
            if os.waitpid(child, 0)[1] or time.monotonic() > deadline:
                break
        return True
