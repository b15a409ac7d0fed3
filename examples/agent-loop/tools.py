"""The tools that the model may call. Each class is a tool's schema, check and action."""

from abc import abstractmethod

from agent_sandbox import Sandbox
from agent_sandbox.core.api_error import ApiError
from agent_sandbox.types import BashExecResult, CodeExecuteResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

# Within the 60 s that the SDK waits for a reply.
RUN_SECONDS = 50
MAX_RESULT_CHARS = 16_000


class ToolError(Exception):
    """A failure that the model can do something about."""


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @abstractmethod
    def run(self, sandbox: Sandbox) -> str: ...


def report(result: BashExecResult | CodeExecuteResponse | None) -> str:
    if result is None:
        raise ToolError("the sandbox sent no result")
    return (
        f"status: {result.status}, exit code: {result.exit_code}\n"
        f"stdout:\n{result.stdout or ''}\nstderr:\n{result.stderr or ''}"
    )


class Bash(Tool):
    """Run a bash script in the workspace. Files last between calls; cd and export do not."""

    command: str

    def run(self, sandbox: Sandbox) -> str:
        return report(sandbox.bash.exec(command=self.command, hard_timeout=RUN_SECONDS).data)


class RunCode(Tool):
    """Run a program in the workspace, and return what it prints. Variables do not last."""

    language: str = Field(description="python, javascript, or another that the sandbox has")
    code: str

    def run(self, sandbox: Sandbox) -> str:
        reply = sandbox.code.execute_code(
            language=self.language, code=self.code, timeout=RUN_SECONDS
        )
        return report(reply.data)


class ReadFile(Tool):
    """Return the text of a file."""

    path: str = Field(description="Absolute, or relative to the workspace")

    def run(self, sandbox: Sandbox) -> str:
        reply = sandbox.file.read_file(file=self.path)
        if not reply.success or reply.data is None:
            raise ToolError(reply.message)
        return str(reply.data.content)


class WriteFile(Tool):
    """Create a text file, or replace one."""

    path: str = Field(description="Absolute, or relative to the workspace")
    content: str

    def run(self, sandbox: Sandbox) -> str:
        reply = sandbox.file.write_file(file=self.path, content=self.content)
        if not reply.success:
            raise ToolError(reply.message)
        return f"wrote {self.path}"


TOOLS: dict[str, type[Tool]] = {
    "bash": Bash,
    "run_code": RunCode,
    "read_file": ReadFile,
    "write_file": WriteFile,
}


def call_tool(sandbox: Sandbox, name: str, arguments: str) -> str:
    """Return what to tell the model, which includes its own mistakes."""
    if name not in TOOLS:
        return f"error: there is no tool {name!r}; use one of {', '.join(TOOLS)}"
    try:
        tool = TOOLS[name].model_validate_json(arguments)
    except ValidationError as error:
        problems = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        return clip(f"error: bad arguments: {'; '.join(problems)}")
    try:
        return clip(tool.run(sandbox))
    except ToolError as error:
        return clip(f"error: {error}")
    except ValidationError as error:
        # The SDK has no type for a failed file operation, and raises with what it was sent.
        return clip(f"error: {error.errors()[0]['input']}")
    except ApiError as error:
        if error.status_code == 401:  # no other arguments would help
            raise
        return clip(f"error: the sandbox answered {error.status_code}: {error.body}")


def clip(text: str) -> str:
    """Keep both ends, as the start says what ran and the end how it failed."""
    extra, half = len(text) - MAX_RESULT_CHARS, MAX_RESULT_CHARS // 2
    return text if extra <= 0 else f"{text[:half]}\n[{extra} characters cut]\n{text[-half:]}"
