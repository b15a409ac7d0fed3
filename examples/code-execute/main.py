"""Drives Sandhost with the agent-sandbox SDK, then has a kernel inside it do the same."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from agent_sandbox import Sandbox
from agent_sandbox.core.api_error import ApiError

# Each request waits this many seconds at most, well within the SDK's own limit of 60.
POLL_SECONDS = 10
INSTALL_SECONDS = 30 * 60

# Every process in the sandbox is told SANDBOX_BASE_URL, but none inherits the token.
CALL_BACK = """
import os, sys
from agent_sandbox import Sandbox

url = os.environ["SANDBOX_BASE_URL"]
context = Sandbox(base_url=url, headers=headers).sandbox.get_context()
print(
    "Python %d.%d" % sys.version_info[:2],
    f"sees Sandhost {context.version} at {url}, with the workspace {context.workspace}",
)
"""


@contextmanager
def kernel_session(client: Sandbox, kernel_name: str | None = None) -> Iterator[str]:
    session_id = client.jupyter.create_session(kernel_name=kernel_name).data.session_id
    try:
        yield session_id
    finally:
        client.jupyter.delete_session(session_id)


def run_cell(client: Sandbox, session_id: str, code: str) -> str:
    """Return what the code printed."""
    result = client.jupyter.execute_code(session_id=session_id, code=code).data
    if result.status != "ok":
        errors = [f"{out.ename}: {out.evalue}" for out in result.outputs if out.ename]
        sys.exit("\n".join([f"the cell ended with status {result.status}", *errors]))
    return "".join(out.text for out in result.outputs if out.name == "stdout").rstrip("\n")


def run_in_shell(client: Sandbox, command: str) -> None:
    """Run a command that may take longer than any one request should."""
    session_id = client.shell.create_session().data.session_id
    try:
        status = client.shell.exec_command(
            id=session_id, command=command, async_mode=True, hard_timeout=INSTALL_SECONDS
        ).data.status
        while status in ("running", "no_change_timeout"):
            print(f"waiting for: {command}", file=sys.stderr)
            status = client.shell.wait_for_process(id=session_id, seconds=POLL_SECONDS).data.status
        view = client.shell.view(id=session_id).data
        if view.exit_code != 0:
            sys.exit(f"{view.output}\n{command}: {view.status}, exit code {view.exit_code}")
    finally:
        client.shell.cleanup_session(session_id)


def demonstrate(client: Sandbox, headers: dict[str, str]) -> None:
    with kernel_session(client) as session_id:
        run_cell(client, session_id, "foo=1")
        print("foo is", run_cell(client, session_id, "print(foo)"))

    run_in_shell(client, "pip3.12 install agent-sandbox")
    print("agent-sandbox is installed")

    with kernel_session(client, "python3.12") as session_id:
        run_cell(client, session_id, f"headers = {headers!r}")
        print(run_cell(client, session_id, CALL_BACK))


def main() -> None:
    url = os.environ.get("SANDBOX_BASE_URL") or "http://127.0.0.1:8080"
    token = os.environ.get("AUTH_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        demonstrate(Sandbox(base_url=url, headers=headers), headers)
    except httpx.TransportError as error:
        sys.exit(
            f'{url} did not answer: {error}; start it with "make run", or set SANDBOX_BASE_URL'
        )
    except ApiError as error:
        sys.exit(f"{url} answered {error.status_code}: {error.body}")


if __name__ == "__main__":
    main()
