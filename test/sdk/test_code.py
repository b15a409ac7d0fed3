from typing import NamedTuple

import pytest

from support import PATIENCE, needs_node, needs_python, refused


class Language(NamedTuple):
    name: str
    alias: str
    show: str
    fail: str
    read_note: str
    version: str


PYTHON = Language(
    name="python",
    alias="Py",
    show="print({})",
    fail="raise ValueError('on purpose')",
    read_note="open('note').read()",
    version="__import__('platform').python_version()",
)
JAVASCRIPT = Language(
    name="javascript",
    alias="JS",
    show="console.log({})",
    fail="throw new Error('on purpose')",
    read_note="require('fs').readFileSync('note', 'utf8')",
    version="process.versions.node",
)


@pytest.fixture(
    params=[
        pytest.param(PYTHON, id="python", marks=needs_python()),
        pytest.param(JAVASCRIPT, id="javascript", marks=needs_node),
    ]
)
def language(request):
    return request.param


@pytest.fixture
def run(client, language):
    def run(code, language=language.name, **options):
        reply = client.code.execute_code(language=language, code=code, timeout=PATIENCE, **options)
        return reply.data

    return run


def test_execute_reads_what_bash_wrote(client, run, language, folder):
    client.bash.exec(command="printf shared > note", exec_dir=str(folder))
    ran = run(language.show.format(language.read_note), language=language.alias, cwd=str(folder))
    assert (ran.language, ran.status, ran.exit_code) == (language.name, "ok", 0)
    assert (ran.stdout, ran.session_id) == ("shared\n", None)


def test_an_error_fills_stderr_and_the_exit_code(run, language):
    ran = run(language.fail)
    assert (ran.status, ran.exit_code) == ("error", 1)
    assert "on purpose" in ran.stderr
    assert "on purpose" in "\n".join(ran.traceback)


def test_state_lasts_only_in_a_session(client, run, language):
    session_id = run("kept = 42", stateful=True).session_id
    assert run(language.show.format("kept"), session_id=session_id).stdout == "42\n"
    assert run(language.show.format("kept")).status == "error"
    (client.jupyter if language is PYTHON else client.nodejs).delete_session(session_id)


def test_info_gives_the_version_that_runs(client, run, language):
    languages = {entry.language: entry for entry in client.code.get_info().data.languages}
    version = run(language.show.format(language.version)).stdout.strip()
    assert languages[language.name].runtime_version.lstrip("v") == version


def test_an_unknown_language_is_refused(client):
    with refused(422, "cobol"):
        client.code.execute_code(language="cobol", code="STOP RUN.")
