"""The order in which threads reach what they share. One end notes it, and the other keeps to it."""

from __future__ import annotations

import collections
import contextlib
import marshal
import re
import sys
import threading
from collections.abc import Iterator
from functools import partial
from operator import call
from types import FrameType
from typing import Any

from isoarch.session.probes import callees, trees
from isoarch.session.probes.hooks import Finish, Hooks
from isoarch.session.probes.plan import SPENT, TURN, Plan, Site, note, notes

_PATIENCE, _MOST = (1.0, 4.0), 2000
"""The seconds to wait for a turn in this end's order and in the donor's, which may not both be
possible; and the most turns that are noted of one site."""


class TurnHooks(Hooks):
    def __init__(self, plan: Plan, folder: str, is_own: Any) -> None:
        super().__init__(plan, folder, is_own)
        self._changed, self._inside = threading.Condition(), set[int]()
        self._counts = collections.Counter[Any]()
        self._queues = [
            collections.OrderedDict.fromkeys(t[:3] for t in notes(run, TURN) if t[0][:2] in lines)
            for run, lines in ((plan.own, plan.contrary), (plan.donor, plan.chosen or ()))
        ]

    def before(self, site: Site, callee: Any, /, *args: Any, **options: Any) -> Finish:
        shared = callees.receiver(callee)
        if callee is next and args:
            shared = args[0]
        homes = (type(shared).__module__, getattr(callee, "__module__", None) or "")
        turn = None if any(map(self._is_own, homes)) else self._wait(site, sys._getframe(1))
        self.thread.leave(partial(call, callee, *args, **options))
        return partial(self._pass, turn, id(shared)) if turn else None

    def lock(self, site: Site, manager: Any) -> Any:
        is_a_lock = re.search("lock|Lock|Condition|Semaphore", type(manager).__name__)
        return self._holding(site, manager, sys._getframe(1)) if is_a_lock else manager

    def update(self, site: Site) -> Any:
        return self._holding(site, None, sys._getframe(1))

    @contextlib.contextmanager
    def _holding(self, site: Site, lock: Any, frame: FrameType) -> Iterator[Any]:
        turn = self._wait(site, frame)
        with contextlib.ExitStack() as stack:
            entered = None if lock is None else stack.enter_context(lock)
            if turn:
                self._inside.add(thread := threading.get_ident())
                stack.callback(self._inside.discard, thread)
                stack.callback(self._pass, turn, id(lock), None)
            yield entered

    def _wait(self, site: Site, frame: FrameType) -> Any:
        if (
            self._quiet[site]
            or threading.active_count() < 2
            or threading.get_ident() in self._inside
        ):
            return None
        who = _who(frame)
        with self._changed:
            self._counts.update([site, (site, who)])
            self._quiet[site] = self._counts[site] >= _MOST
            turn = (site, who, self._counts[site, who])
            for queue, patience in zip(self._queues, _PATIENCE, strict=True):
                while turn in queue and next(iter(queue)) != turn:
                    if not self._changed.wait(patience):
                        note(self._folder, SPENT, site)
                        queue.clear()
                        self._changed.notify_all()
        return turn

    def _pass(self, turn: Any, shared: int, value: Any) -> Any:
        with self._changed:
            if not self._plan.donor:
                note(self._folder, TURN, *turn, shared)
            for queue in self._queues:
                queue.pop(turn, None)
            self._changed.notify_all()
        return value


def _who(start: FrameType) -> str:
    """The thread's name. In a pool, where any thread may run a task, the task's arguments."""
    name = threading.current_thread().name
    if not re.search(r"PoolExecutor|\(worker\)", name):
        return name
    given: list[Any] = []
    frame: FrameType | None = start
    while frame:
        if frame.f_code.co_filename.endswith(("futures/thread.py", "multiprocessing/pool.py")):
            task = frame.f_locals
            given = list(getattr(task.get("self"), "args", None) or task.get("args") or ())
            break
        frame = frame.f_back
    # Anything else may be what the threads share, and so change.
    plain = [each for each in given if type(each) in (*trees.SCALARS, tuple, range)]
    encoder = trees.Encoder(lambda module: False, False, True)
    shown = encoder.tree(plain or given[:1])
    if len(text := repr(plain)) < 40 and plain:
        return f"the task for {text[1:-1]}"
    return f"task {trees.digest(marshal.dumps(shown, 2)).hex()[:6]}"
