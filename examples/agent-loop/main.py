"""Has a model behind any OpenAI-compatible endpoint do a task in a Sandhost sandbox."""

import argparse
import os
import sys

import httpx
from agent_sandbox import Sandbox
from agent_sandbox.core.api_error import ApiError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tools import TOOLS, call_tool

MODEL_SECONDS = 300
INSTRUCTIONS = (
    "You work in a sandbox through the tools. Check your work by running it. "
    "When the task is done, answer without calling a tool."
)
TOOL_SCHEMAS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": tool.__doc__,
            "parameters": tool.model_json_schema(),
        },
    }
    for name, tool in TOOLS.items()
]


class Open(BaseModel):
    """Keeps unknown fields, as some endpoints need their own sent back."""

    model_config = ConfigDict(extra="allow")


class Function(Open):
    name: str
    arguments: str


class ToolCall(Open):
    id: str
    function: Function


class Message(Open):
    role: str
    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Choice(BaseModel):
    message: Message


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)


def ask(endpoint: httpx.Client, model: str, messages: list[Message]) -> Message:
    history = [message.model_dump(exclude_unset=True) for message in messages]
    response = endpoint.post(
        "chat/completions", json={"model": model, "messages": history, "tools": TOOL_SCHEMAS}
    )
    if not response.is_success:
        sys.exit(f"the model's endpoint answered {response.status_code}: {response.text[:500]}")
    try:
        return Completion.model_validate_json(response.content).choices[0].message
    except ValidationError:
        sys.exit(f"the model's endpoint sent no chat completion: {response.text[:500]}")


def solve(endpoint: httpx.Client, model: str, sandbox: Sandbox, task: str, steps: int) -> str:
    messages = [Message(role="system", content=INSTRUCTIONS), Message(role="user", content=task)]
    for _ in range(steps):
        reply = ask(endpoint, model, messages)
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply)
        for call in reply.tool_calls:
            print(f"> {call.function.name} {call.function.arguments!r:.200}", file=sys.stderr)
            result = call_tool(sandbox, call.function.name, call.function.arguments)
            messages.append(Message(role="tool", tool_call_id=call.id, content=result))
    sys.exit(f"no answer after {steps} steps; raise --max-steps to let the model go on")


def required(variable: str) -> str:
    return os.environ.get(variable) or sys.exit(f"set {variable}; see README.md")


def bearer(variable: str) -> dict[str, str]:
    token = os.environ.get(variable)
    return {"Authorization": f"Bearer {token}"} if token else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--max-steps", type=int, default=20, help="requests to the model (20)")
    args = parser.parse_args()
    base_url, model = required("OPENAI_BASE_URL"), required("OPENAI_MODEL")
    sandbox_url = os.environ.get("SANDBOX_BASE_URL") or "http://127.0.0.1:8080"
    sandbox = Sandbox(base_url=sandbox_url, headers=bearer("AUTH_TOKEN"))
    try:
        sandbox.sandbox.get_context()  # fail before the model has cost anything
        with httpx.Client(
            base_url=base_url, headers=bearer("OPENAI_API_KEY"), timeout=MODEL_SECONDS
        ) as endpoint:
            print(solve(endpoint, model, sandbox, args.task, args.max_steps))
    except httpx.TransportError as error:
        sys.exit(f"{error.request.url} did not answer: {error}")
    except ApiError as error:
        sys.exit(f"{sandbox_url} answered {error.status_code}: {error.body}")


if __name__ == "__main__":
    main()
