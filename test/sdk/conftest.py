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

from support import (  # noqa: E402
    BROWSER_GROUPS,
    GROUPS,
    MISSING_GROUPS,
    PATIENCE,
    Contract,
    Description,
    Group,
)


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


@pytest.fixture(scope="session")
def description(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    reply = httpx.get(
        server.url + "/openapi.json", headers=headers, timeout=PATIENCE, trust_env=False
    )
    return Description(reply.json())


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def connect(server, contract, description, flavour):
    """Return a function that makes a client which sends the given headers."""

    def check(response):
        response.read()
        description.check(response)
        if contract:
            contract.check(flavour, response)

    async def check_async(response):
        await response.aread()
        check(response)

    def options(hook):
        hooks = {"response": [hook]}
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

        def request(method, path):
            """Send a request for which the SDK has no method."""
            reply = http.request(method, f"{server.url}/{path}", headers=headers)
            return loop.run_until_complete(reply) if loop else reply

        names = GROUPS + BROWSER_GROUPS + MISSING_GROUPS
        return SimpleNamespace(
            request=request, **{name: Group(name, client, loop) for name in names}
        )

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
