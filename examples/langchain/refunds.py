"""A LangChain agent whose refunds are guarded and made once. Its model is a script."""

import json
import tempfile
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from hitherto import Engine, Guards, irreversible, reads
from hitherto.integrations.langchain import HithertoMiddleware
from hitherto_checker import check

GUARDS = Guards.load(Path(__file__).with_name("refunds.cpl"))
refunds: list[int] = []


@reads("order/{order}")
def look_up(order: int) -> dict[str, int]:
    """Finds what was paid for an order."""
    return {"paid": 40}


@irreversible("order/{order}")
def refund(order: int, amount: int) -> str:
    """Pays money back."""
    refunds.append(amount)
    return f"refunded {amount}"


class Script(FakeMessagesListChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> "Script":
        return self


def calling(tool: str, **args: int) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": tool}])


def main(folder: Path) -> None:
    model = Script(
        responses=[
            calling("look_up", order=7),
            calling("refund", order=7, amount=40),
            AIMessage("Shall I refund 40?"),
            calling("refund", order=7, amount=40),
            AIMessage("It is on its way."),
            AIMessage("It is on its way."),
        ]
    )
    thread: RunnableConfig = {"configurable": {"thread_id": "ann"}}
    with Engine(folder / "ledger.db", tools=[look_up, refund]) as engine:
        agent = create_agent(
            model,
            [look_up, refund],
            middleware=[HithertoMiddleware(guards=GUARDS, engine=engine)],
            checkpointer=InMemorySaver(),
        )
        for prompt in ("Order 7 came broken.", "Yes, please."):
            state = agent.invoke({"messages": [{"role": "user", "content": prompt}]}, thread)
        for message in state["messages"]:
            if isinstance(message, ToolMessage):
                print(f"{message.name}: {message.text}")

        before_refund = next(s for s in agent.get_state_history(thread) if s.next == ("tools",))
        agent.invoke(None, before_refund.config)
        print("Refunds after a replay:", refunds)

    transcript = folder / "chat.json"
    transcript.write_text(json.dumps(convert_to_openai_messages(state["messages"][:6])))
    print(
        "In the first turn, check finds blocked:",
        [v.name for v in check(GUARDS, transcript).blocked],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
