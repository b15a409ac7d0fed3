"""Makes an interrupt reach a cell that uses await.

ipykernel's handler only queues a callback. That neither wakes an event loop
that sleeps nor stops a cell that computes, and the kernel would be restarted.
"""

from __future__ import annotations

import asyncio
import contextlib
import signal
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def interruptible(cell: asyncio.Future[Any]) -> Iterator[None]:
    loop = cell.get_loop()

    def interrupt(*_: object) -> None:
        # Raised anywhere but in the cell's own task, it would end the kernel's loop.
        if asyncio.current_task(loop) is cell:
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(cell.cancel)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def install(shell: Any) -> None:
    shell.kernel._cancel_on_sigint = interruptible
