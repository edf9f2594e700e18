import itertools

import pytest

from hitherto import Engine
from tests import servers
from tests.settlement.world import World


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def open_engine(request, tmp_path):
    """Opens engines on each kind of ledger. Each must end with nothing but the stuck unsettled."""
    engines, numbers = [], itertools.count()

    def open_one(tools, **options):
        ledger = ":memory:" if request.param == "memory" else tmp_path / f"{next(numbers)}.db"
        ledger = servers.new_ledger() if request.param == "postgres" else ledger
        engines.append(Engine(ledger, tools=tools, **{"backoff": 0, "timeout": 60, **options}))
        engines[-1].opened_on = ledger
        return engines[-1]

    yield open_one
    for engine in engines:
        manager = engine._manager
        left = set(manager.contexts) - set(manager.stuck)
        engine.close()
        assert not left


@pytest.fixture
def make(open_engine):
    def make_both(**promises):
        world = World(**promises)
        return world, open_engine(world.tools)

    return make_both


@pytest.fixture
def world():
    return World()


@pytest.fixture
def engine(world, open_engine):
    return open_engine(world.tools)
