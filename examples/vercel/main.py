"""Converses with processes in a sandbox through Vercel's Python SDK."""

import asyncio
import os
from subprocess import PIPE

from vercel.sandbox import SandboxClient, SandboxCredentials, SandboxServiceOptions


async def credentials() -> SandboxCredentials:
    token = os.environ.get("AUTH_TOKEN") or "none"
    return SandboxCredentials(token=token, team_id="local", project_id="local")


def connect() -> SandboxClient:
    base_url = os.environ.get("SANDBOX_BASE_URL", "http://127.0.0.1:8080")
    options = SandboxServiceOptions(base_url=base_url, credentials_factory=credentials)
    return SandboxClient.create(options=options)


async def main() -> None:
    client = connect()
    try:
        async with client.create_sandbox() as sandbox:
            cat = await sandbox.create_process("cat", stdin=PIPE)
            assert cat.stdin is not None
            assert cat.stdout is not None
            await cat.stdin.send(b"ping\n")
            print(repr(await cat.stdout.readline()))
            print(await cat.communicate("pong\n"), cat.returncode)

            result = await sandbox.run_process("sort", input="b\na\n", capture_output=True)
            print(repr(result.stdout))
    finally:
        await client.aclose()


if __name__ == "__main__":
    asyncio.run(main())
