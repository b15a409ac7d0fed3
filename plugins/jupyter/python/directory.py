"""Reports each change of the working directory in the cell's reply.

If the kernel is lost, the session's next kernel starts there.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any


def install(shell: Any) -> None:
    reported = os.getcwd()

    def report() -> None:
        nonlocal reported
        with contextlib.suppress(OSError):  # The directory has been removed.
            if (directory := os.getcwd()) != reported:
                reported = directory
                shell.payload_manager.write_payload({"source": "sandhost_cwd", "text": directory})

    shell.events.register("post_execute", report)
