"""Guards and transactions in other stacks. Each package needs its own extra.

An integration is an adapter. It maps its stack's messages onto `guards.conversation`, which gives
the verdicts, and reaches the engine only through `hitherto.settlement.embedding`. `langchain` and
`pydantic_ai` share `_agents`. `mcp` is a proxy, and `otel` carries stamps and makes spans.
`hook`, a command for coding agents, needs no extra.
"""
