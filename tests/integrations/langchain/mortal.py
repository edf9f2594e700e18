"""An agent on a SQLite checkpointer and ledger, whose process is killed after a charge."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from hitherto import Engine, irreversible
from hitherto.integrations.langchain import HithertoMiddleware
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call
from tests.integrations.world import ONE_CHARGE


def live(folder, kind, dies_when):
    """Starts the thread if it is to die, or else resumes it. Gives what the model was told."""

    def reach(moment):
        if moment == dies_when:
            os.kill(os.getpid(), signal.SIGKILL)

    @irreversible("card")
    def charge(amount: int) -> str:
        """Charges the card."""
        with open(folder / "charges", "a") as charges:
            print(amount, file=charges)
        reach("released")
        return f"charged {amount}"

    class Mortal(HithertoMiddleware):
        def wrap_tool_call(self, request, handler):
            answer = super().wrap_tool_call(request, handler)
            reach("answered")  # the ledger has the call, and the checkpoint does not
            return answer

    model, file = Script(call("charge", amount=5)), str(folder / "checkpoints")
    with contextlib.ExitStack() as opened:
        engine = opened.enter_context(Engine(folder / "ledger", tools=[charge]))
        stack = Stack("node" in kind)
        if "async" in kind:
            stack.loop = opened.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
            connection = AsyncSqliteSaver.from_conn_string(file)
            saver = stack.loop.run(connection.__aenter__())
            opened.callback(lambda: stack.loop.run(connection.__aexit__(None, None, None)))
        else:
            saver = opened.enter_context(SqliteSaver.from_conn_string(file))
        ours = Mortal(guards=ONE_CHARGE, engine=engine)
        graph = stack.build(model, [charge], ours, checkpointer=saver)
        stack.run(graph, "Go." if dies_when else None, THREAD, durability="sync")
    return model.told


if __name__ == "__main__":
    live(Path(sys.argv[1]), *sys.argv[2:])
