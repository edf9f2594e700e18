"""Two agents of the OpenAI Agents SDK, a hand-off, and an approval. Their model is a script."""

import asyncio
import json
from typing import Any

from agents import RunHooks, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from hitherto import Engine, Guards, irreversible, reads
from hitherto.integrations.openai_agents import HithertoAgent, HithertoRunner

set_tracing_disabled(True)  # or the SDK would send its traces to OpenAI
GUARDS = Guards.parse("""
invariant looked_up at Cashier: event == "refund" -> @Clerk(once event == "look_up")
invariant only_once at Cashier: event == "refund" -> not prev once event == "refund"
""")
refunds: list[int] = []


@reads("order/{order}")
def look_up(order: int) -> str:
    """Says what was paid for an order."""
    return json.dumps({"paid": 40})


@irreversible("order/{order}")
def refund(order: int, amount: int) -> str:
    """Pays money back."""
    refunds.append(amount)
    return f"refunded {amount}"


async def is_large(context: object, args: dict[str, Any], call_id: str) -> bool:
    return bool(args["amount"] > 10)


class Printer(RunHooks[None]):
    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        print(f"{tool.name}: {result}")


CALLS = [
    ("transfer_to_cashier", {}),
    ("refund", {"order": 7, "amount": 5}),  # denied, since the clerk has not looked
    ("transfer_to_clerk", {}),
    ("look_up", {"order": 7}),
    ("transfer_to_cashier", {}),
    ("refund", {"order": 7, "amount": 40}),
]
steps = [[function_call(name, args, call_id=f"c{n}")] for n, (name, args) in enumerate(CALLS)]
model = ScriptedModel([*steps, [assistant_message("Done.")], [assistant_message("Done.")]])

clerk = HithertoAgent[None]("Clerk", lifeline="Clerk", model=model, tools=[function_tool(look_up)])
cashier = HithertoAgent[None](
    "Cashier",
    lifeline="Cashier",
    model=model,
    tools=[function_tool(refund, needs_approval=is_large)],
    handoffs=[clerk],
)
clerk.handoffs.append(cashier)


async def main() -> None:
    async with Engine(":memory:", tools=[look_up, refund]) as engine:
        runner = HithertoRunner(guards=GUARDS, engine=engine, store={})
        result = await runner.run(clerk, "Refund order 7.", run="ticket-1", hooks=Printer())
        print("Waiting for approval:", result.interruptions[0].tool_name)
        saved = result.to_state().to_string()
        for _ in range(2):  # as when a job is delivered twice
            state = await RunState.from_string(clerk, saved)
            state.approve(state.get_interruptions()[0])
            await runner.run(clerk, state, run="ticket-1", hooks=Printer())
        print("Refunds after resuming twice:", refunds)


if __name__ == "__main__":
    asyncio.run(main())
