"""The part of a varied run that happens inside the session, and what it sees of its conditions."""

from __future__ import annotations

import gc
import os
import random
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from isoarch.record.variation import Effect, Observed, Variation
from isoarch.session.after_import import AfterImport
from isoarch.session.observation import WITNESS, note_surroundings

_RESTARTS = tuple(f"isoarch_restart_{name}" for name in ("heap", "clock", "entropy"))
_SET_HANDLER = 304
"""The place of PyDataMem_SetHandler in numpy's table of C functions, since numpy 1.22."""


def apply(config: pytest.Config, variation: Variation, emulated: bool, observed: Observed) -> None:
    plugins, process = config.pluginmanager, _process()
    plugins.register(_Quick())
    if hasattr(process, "isoarch_numpy_handler"):
        AfterImport({"numpy": _fill_small_arrays})
        plugins.register(_Sweep(process))
    if hasattr(process, "isoarch_restart_turns"):
        plugins.register(_Turns(process))
    if variation.heap:
        plugins.register(_Scatter(variation.heap))
    if variation.held:
        plugins.register(_Restart())
        plugins.register(_Witness(config, observed))
    else:
        plugins.register(_Observe(observed, variation.moved))
    if variation.alone and not hasattr(config, "workerinput"):
        plugins.register(_Alone(variation.alone, emulated, observed))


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


def _key(text: str) -> int:
    return zlib.crc32(ascii(text).encode()) >> 1


def _fill_small_arrays(numpy: ModuleType) -> None:
    """numpy reuses small blocks by itself, so `np.empty` would hold an earlier array's data."""
    import ctypes
    from ctypes import PYFUNCTYPE, c_void_p, py_object

    version = tuple(int(part) for part in numpy.__version__.split(".")[:2])
    if version < (1, 22):
        return
    core = sys.modules[f"numpy.{'core' if version < (2,) else '_core'}._multiarray_umath"]
    api, process = ctypes.pythonapi, _process()
    pointer = PYFUNCTYPE(c_void_p, py_object, c_void_p)(("PyCapsule_GetPointer", api))
    capsule = PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(("PyCapsule_New", api))
    table = ctypes.cast(pointer(core._ARRAY_API, None), ctypes.POINTER(c_void_p))
    handler = capsule(process.isoarch_numpy_handler, process.isoarch_numpy_capsule, None)
    PYFUNCTYPE(py_object, py_object)(table[_SET_HANDLER])(handler)


class _Quick:
    """Spare the collector its walks over all that was imported, which a scattered heap slows."""

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        usual = gc.get_threshold()
        gc.set_threshold(*(rare := (200_000, *usual[1:])))
        try:
            return (yield)
        finally:
            if gc.get_threshold() == rare:
                gc.set_threshold(*usual)
            if not gc.get_freeze_count():
                # That makes them all old, without a look at any.
                gc.freeze()
                gc.unfreeze()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        # Every value has been sent. pytest and Python would now collect several times more.
        gc.freeze()


class _Sweep:
    def __init__(self, process: Any) -> None:
        self._process = process

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._process.isoarch_restart_stack(0)


class _Turns:
    """Give each test its own allowance of turns, and leave out the watchdog's thread."""

    def __init__(self, process: Any) -> None:
        self._process = process

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._process.isoarch_restart_turns(_key(item.nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector) -> None:
        if isinstance(node, pytest.Item):
            self._process.isoarch_pause_turns()

    def pytest_collection_finish(self) -> None:
        self._process.isoarch_pause_turns()

    def pytest_runtest_logfinish(self) -> None:
        self._process.isoarch_pause_turns()


class _Witness:
    """Note which tests start threads, here or in a program, and which may compile one."""

    def __init__(self, config: pytest.Config, observed: Observed) -> None:
        self._observed = observed
        os.environ[WITNESS] = folder = tempfile.mkdtemp(prefix="isoarch-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        self._threaded = Path(folder, Effect.THREADED)

    def pytest_collection_finish(self) -> None:
        self._observed.note({Effect.THREADED: self._threaded.exists()})
        self._threaded.unlink(missing_ok=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self._threaded.exists():
            self._observed.threaded.append(item.nodeid)
            self._threaded.unlink()
        if "target" in getattr(item, "fixturenames", ()):
            self._observed.compiling.append(item.nodeid)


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
    """Reset addresses, the clock and entropy for each file and each test."""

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
            restart(_key(key))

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
    """Whether each variation is still in effect, after the project's own code has run."""

    def __init__(self, observed: Observed, moved: bool) -> None:
        self._observed, self._moved = observed, moved

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        process = _process()
        addresses = [id(each) for each in [object() for _ in range(32)]]
        with tempfile.TemporaryFile() as file:
            true_time = os.fstat(file.fileno()).st_mtime
        seen: dict[Effect, object] = {
            Effect.HASH_SEED: sys.flags.hash_randomization,
            Effect.SCATTERED: addresses not in (sorted(addresses), sorted(addresses, reverse=True)),
            Effect.LISTED: hasattr(process, "isoarch_listed") and process.isoarch_listed(),
            Effect.CLOCK: true_time - time.time() > 365 * 86400,
            Effect.MOVED: self._moved and Path.cwd().is_relative_to(session.startpath),
            Effect.ALLOCATOR: hasattr(process, "isoarch_scatters") and process.isoarch_scatters(),
            Effect.FILLED: hasattr(process, "isoarch_numpy_handler") and _fills(process),
            Effect.TURNS: hasattr(process, "isoarch_restart_turns"),
        }
        self._observed.note(seen)
        note_surroundings(self._observed)


def _fills(process: Any) -> bool:
    import ctypes

    block = process.malloc(size := 1 << 18)
    try:
        return bool(block) and 0 not in ctypes.string_at(block, size)
    finally:
        process.free(block)


class _Alone:
    """Run each test in a fork of its own, so that none has run before it, while time lasts."""

    def __init__(self, seconds: float, emulated: bool, observed: Observed) -> None:
        self._seconds, self._observed = seconds, observed
        # The emulator has a thread of its own.
        self._threads = 1 + emulated

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        # A fork keeps only one thread, and would wait for ever on the others.
        tasks = "/proc/self/task"
        if not os.path.isdir(tasks) or len(os.listdir(tasks)) > self._threads:
            return None
        self._observed.effects.append(Effect.ALONE)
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
            # The first child has sent it.
            self._observed.take()
        return True
