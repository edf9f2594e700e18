"""A run's conversation in the ledger: across restarts, compaction and edits of the guards."""

import contextlib
import shutil
import sqlite3

import pytest

from hitherto import Engine, Guards, HithertoError, LedgerError, StampError, irreversible, reads
from hitherto.settlement.embedding import EngineHandle
from tests import servers
from tests.settlement.guarded.shop import CAP, ONCE, QUIET, SECRET, NotDone


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def ledger(request, tmp_path):
    return tmp_path / "ledger.db" if request.param == "sqlite" else servers.new_ledger()


@pytest.fixture
def opened(shop, ledger):
    return lambda text, **more: shop.open(lambda t, **o: Engine(ledger, tools=t, **o), text, **more)


@pytest.mark.parametrize("between", [0, 150])
def test_a_run_outlasts_restarts_pruning_and_compaction(shop, opened, between):
    with opened(ONCE, keep=0):
        assert shop.allows(shop.refund, 5)
        assert all(shop.allows(shop.mail) for _ in range(between))
    with opened(ONCE, keep=0) as engine:
        assert not shop.allows(shop.refund, 5)
        assert len(engine._manager.ledger.run_rows("r", 0)) <= 65


def test_a_run_in_memory_outlasts_compaction_and_the_cache(shop):
    with shop.open(lambda tools, **options: Engine(":memory:", tools=tools, **options), ONCE):
        assert shop.allows(shop.refund, 5)
        assert all(shop.allows(shop.mail) for _ in range(150))
        shop.engine._manager.enforcer._cache.clear()
        assert not shop.allows(shop.refund, 5)


@pytest.mark.parametrize("between", [0, 70])
def test_editing_a_limit_loses_nothing(shop, opened, between):
    with opened(ONCE + CAP):
        assert shop.allows(shop.refund, 5)
        assert all(shop.allows(shop.mail) for _ in range(between))
    for _ in range(2):
        with opened(CAP.replace("50", "70") + ONCE):
            assert not shop.allows(shop.refund, 5)
            assert shop.allows(shop.mail)


def test_a_past_that_was_not_kept_stops_only_the_runs_that_have_one(shop, opened):
    with opened(CAP):
        assert shop.allows(shop.look, "a")
    with opened(QUIET):
        with pytest.raises(StampError, match='`once event == "look"` needs a past that run `r`'):
            shop.allows(shop.mail)
        assert shop.allows(shop.mail, run="new")
    with opened(CAP):
        assert shop.allows(shop.mail)


def test_odd_text_is_kept_as_it_is(shop, opened):
    odd = "\udc80\0'; --" + "é" * 900
    shop.cells[odd] = odd
    guards = 'invariant a at Assistant: event == "mail" -> @Tool.result == @Tool.args.cell'
    with opened(guards):
        assert shop.allows(shop.look, odd, run=odd)
    with opened(guards):
        assert shop.allows(shop.mail, run=odd)


def test_the_ledger_gets_only_what_a_guard_reads(shop, tmp_path):
    pay = irreversible("card", name="refund")(lambda amount, token="hush-token": "hush-receipt")
    shop.cells["hush"] = "hush-result"
    with Engine(tmp_path / "l.db", tools=[pay], guards=Guards.parse(CAP)) as engine:
        engine.run(lambda: (pay(5), shop.look("hush")), run="r", context={"user": "hush-context"})
    assert b"hush-" not in (tmp_path / "l.db").read_bytes()


def test_a_changed_row_is_damage(shop, tmp_path):
    def opened():
        return shop.open(lambda t, **o: Engine(tmp_path / "l.db", tools=t, **o), SECRET)

    shop.cells["a"] = "secret"
    with opened():
        shop.allows(shop.look, "a")
    with contextlib.closing(sqlite3.connect(tmp_path / "l.db")) as db, db:
        db.execute("UPDATE runs SET steps = replace(steps, 'secret', 'public')")
    with opened(), pytest.raises(LedgerError, match="checksum"):
        shop.allows(shop.mail)


@pytest.mark.server
def test_engines_that_share_a_ledger_share_its_runs(shop):
    ledger, guards = servers.new_ledger(), Guards.parse(ONCE)
    with (
        Engine(ledger, tools=shop.tools, guards=guards) as one,
        Engine(ledger, tools=shop.tools, guards=guards) as other,
    ):
        for n in range(140):
            shop.engine = (one, other)[n % 2]
            assert shop.allows(shop.refund if n == 3 else shop.look, 5)
            assert n < 3 or not shop.allows(shop.refund, 5)


@pytest.mark.server
def test_a_move_takes_the_runs_along(shop, tmp_path, cli):
    def opened(ledger, text):
        return shop.open(lambda t, **o: Engine(ledger, tools=t, **o), text)

    with opened(tmp_path / "l.db", ONCE):
        assert shop.allows(shop.refund, 5)
    address = servers.new_ledger()
    assert cli("ledger", "move", tmp_path / "l.db", address).exit_code == 0
    with opened(address, ONCE + CAP):
        assert not shop.allows(shop.refund, 5)


def test_a_read_of_a_queued_write_loses_its_answer_in_a_crash(shop, tmp_path):
    peek = reads("parcel", name="look", overlay=lambda *_: "secret")(lambda: None)
    guards, copy = Guards.parse(SECRET), tmp_path / "as it was"
    (folder := tmp_path / "live").mkdir()
    with Engine(folder / "l.db", tools=shop.tools, guards=guards) as engine:
        engine.run(lambda: (shop.ship(), peek(), shutil.copytree(folder, copy)), run="r")
    with shop.open(lambda t, **o: Engine(copy / "l.db", tools=t, **o), SECRET):
        assert shop.allows(shop.mail)


def test_a_read_after_a_failed_write_keeps_its_answer_in_a_crash(shop, tmp_path):
    peek = reads("card", name="look")(lambda: "secret")
    guards, copy = Guards.parse(SECRET), tmp_path / "as it was"
    (folder := tmp_path / "live").mkdir()
    shop.failing["charge"] = NotDone()
    engine = Engine(folder / "l.db", tools=shop.tools, guards=guards)
    with engine, engine.transaction(run="r"):
        with pytest.raises(NotDone):
            shop.charge(5)
        peek()
        shutil.copytree(folder, copy)
    shop.log.append(("charge", 5))  # so that an undo would succeed
    with shop.open(lambda t, **o: Engine(copy / "l.db", tools=t, **o), SECRET):
        assert not shop.allows(shop.mail)


def test_the_ledger_tells_a_later_engine_whether_a_write_stood(ledger):
    @irreversible("mail")
    def send(): ...

    made = {}
    with Engine(ledger, tools=[send]) as engine:
        for ending in ("commits", "aborts", "rolls back"):
            with contextlib.suppress(KeyError), engine.transaction() as tx:
                made[ending] = tx.epoch
                with contextlib.suppress(ValueError), engine.transaction():
                    send()
                    if ending != "commits":
                        raise KeyError if ending == "aborts" else ValueError
    with Engine(ledger, tools=[send]) as engine:
        stood = [EngineHandle.of(engine).write_stands(epoch, 1) for epoch in made.values()]
    assert stood == [True, False, False]


def test_an_engine_with_no_guards_does_not_write_on_a_guarded_ledger(shop, ledger, opened):
    opened(CAP).close()
    with Engine(ledger, tools=shop.tools) as engine:
        assert engine.run(lambda: shop.look("a")) is None
        with pytest.raises(HithertoError, match="held to guards, and the engine has none"):
            engine.run(lambda: shop.refund(500))
    with Engine(ledger, tools=shop.tools, unguarded=True) as engine:
        engine.run(lambda: shop.refund(60))
    assert shop.log == [("refund", 60)]


def test_resuming_a_denied_workflow_does_not_pay(cli, write):
    write("cap.cpl", CAP)
    write(
        "pay.py",
        """
from hitherto import Lifeline, irreversible, workflow
Desk = Lifeline("Desk")

@irreversible("card")
def refund(amount: int) -> None:
    print("PAID")

@workflow(start=Desk, tools=[refund])
async def pay() -> None:
    with Desk:
        refund(500)
""",
    )
    command = ("run", "pay.py", "--ledger", "l.db", "--id", "x")
    denied, resumed = cli(*command, "--call-guards", "cap.cpl"), cli(*command)
    assert (denied.exit_code, resumed.exit_code) == (1, 1)
    assert "cap is false" in denied.stderr
    assert "--call-guards" in resumed.stderr
    assert "PAID" not in denied.stdout + resumed.stdout
