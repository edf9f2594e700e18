"""Guards and transactions for LangChain's `create_agent` and LangGraph's `ToolNode`."""

from hitherto import extras

extras.require("langchain", "langchain", "langgraph", "lru")

from hitherto.integrations.langchain.middleware import HithertoMiddleware  # noqa: E402
from hitherto.integrations.langchain.state import HithertoState  # noqa: E402

__all__ = ["HithertoMiddleware", "HithertoState"]
