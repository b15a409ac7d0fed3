"""Brings what is written to descriptors 1 and 2 into the cell that caused it.

ipykernel's own capture races with the end of the cell, splits characters, and
credits a background process to whichever cell runs at the time. Here the
processes that a cell starts inherit pipes that no later cell has, and keep them.
"""

from __future__ import annotations

import codecs
import contextlib
import contextvars
import os
import resource
import selectors
import sys
import threading
from collections.abc import Callable
from typing import Any

# The most that a pipe can hold, so that one read empties it.
PIPE_CAPACITY = 1 << 20


def past_children() -> object:
    """Return what changes when a child process ends, or None if one may be left."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN)
    except AttributeError:  # on macOS, before Python 3.13
        pass
    return None


class Route:
    """Where a pipe's bytes go."""

    def __init__(self, context: contextvars.Context, write: Callable[[str], object]) -> None:
        self.context, self.write = context, write
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")


class Capture:
    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.lock = threading.RLock()
        self.writers: dict[int, Callable[[str], object]] = {}
        # The latest cell's pipe for each descriptor.
        self.latest: dict[int, selectors.SelectorKey] = {}
        self.pid = os.getpid()
        self.children: object = None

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
        context, children = contextvars.copy_context(), past_children()
        inherited = children is None or children != self.children
        with self.lock:
            self.children = children
            self.drain()
            for descriptor, write in self.writers.items():
                last = self.latest.get(descriptor)
                if last and self.selector.get_map().get(last.fd) is not last:
                    last = None
                if last and not inherited:
                    # New pipes would cost a short cell a twentieth of its time.
                    last.data.context = context
                else:
                    self.replace(descriptor, last, Route(context, write))

    def replace(self, descriptor: int, last: selectors.SelectorKey | None, route: Route) -> None:
        source, sink = os.pipe()
        os.set_blocking(source, False)
        # The last pipe mostly ends here. That is dealt with at once, as the
        # watcher would wake for it and contend with the cell for the GIL.
        if last:
            self.selector.unregister(last.fd)
        self.latest[descriptor] = self.listen(source, route)
        os.dup2(sink, descriptor)
        os.close(sink)
        if last and self.forward(last):
            self.listen(last.fd, last.data)
        elif last:
            os.close(last.fd)

    def listen(self, source: int, route: Route) -> selectors.SelectorKey:
        return self.selector.register(source, selectors.EVENT_READ, route)

    def forward(self, pipe: selectors.SelectorKey) -> bool:
        """Pass on what a pipe holds, and say whether more may come."""
        try:
            data = os.read(pipe.fd, PIPE_CAPACITY)
        except BlockingIOError:
            return True
        route: Route = pipe.data
        if text := route.decoder.decode(data, final=not data):
            route.context.copy().run(route.write, text)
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
