import pytest

from support import PATIENCE, needs_node, refused

pytestmark = needs_node


@pytest.fixture
def nodejs(client):
    yield client.nodejs
    for session_id in client.nodejs.list_sessions().data.sessions:
        client.nodejs.delete_session(session_id)


@pytest.fixture
def run(nodejs):
    def run(code, timeout=PATIENCE, **options):
        return nodejs.execute_code(code=code, timeout=timeout, **options).data

    return run


def test_execute_is_stateless_by_default(run):
    ran = run("globalThis.left = 1; console.log('é'); console.error('bad')")
    assert (ran.status, ran.exit_code, ran.stdout, ran.stderr) == ("ok", 0, "é\n", "bad\n")
    assert (ran.language, ran.outputs[0].text, ran.session_id) == ("javascript", "é\n", None)
    assert run("console.log(typeof left)").stdout == "undefined\n"


def test_stdin_and_files(run, folder):
    ran = run(
        "console.log(require('./shout.js')(require('fs').readFileSync(0, 'utf8')), process.cwd())",
        stdin="quiet",
        files={"shout.js": "module.exports = text => text.toUpperCase()"},
        cwd=str(folder),
    )
    assert ran.stdout == f"QUIET {folder}\n"


def test_failures(run):
    thrown = run("throw new TypeError('no')")
    (error,) = (output for output in thrown.outputs if output.output_type == "error")
    assert (thrown.status, thrown.exit_code) == ("error", 1)
    assert (error.ename, error.evalue) == ("TypeError", "no")
    assert run("process.exit(3)").exit_code == 3
    assert run("for (;;) {}", timeout=1).status == "timeout"


def test_a_session_keeps_its_variables_through_a_timeout(run):
    session_id = run("const kept = await Promise.resolve(41)", stateful=True).session_id
    assert run("for (;;) {}", session_id=session_id, timeout=1).status == "timeout"
    assert run("console.log(kept + 1)", session_id=session_id).stdout == "42\n"


def test_info_and_version(nodejs, run):
    info = nodejs.get_info().data
    assert info.current_version in info.available_versions
    ran = run("console.log(process.versions.node)", version=info.current_version)
    assert ran.stdout.strip() == info.node_version.lstrip("v")
    with refused(422, "version"):
        run("1", version="node1")


def test_sessions(nodejs, run, folder, name):
    created = nodejs.create_session(session_id=name, cwd=str(folder), max_idle_time=600).data
    assert (created.session_id, created.created) == (name, True)
    assert not nodejs.create_session(session_id=name).data.created
    session = nodejs.get_session(name).data.session
    assert (session.cwd, session.max_idle_time, session.state) == (str(folder), 600_000, "IDLE")
    assert run("let x = 1; console.log(process.cwd())", session_id=name).stdout == f"{folder}\n"

    (moved := folder / "moved").mkdir()
    assert nodejs.update_session(name, cwd=str(moved), max_idle_time=900).data.updated
    assert nodejs.list_sessions().data.sessions[name].max_idle_time == 900_000
    assert run("console.log(x, process.cwd())", session_id=name).stdout == f"1 {moved}\n"

    assert nodejs.delete_session(name).data.deleted
    with refused(404, name):
        nodejs.get_session(name)
