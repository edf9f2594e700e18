"""`hitherto ledger`, on ledgers that real engines have written, and go on with."""

import contextlib
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hitherto import (
    Aborted,
    Call,
    Engine,
    HithertoError,
    Stuck,
    buffered,
    irreversible,
    reads,
    reversible,
)
from hitherto.settlement.ledgers import file
from hitherto_checker import audit, ledger_list, ledger_resolve, ledger_show
from tests.settlement.ledgers.test_ledger import STORED
from tests.settlement.world import eventually

LEDGER = "shop.db"
COMMANDS = [["list", LEDGER], ["show", LEDGER, 1], ["resolve", LEDGER, 1, "--retry"]]


class Declined(Exception):
    pass


class Shop:
    """Logs each request that reaches it, and then raises the fault that is set for it."""

    def __init__(self):
        self.log, self.keys, self.faults = [], [], {}
        self.stock = reads("stock", name="stock")(lambda: 3)
        self.save = buffered("notes", name="save")(lambda value: self.serve("save"))
        self.pay = irreversible("account/{to}", not_done=Declined, tries=1, name="pay")(
            lambda to: self.serve(f"pay {to}")
        )
        self.book = reversible(
            "room/{room}",
            undo=lambda call: self.serve(f"cancel {call.args['room']}"),
            before=lambda call: "vacant",
            voids=False,
            name="book",
        )(lambda room: self.serve(f"book {room}") or f"booking {room}")

    def serve(self, request):
        self.log.append(request)
        self.keys.append(Call.current().key)
        if request in self.faults:
            raise self.faults.pop(request)

    def open(self, **options):
        return Engine(LEDGER, tools=[self.save, self.pay, self.book], backoff=0, **options)

    def stick(self, body, *failing, fault=None, key=None):
        self.faults = dict.fromkeys(failing, fault or TimeoutError("no reply"))
        with self.open() as engine, pytest.raises(Stuck):
            engine.run(body, key=key)
        self.log.clear()

    def stick_at_release(self):
        self.stick(lambda: (self.pay("ann"), self.pay("bob")), "pay ann")

    def stick_at_reversible_call(self):
        self.stick(lambda: (self.book(1), self.book(2)), "book 2")

    def stick_at_undo(self):
        self.stick(lambda: (self.book(1), self.book(2), self.book(3), 1 / 0), "cancel 2")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shop()


def sql(*statements):
    with contextlib.closing(sqlite3.connect(LEDGER, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def refusal(result):
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize(
    ("situation", "flag", "then", "phase"),
    [
        ("release", "--done", ["pay bob"], "committed"),
        ("release", "--not-done", ["pay ann", "pay bob"], "committed"),
        ("release", "--retry", [], "stuck"),
        ("release", "--abandon", ["pay bob"], "committed"),
        ("reversible_call", "--abandon", ["cancel 1"], "aborted"),
        ("undo", "--abandon", ["cancel 1"], "aborted"),
        ("reversible_call", "--done", ["cancel 2", "cancel 1"], "aborted"),
        ("reversible_call", "--not-done", ["cancel 1"], "aborted"),
        ("reversible_call", "--retry", [], "stuck"),
        ("undo", "--undone", ["cancel 1"], "aborted"),
        ("undo", "--not-undone", ["cancel 2", "cancel 1"], "aborted"),
        ("undo", "--retry", [], "stuck"),
    ],
)
def test_each_command_that_show_offers_does_what_it_says(shop, cli, situation, flag, then, phase):
    getattr(shop, f"stick_at_{situation}")()
    shown = cli("ledger", "show", LEDGER, 1).stdout
    assert f"Its key is {shop.keys[-1]}.\n" in shown
    offered = [shlex.split(line) for line in shown.splitlines() if line.startswith("  hitherto ")]
    assert len(offered) == 4
    (command,) = [words[1:] for words in offered if words[-1] == flag]

    assert cli(*command, "--note", "I asked").exit_code == 0
    assert shop.log == []
    assert ledger_show(LEDGER, 1).question.pending.answer == flag[2:].replace("-", " ")
    shop.open().close()

    assert (shop.log, ledger_show(LEDGER, 1).phase) == (then, phase)
    assert 'with the note "I asked"' in cli("ledger", "show", LEDGER, 1).stdout
    assert cli("ledger", "list", LEDGER).exit_code == (phase == "stuck")
    assert sql("SELECT * FROM resolutions") == []


@pytest.mark.parametrize(
    ("situation", "wrong", "named", "right"),
    [
        ("release", ["--undone", "--not-undone"], "at `pay` (call 1)", "--done, --not-done"),
        ("reversible_call", ["--undone", "--not-undone"], "at `book`", "--done, --not-done"),
        ("undo", ["--done", "--not-done"], "the undo of `book` (call 2)", "--undone, --not-undone"),
    ],
)
def test_an_answer_of_the_wrong_kind_is_refused(shop, cli, situation, wrong, named, right):
    getattr(shop, f"stick_at_{situation}")()
    for flag in wrong:
        error = refusal(cli("ledger", "resolve", LEDGER, 1, flag))
        assert named in error
        assert f"--question 1 and {right}, --retry or --abandon" in error
    assert sql("SELECT * FROM resolutions") == []


@pytest.mark.parametrize("flags", [[], ["--done", "--not-done"], ["--done", "--retry"]])
def test_resolve_takes_exactly_one_answer(shop, cli, flags):
    shop.stick_at_release()
    assert "exactly one" in refusal(cli("ledger", "resolve", LEDGER, 1, *flags))


def test_a_pending_answer_is_shown_and_cannot_be_replaced(shop, cli):
    shop.stick_at_undo()
    first = ledger_resolve(LEDGER, 1, "undone", note="by phone")
    assert ledger_resolve(LEDGER, 1, "undone") == first
    assert ledger_resolve(LEDGER, 1, "undone", note="by phone") == first
    for second in (["--not-undone"], ["--retry"], ["--undone", "--note", "by fax"]):
        assert '"undone" pending' in refusal(cli("ledger", "resolve", LEDGER, 1, *second))
    assert sql("SELECT * FROM resolutions") == [(1, "done", '"by phone"')]

    listed, shown = cli("ledger", "list", LEDGER), cli("ledger", "show", LEDGER, 1)
    assert listed.exit_code == 1
    for output in (listed.stdout, shown.stdout):
        assert 'pending: undone, with the note "by phone"' in output
        assert "ledger resolve" not in output


def test_a_pending_answer_can_be_withdrawn_while_no_engine_runs(shop):
    shop.stick_at_release()
    ledger_resolve(LEDGER, 1, "not done")
    sql("DELETE FROM resolutions WHERE epoch = 1")
    ledger_resolve(LEDGER, 1, "done")
    shop.open().close()
    assert shop.log == ["pay bob"]


def test_of_two_people_who_answer_at_once_one_is_refused(shop):
    shop.stick_at_release()
    start, accepted = threading.Barrier(2), []

    def answer(word):
        start.wait()
        with contextlib.suppress(HithertoError):
            accepted.append(ledger_resolve(LEDGER, 1, word).question.pending.answer)

    people = [threading.Thread(target=answer, args=[word]) for word in ("done", "not done")]
    for person in people:
        person.start()
    for person in people:
        person.join()
    assert accepted == [ledger_show(LEDGER, 1).question.pending.answer]


def test_an_answer_to_an_old_question_cannot_repeat_a_payment(shop, cli):
    shop.stick_at_release()
    command = ["ledger", "resolve", LEDGER, 1, "--question", 1, "--not-done"]
    assert cli(*command).exit_code == 0
    shop.faults["pay ann"] = TimeoutError("it landed this time")
    shop.open().close()

    assert "is at question 2, about `pay` (call 1), not at question 1" in refusal(cli(*command))
    assert "must name its question" in refusal(cli("ledger", "resolve", LEDGER, 1, "--not-done"))
    shop.open().close()
    assert shop.log == ["pay ann"]


def test_an_answer_that_comes_as_the_engine_gives_its_own_is_not_dropped(shop):
    shop.stick_at_release()
    with shop.open() as engine, contextlib.suppress(HithertoError):
        resolve = engine._manager.resolve

        def overtaken(*arguments):
            del engine._manager.resolve
            ledger_resolve(LEDGER, 1, "done")
            resolve(*arguments)

        engine._manager.resolve = overtaken
        engine.resolve(1, "not done")
    shop.open().close()
    assert shop.log == ["pay bob"]


@pytest.mark.parametrize(
    ("fault", "fate", "verdict", "kinds"),
    [
        (TimeoutError(), "it may or may not have happened", "unknown", []),
        (Declined(), "it did not happen", "violated", ["unfinished"]),
    ],
)
def test_an_abandoned_release_is_told_as_far_as_it_is_known(shop, cli, fault, fate, verdict, kinds):
    shop.stick(lambda: (shop.pay("ann"), shop.pay("bob")), "pay ann", fault=fault)
    ledger_resolve(LEDGER, 1, "abandon")
    with shop.open() as engine:
        engine.run(lambda: shop.pay("ann"))
    assert f"pay (irreversible), abandoned: {fate}\n" in cli("ledger", "show", LEDGER, 1).stdout
    assert "committed, with 1 call abandoned" in cli("ledger", "list", LEDGER, "--all").stdout
    assert [call.doubt for call in ledger_show(LEDGER, 1).calls] == [not kinds, False]
    report = audit(LEDGER)
    assert (report.result, [finding.kind for finding in report.findings]) == (verdict, kinds)


def test_an_abandoned_undo_does_not_make_later_work_dirty(shop, cli):
    shop.stick_at_undo()
    ledger_resolve(LEDGER, 1, "abandon")
    with shop.open() as engine:
        engine.run(lambda: shop.book(2))
    assert "abandoned: its effect may remain" in cli("ledger", "show", LEDGER, 1).stdout
    assert (audit(LEDGER).result, audit(LEDGER).findings) == ("unknown", [])


def test_a_decline_is_shown_as_an_abort_with_no_effect(shop, cli):
    shop.faults["pay ann"] = Declined("no funds")
    with shop.open() as engine, pytest.raises(Aborted):
        engine.run(lambda: (shop.pay("ann"), 1)[1], key="order")
    found = ledger_show(LEDGER, 1)
    assert (found.committed, found.calls[0].state, found.calls[0].doubt) == (False, "failed", False)
    assert "aborted (declined)" in cli("ledger", "list", LEDGER, "--all").stdout
    assert (audit(LEDGER).result, sql("SELECT * FROM run_keys")) == ("holds", [])


def test_abandoning_an_only_write_that_never_went_out_declines(shop, cli):
    shop.stick(lambda: shop.pay("ann"), "pay ann")
    assert "ends as declined" not in cli("ledger", "show", LEDGER, 1).stdout
    ledger_resolve(LEDGER, 1, "not done")
    Engine(LEDGER, tools=[]).close()
    assert "ends as declined" in cli("ledger", "show", LEDGER, 1).stdout
    ledger_resolve(LEDGER, 1, "abandon", question=2)
    Engine(LEDGER, tools=[]).close()
    assert (ledger_show(LEDGER, 1).reason, audit(LEDGER).result) == ("declined", "holds")


def test_version_1_takes_only_the_answers_that_its_engines_know(shop):
    shutil.copy(STORED, LEDGER)
    with pytest.raises(HithertoError, match="schema version 1"):
        ledger_resolve(LEDGER, 2, "abandon")
    ledger_resolve(LEDGER, 2, "done")
    assert sql("SELECT answer, user_version FROM resolutions, pragma_user_version") == [("done", 1)]


def test_each_call_shows_the_key_that_its_tool_was_given_and_a_read_has_none(shop, cli):
    with shop.open() as engine:
        engine.run(lambda: (shop.stock(), shop.book(1), shop.pay("ann")))
    assert [call.key for call in ledger_show(LEDGER, 1).calls] == [None, *shop.keys]
    assert cli("ledger", "show", LEDGER, 1).stdout.count("key: ") == 2


def test_a_running_engine_takes_an_answer_up(shop, cli):
    shop.faults["pay ann"] = TimeoutError()
    with shop.open() as engine:
        with pytest.raises(Stuck):
            engine.run(lambda: (shop.pay("ann"), shop.pay("bob")))
        assert cli("ledger", "list", LEDGER).exit_code == 1
        assert cli("ledger", "resolve", LEDGER, 1, "--done").exit_code == 0
        eventually(lambda: ledger_list(LEDGER).committed)
        engine.run(lambda: shop.pay("bob"))
        assert cli("ledger", "list", LEDGER).exit_code == 0
    assert shop.log == ["pay ann", "pay bob", "pay bob"]


def test_the_question_follows_release_order_and_says_when_there_is_no_doubt(shop, cli):
    def body():
        shop.stock(), shop.pay("ann"), shop.save(1), shop.save(2)

    shop.stick(body, "save", key="order-1")
    asked = ledger_show(LEDGER, 1).question
    assert (asked.call, asked.doubt) == (3, True)

    ledger_resolve(LEDGER, 1, "done")
    shop.faults["pay ann"] = Declined("no funds")
    shop.open().close()
    asked = ledger_show(LEDGER, 1).question
    assert (asked.number, asked.call, asked.doubt) == (2, 2, False)
    shown = cli("ledger", "show", LEDGER, 1).stdout
    for text in ("`pay` (call 2) did not happen", "last error: Declined: no funds", '"order-1"'):
        assert text in shown


def test_a_missing_tool_leaves_it_stuck_until_retry(shop):
    shop.stick_at_release()
    ledger_resolve(LEDGER, 1, "done")
    Engine(LEDGER, tools=[], backoff=0).close()
    assert "no irreversible tool `pay`" in ledger_show(LEDGER, 1).calls[1].error
    shop.open().close()
    assert shop.log == []

    ledger_resolve(LEDGER, 1, "retry", question=2)
    shop.open().close()
    assert shop.log == ["pay bob"]


def test_json_gives_the_whole_transaction(shop, cli):
    shop.stick_at_undo()
    listed = json.loads(cli("ledger", "list", LEDGER, "--json").stdout)
    shown = json.loads(cli("ledger", "show", LEDGER, 1, "--json").stdout)
    key = shop.keys[1]
    assert listed.pop("transactions") == [shown]
    counts = {"stuck": 1, "unsettled": 1, "committed": 0, "aborted": 0, "pruned": 0}
    assert listed == {"id": listed["id"], **counts}
    assert (shown["phase"], shown["committed"], shown["reason"]) == ("stuck", False, "raised")
    assert [call["state"] for call in shown["calls"]] == ["done", "undoing", "undone"]
    assert shown["calls"][1] == {
        "number": 2,
        "tool": "book",
        "kind": "reversible",
        "state": "undoing",
        "scopes": [["room", "2"]],
        "key": key,
        "args": {"room": 2},
        "result": "booking 2",
        "before": "vacant",
        "error": "TimeoutError: no reply",
        "doubt": True,
        "resolutions": [],
    }
    assert shown["question"] == {
        "number": 1,
        "call": 2,
        "about": "undo",
        "key": f"{key}-undo",
        "doubt": True,
        "answers": ["undone", "not undone", "retry", "abandon"],
        "pending": None,
    }
    resolved = json.loads(cli("ledger", "resolve", LEDGER, 1, "--undone", "--json").stdout)
    assert resolved["question"]["pending"] == {"answer": "undone", "note": ""}


def test_list_adds_settled_transactions_up_to_a_limit(shop, cli):
    shop.stick_at_release()
    with shop.open() as engine:
        for _ in range(51):
            engine.run(shop.stock)
        with pytest.raises(Aborted), engine.transaction() as tx:
            tx.require(lambda: False)

    def epochs(*options):
        lines = cli("ledger", "list", LEDGER, *options).stdout.splitlines()
        assert "1 stuck, 0 under way, 51 committed, 1 aborted." in lines
        return [int(line.split()[0]) for line in lines if "Z  " in line]

    assert epochs() == [1]
    assert epochs("--all") == [1, *range(4, 54)]
    assert epochs("--all", "--limit", 2) == [1, 52, 53]
    assert epochs("--limit", 10**30) == [*range(1, 54)]
    everything = cli("ledger", "list", LEDGER, "--all").stdout
    assert everything.startswith("... 2 earlier transactions (--limit shows more)\n")
    assert "aborted (vetoed)" in everything


def test_a_transaction_under_way_is_listed_and_cannot_be_resolved(shop, cli):
    with shop.open() as engine, engine.transaction():
        shop.book(1)
        listed = cli("ledger", "list", LEDGER)
        assert listed.exit_code == 0
        assert "open  1 call: book\n\nNothing stuck, 1 under way" in listed.stdout
        assert "not stuck: it is open" in refusal(cli("ledger", "resolve", LEDGER, 1, "--done"))
    assert "it is committed" in refusal(cli("ledger", "resolve", LEDGER, 1, "--done"))


def test_what_a_crash_left_is_read_from_the_log_and_left_as_it_is(shop, cli):
    crash = (
        "import os, hitherto\n"
        "pay = hitherto.irreversible('account/{to}', name='pay')(lambda to: os._exit(9))\n"
        f"hitherto.Engine({LEDGER!r}, tools=[pay]).run(lambda: pay('ann'))"
    )
    assert subprocess.run([sys.executable, "-c", crash]).returncode == 9
    files = [Path(LEDGER), Path(f"{LEDGER}-wal")]
    before = [each.read_bytes() for each in files]
    assert "committing  1 call: pay" in cli("ledger", "list", LEDGER).stdout
    assert [each.read_bytes() for each in files] == before
    shop.open().close()
    assert "`pay` (call 1) may or may not have happened" in cli("ledger", "list", LEDGER).stdout


def test_users_text_cannot_steer_the_terminal_or_forge_a_line(shop, cli):
    text = "\x1b[2J\n  hitherto ledger resolve x\u202e\udcff[bold]"
    value = {text: [1.5, 10**40, "x" * 2000]}

    def body():
        shop.save(value), shop.pay(text)

    shop.stick(body, f"pay {text}", fault=OSError(text), key=text)
    cli("ledger", "resolve", LEDGER, 1, "--retry", "--note", text)
    for command in COMMANDS:
        lines = cli("ledger", *command).stdout.splitlines()
        assert lines
        assert all(line.isprintable() and len(line) < 600 for line in lines)
        assert not any(line.startswith("  hitherto") for line in lines)
    shown = json.loads(cli("ledger", "show", LEDGER, 1, "--json").stdout)
    assert shown["calls"][0]["args"] == {"value": value}
    assert shown["run_key"] == shown["question"]["pending"]["note"] == text


@pytest.mark.parametrize("name", ["my shop?#%.db", "-shop.db", "it's.db"])
def test_the_offered_commands_survive_an_odd_file_name(shop, cli, name):
    shop.stick_at_release()
    os.rename(LEDGER, name)
    shown = cli("ledger", "show", "--", name, 1).stdout
    command = next(line for line in shown.splitlines() if line.endswith("--done"))
    assert cli(*shlex.split(command)[1:]).exit_code == 0


def test_no_command_leaves_a_file(shop, cli):
    shop.stick_at_release()
    os.remove(f"{LEDGER}-lock")
    for command in [*COMMANDS, ["show", LEDGER, 7]]:
        cli("ledger", *command)
        assert os.listdir() == [LEDGER]


def test_one_who_may_only_read_can_look_and_leaves_no_file(shop, cli, monkeypatch):
    shop.stick_at_release()
    monkeypatch.setattr(os, "access", lambda *_: False)  # the superuser may write anywhere
    assert "1 stuck" in cli("ledger", "list", LEDGER).stdout
    assert "cannot be written" in refusal(cli("ledger", "resolve", LEDGER, 1, "--done"))
    assert sorted(os.listdir()) == [LEDGER, f"{LEDGER}-lock"]

    monkeypatch.setattr(file, "verify", lambda *_: os.utime(LEDGER, (0, 0)))
    assert "changed while it was read" in refusal(cli("ledger", "list", LEDGER))


def test_an_unknown_or_pruned_epoch_is_an_error(shop, cli):
    with shop.open(keep=1) as engine:
        assert "has not begun" in refusal(cli("ledger", "show", LEDGER, 1))
        for _ in range(3):
            engine.run(shop.stock)
    assert "pruned" in refusal(cli("ledger", "show", LEDGER, 1))
    assert "pruned" in refusal(cli("ledger", "resolve", LEDGER, 1, "--done"))
    for epoch in (0, 4, 10**30):
        assert "no such epoch" in refusal(cli("ledger", "show", LEDGER, epoch))
    assert cli("ledger", "list", LEDGER).stdout.endswith("1 committed, 0 aborted, 2 pruned.\n")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "no such file"),
        (lambda: os.mkdir(LEDGER), "it is a folder"),
        (lambda: os.mkfifo(LEDGER), "not a regular file"),
        (lambda: Path(LEDGER).touch(), "it is empty"),
        (lambda: Path(LEDGER).write_text("epoch,phase\n" * 50), "not a ledger"),
        (lambda: sql("CREATE TABLE t (x)"), "some other program's database"),
    ],
)
def test_what_is_no_ledger_is_refused(shop, cli, make, message):
    make()
    before = os.listdir()
    for command in COMMANDS:
        assert message in refusal(cli("ledger", *command))
    assert os.listdir() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "upgrade Hitherto"),
        ("UPDATE calls SET detail = replace(detail, 'ann', 'eve')", "checksum"),
        ("UPDATE transactions SET committed = 0", "checksum"),
        ("UPDATE ledger SET id = 'another'", "checksum"),
        ("UPDATE ledger SET pruned = 'some'", "damaged"),
        ("DELETE FROM calls WHERE number = 1", "lost a call"),
        ("DROP TABLE resolutions", "damaged"),
        ("INSERT INTO resolutions VALUES (1, 'perhaps', '\"\"')", "cannot be read"),
        ("INSERT INTO resolutions VALUES (1, 'done', 'no JSON')", "cannot be read"),
    ],
)
def test_a_damaged_or_newer_ledger_is_refused(shop, cli, change, message):
    shop.stick_at_release()
    sql(change)
    for command in COMMANDS:
        assert message in refusal(cli("ledger", *command))


def test_a_cut_file_is_refused(shop, cli):
    shop.stick_at_release()
    os.truncate(LEDGER, os.path.getsize(LEDGER) // 2)
    for command in COMMANDS:
        assert "damaged" in refusal(cli("ledger", *command))


def test_a_damaged_index_cannot_hide_what_is_stuck(shop, cli):
    shop.stick_at_release()
    sql(
        "CREATE INDEX nothing_in_it ON transactions (epoch) WHERE 0",
        "PRAGMA writable_schema = ON",
        "UPDATE sqlite_master SET rootpage = (SELECT sum(rootpage) FROM sqlite_master WHERE "
        "name IN ('unsettled', 'nothing_in_it')) - rootpage "
        "WHERE name IN ('unsettled', 'nothing_in_it')",
    )
    assert "damaged" in refusal(cli("ledger", "list", LEDGER))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ledger_list(":memory:"), "has no file"),
        (lambda: ledger_list("a\0b"), "no such file"),
        (lambda: ledger_list(LEDGER, settled=-1), "whole number"),
        (lambda: ledger_show(LEDGER, "1"), "whole number"),
        (lambda: ledger_resolve(LEDGER, True, "done"), "whole number"),
        (lambda: ledger_resolve(LEDGER, 1, "done", question=True), "whole number"),
        (lambda: ledger_resolve(LEDGER, 1, "yes"), "the answer is one of"),
        (lambda: ledger_resolve(LEDGER, 1, "done", note=None), "the note is a string"),
    ],
)
def test_the_python_calls_refuse_bad_arguments(shop, call, message):
    with pytest.raises(HithertoError, match=message):
        call()
