"""What any varied session sees of its own conditions, whatever its work."""

from __future__ import annotations

import contextlib
import locale
import os
import time

from isoarch.record.variation import Effect, Observed

WITNESS = "ISOARCH_WITNESS"
"""Names a folder in which the preloaded libraries make a file for each `Effect`."""


def note_surroundings(observed: Observed) -> None:
    """What follows from the environment alone."""
    time.tzset()
    before = locale.setlocale(locale.LC_ALL)
    try:
        # As a program does: it gets no category unless it can have them all.
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_ALL, "")
        seen: dict[Effect, object] = {
            Effect.THREAD_COUNT: os.environ.get("OMP_NUM_THREADS", "1") != "1",
            Effect.TIME_ZONE: time.localtime().tm_gmtoff,
            Effect.DECIMAL_COMMA: locale.localeconv()["decimal_point"] == ",",
            Effect.COLLATION: locale.strcoll("a", "B") < 0,
        }
    finally:
        locale.setlocale(locale.LC_ALL, before)
    observed.note(seen)
    observed.entropy.append(os.urandom(8).hex())
