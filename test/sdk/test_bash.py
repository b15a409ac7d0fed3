from support import PATIENCE, eventually, refused


def finish(client, started):
    """Follow a command's output by offsets, as the contract advises, until it ends."""
    stdout, stderr, last = started.stdout or "", started.stderr or "", started
    while True:
        last = client.bash.output(
            session_id=started.session_id,
            command_id=started.command_id,
            offset=last.offset,
            stderr_offset=last.stderr_offset,
            wait=True,
            wait_timeout=PATIENCE,
        ).data
        stdout, stderr = stdout + last.stdout, stderr + last.stderr
        if last.command.status != "running":
            return stdout, stderr, last.command
        assert last.stdout or last.stderr, "the long poll ended with no news"


def test_exec_keeps_the_streams_apart(client):
    ran = client.bash.exec(command='echo "$WORD"; echo bad >&2; exit 3', env={"WORD": "é"}).data
    assert (ran.status, ran.exit_code, ran.stdout, ran.stderr) == ("completed", 3, "é\n", "bad\n")
    assert (ran.offset, ran.stderr_offset) == (3, 4)


def test_exec_cuts_the_middle_of_long_output(client):
    ran = client.bash.exec(command="printf '%s\\n' {1..5000}", max_output_length=100).data
    assert ran.stdout.startswith("1\n2\n")
    assert ran.stdout.endswith("4999\n5000\n")
    assert "2500" not in ran.stdout
    whole = client.bash.output(session_id=ran.session_id).data.stdout
    assert whole.split() == [str(n) for n in range(1, 5001)]


def test_write_feeds_an_async_command(client):
    started = client.bash.exec(command='read x; echo "got $x"; echo e >&2', async_mode=True).data
    assert started.status == "running"
    client.bash.write(session_id=started.session_id, command_id=started.command_id, input="it\n")
    stdout, stderr, command = finish(client, started)
    assert (stdout, stderr, command.status, command.exit_code) == (
        "got it\n",
        "e\n",
        "completed",
        0,
    )


def test_timeout_leaves_the_command_running(client):
    started = client.bash.exec(command="read; echo survived", timeout=0.1).data
    assert (started.status, started.exit_code) == ("running", None)
    client.bash.write(session_id=started.session_id, input="\n")
    assert finish(client, started)[0] == "survived\n"


def test_hard_timeout_kills(client):
    assert client.bash.exec(command="sleep 600", hard_timeout=0.1).data.status == "timed_out"


def test_kill(client):
    started = client.bash.exec(command="sleep 600", async_mode=True).data
    client.bash.kill(session_id=started.session_id, signal="SIGKILL")
    assert finish(client, started)[2].status == "killed"


def test_sessions(client, folder, name):
    def listed():
        return {session.session_id: session for session in client.bash.sessions().data}

    snapshot = folder / "snapshot.sh"
    snapshot.write_text("greet() { echo hello; }\n")
    created = client.bash.create_session(
        session_id=name, exec_dir=str(folder), snapshot_path=str(snapshot)
    ).data
    assert (created.session_id, created.status, created.working_dir) == (name, "ready", str(folder))

    client.bash.exec(session_id=name, command="cd /; export LEFT=over")
    ran = client.bash.exec(session_id=name, command='greet; pwd; echo "[$LEFT]"').data
    assert ran.stdout == f"hello\n{folder}\n[]\n"
    assert listed()[name].command_count == 2

    client.bash.exec(session_id=name, command="sleep 600", async_mode=True)
    eventually(listed, lambda sessions: sessions[name].current_command == "sleep 600")
    client.bash.close_session(name)
    assert name not in listed()
    with refused(404, name):
        client.bash.output(session_id=name)


def test_a_bad_field_is_named(client):
    with refused(422, "command"):
        client.bash.exec(command="echo \0")
