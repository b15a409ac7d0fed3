"""The code interpreter at isolation "virtual", whose Python and JavaScript run in wasm."""

from collections.abc import Iterator
from typing import Any

import e2b
import e2b_code_interpreter
import pytest


@pytest.fixture(scope="module")
def box() -> Iterator[Any]:
    made = e2b_code_interpreter.Sandbox.create(timeout=900)
    made.commands.run("python3 -c pass; node -e 0", timeout=600)  # waits for the compiler
    yield made
    made.kill()


def printed(execution: Any) -> str:
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout)


def test_each_language_keeps_its_state(box: Any) -> None:
    assert printed(box.run_code("x = 6; print('set')")) == "set\n"
    box.run_code("let x = 7", language="js")
    box.run_code("x=8", language="bash")
    assert box.run_code("x * 7").text == "42"
    assert box.run_code("x * 7", language="javascript").text == "49"
    assert printed(box.run_code("echo $x", language="bash")) == "8\n"


def test_errors(box: Any) -> None:
    failed = box.run_code("1 / 0")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in failed.error.traceback
    assert failed.logs.stderr == []
    assert box.run_code("null.x", language="js").error.name == "TypeError"


def test_variables_last_for_one_execution(box: Any) -> None:
    for language, code in {
        "python": "import os; print(os.environ.get('A', 'none'))",
        "js": "console.log(process.env.A ?? 'none')",
        "bash": 'echo "${A-none}"',
    }.items():
        context = box.create_code_context(language=language)
        assert printed(box.run_code(code, context=context, envs={"A": "'é\n\\"})) == "'é\n\\\n"
        assert printed(box.run_code(code, context=context)) == "none\n"


def test_a_context_has_a_folder_and_restarts(box: Any) -> None:
    context = box.create_code_context(cwd="/tmp")
    assert box.run_code("import os; y = 1; os.getcwd()", context=context).text == "/tmp"
    box.restart_code_context(context)
    assert box.run_code("y", context=context).error.name == "NameError"


def test_a_client_that_gives_up_interrupts_its_code(box: Any) -> None:
    box.run_code("z = 3")
    with pytest.raises(e2b.TimeoutException):
        box.run_code("while True: pass", timeout=3)
    assert box.run_code("z").text == "3"
