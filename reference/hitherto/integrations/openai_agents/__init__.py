"""Guards and transactions for the OpenAI Agents SDK.

The SDK has no middleware, and its sessions hold only what is sent to the model. So an `agent` wraps
its own tools and hooks, and the `runner` keeps each conversation in a store of the application's.

- `thread` is one run of a stored conversation, and `delegation` is an agent inside a call.
  Each is a `scope`.
- `calls` is a call as the executor runs it, and `items` converts the SDK's messages.
- `stores` is where a conversation is kept.
- `internals` has every use of a private part of the SDK.
"""

from hitherto import extras

extras.require("openai-agents", "agents", "lru")

from hitherto.integrations.openai_agents.agent import HithertoAgent  # noqa: E402
from hitherto.integrations.openai_agents.runner import HithertoRunner  # noqa: E402
from hitherto.integrations.openai_agents.stores import SQLiteStore  # noqa: E402

__all__ = ["HithertoAgent", "HithertoRunner", "SQLiteStore"]
