"""Reports each change of the working directory: in a file at once, and in the cell's reply.

If the kernel is lost, the session's next kernel starts there.
"""

from __future__ import annotations

import contextlib
import functools
import os
import posix
import threading
from collections.abc import Callable
from typing import Any


def install(shell: Any, path: str) -> None:
    reported = os.getcwd()
    recorded = ""
    kernel = os.getpid()
    lock = threading.RLock()

    def record() -> None:
        """A missing file says that the directory is not known."""
        nonlocal recorded
        if os.getpid() != kernel:
            return
        with lock:
            try:
                if (directory := os.getcwd()) != recorded:
                    with open(path + ".new", "wb") as file:
                        file.write(os.fsencode(directory))
                    os.replace(path + ".new", path)
                    recorded = directory
            except OSError:
                recorded = ""
                with contextlib.suppress(OSError):
                    os.remove(path)

    def recording(plain: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(plain)
        def change(*args: Any, **kwargs: Any) -> None:
            plain(*args, **kwargs)
            record()

        return change

    def report() -> None:
        nonlocal reported
        record()
        with contextlib.suppress(OSError):  # The directory has been removed.
            if (directory := os.getcwd()) != reported:
                reported = directory
                shell.payload_manager.write_payload({"source": "sandhost_cwd", "text": directory})

    for name in ("chdir", "fchdir"):
        change = recording(getattr(os, name))
        for module in (os, posix):  # Pickle looks for it in posix.
            setattr(module, name, change)
    os.supports_fd.add(os.chdir)
    record()
    shell.events.register("post_execute", report)
