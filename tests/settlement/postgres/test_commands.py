"""The commands on a URL: `ledger`, `audit`, `run` and `answer`. None shows the password."""

import asyncio
import contextlib
import shutil
import sqlite3
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import psycopg
import pytest

from hitherto import Declined, Engine, HithertoError, LedgerError, Stuck, extras
from hitherto.settlement.ledgers import addresses
from hitherto_checker import audit, ledger_list, ledger_resolve, questions
from hitherto_checker.ledger.commands import ledger_move
from hitherto_checker.workflows.loader import load
from tests import servers
from tests.settlement.ledgers import test_ledger as on_a_file
from tests.settlement.postgres.conftest import deafen, password_of, save, sql
from tests.settlement.postgres.test_sharing import stick
from tests.settlement.world import Background, eventually
from tests.support import ROOT

pytestmark = pytest.mark.server

REFUND = ROOT / "examples" / "approval" / "refund.py"


@pytest.fixture
def say(cli):
    """Runs a command, and gives its status and all that it printed."""

    def run(*arguments):
        result = cli(*arguments)
        said = result.stdout + result.stderr
        assert password_of(servers.postgres().url) not in said
        assert "s3cr" not in said
        assert "3t" not in said
        return result.exit_code, said

    return run


def test_what_is_stuck_is_shown_answered_and_audited(world, join, url, say, caplog):
    stuck, name = stick(world, join()), addresses.shown(url)
    assert password_of(url) not in f"{stuck} {caplog.text}"
    assert name in stuck.hint
    status, said = say("ledger", "list", url)
    assert (status, f"hitherto ledger show '{name}' 1" in said) == (1, True)
    assert f"resolve '{name}' 1 --question 1 --done" in say("ledger", "show", url, 1)[1]
    assert say("ledger", "show", url, 9)[0] == say("ledger", "resolve", url, 1, "--undone")[0] == 2
    assert say("ledger", "resolve", url, 1, "--not-done")[0] == 0
    eventually(lambda: say("ledger", "list", url, "--all", "--json")[0] == 0 and world.log[1:])
    eventually(lambda: not ledger_list(url).unsettled)
    assert say("audit", url) == (
        0,
        "Audited 1 transaction, 1 committed: serializable in epoch order; no finding.\n",
    )


def test_the_audit_finds_a_leak_in_the_tables(world, join, url):
    with join() as engine:
        engine.run(lambda: world.send("ann"))
    sql(url, "UPDATE transactions SET phase = 'aborted', committed = 0")
    assert [finding.kind for finding in audit(url).findings] == ["leak"]
    with pytest.raises(LedgerError, match="does not match its checksum"):
        ledger_list(url, settled=1)


@pytest.mark.parametrize(
    ("form", "says"),
    [
        ("postgresql://hitherto:s3cr3t@{place}/postgres", "authentication failed"),
        (" POSTGRES://hitherto:s3cr%403t@{place}/postgres\n", "authentication failed"),
        ("postgresql://hitherto@{place}/postgres?pass%77ord=s3cr3t", "authentication failed"),
        ("{url}?sslpassword=s3cr3t&schema=unused", "no ledger in the schema `unused`"),
        ("{url}_not", "does not exist"),
        ("{url}?schema=a;b", "small letters"),
        ("postgresql://hitherto:s3cr@3t@{place}/postgres", "malformed"),
        ("postgresql://hitherto:s3cr/3t@{place}/postgres", "malformed"),
        ("postgresql://hitherto:s3cr%3t@{place}/postgres", "malformed"),
        ("postgresql://hitherto:s3cr 3t\0@{place}/postgres", "malformed"),
        ("postgresql://hitherto:s3cr3t{place}/postgres", "malformed"),
        ("postgresql://{place}?password=s3cr@3t", "malformed"),
        ("postgresql://{place}/postgres?password=s3cr&3t", "malformed"),
        ("postgresql:/hitherto:s3cr3t@{place}/postgres", "malformed"),
        ("postgresql+psycopg://hitherto:s3cr3t@{place}/postgres", "starts with postgresql://"),
        ("host=127.0.0.1 port=1 password=s3cr3t", "malformed"),
        ("mysql://hitherto:s3cr3t@{place}/postgres", "starts with postgresql://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(say, form, says):
    server = servers.postgres()
    url = form.format(url=server.url, place=f"127.0.0.1:{server.port}")
    commands = [("ledger", "list", url), ("audit", url), ("answer", url, "r")]
    if "no ledger" not in says:
        commands += [("run", REFUND, "--ledger", url, "--input", "customer=ann", "--id", "r")]
        with pytest.raises(LedgerError, match=says) as raised:
            Engine(url, tools=[])
        told = "".join(traceback.format_exception(raised.value))
        assert not any(part in told for part in ("s3cr", password_of(server.url)))
    for command in commands:
        status, said = say(*command)
        assert (status, says in said) == (2, True), said


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("UPDATE hitherto_version SET version = 3", "schema version 3"),
        ("DROP TABLE hitherto_version", "another program's tables"),
        ("UPDATE ledger SET replica = '{}'", "snapshot"),
        ("DELETE FROM log WHERE position = 1", "line 1 of its log"),
        ("UPDATE log SET entries = 'x' WHERE position = 2", "line 2 of its log"),
        ("DROP TABLE log CASCADE", "does not exist"),
    ],
)
def test_what_is_no_sound_ledger_is_refused(world, join, url, change, says):
    engine = join()
    engine._manager._maintain = lambda *_, **__: None
    engine.run(lambda: world.put("a", 1))
    on_a_file.crash(engine)
    sql(url, change)
    for use in (ledger_list, audit, lambda url: Engine(url, tools=[])):
        with pytest.raises(LedgerError, match=says):
            use(url)


def test_roles_need_no_more_than_their_schema(world, url):
    address, server = addresses.parse(url), servers.postgres()
    owner, reader = (f"{address.schema}_{role}" for role in ("owner", "reader"))
    sql(url, f"CREATE USER {owner} PASSWORD 'p'; CREATE USER {reader} PASSWORD 'p'")
    as_role = f"postgresql://%s:p@127.0.0.1:{server.port}/postgres?schema={address.schema}"
    with pytest.raises(LedgerError, match="permission denied"):
        Engine(as_role % owner, tools=[])
    sql(url, f"CREATE SCHEMA {address.schema} AUTHORIZATION {owner}")
    sql(url, f"GRANT pg_read_all_data TO {reader}")
    sql(url, f"ALTER ROLE {owner} SET synchronous_commit = off")
    sql(url, f"ALTER ROLE {owner} SET default_transaction_isolation = serializable")
    with Engine(as_role % owner, tools=world.tools) as engine:
        engine.run(lambda: world.send("ann"))
        assert audit(as_role % reader).committed == 1
        with engine._manager.lock:
            setting = engine._manager.ledger.link.execute("SHOW synchronous_commit").fetchall()
    assert setting == [("on",)]


def test_psycopg_is_loaded_only_for_a_url(monkeypatch, url):
    code = "import sys, hitherto_checker.cli; print('psycopg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
    monkeypatch.setattr(extras.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(HithertoError, match=r"pip install '.\[postgres\]'"):
        Engine(url, tools=[])


@pytest.mark.parametrize("lease", [0, 0.01, 1e6, "5", True, float("nan")])
def test_a_lease_is_a_sensible_time(lease):
    with pytest.raises(HithertoError, match="`lease`"):
        Engine(":memory:", tools=[], lease=lease)


def test_a_workflow_runs_asks_and_resumes_on_a_url(url, say, tmp_path):
    command = ["run", str(REFUND), "--ledger", url, "--id", "r", "--input", "customer=ann"]
    with subprocess.Popen(
        [sys.executable, "-m", "hitherto_checker", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        seen, deadline = "", threading.Timer(120, run.kill)  # which ends any read
        deadline.start()
        try:
            for cents in (4000, 4500):
                while "waiting for" not in (line := run.stdout.readline()):
                    assert line, seen
                    seen += line
                assert (addresses.shown(url) in line, password_of(url) in line) == (True, False)
                assert f"Pay {cents} cents" in say("answer", url, "r")[1]
                assert say("answer", url, "r", "perhaps")[0] == 2
                assert say("answer", url, "r", "true", *line.split()[-3:-1])[0] == 0
            assert run.communicate(timeout=120)[0].count("paid 4500 cents to ann") == 1
        finally:
            deadline.cancel()
            run.kill()
    status, said = say(*command)
    assert (status, "paid 4500" in said, say("answer", url, "other")[0]) == (0, False, 2)


def test_one_run_in_two_processes_takes_effect_once(join, url, capsys):
    flow = load(str(REFUND))
    engines = [join(flow._definition.tools) for _ in range(2)]
    copies = [flow.using(ledger=one, id="r", answer=lambda _: True) for one in engines]
    runs = [Background(lambda copy=copy: asyncio.run(copy("ann"))) for copy in copies]
    assert [run.result() for run in runs] == [True, True]
    assert asyncio.run(flow.using(ledger=url, id="r")("ann")) is True
    assert capsys.readouterr().out == "paid 4500 cents to ann\n"


def test_a_ledger_moves_whole_and_its_file_is_retired(tmp_path, url, say):
    path = shutil.copy(on_a_file.STORED, tmp_path / "old.db")
    before = ledger_list(path, settled=99)
    status, said = say("ledger", "move", path, url)
    assert (status, f"Moved {path} to {addresses.shown(url)}." in said) == (0, True)
    assert ledger_list(url, settled=99) == before == ledger_list(path, settled=99)
    assert audit(url) == audit(path)
    world = on_a_file.check_recovery(url)
    assert world.keys[0] == f"{before.id}-3-1-undo"
    with Engine(url, tools=world.tools) as engine:
        engine.run(lambda: (world.put("a", 1), world.send("ann")))
    assert audit(url).in_epoch_order
    for use in (lambda: Engine(path, tools=[]), lambda: ledger_resolve(path, 2, "done")):
        with pytest.raises(LedgerError, match="has been moved"):
            use()
    assert say("ledger", "move", path, url)[0] == 0
    assert "has been moved" in say("ledger", "move", path, servers.new_ledger())[1]


def test_pending_answers_questions_and_counts_move_too(tmp_path, url, world):
    flow, path = load(str(REFUND)), tmp_path / "runs.db"

    async def until_it_asks():
        run = asyncio.create_task(flow.using(ledger=engine, id="r")("ann"))
        while not run.done() and not (await asyncio.sleep(0.01) or questions(path, "r")):
            pass
        run.cancel()
        await asyncio.wait([run])

    with Engine(path, tools=[*world.tools, *flow._definition.tools], keep=1) as engine:
        asyncio.run(until_it_asks())
        stuck = stick(world, engine)
    ledger_resolve(path, stuck.epoch, "not done", note="asked")
    listing = ledger_move(path, url)
    assert (listing, listing.pruned > 0) == (ledger_list(path), True)
    assert len(questions(url, "r")) == 1
    assert questions(url, "r") == questions(path, "r")
    Engine(url, tools=world.tools).close()
    assert (world.log, world.keys[1]) == ([("send", "ann"), ("send", "bob")], stuck.key)


def test_a_moved_key_is_free_again_if_its_transaction_is_declined(tmp_path, url, join, world):
    with Engine(path := tmp_path / "runs.db", tools=world.tools) as engine:
        for key in ("kept", "freed"):
            world.faults["send"] = ["lost"]
            with pytest.raises(Stuck):
                engine.run(lambda key=key: (world.send(key), "first")[1], key=key)
    ledger_move(path, url)
    engine = join()
    engine.resolve(1, "done")
    world.faults["send"] = ["not done"] * 3
    with contextlib.suppress(Declined):
        engine.resolve(2, "not done")
    for one in (engine, join()):
        assert [one.run(lambda: "second", key=key) for key in ("kept", "freed")] == [
            "first",
            "second",
        ]
        save(one)


def test_a_declined_key_is_free_for_every_process(join, world):
    one, two = join(), join()
    world.faults["send"] = ["lost"]
    with pytest.raises(Stuck):
        one.run(lambda: (world.send("ann"), "first")[1], key="k")
    save(one)  # while it counts as committed
    deafen(behind := join())
    world.faults["send"] = ["not done"] * 3
    with contextlib.suppress(Declined):
        two.resolve(1, "not done")
    assert behind.run(lambda: (world.send("ann"), "second")[1], key="k") == "second"
    for engine in (one, two, join()):
        assert engine.run(lambda: "third", key="k") == "second"
        save(engine)
    assert world.log == [("send", "ann")]


def test_a_move_that_is_refused_changes_nothing(tmp_path, join, url, say, world):
    path, unused = tmp_path / "a.db", servers.new_ledger()
    assert "no such file" in say("ledger", "move", path, unused)[1]
    assert "in that order" in say("ledger", "move", unused, path)[1]
    with Engine(path, tools=world.tools) as engine:
        engine.run(lambda: world.send("ann"))
        engine.run(lambda: world.send("bob"))
        assert "another engine has this ledger open" in say("ledger", "move", path, unused)[1]
    join()
    assert "a ledger here already" in say("ledger", "move", path, url)[1]
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE calls SET tool = 'other' WHERE epoch = 1")
    assert "does not match its checksum" in say("ledger", "move", path, unused)[1]
    assert "there is no ledger" in say("ledger", "list", unused)[1]
    Engine(path, tools=[]).close()


def test_a_move_that_breaks_off_at_its_end_is_run_again(tmp_path, url, monkeypatch):
    path, real = shutil.copy(on_a_file.STORED, tmp_path / "old.db"), psycopg.Connection.transaction

    @contextlib.contextmanager
    def failing(db):
        with real(db):
            yield
            raise psycopg.OperationalError("cut")

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "transaction", failing)
        with pytest.raises(LedgerError, match="cut"):
            ledger_move(path, url)
    with pytest.raises(LedgerError, match="has been moved"):
        Engine(path, tools=[])
    ledger_move(path, url)
    on_a_file.check_recovery(url)


def test_a_version_1_ledger_opens_whole():
    """Never make this dump again: it stands for what users have on their servers."""
    server = servers.postgres()
    url = f"{server.url}?schema=stored_v1"
    sql(url, Path(__file__).with_name("stored_v1.sql").read_text("utf-8"))
    on_a_file.check_recovery(url)
    assert audit(url).order == ["T1", "T2"]


@pytest.mark.parametrize("words", [(), ("ledger",), ("ledger", "list", "a.db"), ("audit", "a.db")])
def test_a_usage_error_shows_no_password(cli, words):
    result = cli(*words, "postgresql://hitherto:s3cr3t@127.0.0.1:1/postgres")
    assert (result.exit_code, "s3cr3t" in result.stderr) == (2, False)
