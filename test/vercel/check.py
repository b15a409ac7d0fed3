"""Checks what examples/vercel/main.py leaves out of the Python SDK."""

import asyncio
from datetime import timedelta

import pytest
from main import connect
from vercel.sandbox import (
    NetworkPolicy,
    SandboxApiError,
    SandboxPathNotFoundError,
    SandboxResources,
    SnapshotSource,
)


async def check() -> None:
    client = connect()
    async with client.create_sandbox(
        env={"A": "1"}, network_policy=NetworkPolicy.deny_all()
    ) as box:
        await box.fs.write_text("a/f", "text")
        assert await box.fs.read_text("a/f") == "text"
        with pytest.raises(SandboxPathNotFoundError):
            await box.fs.read_text("absent")
        with pytest.raises(SandboxApiError, match="absent does not exist"):
            await box.run_process("true", cwd="absent")

        sleeper = await box.create_process("sleep", ["600"])
        assert [p.id for p in await box.query_processes()][-1] == sleeper.id
        await sleeper.kill()
        assert await sleeper.wait() == 137
        await box.extend_execution_time_limit(timedelta(minutes=1))

        snapshot = await box.snapshot()
        resumed = await box.run_process("printenv", ["A"], capture_output=True)
        assert resumed.stdout == "1\n"
        async with client.create_sandbox(source=SnapshotSource(snapshot_id=snapshot.id)) as child:
            assert await child.fs.read_text("a/f") == "text"
        async with client.fork_sandbox(source_sandbox=box.name) as fork:
            assert await fork.fs.read_text("a/f") == "text"
    async with client.create_sandbox(
        image="busybox", resources=SandboxResources(vcpus=1, memory=512)
    ) as box:
        assert (box.vcpus, box.memory) == (1, 512)
        root = await box.run_process("id", ["-u"], sudo=True, capture_output=True)
        assert root.stdout == "0\n"
    await client.aclose()
    print("checked")


asyncio.run(check())
