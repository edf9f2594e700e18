"""Guards and transactions for pydantic-ai's agents."""

from hitherto import extras

extras.require("pydantic-ai", "pydantic_ai", "lru")

from hitherto.integrations.pydantic_ai.capability import HithertoCapability  # noqa: E402

__all__ = ["HithertoCapability"]
