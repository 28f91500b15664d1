"""Live progress, a line for each target, on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from isoarch.targets.target import Progress
from isoarch.wording import plain

QUIET_SECONDS = 30.0


@contextlib.contextmanager
def live_progress() -> Iterator[Callable[[str], Progress]]:
    """Gives a function from a target's name to that target's line."""
    if not sys.stderr.isatty():
        yield _logged
        return
    from rich import progress

    from isoarch.report.terminal import make_console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[message]}", markup=False),
    )
    console = make_console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False
    ) as bars:

        def line(target: str) -> Progress:
            task = bars.add_task(target, total=1.0, message="starting")

            def show(message: str, fraction: float | None, /, *, slow: bool = False) -> None:
                bars.update(task, completed=fraction or 0, message=plain(message))

            return show

        yield line


def _logged(target: str) -> Progress:
    """In a pipe: a line for each step of provisioning, and another whenever it has been quiet."""
    seen, last = set(), time.monotonic()

    def say(message: str, fraction: float | None, /, *, slow: bool = False) -> None:
        nonlocal last
        new_step = slow and message not in seen
        if new_step or time.monotonic() - last > QUIET_SECONDS:
            seen.add(message)
            last = time.monotonic()
            print(f"{target}: {plain(message)}", file=sys.stderr, flush=True)

    return say
