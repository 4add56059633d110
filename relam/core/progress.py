"""Show the progress of long work on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

Report = Callable[[int, int], None]

_QUIET_SECONDS = 0.5
_LOG_SECONDS = 10.0


def announce(message: str) -> None:
    """Print one line of plain text on standard error."""
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(description: str) -> Iterator[Report]:
    """Yield a function to call with the work done and its total. Short work shows nothing.

    A terminal gets a bar. A log, such as a batch job's, gets a line every ten seconds.
    """
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(description)
    started = logged = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if console.is_terminal or console.is_jupyter:
            bar.update(task, completed=done, total=total)
            if now - started > _QUIET_SECONDS:
                bar.start()
        elif now - logged > _LOG_SECONDS:
            logged = now
            announce(f"{description}: {done:,} of {total:,} after {now - started:.0f} s")

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
