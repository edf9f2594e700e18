import asyncio

import pytest

from hitherto import Engine
from tests.integrations.agents.graphs import Stack


@pytest.fixture
def loop():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner


@pytest.fixture(params=["agent", "agent async", "node", "node async"])
def stack(request, loop):
    return Stack("node" in request.param, loop if "async" in request.param else None)


@pytest.fixture(params=["agent", "agent async"])
def agent_stack(request, loop):
    """For what only `create_agent` has: other middleware."""
    return Stack(False, loop if "async" in request.param else None)


@pytest.fixture
def open_engine():
    engines = []

    def open_(*tools, ledger=":memory:", **options):
        engines.append(Engine(ledger, tools=tools, **{"backoff": 0, "timeout": 60, **options}))
        return engines[-1]

    yield open_
    for engine in engines:
        engine.close()
