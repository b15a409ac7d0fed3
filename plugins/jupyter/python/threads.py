"""Credits a thread's output to the cell that gave it the work.

ipykernel keeps the current request in context variables. A new thread has
none, so its output would go to whichever cell runs at the time.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def install(shell: Any) -> None:
    publishers: list[Any] = [
        publisher
        for publisher in (sys.stdout, sys.stderr, shell.display_pub, shell.displayhook)
        if hasattr(publisher, "_parent_header")
    ]

    def for_this_cell(work: Callable[..., Any]) -> Callable[..., Any]:
        # Only these are carried over: the user's own variables behave as ever.
        parents = [(p._parent_header, p.parent_header) for p in publishers]

        def run(*args: Any, **kwargs: Any) -> Any:
            for variable, parent in parents:
                variable.set(parent)
            return work(*args, **kwargs)

        return run

    plain_start = threading.Thread.start
    plain_submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(plain_start)
    def start(self: Any) -> None:
        work = self.run

        def run() -> None:
            try:
                work()
            finally:
                # The cycle would keep the thread alive until a collection.
                vars(self).pop("run", None)

        self.run = for_this_cell(run)
        plain_start(self)

    # A pool's threads outlast the cell that started them.
    @functools.wraps(plain_submit)
    def submit(self: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return plain_submit(self, for_this_cell(work), *args, **kwargs)

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
