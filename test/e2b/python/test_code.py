"""The code interpreter, on a sandbox with no image."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import e2b
import e2b_code_interpreter
import pytest

from support import choose, eventually

Interpreter = choose(e2b_code_interpreter.Sandbox, e2b_code_interpreter.AsyncSandbox)


@pytest.fixture(scope="module")
def box() -> Iterator[Any]:
    made = Interpreter.create(envs={"WHOSE": "sandbox"}, timeout=900)
    yield made
    made.kill()


def printed(execution: Any) -> str:
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout)


def test_state_counts_and_files(box: Any) -> None:
    box.files.write("given.txt", "from files")
    first = box.run_code(
        "import os; x = open('given.txt').read(); open('made.txt', 'w').write(os.getcwd()); x"
    )
    assert (first.text, first.execution_count, first.results[0].is_main_result) == (
        "from files",
        1,
        True,
    )
    second = box.run_code("!whoami")
    assert (printed(second).strip(), second.execution_count) == ("user", 2)
    assert box.commands.run("cat made.txt").stdout == "/home/user"


def test_callbacks_come_while_the_code_runs(box: Any) -> None:
    seen: list[Any] = []
    code = """
import os, sys, time
print("out")
print("err", file=sys.stderr)
display(1)
time.sleep(1.5)
raise ValueError("é" * 1_500_000)
"""
    times: list[float] = []

    def note(item: Any) -> None:
        seen.append(item)
        times.append(time.monotonic())

    ran = box.run_code(
        code, on_stdout=note, on_stderr=note, on_result=note, on_error=note, timeout=60
    )
    assert (ran.logs.stdout, ran.logs.stderr, len(seen)) == (["out\n"], ["err\n"], 4)
    assert times[-1] - times[0] > 0.5
    assert (ran.error.name, len(ran.error.value), set(ran.error.value)) == (
        "ValueError",
        1_500_000,
        {"é"},
    )
    traceback = box.run_code("1 / 0").error.traceback
    assert "ZeroDivisionError" in traceback
    assert "\x1b" not in traceback


def test_rich_results(box: Any) -> None:
    bundle = {
        "text/html": "<b>",
        "text/markdown": "# a",
        "image/svg+xml": "<svg/>",
        "image/png": "AAAA",
        "image/jpeg": "BBBB",
        "application/pdf": "CCCC",
        "text/latex": "$x$",
        "application/json": {"a": 1},
        "application/javascript": "f()",
        "x/y": "z",
    }
    shown, value = box.run_code(
        f"display({json.dumps(bundle)}, raw=True); {{'n': [1, float('nan')]}}"
    ).results
    got = [
        shown.html,
        shown.markdown,
        shown.svg,
        shown.png,
        shown.jpeg,
        shown.pdf,
        shown.latex,
        shown.json,
        shown.javascript,
        shown.extra["x/y"],
    ]
    assert got == list(bundle.values())
    assert not shown.is_main_result
    assert value.json == {"n": [1, None]}
    assert len(printed(box.run_code("print('x' * 3_000_000)"))) == 3_000_001


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.environ['WHOSE'], os.environ.get('NEW', '-'))"),
        ("js", "console.log(process.env.WHOSE, process.env.NEW ?? '-')"),
        ("bash", 'echo "$WHOSE" "${NEW:--}"'),
    ],
)
def test_variables_of_one_execution(box: Any, language: str, code: str) -> None:
    assert (
        printed(box.run_code(code, language=language, envs={"WHOSE": "cell", "NEW": "'a\" $b"}))
        == "cell 'a\" $b\n"
    )
    assert printed(box.run_code(code, language=language)) == "sandbox -\n"


@pytest.mark.parametrize(
    ("language", "keep", "spin", "show"),
    [
        ("python", "kept = 7", "print('before')\nwhile True: pass", "print(kept)"),
        ("js", "let kept = 7", "console.log('before'); for (;;);", "console.log(kept)"),
        ("bash", "kept=7; show() { echo $kept; }", "echo before; while :; do :; done", "show"),
    ],
)
def test_a_timeout_interrupts_and_keeps_variables(
    box: Any, language: str, keep: str, spin: str, show: str
) -> None:
    printed(box.run_code(keep, language=language))
    lines: list[Any] = []
    with pytest.raises(e2b.TimeoutException):
        box.run_code(spin, language=language, timeout=2, on_stdout=lines.append)
    assert [line.line for line in lines] == ["before\n"]
    assert printed(box.run_code(show, language=language)) == "7\n"


def test_contexts(box: Any) -> None:
    context = box.create_code_context(cwd="/home/user/new/folder")
    listed = box.list_code_contexts()
    assert (listed[-1].id, listed[-1].language, listed[-1].cwd) == (
        context.id,
        "python",
        "/home/user/new/folder",
    )
    assert [c.language for c in listed[:2]] == ["python", "javascript"]
    assert (
        box.run_code("import os; own = os.getcwd(); os.chdir('..'); own", context=context).text
        == "/home/user/new/folder"
    )
    assert box.run_code("os.getcwd()", context=context).text == "/home/user/new"
    assert box.run_code("own").error.name == "NameError"
    box.restart_code_context(context)
    restarted = box.run_code("own", context=context)
    assert (restarted.error.name, restarted.execution_count) == ("NameError", 1)
    box.remove_code_context(context)
    assert context.id not in [c.id for c in box.list_code_contexts()]
    with pytest.raises(e2b.NotFoundException):
        box.run_code("1", context=context)


def test_other_languages(box: Any) -> None:
    assert (
        box.run_code("await Promise.resolve(process.cwd())", language="javascript").text
        == "/home/user"
    )
    assert box.run_code("null.x", language="js").error.name == "TypeError"
    typed = box.run_code("enum E { A = 4 }; const n: number = E.A; n", language="ts")
    assert typed.text == "4" if typed.error is None else "Node.js 22.13" in typed.error.value
    assert "3" in box.run_code("cd /tmp; exit 3", language="bash").error.value
    assert printed(box.run_code("pwd", language="bash")) == "/tmp\n"
    assert (
        printed(box.run_code("echo $FOR_ONE", language="posix", envs={"FOR_ONE": "cell"}))
        == "cell\n"
    )
    with pytest.raises(e2b.SandboxException, match="install a Jupyter kernel"):
        box.run_code("1", language="cobol")


def test_kernel_hazards(box: Any) -> None:
    assert box.run_code("input()").error.name == "StdinNotImplementedError"
    box.run_code("import threading; late = threading.Timer(0.2, print, ['late']); late.start()")
    joined = box.run_code("late.join(); print('own')")
    assert printed(joined) == "own\n"
    assert joined.logs.stderr == ["[sandhost] Earlier cells put this out after their end:\nlate\n"]
    assert box.run_code("import fresh_module").error.name == "ModuleNotFoundError"
    box.files.write("fresh_module.py", "answer = 42")
    assert box.run_code("import fresh_module; fresh_module.answer").text == "42"
    assert box.run_code("import os; os._exit(1)").error.name == "KernelDied"
    after = box.run_code("1 + 1")
    assert after.text == "2"
    assert "restarted" in "".join(after.logs.stderr)


def test_bash_keeps_its_state_past_an_exit_trap(box: Any) -> None:
    context = box.create_code_context(language="bash")
    assert (
        printed(
            box.run_code("x=1; cd /tmp; trap 'echo bye $A' EXIT", context=context, envs={"A": "a"})
        )
        == "bye a\n"
    )
    assert printed(box.run_code("echo $x $PWD $A", context=context)) == "1 /tmp\n"
    box.run_code("x=2; exec true", context=context)
    after = box.run_code("echo $x", context=context)
    assert printed(after) == "1\n"
    assert "before it could save" in "".join(after.logs.stderr)


def test_bash_envs_are_checked_and_not_in_arguments(box: Any) -> None:
    for name in ("A-B", "a[0]", "__cell_folder", "UID"):
        with pytest.raises(e2b.SandboxException, match="variable"):
            box.run_code("true", language="bash", envs={name: "1"})
    assert (
        printed(
            box.run_code(
                'echo "$A"; grep -ac "$A" /proc/$$/cmdline; true',
                language="bash",
                envs={"A": "s3 cret"},
            )
        )
        == "s3 cret\n0\n"
    )


def test_a_form_that_would_lose_values_is_left_out(box: Any) -> None:
    for code in (
        "import numpy; [numpy.arange(300_000)]",
        "{1: 'a', '1': 'b'}",
        "import pandas; pandas.DataFrame([[1, 2]], columns=['a', 'a'])",
    ):
        (result,) = box.run_code(code).results
        assert result.text, code
        assert not result.json, code
        assert not result.data, code


def test_a_failed_set_up_is_reported() -> None:
    broken = Interpreter.create(envs={"IPYTHONDIR": "/tmp/ipython"})
    try:
        broken.files.write(
            "/tmp/ipython/profile_default/startup/break.py",
            "get_ipython().display_formatter.formatters.pop('application/json')",
        )
        execution = broken.run_code("print(1)")
        assert printed(execution) == "1\n"
        assert "set-up failed" in "".join(execution.logs.stderr)
    finally:
        broken.kill()


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "open('began', 'w'); import time; time.sleep(600)"),
        ("bash", "touch began; sleep 600"),
    ],
)
def test_a_kill_during_a_cell_raises(language: str, code: str) -> None:
    doomed = Interpreter.create()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(doomed.run_code, code, language=language)
        try:
            eventually(lambda: doomed.files.exists("began"))
        finally:
            doomed.kill()
        with pytest.raises(e2b.TimeoutException, match="killed while the request was in progress"):
            running.result()


def test_what_a_timer_prints_between_cells_is_not_lost(box: Any) -> None:
    context = box.create_code_context(language="js")
    timer = """
        const poll = setInterval(() => {
          const fs = require('fs');
          if (!fs.existsSync('timer-go')) return;
          clearInterval(poll); fs.writeSync(1, 'late\\n'); fs.writeFileSync('timer-done', '');
        }, 20); 0"""
    box.run_code(timer, context=context)
    box.files.write("timer-go", "")
    eventually(lambda: box.files.exists("timer-done"))
    after = box.run_code("console.log('own')", context=context)
    box.remove_code_context(context)
    assert printed(after) == "own\n"
    assert "".join(after.logs.stderr).endswith("after their end:\nlate\n")


def test_an_unknown_language_lists_bash(box: Any) -> None:
    with pytest.raises(e2b.SandboxException, match=r"the languages are: bash, .*python"):
        box.run_code("1", language="no-such-language")
