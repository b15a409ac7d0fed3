"""Keeps a file in place while the kernel has threads, tasks or timers pending.

The server stops an idle sandbox, and work that sleeps uses no CPU to be seen by.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import thread as pool
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

POLL_SECONDS = 0.25
STANDARD_LIBRARY = re.escape(os.path.dirname(threading.__file__))
LIBRARY_FILE = re.compile(f"^{STANDARD_LIBRARY}/|-packages/|^<frozen |^<sandhost>")
KERNEL_FILE = re.compile("/(ipykernel|IPython|zmq)/")


def is_users(frame: FrameType) -> bool:
    return not LIBRARY_FILE.search(frame.f_code.co_filename)


class Work:
    def __init__(self, path: str) -> None:
        self.path = path
        self.loop = asyncio.get_event_loop()
        self.lock = threading.Lock()
        self.busy = False
        # Set while work may come or go between cells.
        self.watching = threading.Event()
        # By id(): a subclass of Thread need not be hashable.
        self.started_by_user: WeakValueDictionary[int, threading.Thread] = WeakValueDictionary()
        self.jobs: set[Future[Any]] = set()
        threading.Thread(target=self.watch, name="Busy", daemon=True).start()
        self.kernel_threads = threading.enumerate()

    def has_thread(self) -> bool:
        """A library's daemon, such as tqdm's monitor, counts only while in the user's code."""
        threads = {thread.ident: thread for thread in threading.enumerate()}
        for ident, frame in sys._current_frames().items():
            thread = threads.get(ident)
            # A pool's thread stays when it has no job, so the jobs are counted instead.
            if thread in self.kernel_threads or frame.f_code is pool._worker.__code__:
                continue
            if thread and (not thread.daemon or id(thread) in self.started_by_user):
                return True
            if any(is_users(caller) for caller, _ in traceback.walk_stack(frame)):
                return True
        return False

    def has_task(self) -> bool:
        for task in asyncio.all_tasks(self.loop):
            code = getattr(task.get_coro(), "cr_code", None)
            if not code or not KERNEL_FILE.search(code.co_filename):
                return True
        return any(not timer.cancelled() for timer in list(getattr(self.loop, "_scheduled", ())))

    def update(self) -> None:
        # If the file cannot be made, as on a full disk, the next update tries again.
        with self.lock, contextlib.suppress(OSError):
            was_busy, self.busy = self.busy, bool(self.jobs) or self.has_thread() or self.has_task()
            # An idle daemon may yet be given the user's code to run.
            if self.busy or any(t not in self.kernel_threads for t in threading.enumerate()):
                self.watching.set()
            else:
                self.watching.clear()
            if self.busy:
                open(self.path, "a").close()
            elif was_busy:
                os.remove(self.path)

    def watch(self) -> None:
        while self.watching.wait():
            time.sleep(POLL_SECONDS)
            self.update()


def install(shell: Any, path: str) -> None:
    work = Work(path)
    plain_start = threading.Thread.start
    plain_submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(plain_start)
    def start(self: threading.Thread) -> None:
        if is_users(sys._getframe(1)):
            work.started_by_user[id(self)] = self
        plain_start(self)

    @functools.wraps(plain_submit)
    def submit(*args: Any, **kwargs: Any) -> Any:
        job = plain_submit(*args, **kwargs)
        work.jobs.add(job)
        job.add_done_callback(work.jobs.discard)
        return job

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
    shell.events.register("post_execute", work.update)
