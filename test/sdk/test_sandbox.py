import json
import re
from urllib.parse import urlsplit

import pytest

from support import needs_node, needs_python, refused


def test_context_describes_where_commands_run(client, server):
    context = client.sandbox.get_context()
    seen = client.bash.exec(command='echo "$HOME"; pwd; echo "$SANDBOX_BASE_URL"').data.stdout
    assert seen.splitlines() == [context.home_dir, context.workspace, server.url]
    assert context.workspace == context.detail.system.workspace == str(server.workspace)
    assert re.match(r"\d+\.\d+\.\d+", context.version)
    if context.detail.system.os.lower() == "linux":
        assert str(urlsplit(server.url).port) in context.detail.system.occupied_ports


@needs_python()
def test_python_packages(client):
    command = "python3 -c 'import ipykernel; print(ipykernel.__version__)'"
    version = client.bash.exec(command=command).data.stdout.strip()
    assert f"  - ipykernel=={version}" in client.sandbox.get_python_packages().data.splitlines()


@needs_node
def test_nodejs_packages(client, server, flavour):
    package = server.workspace / "node_modules" / f"listed-{flavour}"
    package.mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"name": package.name, "version": "1.2.3"}))
    assert f"  - {package.name}@1.2.3" in client.sandbox.get_nodejs_packages().data.splitlines()


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["none", "wrong"])
def test_a_client_without_the_token_is_refused(connect, folder, headers):
    stranger = connect(headers)
    with refused(401):
        stranger.sandbox.get_context()
    with refused(401):
        stranger.bash.exec(command="touch ran", exec_dir=str(folder))
    assert not (folder / "ran").exists()


def test_commands_do_not_inherit_the_token(client, server):
    environment = client.bash.exec(command="env").data.stdout
    assert "SANDBOX_BASE_URL=" in environment
    assert server.token not in environment


def test_hooks(client, name):
    hook = client.sandbox.register_hook(name=name, command="true", priority=7).data
    assert (hook.event, hook.timeout, hook.priority, hook.source) == ("shutdown", 10, 7, "api")
    assert hook in client.sandbox.list_hooks(event="shutdown").data
    assert client.sandbox.remove_hook(name).success
    assert hook not in client.sandbox.list_hooks().data
    with refused(404):
        client.sandbox.remove_hook(name)


def test_a_ticket_authenticates_once(client, connect):
    assert client.auth.authenticate()["status"] == "ok"
    ticket = client.auth.create_ticket()["ticket"]
    proxy = connect({"X-Original-URI": f"/anywhere?ticket={ticket}"})
    assert proxy.auth.authenticate()["status"] == "ok"
    with refused(401):
        proxy.auth.authenticate()
