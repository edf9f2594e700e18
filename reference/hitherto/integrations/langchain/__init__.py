"""Guards and transactions for LangChain's `create_agent` and LangGraph's `ToolNode`.

`middleware` has the hooks, and `passage` takes each call through its turn, its verdict and its
transaction. `state` keeps the monitors in the graph's state, with a cursor into its messages, which
`messages` converts, `people` tells apart, and `recovery` fetches again if they were removed.
`calls` gives a call its key, and `retries` finds that of an earlier attempt of the same step.
`notes` and `subagents` see a call through a pause. `pregel` is the way into LangGraph's loop.
"""

from hitherto import extras

extras.require("langchain", "langchain", "langgraph", "lru")

from hitherto.integrations.langchain.middleware import HithertoMiddleware  # noqa: E402
from hitherto.integrations.langchain.state import HithertoState  # noqa: E402

__all__ = ["HithertoMiddleware", "HithertoState"]
