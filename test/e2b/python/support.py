"""The SDK that VARIANT chooses. Tests are written once, for the sync SDK."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import e2b

# Without these the SDKs call E2B's own service.
for name in ("E2B_API_URL", "E2B_SANDBOX_URL"):
    assert urlsplit(os.environ[name]).hostname in ("127.0.0.1", "localhost"), name

ASYNC = os.environ["VARIANT"] == "async"
OLD = os.environ["VARIANT"] == "old"

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def run(awaitable: Awaitable[Any]) -> Any:
    """Awaits on the event loop that the async SDK lives on."""

    async def wait() -> Any:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


class Blocking:
    """Wraps an object of the async SDK, so that calls on it wait for their results."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __getattr__(self, name: str) -> Any:
        return wrap(getattr(self.target, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.target(*args, **kwargs)
        return wrap(run(result) if inspect.isawaitable(result) else result)


def wrap(value: Any) -> Any:
    if isinstance(value, list):
        return [wrap(item) for item in value]
    if inspect.isroutine(value) or "_async" in type(value).__module__:
        return Blocking(value)
    return value


def choose(sync: Any, asynchronous: Any) -> Any:
    """Returns the class for this variant, such as choose(Template, AsyncTemplate)."""
    return Blocking(asynchronous) if ASYNC else sync


Sandbox = choose(e2b.Sandbox, e2b.AsyncSandbox)


def eventually(holds: Callable[[], Any]) -> Any:
    """Waits for a true result, and returns it."""
    deadline = time.monotonic() + 60
    while not (result := holds()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
