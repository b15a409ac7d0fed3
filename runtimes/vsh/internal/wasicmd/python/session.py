"""Runs the cells of a session. Each is asked for by a line of JSON, a Request of abi/pdk/repl.

An import costs tens of milliseconds here, so the C halves of json, ast and signal are used.
"""

import _ast
import _json
import _signal  # type: ignore[import-not-found]
import _thread
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The most characters of a value's text, and of each part of an error.
MAX_TEXT = 200_000
ALLOW_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# The flag of code that awaits, which is inspect.CO_COROUTINE.
COROUTINE = 0x80
MEMORY_ADVICE = "the limits virtual.memory and limits.memory bound the interpreter's memory"


class Scanning:
    """The settings that _json.make_scanner reads."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_float, parse_int, parse_constant = float, int, float


def quote(text: str) -> str:
    """Returns text as a JSON string, without its middle if it is long."""
    if len(text) > MAX_TEXT:
        half = MAX_TEXT // 2
        text = f"{text[:half]}\n[{len(text) - MAX_TEXT} characters are left out]\n{text[-half:]}"
    return _json.encode_basestring_ascii(text)


def describe_error(error: BaseException, sources: "dict[str, str]") -> str:
    """Returns an error as a Jupyter output."""
    name, value = type(error).__name__, ""
    lines = [name]
    try:
        value = str(error) or (MEMORY_ADVICE if isinstance(error, MemoryError) else "")
        lines = [f"{name}: {value}"]
        import linecache
        import traceback

        for file, source in sources.items():
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
        lines = "".join(report.format()).splitlines()
    except Exception:  # such as a want of memory; the name is enough
        pass
    most = 500
    if len(lines) > most or sum(map(len, lines)) > MAX_TEXT:
        lines = ["\n".join(lines)]
    return (
        f'{{"output_type":"error","ename":{quote(name)},"evalue":{quote(value)},'
        f'"traceback":[{",".join(map(quote, lines))}]}}\n'
    )


def describe_value(value: object) -> str:
    """Returns a value as a Jupyter output."""
    return f'{{"output_type":"execute_result","data":{{"text/plain":{quote(repr(value))}}}}}\n'


def forget_folder_listings() -> None:
    """Lets import find files that were written since the last cell."""
    for path, finder in list(sys.path_importer_cache.items()):
        if finder is None:  # the folder did not exist
            del sys.path_importer_cache[path]
        elif type(finder).__name__ == "FileFinder":  # a zipimporter would read its whole index
            finder.invalidate_caches()  # type: ignore[attr-defined]


class Session:
    """The variables of the cells, which are those of a new module __main__."""

    def __init__(self) -> None:
        self.main = type(sys)("__main__")
        self.main.__dict__["__builtins__"] = builtins
        # Each cell's code by its name, for tracebacks.
        self.sources: dict[str, str] = {}
        self.running = False
        # The event loop of all cells that await.
        self.loop: Any = None

    def interrupt(self, _signal_number: int, _frame: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def execute(self, code: "Any") -> object:
        """Runs compiled code, on the event loop if it awaits, and returns its value."""
        value = eval(code, self.main.__dict__)
        if not code.co_flags & COROUTINE:
            return value
        self.loop = self.loop or __import__("asyncio").new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # or an interrupted cell would go on during the next

    def evaluate(self, source: str) -> object:
        """Runs code, and returns the value of its last statement if that is an expression."""
        name = f"<cell {len(self.sources) + 1}>"
        self.sources[name] = source
        tree: Any = compile(source, name, "exec", _ast.PyCF_ONLY_AST | ALLOW_AWAIT)
        last = None
        shows_value = not source.rstrip().endswith(";")
        if shows_value and tree.body and isinstance(tree.body[-1], _ast.Expr):
            last = compile(_ast.Expression(tree.body.pop().value), name, "eval", ALLOW_AWAIT)
        self.execute(compile(tree, name, "exec", ALLOW_AWAIT))
        return last and self.execute(last)

    def run(self, request: "dict[str, Any]") -> "tuple[int, str]":
        """Returns a cell's exit code and outputs."""
        try:
            try:
                self.running = True
                if "cwd" in request:
                    os.chdir(request["cwd"])
                with open(request["file"], encoding="utf-8") as file:
                    source = file.read()
                forget_folder_listings()
                value = self.evaluate(source) if source else None
                if value is None:
                    return 0, ""
                builtins.__dict__["_"] = value
                return 0, describe_value(value)
            finally:
                self.running = False
        except SystemExit as stop:
            if stop.code in (None, 0):
                return 0, ""
            code = stop.code % 256 if isinstance(stop.code, int) else 1
            return code or 1, describe_error(stop, self.sources)
        except BaseException as error:
            return 1, describe_error(error, self.sources)

    def serve(self, request: "dict[str, Any]") -> int:
        """Runs a cell with its variables, writes its outputs, and returns its exit code."""
        env = request.get("env", {})
        before = {name: os.environ.get(name) for name in env}
        os.environ.update(env)
        code, outputs = self.run(request)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        try:
            with open(request["outputs"], "w", encoding="ascii") as file:
                file.write(outputs)
        except OSError as error:
            os.write(2, f"the value or error is lost: {error}\n".encode())
        for stream in (sys.stdout, sys.stderr):
            try:  # noqa: SIM105 (contextlib is slow to import)
                stream.flush()
            except Exception:  # the cell may have closed or replaced it
                pass
        return code


def main() -> None:
    session = Session()
    sys.modules["_session"], sys.modules["__main__"] = sys.modules["__main__"], session.main
    sys.argv[:], sys.path[0] = [""], ""
    _signal.signal(_signal.SIGINT, session.interrupt)
    # The host calls this function, with this tuple of arguments, at each SIGINT.
    with open("/.host/interrupt", "wb", buffering=0) as interrupt:
        interrupt.write(b"%d %d" % (id(_thread.interrupt_main), id(())))
    scan = _json.make_scanner(Scanning)  # type: ignore[arg-type]
    with open("/.host/session", "rb") as requests, open("/.host/session", "wb", 0) as markers:
        for line in requests:
            request = scan(line.decode(), 0)[0]
            markers.write(f"{request['marker']}{session.serve(request)}\n".encode())


main()
