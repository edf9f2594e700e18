"""Runs on a ledger: kills, resuming, changes and questions (W18 to W21)."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from hitherto import HithertoError, RunFailed, WorkflowError, ask, irreversible
from hitherto_checker import answer, audit, questions
from tests.support import ROOT
from tests.workflows import victim
from tests.workflows.sources import by_lifeline, flow_of

PATIENCE = 120  # seconds; only a deadlock takes them
CHILD = """
import asyncio, sys
from tests.workflows import victim
flow = getattr(victim, sys.argv[1]).using(ledger="runs.db", id="r", record=lambda _: victim.step())
asyncio.run(flow(2))
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def child(name, kill_at=0):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path, "KILL_AT": str(kill_at)}
    return subprocess.Popen([sys.executable, "-c", CHILD, name], env=env)


def world():
    return Counter(tuple(line.split()[:2]) for line in Path("world.log").read_text().splitlines())


def finish(flow, *arguments, **options):
    running = flow.using(**{"ledger": "runs.db", "id": "r", **options})(*arguments)
    return asyncio.run(asyncio.wait_for(running, PATIENCE))


@pytest.mark.slow
def test_a_kill_at_every_step(tmp_path, monkeypatch):
    whole = []
    assert finish(victim.shop, 2, record=whole.append) == 300
    for step in itertools.count(1):
        (folder := tmp_path / str(step)).mkdir()
        monkeypatch.chdir(folder)
        if (status := child("shop", step).wait()) == 0:
            break
        assert status == -signal.SIGKILL
        before = world() if Path("world.log").exists() else Counter()
        lines = []
        assert finish(victim.shop, 2, record=lines.append) == 300
        assert by_lifeline(lines) == by_lifeline(whole)
        after = world()
        for item in ("item1", "item2"):
            assert after["charged", item] == after["held", item] - after["released", item] == 1
            if before["held", item]:  # so its quote had finished
                assert after["quoted", item] == 1
        assert audit("runs.db").result == "holds"
    assert step > 40


def test_a_finished_run_gives_its_result_and_does_nothing():
    assert finish(victim.shop, 2) == 300
    before = world()
    assert (finish(victim.shop, 2), world()) == (300, before)
    assert finish(victim.shop, 2, id="another") == 300
    assert world() == before + before


def test_the_same_id_twice_at_once_acts_once():
    async def both():
        flow = victim.shop.using(ledger="runs.db", id="r")
        return await asyncio.gather(flow(2), flow(2))

    assert asyncio.run(both()) == [300, 300]
    assert set(world().values()) == {1}


def test_a_run_stays_at_a_stuck_effect_until_a_person_settles_it(cli):
    calls = []

    @irreversible("wire")
    def wire(what: str) -> None:
        calls.append(what)
        if what == "first":
            raise TimeoutError

    flow = flow_of("with A:\n    wire('first')\n    wire('next')", tools=[wire], wire=wire)
    for _ in range(2):
        with pytest.raises(RunFailed, match=r"A failed in `wire`.* is stuck") as caught:
            finish(flow)
    assert (
        cli("ledger", "resolve", "runs.db", caught.value.__cause__.epoch, "--done").exit_code == 0
    )
    finish(flow)
    assert calls == ["first", "next"]


def test_other_arguments_and_another_workflow_are_refused():
    finish(victim.shop, 1)
    with pytest.raises(WorkflowError, match="begun with another `count`"):
        finish(victim.shop, 2)
    with pytest.raises(WorkflowError, match="belongs to the workflow `shop`"):
        finish(victim.approved, 1)


BODY = (
    "with A:\n    n = one(SIZE)\n    m = n + LIMIT\nA.send(m, to=B)\nif B.decides('g'):\n    pass"
)
GUARD = "guard g: m > 0"


def one(_=0) -> int:
    return 1


def version(body=BODY, guards=GUARD, **names):
    return flow_of(body, guards, **{"one": one, "LIMIT": 5, "SIZE": 1, **names})


@pytest.mark.parametrize(
    "change",
    [
        {"body": BODY.replace("n + LIMIT", "n - LIMIT")},
        {"body": BODY.replace("to=B", "to=[B, C]")},
        {"body": BODY.replace("if B", "if not B")},
        {"body": BODY.replace("if B", "if A")},
        {"body": BODY + "\nwith B:\n    one()"},
        {"guards": "guard g: m > 1"},
        {"LIMIT": 6},
        {"SIZE": 2},
    ],
)
def test_a_changed_workflow_is_refused_for_an_old_run(change):
    finish(version())
    with pytest.raises(WorkflowError, match="were changed"):
        finish(version(**change))
    finish(version(**change), id="new")


def test_comments_and_mended_actions_are_no_change():
    def one(_) -> int:
        raise ConnectionError

    with pytest.raises(RunFailed):
        finish(version(one=one))
    finish(version("# A comment.\n" + BODY.replace("'g'", '"g"'), "guard g:  (m > 0)  # too"))


def test_a_stored_result_must_fit_todays_annotation():
    def one(_) -> Literal[2]:
        return 2

    finish(version())
    with pytest.raises(RunFailed, match="its result is 1, which is not 2"):
        finish(version(one=one))


def test_a_run_of_format_1_resumes():
    """Never make these files again. Both runs were killed, `r` while it waited for an answer."""
    stored = Path(__file__).parent
    shutil.copy(stored / "stored_v1.db", "runs.db")
    shutil.copy(stored / "stored_v1.log", "world.log")
    assert answer("runs.db", "r", True).question == "Buy item7?"
    assert finish(victim.approved, 7) == 700
    assert finish(victim.shop, 2, id="half") == 300
    assert [world()[verb, f"item{n}"] for verb in ("quoted", "charged") for n in (1, 2, 7)] == [
        1
    ] * 6


def open_question(run="r"):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if asked := questions("runs.db", run):
                return asked[0]
        except HithertoError:  # the run has not begun
            pass
        time.sleep(0.02)
    raise AssertionError("nothing was asked")


@pytest.mark.parametrize("killed", [False, True])
def test_a_person_answers_while_it_waits_or_while_it_is_dead(killed, cli):
    with child("approved") as process:
        try:
            asked = open_question()
            assert (asked.event, asked.question, asked.type) == ("Buyer#2", "Buy item2?", "bool")
            assert world()["held", "item2"] == world()["released", "item2"] == 1
            if killed:
                process.kill()
            assert "wants bool" in cli("answer", "runs.db", "r").stdout
            assert cli("answer", "runs.db", "r", "perhaps").exit_code == 2
            assert cli("answer", "runs.db", "r", "Y", "--question", "other").exit_code == 2
            assert cli("answer", "runs.db", "r", "Y", "--question", asked.id).exit_code == 0
            assert process.wait(PATIENCE) == (-signal.SIGKILL if killed else 0)
        finally:
            process.kill()
    assert "cannot be changed" in cli("answer", "runs.db", "r", "no").stderr
    assert json.loads(cli("answer", "runs.db", "r", "--json").stdout) == {"questions": []}
    assert finish(victim.approved, 2) == 200
    assert world()["quoted", "item2"] == world()["charged", "item2"] == 1


def test_an_answer_serves_only_the_text_that_was_shown():
    amounts, shown, paid = iter([40, 45, 45]), [], []

    @irreversible("pay")
    def pay(amount: int) -> None:
        paid.append(amount)

    async def refund() -> None:
        if await ask[bool](f"Pay {(amount := next(amounts))}?"):
            pay(amount)

    def person(question):
        shown.append(question)
        return question == "Pay 40?"

    finish(flow_of("with A:\n    await refund()", tools=[pay], refund=refund), answer=person)
    assert (shown, paid) == (["Pay 40?", "Pay 45?"], [])


def test_each_round_and_each_asking_has_its_own_answer():
    async def twice() -> int:
        return await ask[int]("How many?") + await ask[int]("How many?")

    body = "while A.chooses(n < 5):\n    with A:\n        n = await twice()\nwith A:\n    return n"
    flow, answers = flow_of(body, None, "(n: int) -> int", twice=twice), iter([1, 2, 3, 4])
    assert asyncio.run(flow.using(answer=lambda _: next(answers))(0)) == 7


def test_an_action_cannot_go_on_without_its_answer():
    sent = []

    @irreversible("mail")
    def mail() -> None:
        sent.append("mail")

    async def impatient() -> None:
        try:
            await ask[bool]("May I?")
        except BaseException:
            mail()

    flow = flow_of("with A:\n    await impatient()", tools=[mail], impatient=impatient)
    with pytest.raises(RunFailed, match="nobody can answer"):
        asyncio.run(flow())
    assert sent == []


def test_a_question_that_never_stays_the_same_fails():
    drafts = itertools.count()

    async def draft_and_ask() -> None:
        await ask[bool](f"Send draft {next(drafts)}?")

    flow = flow_of("with A:\n    await draft_and_ask()", draft_and_ask=draft_and_ask)
    with pytest.raises(RunFailed, match="in an earlier action"):
        asyncio.run(flow.using(answer=lambda _: True)())


def test_many_questions_in_one_action_are_fine():
    async def survey() -> int:
        return sum([await ask[int](f"Question {n}?") for n in range(30)])

    flow = flow_of("with A:\n    n = await survey()\n    return n", None, "()", survey=survey)
    assert asyncio.run(flow.using(answer=lambda _: 1)()) == 30


def test_a_tool_cannot_ask():
    @irreversible("mail")
    async def mail() -> None:
        await ask[bool]("May I?")

    flow = flow_of("with A:\n    await mail()", tools=[mail], mail=mail)
    with pytest.raises(RunFailed, match="a question was asked inside the tool `mail`"):
        asyncio.run(flow.using(answer=lambda _: True)())


@dataclass
class Verdict:
    cents: int
    note: str = ""

    def __post_init__(self):
        if self.cents < 0:
            raise ValueError("cents must not be negative")


def test_an_answer_that_its_class_refuses_is_asked_again():
    body = "with A:\n    v = await ask[Verdict]('How much?')\n    return v"
    flow = flow_of(body, None, "() -> Verdict", Verdict=Verdict).using(ledger="runs.db", id="r")

    def person():
        open_question()
        with pytest.raises(HithertoError, match="lacks `cents`"):
            answer("runs.db", "r", {"note": "none"})
        answer("runs.db", "r", {"cents": -1})
        again = open_question()
        assert "must not be negative" in again.question
        answer("runs.db", "r", Verdict(5), question=again.id)

    async def both():
        return await asyncio.wait_for(asyncio.gather(flow(), asyncio.to_thread(person)), PATIENCE)

    assert asyncio.run(both())[0] == Verdict(5)


def test_an_unknown_run_has_no_questions_to_show():
    finish(victim.shop, 0)
    with pytest.raises(HithertoError, match="no run `other`"):
        questions("runs.db", "other")
