"""Checks the parts of a session of OpenAI Agents that the example does not use."""

import asyncio
import io
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec
from e2b import AsyncSandbox

DATA = os.urandom(3_000_000)
client = E2BSandboxClient()


async def terminal() -> None:
    async with await client.create(options=E2BSandboxClientOptions(sandbox_type="e2b")) as session:
        update = await session.pty_exec_start(
            "read n; echo got $((n * 7)) in $PWD", tty=True, yield_time_s=0.3
        )
        output, keys = update.output, "6\n"
        while b"got 42 in /workspace" not in output:
            assert update.process_id is not None, output
            update = await session.pty_write_stdin(session_id=update.process_id, chars=keys)
            output, keys = output + update.output, ""


async def image() -> None:
    options = E2BSandboxClientOptions(sandbox_type="e2b_code_interpreter", template="debian")
    async with await client.create(options=options) as session:
        await session.write(Path("note"), io.BytesIO(b"one\n"))
        ran = await session.exec("echo two >>note && echo $PWD $(id -un) $(cat note)")
        assert ran.stdout == b"/workspace user one two\n", ran
        assert (await session.exec("id -u", user="root")).stdout == b"0\n"


async def resume(**options: Any) -> None:
    with tempfile.TemporaryDirectory() as snapshots:
        first = await client.create(
            snapshot=LocalSnapshotSpec(base_path=Path(snapshots)),
            options=E2BSandboxClientOptions(sandbox_type="e2b", **options),
        )
        async with first:
            await first.write(Path("deep/data"), io.BytesIO(DATA))
        first_id = first.state.sandbox_id

        async with await client.resume(first.state) as second:
            assert (await second.read(Path("deep/data"))).read() == DATA
            assert (await second.exec("rm deep/data && touch deep/new")).ok()
        paused = options.get("pause_on_exit", False)
        assert (second.state.sandbox_id == first_id) == paused
        assert await AsyncSandbox.kill(second.state.sandbox_id) == paused


CHECKS = {
    "terminal": terminal,
    "image": image,
    "pause": lambda: resume(pause_on_exit=True),
    "tar": lambda: resume(workspace_persistence="tar"),
    "snapshot": lambda: resume(workspace_persistence="snapshot"),
}


async def main() -> None:
    for name in sys.argv[1:]:
        await CHECKS[name]()
        print(name)


asyncio.run(main())
