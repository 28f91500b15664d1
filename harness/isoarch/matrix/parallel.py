"""Working on several targets at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from isoarch.targets.process import STOP, Stopped

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item at once. An error or a signal stops all, and each cleans up."""
    with ThreadPoolExecutor(max_workers=32) as pool:
        try:
            futures = [pool.submit(work, item) for item in items]
            done, _ = wait(futures, return_when=FIRST_EXCEPTION)
            for future in done:
                if (error := future.exception()) and not isinstance(error, Stopped):
                    raise error
            return [future.result() for future in futures]
        except BaseException:
            STOP.set()
            pool.shutdown()
            STOP.clear()
            raise
