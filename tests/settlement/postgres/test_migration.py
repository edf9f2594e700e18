"""Ledgers of version 1 (P18). Release 5106872 wrote the files here: never make them again."""

import gzip
import itertools
import json
from pathlib import Path

import psycopg
import pytest

from hitherto import Declined, Engine, LedgerError
from hitherto.settlement.ledgers import addresses
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres import link, migration, snapshots
from hitherto.settlement.postgres.reading import instant
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_checker import audit, ledger_list
from tests import servers
from tests.settlement.postgres.conftest import save, sql
from tests.settlement.world import Background, eventually

pytestmark = pytest.mark.server

HERE = Path(__file__).parent
TABLES = ("hitherto_version", "ledger", "log", "members", "transactions", "run_keys", "resolutions")
_numbers = itertools.count(1)


@pytest.fixture
def url():
    """Two members died with this. The tables have reached transaction 2, and the log has the rest.

    1 to 4 each have a key and one mail, which was declined. 2 has "not done" pending, and 4 was
    given that, and went through. 6 and 8 passed a gate and then waited, for 5 and for 7. 7 is open.
    """
    schema = f"old_{next(_numbers)}"
    url = f"{servers.postgres().url}?schema={schema}"
    text = (HERE / "stored_v1.rules.sql").read_text("utf-8")
    sql(url, text.replace("stored_rules", schema))
    return url


def phases(url):
    return [one.phase for one in ledger_list(url, settled=99).transactions]


def contents(url):
    return [sql(url, f"SELECT * FROM {table} ORDER BY 1") for table in TABLES]


def test_the_commands_read_it_by_its_own_rules_and_change_nothing(url):
    before = contents(url)
    assert phases(url)[:7] == [*["stuck"] * 3, *["committed"] * 3, "open"]
    assert {"T4", "T5", "T6"} <= set(audit(url).order)
    assert contents(url) == before


def test_an_engine_migrates_it_whole(url, world, join):
    before = ledger_list(url, settled=99).transactions
    engine = join()
    assert sql(url, "SELECT * FROM hitherto_version") == [(2,)]
    assert sorted(world.log) == [("send", "answered"), ("undo", "y", None)]
    assert before[1].calls[0].key in world.keys
    after = ledger_list(url, settled=99).transactions
    assert [after[n] for n in (0, 2, 3, 4, 5)] == [before[n] for n in (0, 2, 3, 4, 5)]
    assert [(one.phase, one.reason) for one in after[6:]] == [("aborted", "crashed")] * 2
    for key in ("answered", "retried"):
        assert engine.run(lambda: None, key=key) == f"first {key}"
    assert audit(url).result == "holds"


@pytest.mark.parametrize(("epoch", "key"), [(1, "saved"), (3, "logged")])
@pytest.mark.parametrize("lands", [False, True])
def test_an_old_key_is_bound_only_if_its_write_lands(url, world, join, epoch, key, lands):
    engine = join()
    world.faults["send"] = ["not done"] * 3 * (not lands)
    try:
        engine.resolve(epoch, "retry")
    except Declined:
        assert not lands
    save(engine)
    expected = f"first {key}" if lands else "second"
    assert [one.run(lambda: "second", key=key) for one in (join(), engine)] == [expected] * 2


def test_it_is_not_migrated_under_an_old_engine(url, world):
    sql(url, "UPDATE members SET expires = now() + '1 hour'")
    before = contents(url)
    with pytest.raises(LedgerError, match=r"older Hitherto still uses it .*host 1"):
        Engine(url, tools=world.tools)
    assert (contents(url), world.log) == (before, [])


def test_an_old_engine_that_was_paused_can_neither_append_nor_rejoin(url, join):
    [(member, position, stamp)] = sql(
        url, "SELECT member, position, stamp FROM log ORDER BY position DESC LIMIT 1"
    )
    join()
    append = "SELECT * FROM append(%s::bigint, %s::bigint, %s::bigint, '[]', NULL, NULL)"
    assert sql(url, append, member, position, stamp) == []
    assert sql(url, "SELECT 1 FROM log WHERE position <= %s", position) == []
    with pytest.raises(psycopg.errors.UndefinedColumn):
        sql(url, "SELECT snapshot, stamp FROM ledger JOIN log ON position = ledger.marker")


def test_a_migration_that_breaks_off_changes_nothing(url, join, monkeypatch):
    def cut(*_):
        raise psycopg.OperationalError("cut")

    before = contents(url)
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "dump", cut)
        with pytest.raises(LedgerError, match="cut"):
            join()
    assert contents(url) == before
    assert len(join().stuck()) == 2


def test_engines_that_open_it_at_once_migrate_it_once(url, world, join):
    with link.connect(addresses.parse(url)) as db, db.transaction():
        db.execute("LOCK hitherto_version IN ACCESS SHARE MODE")
        opening = [Background(join) for _ in range(3)]
        queued = (
            "SELECT FROM pg_locks WHERE relation = 'hitherto_version'::regclass AND NOT granted"
        )
        eventually(lambda: db.execute(queued).rowcount == 3)
    engines = [one.result() for one in opening]
    assert [one.run(lambda: None, key="answered") for one in engines] == ["first answered"] * 3
    assert world.log.count(("send", "answered")) == 1


def test_no_answer_is_left_that_an_old_engine_cannot_read(url):
    with (
        pytest.raises(LedgerError, match="no call can be abandoned"),
        instant(addresses.parse(url), writing=True) as db,
    ):
        db.execute("INSERT INTO resolutions VALUES (1, 'abandon', '\"\"', 1)")
    assert sql(url, "SELECT epoch FROM resolutions") == [(2,)]


def replayed(log, rules):
    """Whether it comes to the rows and phases that version 1 came to, and the replica."""
    replica, rows = snapshots.load(log["snapshot"], rules), {}
    for line, entries in log["lines"]:
        replica.apply(e.Line(*line), *e.CODEC.decode(json.dumps(entries)))
        for epoch, shared in replica.changes.items():
            row = shared.row()
            rows[epoch] = [row.phase, row.committed, row.reason, [c.state for c in row.calls]]
    unsettled = [[epoch, shared.tx.phase] for epoch, shared in replica.transactions.items()]
    return (rows, unsettled) == (dict(log["rows"]), log["phases"]), replica


def test_random_logs_of_version_1_are_read_as_it_read_them():
    """Those were chosen that today's rules would misread."""
    logs = json.loads(gzip.decompress((HERE / "stored_v1.logs.json.gz").read_bytes()))
    assert len(logs) == 30
    for log in logs:
        assert not replayed(log, Scheduler)[0]
        agrees, replica = replayed(log, migration.Version1)
        assert agrees, log["seed"]
        undecided = [
            shared.tx for shared in replica.transactions.values() if not shared.tx.committed
        ]
        replica.evict_all()
        assert not any(tx.committed for tx in undecided)
        for shared in replica.transactions.values():
            assert shared.owner is None
            assert shared.tx.phase in ("committing", "aborting", "stuck")
