"""Runs a sandbox agent of the OpenAI Agents SDK in Sandhost, through the SDK's own E2B client."""

import asyncio
import os
import sys
from pathlib import Path

from agents import RunConfig, Runner, ToolCallOutputItem, set_tracing_disabled
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

PROGRAM = b"print(sum(range(1, 100)))\n"

PATCH = """*** Begin Patch
*** Update File: total.py
@@
-print(sum(range(1, 100)))
+print(sum(range(1, 101)))
*** End Patch
"""


def scripted_model() -> ScriptedModel:
    """Stand in for a model that runs the program, fixes it, and runs it again."""
    patch = ResponseCustomToolCall(
        type="custom_tool_call", name="apply_patch", input=PATCH, call_id="fix"
    )
    before = {"cmd": "python3 total.py", "yield_time_ms": 30_000}
    after = {"cmd": "python3 total.py | tee total.txt", "yield_time_ms": 30_000}
    return ScriptedModel(
        [
            [function_call("exec_command", before, call_id="before")],
            [patch],
            [function_call("exec_command", after, call_id="after")],
            [assistant_message("The range ended one short. I fixed it.")],
        ]
    )


async def main() -> None:
    if not (os.environ.get("E2B_API_URL") and os.environ.get("E2B_SANDBOX_URL")):
        sys.exit('the SDK would call E2B\'s own service; first run: eval "$(sandhost env e2b)"')
    set_tracing_disabled(True)

    agent = SandboxAgent[None](name="fixer", model=scripted_model())
    session = await E2BSandboxClient().create(
        manifest=Manifest(entries={"total.py": File(content=PROGRAM)}),
        options=E2BSandboxClientOptions(sandbox_type="e2b"),
    )
    async with session:
        result = await Runner.run(
            agent,
            "total.py should add the numbers from 1 to 100. Fix it, and save its output.",
            run_config=RunConfig(sandbox=SandboxRunConfig(session=session)),
        )
        for item in result.new_items:
            if isinstance(item, ToolCallOutputItem):
                print("tool:", str(item.output).strip().splitlines()[-1])
        print("agent:", result.final_output)
        saved = await session.read(Path("total.txt"))
        print("total.txt:", saved.read().decode().strip())


if __name__ == "__main__":
    asyncio.run(main())
