"""A workflow whose worker dies, or is paused, once. Its world is a log in the working folder."""

import os
import signal
from pathlib import Path

from hitherto import Lifeline, irreversible, reversible, workflow
from hitherto.workflows.temporal import activities

Shop, Bank = Lifeline("Shop"), Lifeline("Bank")


def note(text):
    with open("world", "a") as world:
        world.write(f"{text}\n")


def fate(point):
    if (order := Path(point)).exists():
        name = order.read_text()
        order.unlink()
        Path("struck").write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.Signals[name])


@reversible("funds", undo=lambda call: note("released"))
def hold() -> None:
    note("held")


@irreversible("wire")
def wire() -> None:
    note("wired")
    fate("during the wire")


def pay() -> int:
    hold()
    fate("before the commit")
    wire()
    return 7


def _finish(self, act, result, finish=activities._ActionStepper.finish):
    fate("after the commit")
    finish(self, act, result)


activities._ActionStepper.finish = _finish


@workflow(start=Shop, tools=[hold, wire])
async def purchase() -> int:
    Shop.send(to=Bank)
    with Bank:
        paid = pay()
    Bank.send(paid, to=Shop)
    with Shop:
        return paid
