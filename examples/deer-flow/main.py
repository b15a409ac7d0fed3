"""Makes the calls that deer-flow's AIO provider makes for one thread, with the same SDK."""

import base64
import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
from agent_sandbox import Sandbox
from agent_sandbox.core.api_error import ApiError

DATA = "/mnt/user-data"
SKILL = "/mnt/skills/public/total/total.py"
TIMEOUT = 600

SKILL_CODE = """import csv, sys
print(sum(int(row["cents"]) for row in csv.DictReader(open(sys.argv[1]))))
"""


class Shell:
    """A lasting shell. The lead agent has one, and so has each subagent."""

    def __init__(self, client: Sandbox) -> None:
        self.shell, self.id = client.shell, str(uuid.uuid4())
        self.shell.create_session(id=self.id)

    def run(self, command: str, timeout: float = TIMEOUT) -> str:
        started = self.shell.exec_command(
            id=self.id,
            command=command,
            async_mode=True,
            hard_timeout=timeout,
            no_change_timeout=TIMEOUT,
        ).data
        status, code, output = started.status, started.exit_code, started.output
        while status == "running":
            self.shell.wait_for_process(id=self.id, max_wait_seconds=1)
            view = self.shell.view(id=self.id).data
            status, code, output = view.status, view.exit_code, view.console[-1].output
        if status != "completed":
            return f"[{status}]"
        return f"{output.strip()} [exit code {code}]" if code else str(output.strip())

    def close(self) -> None:
        self.shell.cleanup_session(self.id)


def run_with_secret(client: Sandbox, command: str, env: dict[str, str | None]) -> str:
    """A command with secrets gets a bash session of its own, so that no other sees them."""
    session_id = str(uuid.uuid4())
    client.bash.create_session(session_id=session_id)
    try:
        reply = client.bash.exec(
            session_id=session_id, command=command, env=env, hard_timeout=TIMEOUT
        )
        return str(reply.data.stdout.strip())
    finally:
        client.bash.close_session(session_id)


def subagent(client: Sandbox, name: str) -> str:
    shell = Shell(client)
    try:
        shell.run(f"name={name}")
        return shell.run("echo $name")
    finally:
        shell.close()


def work(client: Sandbox) -> None:
    files, shell = client.file, Shell(client)

    # Where deer-flow starts a container, these folders are mounts.
    shell.run(f"mkdir -p {DATA}/{{workspace,uploads,outputs}}")
    files.write_file(file=SKILL, content=SKILL_CODE)
    upload = base64.b64encode(b"item,cents\napple,120\npear,110\n").decode()
    files.write_file(file=f"{DATA}/uploads/orders.csv", content=upload, encoding="base64")

    shell.run(f"cd {DATA}/workspace")
    print("skill:", shell.run(f"python3 {SKILL} ../uploads/orders.csv | tee ../outputs/report.md"))
    files.write_file(file=f"{DATA}/outputs/report.md", content="cents in all\n", append=True)

    # deer-flow's listing ends the shell with the status of find.
    listing = shell.run(f"find {DATA} -maxdepth 2 -type f | sort; exit 0")
    print("ls:", *listing.splitlines())
    print("glob:", *files.find_files(path=DATA, glob="**/*.csv").data.files)
    tree = files.list_path(path=f"{DATA}/outputs", recursive=True, show_hidden=False).data.files
    print("tree:", *(entry.path for entry in tree))
    found = files.grep_files(
        path=DATA, pattern="PEAR", case_insensitive=True, max_file_size="1M", recursive=True
    )
    print("grep:", *(f"{m.file}:{m.line_number}:{m.line_content}" for m in found.data.matches))
    line = files.read_file(file=f"{DATA}/uploads/orders.csv", start_line=1, end_line=2)
    print("read:", line.data.content.strip())

    print("secret:", run_with_secret(client, "echo ${#KEY} characters", {"KEY": "hunter2"}))
    print("failure:", shell.run("echo ${KEY:-no secret} in $PWD; false"))
    print("timeout:", shell.run("sleep 600", timeout=1))
    print("long output:", len(shell.run("seq 5000").splitlines()), "lines")
    with ThreadPoolExecutor() as pool:
        print("subagents:", *pool.map(lambda name: subagent(client, name), ["a", "b", "c"]))

    print("download:", b"".join(files.download_file(path=f"{DATA}/outputs/report.md")))
    shell.close()


def main() -> None:
    url = os.environ.get("SANDBOX_BASE_URL") or "http://127.0.0.1:8080"
    token = os.environ.get("AUTH_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        client = Sandbox(base_url=url, headers=headers, timeout=TIMEOUT)
        print("home:", client.sandbox.get_context().home_dir)  # also deer-flow's check of readiness
        work(client)
    except httpx.TransportError as error:
        sys.exit(
            f'{url} did not answer: {error}; start it with "make run", or set SANDBOX_BASE_URL'
        )
    except ApiError as error:
        sys.exit(f"{url} answered {error.status_code}: {error.body}")


if __name__ == "__main__":
    main()
