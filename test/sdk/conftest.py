"""Fixtures for a server that sdk_test.go has started."""

import asyncio
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from agent_sandbox import AsyncSandbox, Sandbox

pytest.register_assert_rewrite("support")

from support import GROUPS, PATIENCE, Contract, Group  # noqa: E402


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


@pytest.fixture(scope="session")
def server():
    # Not SANDBOX_BASE_URL, which may name a server in use: these tests close every session.
    if "SANDHOST_TEST_URL" not in os.environ:
        pytest.exit('run these tests with "make test PKGS=./test/sdk"', returncode=2)
    return SimpleNamespace(
        url=os.environ["SANDHOST_TEST_URL"],
        token=os.environ["SANDHOST_TEST_TOKEN"],
        workspace=Path(os.environ["SANDHOST_TEST_WORKSPACE"]),
    )


@pytest.fixture(scope="session")
def contract():
    return Contract() if Contract.PATH.exists() else None


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def connect(server, contract, flavour):
    """Return a function that makes a client which sends the given headers."""

    def check(response):
        response.read()
        contract.check(flavour, response)

    async def check_async(response):
        await response.aread()
        contract.check(flavour, response)

    def options(hook):
        hooks = {"response": [hook] if contract else []}
        # The server has no TLS, and each client would load every trusted certificate.
        return {"event_hooks": hooks, "timeout": 2 * PATIENCE, "trust_env": False, "verify": False}

    def connect(headers):
        if flavour == "sync":
            loop, http = None, cleanup.enter_context(httpx.Client(**options(check)))
            client = Sandbox(base_url=server.url, headers=headers, httpx_client=http)
        else:
            loop, http = asyncio.new_event_loop(), httpx.AsyncClient(**options(check_async))
            cleanup.callback(loop.close)
            cleanup.callback(lambda: loop.run_until_complete(http.aclose()))
            client = AsyncSandbox(base_url=server.url, headers=headers, httpx_client=http)
        return SimpleNamespace(**{name: Group(name, client, loop) for name in GROUPS})

    with ExitStack() as cleanup:
        yield connect


@pytest.fixture
def client(server, connect):
    return connect({"Authorization": f"Bearer {server.token}"})


@pytest.fixture
def folder(server):
    """A new folder in the workspace."""
    return Path(tempfile.mkdtemp(dir=server.workspace))


@pytest.fixture
def name(folder):
    """A session id that no other test has."""
    return "session-" + folder.name
