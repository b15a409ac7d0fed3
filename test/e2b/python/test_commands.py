import hashlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import e2b
import pytest
from shared import TEMPLATE, box, need_users, sh  # noqa: F401

from support import ASYNC, OLD, Sandbox, eventually, run

# ruff: noqa: F811


def alive(box: Any, pid: object) -> bool:
    return sh(box, f"kill -0 {pid} 2>/dev/null && echo yes; true") == "yes\n"


def test_run(box: Any) -> None:
    result = box.commands.run(
        "echo $OF_SANDBOX$OF_CALL $PWD $HOME; printf 'no newline' >&2", envs={"OF_CALL": "c"}
    )
    assert (result.stdout, result.stderr, result.exit_code) == (
        "sc /home/user /home/user\n",
        "no newline",
        0,
    )
    assert sh(box, "cat; echo $OF_CALL") == "\n"
    for pause in ("0", "0.1"):
        with pytest.raises(e2b.CommandExitException) as failure:
            sh(box, f"sleep {pause}; echo bye; exit 7")
        assert (failure.value.exit_code, failure.value.stdout, failure.value.error) == (
            7,
            "bye\n",
            "exit status 7",
        )


def test_a_command_reads_its_users_profile(box: Any) -> None:
    box.files.write(".bash_profile", "export OF_PROFILE=p")
    assert sh(box, "echo $OF_PROFILE$SANDHOST_SKIP_HOST_PROFILE; rm .bash_profile") == "p\n"


def test_cwd(box: Any) -> None:
    sh(box, "mkdir -p sub")
    assert [sh(box, "pwd", cwd=cwd) for cwd in ("sub", "~/sub", "/tmp")] == [
        "/home/user/sub\n",
        "/home/user/sub\n",
        "/tmp\n",
    ]
    with pytest.raises(e2b.InvalidArgumentException, match="/absent"):
        sh(box, "pwd", cwd="/absent")


@pytest.mark.skipif(OLD, reason="the SDK has no such option")
def test_another_shell(box: Any) -> None:
    assert sh(box, "print(6 * 7)", shell=["python3", "-c"]) == "42\n"


def test_callbacks_get_split_characters_whole(box: Any) -> None:
    out: list[str] = []
    err: list[str] = []
    box.commands.run(
        r"printf 'a\xc3'; sleep 0.1; printf '\xa9'; echo e >&2",
        on_stdout=out.append,
        on_stderr=err.append,
    )
    assert ("".join(out), err) == ("aé", ["e\n"])


def test_a_flood_arrives_whole(box: Any) -> None:
    assert sh(box, "seq 500000") == "".join(f"{i}\n" for i in range(1, 500001))


@pytest.mark.skipif(
    OLD or ASYNC, reason="only this SDK can leave a stream unread and drop what it reads"
)
def test_a_stalled_reader_blocks_no_other_command(box: Any) -> None:
    size, sizes = 80 << 20, []
    stalled = box.commands.run(
        f"yes | head -c {size}", background=True, retain_output=False, timeout=0
    )
    assert sh(box, "echo other") == "other\n"
    stalled.wait(on_stdout=lambda text: sizes.append(len(text)))
    assert sum(sizes) == size


def test_commands_at_once_keep_apart(box: Any) -> None:
    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(lambda i: sh(box, f"echo {i}"), range(10))) == [
            f"{i}\n" for i in range(10)
        ]


def test_a_child_that_holds_the_pipe_lives_on(box: Any) -> None:
    assert alive(box, sh(box, "sleep 300 & echo $!").strip())


def test_kill_ends_the_tree(box: Any) -> None:
    command = "setsid sleep 300 & echo $$ $! >tree; wait"
    handle = box.commands.run(command, background=True, envs={"A": "b"}, cwd="/home/user")
    leader, child = eventually(lambda: sh(box, "cat tree; true").split())
    assert int(leader) == handle.pid
    (listed,) = (p for p in box.commands.list() if p.pid == handle.pid)
    assert (listed.cmd, listed.args[-1], listed.envs, listed.cwd) == (
        "/bin/bash",
        command,
        {"A": "b"},
        "/home/user",
    )
    assert box.commands.kill(handle.pid)
    assert not alive(box, leader)
    eventually(lambda: not alive(box, child))
    with pytest.raises(e2b.CommandExitException, match="-1"):
        handle.wait()
    assert not box.commands.kill(handle.pid)
    assert handle.pid not in [p.pid for p in box.commands.list()]


def test_a_timeout_ends_the_command(box: Any) -> None:
    handle = box.commands.run("sleep 300", background=True, stdin=True, timeout=2)
    with pytest.raises(e2b.TimeoutException):
        handle.wait()
    eventually(lambda: not alive(box, handle.pid))


def test_binary_stdin(box: Any) -> None:
    data = bytes(range(256)) * 1024
    handle = box.commands.run("sha256sum", background=True, stdin=True)
    box.commands.send_stdin(handle.pid, "é")
    box.commands.send_stdin(handle.pid, data)
    box.commands.close_stdin(handle.pid)
    assert handle.wait().stdout.split()[0] == hashlib.sha256("é".encode() + data).hexdigest()
    with pytest.raises(e2b.NotFoundException):
        box.commands.send_stdin(handle.pid, "late")
    closed = box.commands.run("sleep 300", background=True)
    with pytest.raises(e2b.SandboxException, match="stdin"):
        box.commands.send_stdin(closed.pid, "x")
    assert closed.kill()


@pytest.mark.skipif(OLD, reason="the SDK has no such method")
def test_streamed_stdin(box: Any) -> None:
    chunks = [b"ab", b"c" * 2_000_000]

    def stream(pid: int, data: list[bytes]) -> None:
        if not ASYNC:
            box.commands.stream_input(pid, data)
            return

        async def send() -> None:
            writer = box.target.commands.stream_input(pid)
            for chunk in data:
                await writer.send(chunk)
            await writer.close()

        run(send())

    handle = box.commands.run("wc -c", background=True, stdin=True)
    stream(handle.pid, chunks)
    handle.close_stdin()
    assert handle.wait().stdout == "2000002\n"
    with pytest.raises(e2b.NotFoundException):
        stream(999999, [b"x"])


def test_two_readers(box: Any) -> None:
    first = box.commands.run("read line; echo $line", background=True, stdin=True)
    second = box.commands.connect(first.pid)
    box.commands.send_stdin(first.pid, "both\n")
    assert (second.wait().stdout, first.wait().stdout) == ("both\n", "both\n")
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(999999)


def test_a_command_outlives_its_client(box: Any) -> None:
    handle = box.commands.run("read line; echo $line", background=True, stdin=True)
    handle.disconnect()
    again = box.commands.connect(handle.pid)
    box.commands.send_stdin(handle.pid, "later\n")
    assert again.wait().stdout == "later\n"


def test_output_from_between_two_clients_is_kept(box: Any) -> None:
    handle = box.commands.run("read line; echo $line", background=True, stdin=True, timeout=0)
    brief = box.commands.connect(handle.pid, timeout=1)
    with pytest.raises(e2b.TimeoutException):
        brief.wait()
    time.sleep(1)  # nothing tells when the server has seen the client go
    box.commands.send_stdin(handle.pid, "missed\n")
    assert handle.wait().stdout == box.commands.connect(handle.pid).wait().stdout == "missed\n"


def test_pty(box: Any) -> None:
    seen: list[bytes] = []
    on_data = {"on_data": seen.append} if ASYNC else {}
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80), envs={"A": "b"}, **on_data)
    terminal.disconnect()
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    again = box.pty.connect(terminal.pid, **on_data)
    box.pty.send_stdin(terminal.pid, b"echo $A$TERM $(stty size); printf '\\377\\0'; exit\n")
    assert (again.wait() if ASYNC else again.wait(on_pty=seen.append)).exit_code == 0
    assert b"bxterm-256color 30 100\r\n\xff\x00" in b"".join(seen)
    other = box.pty.create(e2b.PtySize(rows=24, cols=80), **on_data)
    assert box.pty.kill(other.pid)
    assert not box.pty.kill(other.pid)


def test_no_token_in_the_environment(box: Any) -> None:
    environment = sh(box, "env")
    for secret in (os.environ.get("SERVER_TOKEN", "AUTH_TOKEN"), "sbt_"):
        assert secret not in environment


def test_users(box: Any) -> None:
    with pytest.raises(e2b.AuthenticationException, match="stranger"):
        sh(box, "id", user="stranger")
    if not TEMPLATE:
        assert sh(box, "whoami") == sh(box, "whoami", user="user") == "user\n"
        with pytest.raises(e2b.InvalidArgumentException, match="image"):
            sh(box, "id", user="root")
        return
    need_users(box)
    assert sh(box, "whoami; stat -c %U .; sudo whoami") == "user\nuser\nroot\n"
    assert sh(box, "echo $(whoami) $HOME $PWD", user="root") == "root /root /root\n"
    assert (
        sh(box, "echo $PATH", envs={"PATH": "/opt/bin:/usr/bin:/bin"}) == "/opt/bin:/usr/bin:/bin\n"
    )


@pytest.mark.skipif(not TEMPLATE, reason="the server has no images")
def test_an_image_with_only_sh(create: Callable[..., Any]) -> None:
    small = create("busybox")
    assert sh(small, "echo $PWD >here; cat here") == small.files.read("here") == "/home/user\n"
    need_users(small)
    assert sh(small, "whoami") == "user\n"


def test_the_sandbox_is_killed_under_a_command() -> None:
    doomed = Sandbox.create(TEMPLATE)
    handle = doomed.commands.run("sleep 300", background=True)
    doomed.kill()
    with pytest.raises(e2b.TimeoutException, match="killed or reached its end of life"):
        handle.wait()
    assert not doomed.is_running()


def test_connect_goes_on_with_what_a_stalled_client_was_not_sent(box: Any) -> None:
    if ASYNC or OLD or TEMPLATE:
        pytest.skip("one client that stalls is enough")
    # This is far more than the sockets hold, and the handle reads nothing until it is waited for.
    command = box.commands.run(
        "head -c 24000000 /dev/zero; echo end; touch flooded; read go",
        background=True,
        stdin=True,
        timeout=0,
    )
    eventually(lambda: box.files.exists("flooded"))
    command.disconnect()
    time.sleep(2)  # nothing tells when the server has seen the client go
    again = box.commands.connect(command.pid, timeout=0)
    box.commands.send_stdin(command.pid, "\n")
    result = again.wait()
    assert result.stdout.endswith("\0end\n")
    assert "the last client left in mid-output" in result.stderr


def test_the_user_is_added_though_the_path_has_only_a_shell(
    box: Any, create: Callable[..., Any]
) -> None:
    need_users(box)
    parent = create(TEMPLATE)
    sh(
        parent,
        "mkdir -p /opt/bin; ln -s /bin/sh /opt/bin; "
        "chown root /home/user; sed -i /^user:/d /etc/passwd",
        user="root",
    )
    sandbox = create(parent.create_snapshot().snapshot_id, envs={"PATH": "/opt/bin"})
    assert sh(sandbox, "[ -O /home/user ] && /usr/bin/id -un") == "user\n"


def test_a_failure_to_add_the_user_is_an_error(box: Any, create: Callable[..., Any]) -> None:
    need_users(box)
    parent = create(TEMPLATE)
    sh(
        parent,
        "sed -i /^user:/d /etc/passwd; rm -r /etc/sudoers.d; touch /etc/sudoers.d",
        user="root",
    )
    child = create(parent.create_snapshot().snapshot_id)
    with pytest.raises(e2b.SandboxException, match=r"cannot set up the user.*sudoers.d"):
        sh(child, "id")


def test_the_default_user_can_be_named(box: Any) -> None:
    assert sh(box, "id -u; pwd", user="user") == sh(box, "id -u; pwd")
