"""Writes what a cell prints to a file too, for the plugin to read if the kernel dies.

ipykernel sends prints in batches, every 0.2 s, so a crash would lose the last
ones. Each batch says in "journal_end" how much of the file has been sent.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from typing import Any

# The most that is written for one stream in one cell.
MAX_BYTES = 16 << 20


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Journal:
    """The running cell's prints to one stream."""

    def __init__(self, stream: Any, path: str) -> None:
        self.stream, self.plain_write = stream, stream.write
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.cell: str | None = None
        self.written = self.sent = 0

    def covers(self, parent: dict[str, Any]) -> bool:
        # A forked child sends its prints itself, and at once.
        return bool(self.cell) and parent.get("msg_id") == self.cell and os.getpid() == self.pid

    def write(self, text: str) -> Any:
        if self.written >= MAX_BYTES or not self.covers(self.stream.parent_header):
            return self.plain_write(text)
        with self.lock:
            count = self.plain_write(text)
            try:
                self.written += os.write(self.descriptor, encode(text[:MAX_BYTES]))
            except OSError:
                self.written = MAX_BYTES  # The disk is full, and the journal ends here.
            return count

    def begin_cell(self) -> None:
        self.cell, self.sent = self.stream.parent_header.get("msg_id"), 0

    def end_cell(self) -> None:
        with self.lock, contextlib.suppress(OSError):
            self.cell = None
            if self.written:
                self.written = 0
                os.ftruncate(self.descriptor, 0)


def install(shell: Any, folder: str) -> None:
    if not type(sys.stdout).__module__.startswith("ipykernel"):
        return
    journals = {}
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        journal = journals[name] = Journal(stream, f"{folder}/{name}")
        stream.write = journal.write
        shell.events.register("pre_execute", journal.begin_cell)
        shell.events.register("post_execute", journal.end_cell)

    session = shell.kernel.session
    plain_msg = session.msg

    def msg(*args: Any, **kwargs: Any) -> Any:
        message = plain_msg(*args, **kwargs)
        content = message["content"]
        if message["msg_type"] == "stream" and isinstance(content, dict):
            journal = journals.get(content.get("name", ""))
            if journal and journal.covers(message["parent_header"]):
                journal.sent += len(encode(content["text"]))
                # It goes first, where the plugin finds it without reading the text.
                message["content"] = {"journal_end": journal.sent, **content}
        return message

    session.msg = msg
