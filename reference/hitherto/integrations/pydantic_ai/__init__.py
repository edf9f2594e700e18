"""Guards and transactions for pydantic-ai's agents.

pydantic-ai keeps nothing between runs but the messages, so each response carries the monitors in
its metadata, and each answer says what became of its call.

- `capability` has the hooks, and `run` is what they know of one run.
- `messages` converts the history, `monitors` finds the latest monitors in it, and `authors` marks
  the text in the user's role that no person wrote.
- `calls` is a call as the executor runs it, and `streams` finds the last response of `run_stream`.
"""

from hitherto import extras

extras.require("pydantic-ai", "pydantic_ai", "lru")

from hitherto.integrations.pydantic_ai.capability import HithertoCapability  # noqa: E402

__all__ = ["HithertoCapability"]
