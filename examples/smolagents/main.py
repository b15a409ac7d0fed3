"""Runs a CodeAgent of smolagents in Sandhost, through its own E2B executor."""

import os
import sys
from collections.abc import Iterable

from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, tool
from smolagents.memory import ActionStep

# The steps share one kernel. The second fails, and the agent goes on.
STEPS = [
    """
from tabulate import tabulate
rows = [(fruit, count * price(fruit)) for fruit, count in basket.items()]
print(tabulate(rows, tablefmt="plain"))
""",
    "final_answer(sum(rows))",
    "final_answer(sum(cost for _, cost in rows))",
]


class ScriptedModel(Model):
    """Stands in for a model, and replies with the next piece of code."""

    def __init__(self, steps: Iterable[str]) -> None:
        super().__init__(model_id="scripted")
        self.steps = iter(steps)

    def generate(self, *args: object, **kwargs: object) -> ChatMessage:
        return ChatMessage(role=MessageRole.ASSISTANT, content=f"<code>{next(self.steps)}</code>")


@tool
def price(fruit: str) -> int:
    """Gives the price of one fruit, in cents.

    Args:
        fruit: The name of the fruit.
    """
    return {"apple": 40, "pear": 55}[fruit]


def main() -> None:
    if not (os.environ.get("E2B_API_URL") and os.environ.get("E2B_SANDBOX_URL")):
        sys.exit('the SDK would call E2B\'s own service; first run: eval "$(sandhost env e2b)"')

    with CodeAgent(
        tools=[price],
        model=ScriptedModel(STEPS),
        executor_type="e2b",
        additional_authorized_imports=["tabulate"],  # pip installs these in the sandbox
        max_steps=len(STEPS),
        verbosity_level=LogLevel.OFF,
    ) as agent:
        basket = {"apple": 3, "pear": 2}
        answer = agent.run("What does the basket cost?", additional_args={"basket": basket})
        for step in agent.memory.steps:
            if isinstance(step, ActionStep):
                print(f"step {step.step_number}:", step.error or step.observations)
        print("answer:", answer)


if __name__ == "__main__":
    main()
