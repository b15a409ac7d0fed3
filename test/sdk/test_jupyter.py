import base64

import pytest

from support import PATIENCE, needs_python, refused

pytestmark = needs_python()


@pytest.fixture
def jupyter(client):
    return client.jupyter


@pytest.fixture
def run(jupyter):
    """Run code, by default in a session that tests share, since a kernel is slow to start."""

    def run(code, session="shared", timeout=PATIENCE, **options):
        return jupyter.execute_code(code=code, session_id=session, timeout=timeout, **options).data

    return run


def test_a_session_keeps_its_variables(jupyter, run, folder, name):
    assert jupyter.create_session(session_id=name, cwd=str(folder)).data.session_id == name
    first = run("foo = 1", name)
    assert (first.status, first.outputs, first.execution_count) == ("ok", [], 1)
    second = run("import os; print(foo); print(os.getcwd())", name)
    assert (second.outputs[0].text, second.execution_count) == (f"1\n{folder}\n", 2)

    other = jupyter.execute_code(code="foo", timeout=PATIENCE).data
    assert (other.status, other.outputs[0].ename) == ("error", "NameError")
    jupyter.delete_sessions()


def test_kinds_of_output(run):
    (stream,) = run("import sys; print('é', file=sys.stderr)").outputs
    assert (stream.output_type, stream.name, stream.text) == ("stream", "stderr", "é\n")
    (result,) = run("6 * 7").outputs
    assert (result.output_type, result.data["text/plain"]) == ("execute_result", "42")
    (error,) = run("raise ValueError('no')").outputs
    assert (error.output_type, error.ename, error.evalue) == ("error", "ValueError", "no")
    assert "ValueError" in error.traceback[-1]


def test_a_plot_comes_back_as_png(run):
    ran = run("import matplotlib.pyplot as plt; plt.plot([1, 4, 9]); plt.show()")
    assert ran.status == "ok", ran
    (plot,) = (output for output in ran.outputs if output.output_type == "display_data")
    png = base64.b64decode(plot.data["image/png"])
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    assert png[-8:-4] == b"IEND"


def test_a_timeout_keeps_the_variables(run, flavour):
    run(f"import time; kept = '{flavour}'")
    assert run("time.sleep(600)", timeout=1).status == "timeout"
    assert run("print(kept)").outputs[0].text == flavour + "\n"


@pytest.mark.parametrize(
    "version", [pytest.param(version, marks=needs_python(version)) for version in ("3.10", "3.12")]
)
def test_kernel_name_picks_the_python(jupyter, run, version):
    kernel = "python" + version
    assert kernel in jupyter.get_info().data.available_kernels
    ran = run("import sys; print('%d.%d' % sys.version_info[:2])", kernel, kernel_name=kernel)
    assert (ran.kernel_name, ran.outputs[0].text) == (kernel, version + "\n")


def test_a_missing_kernel_lists_those_present(jupyter):
    with refused(422, jupyter.get_info().data.default_kernel):
        jupyter.create_session(kernel_name="absent")


def test_list_and_delete_sessions(jupyter):
    jupyter.delete_sessions()
    first, second = (jupyter.create_session().data.session_id for _ in range(2))
    info = jupyter.get_info().data
    assert (info.active_sessions, info.session_timeout_seconds) == (2, 30 * 60)
    assert info.default_kernel in info.available_kernels

    jupyter.delete_session(first)
    left = jupyter.list_sessions().data.sessions
    assert {key: session.kernel_name for key, session in left.items()} == {
        second: info.default_kernel
    }
    with refused(404, first):
        jupyter.delete_session(first)
    jupyter.delete_sessions()
    assert jupyter.list_sessions().data.sessions == {}
