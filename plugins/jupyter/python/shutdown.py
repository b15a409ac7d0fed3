"""Makes SIGTERM end the kernel normally, so that atexit handlers run and files are flushed.

It does what Jupyter's own shutdown does: interrupts the cell, and stops the event loop.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import signal
import threading
from typing import Any


def spare_forks(handler: object) -> None:
    """Lets SIGTERM end a forked child at once, as multiprocessing expects.

    The signal is blocked meanwhile, as Python drops one that a new child has caught.
    """
    thread = threading.local()

    def block() -> None:
        thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, thread.mask)

    def reset() -> None:
        if signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)


def install(shell: Any) -> None:
    loop = asyncio.get_event_loop()

    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # Python would wait for every thread before it ran the handlers, and be killed first.
        threading._shutdown = lambda: None  # type: ignore[attr-defined]
        shell.payload_manager.write_payload({"source": "sandhost_exit"})
        loop.call_soon_threadsafe(loop.stop)
        signal.raise_signal(signal.SIGINT)  # Between cells, ipykernel ignores it.

    def arm(*_: object) -> None:
        """Before its first cell a kernel has nothing to save, and ends sooner with no handler."""
        shell.events.unregister("pre_run_cell", arm)
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminate)
            atexit.register(signal.signal, signal.SIGTERM, signal.SIG_IGN)
            spare_forks(terminate)

    shell.events.register("pre_run_cell", arm)
