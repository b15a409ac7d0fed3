"""The control API: all that is done to a sandbox from outside."""

import os
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

import e2b
import httpx
import pytest
from e2b import SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState

from support import OLD, Sandbox, eventually

Create = Callable[..., Any]
newest = pytest.mark.skipif(OLD, reason="the old SDK lacks it")
ALL = e2b.ALL_TRAFFIC
# A server on loopback, which the sandboxes' template lists as private.
ORIGIN = os.environ["ORIGIN"]


def sh(sandbox: Any, command: str) -> str:
    return str(sandbox.commands.run(command).stdout.strip())


def pages(paginator: Any) -> list[list[Any]]:
    found = []
    while paginator.has_next:
        found.append(paginator.next_items())
    return found


def listed(query: SandboxQuery, **options: Any) -> list[list[str]]:
    return [[s.sandbox_id for s in page] for page in pages(Sandbox.list(query=query, **options))]


def visit(sandbox: Any, port: int, **headers: str) -> httpx.Response:
    """Not every resolver knows the names below localhost."""
    host = sandbox.get_host(port)
    return httpx.get(os.environ["E2B_SANDBOX_URL"], headers={"Host": host, **headers})


def serve(sandbox: Any) -> None:
    """Starts a server on port 3000 that answers with the request's headers."""
    program = """
import http.server as h
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(bytes(self.headers))
h.HTTPServer(("127.0.0.1", 3000), Echo).serve_forever()
"""
    sandbox.files.write("echo.py", program)
    sandbox.commands.run("python3 echo.py", background=True, timeout=0)
    eventually(lambda: sh(sandbox, "(: </dev/tcp/127.0.0.1/3000) && echo up; true"))


def test_create_info_timeout_and_kill(create: Create) -> None:
    metadata = {"owner": "é &=%20", "empty": ""}
    sandbox = create(metadata=metadata, envs={"GREETING": "hi"}, timeout=600)
    assert sh(sandbox, "echo $GREETING $PWD") == "hi /home/user"
    info = sandbox.get_info()
    assert (info.state, info.metadata, info.template_id) == ("running", metadata, "base")
    assert info.cpu_count > 0
    assert info.memory_mb > 0
    assert round((info.end_at - info.started_at).total_seconds()) == 600

    assert Sandbox.connect(sandbox.sandbox_id, timeout=10).get_info().end_at == info.end_at
    assert Sandbox.connect(sandbox.sandbox_id, timeout=900).get_info().end_at > info.end_at
    sandbox.set_timeout(300)
    assert sandbox.get_info().end_at < info.end_at

    assert sandbox.kill()
    assert not sandbox.kill()
    assert not sandbox.is_running()
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, sandbox.get_metrics):
        with pytest.raises(SandboxNotFoundException):
            call()


def test_a_timeout_kills(sandbox: Any) -> None:
    sandbox.set_timeout(0)
    eventually(lambda: not sandbox.is_running())
    with pytest.raises(SandboxNotFoundException):
        eventually(lambda: not sandbox.get_info())


def test_list(create: Create) -> None:
    mine = {"run &=": f"{uuid.uuid4()} é+%41"}
    a, b, c = (create(metadata=mine).sandbox_id for _ in range(3))
    Sandbox.pause(b)
    assert listed(SandboxQuery(metadata=mine), limit=2) == [[c, b], [a]]
    assert listed(SandboxQuery(metadata=mine, state=[SandboxState.PAUSED])) == [[b]]
    assert listed(SandboxQuery(metadata=mine, state=[SandboxState.RUNNING])) == [[c, a]]
    assert listed(SandboxQuery(metadata={**mine, "other": ""})) == [[]]
    if not OLD:
        assert listed(SandboxQuery(metadata=mine, template="base"), order="asc") == [[a, b, c]]
        assert listed(SandboxQuery(metadata=mine, template="other")) == [[]]
        later = datetime.now(timezone.utc) + timedelta(seconds=1)
        assert listed(SandboxQuery(metadata=mine, started_after=later)) == [[]]


def test_a_pause_lasts_until_connect(sandbox: Any) -> None:
    pid = sandbox.commands.run("sleep 600", background=True, timeout=0).pid
    boot = sh(sandbox, "cat /proc/sys/kernel/random/boot_id")
    assert sandbox.pause()
    assert not sandbox.pause()
    with pytest.raises(SandboxException):
        sh(sandbox, "true")
    with pytest.raises(SandboxException, match="paused"):
        sandbox.set_timeout(60)
    assert visit(sandbox, 3000).status_code == 502
    assert (sandbox.is_running(), sandbox.get_info().state) == (False, "paused")

    sandbox.connect()
    assert pid in [process.pid for process in sandbox.commands.list()]
    assert sh(sandbox, "cat /proc/sys/kernel/random/boot_id | tee boot") == boot

    assert sandbox.pause(keep_memory=False)
    assert (sandbox.is_running(), sandbox.get_info().state) == (False, "paused")
    sandbox.connect()
    assert sandbox.commands.list() == []
    assert sh(sandbox, "cat boot") == boot != sh(sandbox, "cat /proc/sys/kernel/random/boot_id")


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_timeout_pauses(create: Create, auto_resume: bool) -> None:
    lifecycle = {"on_timeout": "pause", "auto_resume": auto_resume}
    sandbox = create(lifecycle=lifecycle)
    assert lifecycle.items() <= sandbox.get_info().lifecycle.items()
    serve(sandbox)
    sandbox.set_timeout(0)
    eventually(lambda: sandbox.get_info().state == "paused")
    assert visit(sandbox, 3000).status_code == (200 if auto_resume else 502)
    assert sandbox.get_info().state == ("running" if auto_resume else "paused")
    assert visit(sandbox.connect(), 3000).status_code == 200


@newest
def test_retention_size_and_idempotency(create: Create) -> None:
    options = {"idempotency_key": str(uuid.uuid4()), "cpu_count": 1, "memory_mb": 512}
    sandbox = create(**options)
    assert create(**options).sandbox_id == sandbox.sandbox_id
    with pytest.raises(SandboxException, match="another request"):
        create(**options, timeout=77)
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 512)
    sandbox.pause()
    assert sandbox.get_info().paused_expires_at is None
    sandbox.set_paused_retention(7200)
    info = sandbox.get_info()
    assert (info.state, info.paused_expires_at - info.end_at) == ("paused", timedelta(hours=2))


def test_fork(create: Create) -> None:
    parent = create(envs={"KEPT": "yes"}, metadata={"k": "v"})
    sh(parent, "echo before > state")
    forks = parent.fork(count=2)
    sh(forks[0], "echo changed > state")
    assert [sh(s, "cat state") for s in (parent, *forks)] == ["before", "changed", "before"]
    assert (sh(forks[1], "echo $KEPT"), forks[1].get_info().metadata) == ("yes", {"k": "v"})
    assert all(fork.kill() for fork in forks)


def test_snapshots(sandbox: Any, create: Create) -> None:
    name = f"snap-{uuid.uuid4()}"
    sh(sandbox, "echo one > state")
    first = sandbox.create_snapshot(name=name)
    sh(sandbox, "echo two > state")
    second = sandbox.create_snapshot(name=name)
    assert first.names == [f"{name}:default"]
    assert [sh(create(n), "cat state") for n in (first.snapshot_id, name)] == ["one", "two"]
    assert pages(sandbox.list_snapshots(limit=1)) == [[second], [first]]
    assert Sandbox.delete_snapshot(second.snapshot_id)
    assert not Sandbox.delete_snapshot(second.snapshot_id)
    assert Sandbox.delete_snapshot(name)
    assert pages(sandbox.list_snapshots()) == [[]]


def test_templates(create: Create) -> None:
    assert sh(create("chosen"), "echo $CHOSEN $PWD") == "yes /home/user"
    with pytest.raises(SandboxException, match="404: template 'team/absent:v1' not found"):
        create("team/absent:v1")


def test_metrics(sandbox: Any) -> None:
    megabytes = 1 << 20
    sh(sandbox, "head -c 8M /dev/zero > big")
    hold = "import time; x = b'x' * (32 << 20); sum(range(5000000)); time.sleep(600)"
    sandbox.commands.run(f'python3 -c "{hold}"', background=True, timeout=0)
    eventually(lambda: sandbox.get_metrics()[-1].mem_used > 32 * megabytes)
    metrics = sandbox.get_metrics()
    assert 0 < max(m.cpu_used_pct for m in metrics) <= 100
    assert 8 * megabytes <= metrics[-1].disk_used < 16 * megabytes < metrics[-1].disk_total
    assert metrics[-1].mem_used < 128 * megabytes < metrics[-1].mem_total
    assert sandbox.get_metrics(end=datetime.now(timezone.utc) - timedelta(hours=1)) == []


def test_network(create: Create) -> None:
    def reaches(sandbox: Any) -> bool:
        return sh(sandbox, f"curl -fsS --noproxy '' http://{ORIGIN}/; true") == "origin"

    assert reaches(create())
    sandbox = create(allow_internet_access=False)
    assert (reaches(sandbox), sandbox.get_info().allow_internet_access) == (False, False)
    for rules, reached in (
        ({}, True),
        ({"deny_out": [ALL]}, False),
        ({"deny_out": [ALL], "allow_out": [ORIGIN]}, True),
        ({"deny_out": ["127.0.0.0/8"]}, False),
        ({"deny_out": ["127.0.0.0/8"], "allow_out": ["127.0.0.1"]}, True),
    ):
        sandbox.update_network(rules)
        assert reaches(sandbox) == reached, rules
        assert sandbox.get_info().network == {**rules, "allow_public_traffic": True}
    with pytest.raises(SandboxException, match="denyOut takes addresses"):
        sandbox.update_network({"deny_out": ["example.invalid"]})


def test_info_has_no_secret(create: Create) -> None:
    rules = {"allowed.invalid": [{"transform": {"headers": {"X-Key": "hunter2"}}}]}
    network = str(create(network={"rules": rules}).get_info().network)
    assert "X-Key" in network
    assert "hunter2" not in network


def test_public_ports(create: Create) -> None:
    sandbox = create(network={"mask_request_host": "masked.invalid:${PORT}"})
    closed = visit(sandbox, 3000)
    assert (closed.status_code, closed.json()["port"]) == (502, 3000)
    assert "port is not open" in closed.json()["message"]
    serve(sandbox)
    assert "Host: masked.invalid:3000\n" in visit(sandbox, 3000).text
    sandbox.kill()
    assert "not found" in visit(sandbox, 3000).json()["message"]


def test_private_ports(create: Create, sandbox: Any) -> None:
    private = create(network={"allow_public_traffic": False})
    serve(private)
    header = "E2B-Traffic-Access-Token"
    assert visit(private, 3000).status_code == 403
    assert visit(private, 3000, **{header: sandbox.traffic_access_token}).status_code == 403
    reply = visit(private, 3000, **{header: private.traffic_access_token})
    assert reply.status_code == 200
    assert private.traffic_access_token not in reply.text


def test_refusals(create: Create) -> None:
    with pytest.raises(SandboxException, match="400: Sandhost has no volumes"):
        create(volume_mounts={"/data": "volume"})
    with pytest.raises(Exception, match="400: Sandhost has no volumes"):
        e2b.Volume.create("volume")
    with pytest.raises(SandboxException, match=r"400: .*egressProxy"):
        create(network={"egress_proxy": {"address": "proxy.invalid:1080"}})
    with pytest.raises(e2b.AuthenticationException):
        create(api_key="e2b_00")


def test_a_snapshot_keeps_envs(create: Create) -> None:
    snapshot = create(envs={"A": "1", "B": "2"}).create_snapshot().snapshot_id
    assert sh(create(snapshot, envs={"B": "3"}), "echo $A$B") == "13"
    assert Sandbox.delete_snapshot(snapshot)
