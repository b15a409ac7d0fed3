from urllib.parse import parse_qs, urlsplit

import pytest

from support import PATIENCE, eventually, refused


@pytest.fixture
def shell(client):
    yield client.shell
    client.shell.cleanup_all_sessions()


def test_exec_gives_only_what_the_command_printed(shell):
    ran = shell.exec_command(command="printf shell-doc-ok").data
    assert (ran.status, ran.exit_code, ran.output) == ("completed", 0, "shell-doc-ok")
    failed = shell.exec_command(id=ran.session_id, command="test -t 0 && (exit 7)").data
    assert (failed.status, failed.exit_code, failed.output) == ("completed", 7, "")


def test_a_session_keeps_its_state(shell, folder, name):
    created = shell.create_session(id=name, exec_dir=str(folder)).data
    assert (created.session_id, created.working_dir) == (name, str(folder))
    shell.exec_command(id=name, command='mkdir sub; cd sub; x=é; f() { printf %s "$x:$PWD"; }')
    assert shell.exec_command(id=name, command="f").data.output == f"é:{folder}/sub"
    assert shell.list_sessions().data.sessions[name].working_dir == f"{folder}/sub"


def test_exec_dir(shell, folder, name):
    def pwd(directory, **options):
        command = 'printf %s "$PWD"'
        return shell.exec_command(id=name, command=command, exec_dir=str(directory), **options).data

    (folder / "real").mkdir()
    (folder / "link").symlink_to("real")
    assert pwd(folder / "link", preserve_symlinks=True).output == f"{folder}/link"
    assert pwd(folder / "link").output == f"{folder}/real"
    assert pwd(folder / "absent", strict=False).output == f"{folder}/real"
    with refused(422, "exec_dir"):
        pwd(folder / "absent")


def test_truncate(shell, name):
    command = "printf '%s\\n' {1..10000}"
    whole = shell.exec_command(id=name, command=command, truncate=False).data.output
    assert whole.split() == [str(n) for n in range(1, 10001)]
    assert len(shell.exec_command(id=name, command=command).data.output) < 30_200 < len(whole)


def test_view_write_and_wait(shell, name):
    command = 'read -p "who""? " x; echo "hello $x"'
    assert shell.exec_command(id=name, command=command, async_mode=True).data.status == "running"
    asking = eventually(lambda: shell.view(id=name).data, lambda view: "who?" in view.output)
    assert (asking.status, asking.command) == ("running", command)
    assert shell.wait_for_process(id=name, seconds=0).data.status == "running"

    assert shell.write_to_process(id=name, input="wor", press_enter=False).data.status == "running"
    shell.write_to_process(id=name, input="ld", press_enter=True)
    assert shell.wait_for_process(id=name, max_wait_seconds=PATIENCE).data.status == "completed"
    done = shell.view(id=name).data
    assert "hello world" in done.output
    assert (done.exit_code, done.console[-1].command) == (0, command)


def test_kill_keeps_the_session(shell, folder, name):
    shell.exec_command(id=name, command="kept=yes", exec_dir=str(folder))
    command = "touch started; sleep 600"
    assert shell.exec_command(id=name, command=command, timeout=0.1).data.status == "running"
    eventually((folder / "started").exists, bool)
    assert shell.kill_process(id=name).data.status == "terminated"
    assert shell.exec_command(id=name, command="printf $kept").data.output == "yes"


def test_hard_timeout_keeps_the_session(shell, name):
    shell.exec_command(id=name, command="kept=yes")
    stopped = shell.exec_command(id=name, command="sleep 600", hard_timeout=0.5).data
    assert stopped.status == "hard_timeout"
    assert shell.exec_command(id=name, command="printf $kept").data.output == "yes"


def test_update_session_sets_the_no_change_timeout(shell, name):
    shell.create_session(id=name, no_change_timeout=3600)
    shell.update_session(id=name, no_change_timeout=1)
    quiet = shell.exec_command(id=name, command="sleep 600", timeout=PATIENCE).data
    assert quiet.status == "no_change_timeout"


def test_terminal_url_names_a_new_session(shell, server):
    url = shell.get_terminal_url().data
    assert url.startswith(server.url + "/")
    assert parse_qs(urlsplit(url).query)["session_id"] == list(shell.list_sessions().data.sessions)


def test_count_and_clean_up_sessions(shell):
    first, second = (shell.create_session().data.session_id for _ in range(2))
    stats = shell.get_session_stats().data
    assert (stats.total_sessions, stats.active_sessions, stats.idle_sessions) == (2, 2, 0)
    assert stats.usage_ratio == pytest.approx(2 / stats.max_sessions)

    shell.cleanup_session(first)
    assert list(shell.list_sessions().data.sessions) == [second]
    with refused(404, first):
        shell.view(id=first)
    shell.cleanup_all_sessions()
    assert shell.list_sessions().data.sessions == {}
