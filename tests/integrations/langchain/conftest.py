import pytest

from tests.integrations.langchain.graphs import Stack


@pytest.fixture(params=["agent", "agent async", "node", "node async"])
def stack(request, loop):
    return Stack("node" in request.param, loop if "async" in request.param else None)


@pytest.fixture(params=["agent", "agent async"])
def agent_stack(request, loop):
    """For what only `create_agent` has: other middleware."""
    return Stack(False, loop if "async" in request.param else None)
