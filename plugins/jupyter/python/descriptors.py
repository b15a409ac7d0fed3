"""Brings what is written to descriptors 1 and 2 into the cell that caused it.

ipykernel's own capture races with the end of the cell, splits characters, and
credits a background process to whichever cell runs at the time. Here each cell
has its own pipes, which the processes that it starts inherit and keep.
"""

from __future__ import annotations

import codecs
import contextlib
import contextvars
import os
import selectors
import sys
import threading
from collections.abc import Callable
from typing import Any

# The most that a pipe can hold, so that one read empties it.
PIPE_CAPACITY = 1 << 20


class Capture:
    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.lock = threading.RLock()
        self.writers: dict[int, Callable[[str], object]] = {}
        # The latest cell's pipe for each descriptor.
        self.latest: dict[int, selectors.SelectorKey] = {}
        self.pid = os.getpid()

    def take_over(self, descriptor: int, stream: Any) -> None:
        """Serve a descriptor through one of ipykernel's streams."""
        plain_write, plain_flush = stream.write, stream.flush
        self.writers[descriptor] = plain_write

        # What a finished command wrote must come before what is printed next.
        def write(text: str) -> Any:
            self.drain()
            return plain_write(text)

        def flush() -> None:
            self.drain()
            plain_flush()

        stream.write, stream.flush = write, flush
        stream.fileno = lambda: descriptor
        # Or closing the stream would wait for a watcher that hears no more.
        stream._should_watch = False

    def begin_cell(self) -> None:
        context = contextvars.copy_context()
        with self.lock:
            for descriptor, write in self.writers.items():
                source, sink = os.pipe()
                os.set_blocking(source, False)
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                route = (context, write, decoder)
                # The last pipe mostly ends here. That is dealt with at once, as the
                # watcher would wake for it and contend with the cell for the GIL.
                last = self.latest.get(descriptor)
                if last and self.selector.get_map().get(last.fd) is last:
                    self.selector.unregister(last.fd)
                else:
                    last = None
                self.latest[descriptor] = self.listen(source, route)
                os.dup2(sink, descriptor)
                os.close(sink)
                if last and self.forward(last):
                    self.listen(last.fd, last.data)
                elif last:
                    os.close(last.fd)

    def listen(self, source: int, route: object) -> selectors.SelectorKey:
        return self.selector.register(source, selectors.EVENT_READ, route)

    def forward(self, pipe: selectors.SelectorKey) -> bool:
        """Pass on what a pipe holds, and say whether more may come."""
        try:
            data = os.read(pipe.fd, PIPE_CAPACITY)
        except BlockingIOError:
            return True
        context, write, decoder = pipe.data
        if text := decoder.decode(data, final=not data):
            context.copy().run(write, text)
        return bool(data)

    def end_cell(self) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream is not None:
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
        self.drain()

    def drain(self) -> None:
        # A forked child shares the pipes, and must leave them to the kernel.
        if os.getpid() != self.pid:
            return
        with self.lock:
            for key, _ in self.selector.select(0):
                if not self.forward(key):
                    self.selector.unregister(key.fd)
                    os.close(key.fd)

    def watch(self) -> None:
        while True:
            self.selector.select()
            self.drain()


def install(shell: Any) -> None:
    # Another kernel's streams may well write to the descriptors themselves.
    if not type(sys.stdout).__module__.startswith("ipykernel"):
        return
    capture = Capture()
    capture.take_over(1, sys.stdout)
    capture.take_over(2, sys.stderr)
    shell.events.register("pre_execute", capture.begin_cell)
    shell.events.register("post_execute", capture.end_cell)
    threading.Thread(target=capture.watch, name="Descriptors", daemon=True).start()
    # The pause is for clients that stop reading at the reply, before the idle status.
    shell.kernel._execute_sleep = 0
