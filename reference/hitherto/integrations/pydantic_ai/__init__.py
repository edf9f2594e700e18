"""Guards and transactions for pydantic-ai's agents.

pydantic-ai keeps nothing between runs but the messages, so each response carries the monitors in
its metadata. `capability` has the hooks, `messages` converts the history and finds the latest
monitors in it, and `calls` is a call as the executor runs it.
"""

from hitherto import extras

extras.require("pydantic-ai", "pydantic_ai", "lru")

from hitherto.integrations.pydantic_ai.capability import HithertoCapability  # noqa: E402

__all__ = ["HithertoCapability"]
