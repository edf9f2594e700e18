import psycopg
import pytest

from hitherto import Engine
from hitherto.settlement.ledgers import addresses
from hitherto.settlement.postgres import link
from hitherto.settlement.runtime import completion
from hitherto.settlement.runtime.drivers import BlockingDriver, complete
from tests import servers
from tests.settlement.world import World, eventually


def sql(url, statement, *values):
    with link.connect(addresses.parse(url)) as db:
        cursor = db.execute(statement, values or None)
        return cursor.description and cursor.fetchall()


def password_of(url):
    return psycopg.conninfo.conninfo_to_dict(addresses.parse(url).url)["password"]


def deafen(engine):
    """It then learns what others have done only when it next asks, as if it had been paused."""
    manager = engine._manager
    with manager.lock:
        manager._maintain = lambda *_, **__: None
        manager._listener._tend = lambda: lambda _: manager.failure is None
        manager._notices = None
    ask(engine, lambda: None)  # a round that is under way ends


def end_lease(url, engine):
    ended = "UPDATE members SET lease = '0', expires = now() WHERE id = %s"
    sql(url, ended, engine._manager.ledger.member)


def evict(url, engine):
    """Some other engine must be running."""
    member = engine._manager.ledger.member
    end_lease(url, engine)
    eventually(lambda: not sql(url, "SELECT 1 FROM members WHERE id = %s", member))


def die(engine):
    """Without a word to the server."""
    with engine._manager.lock:
        engine._manager.stop(RuntimeError())


def ask(engine, look):
    """On the one thread that may use its connection."""
    return complete(completion.query(engine._manager, BlockingDriver(), look))


def save(engine):
    ask(engine, lambda: (engine._manager.refresh(), engine._manager.ledger.checkpoint()))


@pytest.fixture
def url():
    return servers.new_ledger()


@pytest.fixture
def world():
    return World()


@pytest.fixture
def join(url, world):
    """Each engine is a member of its own, as a process would be. No lease ends by itself."""
    engines = []

    def open_one(tools=None, ledger=url, **options):
        options = {"backoff": 0, "timeout": 60, "lease": 3600, **options}
        engines.append(Engine(ledger, tools=world.tools if tools is None else tools, **options))
        return engines[-1]

    yield open_one
    for engine in engines:
        engine.close()
