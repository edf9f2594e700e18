"""Random scripts on a real engine with guards, written down as the Lean machine's commands."""

import contextlib
import contextvars
import functools
import random
import shutil
import threading

from hitherto import (
    Aborted,
    Declined,
    Denied,
    Engine,
    Guards,
    Stuck,
    Transaction,
    buffered,
    irreversible,
    reads,
    reversible,
)
from hitherto.guards.conversation import steps
from tests.settlement.world import Background, eventually, waiting

KINDS = {
    "look": "read",
    "put": "reversible",
    "charge": "reversible",
    "ship": "queued",
    "refund": "queued",
}


class NotDone(Exception):
    pass


class GivenUp(Exception):
    pass


def invariant(chance):
    """In the form that Lean reads, and as a formula."""
    call, wanted = chance.choice([*KINDS]), chance.random() < 0.4
    since, unless = chance.sample([*KINDS], 2)
    match chance.choice(["call", "call", "answer", "answer", "user"]):
        case "call":
            past = f'prev (event != "{unless}" since event == "{since}")'
        case "answer":
            past = (
                f'@Tool((event != "{unless}" or failed) since (event == "{since}" and not failed))'
            )
            since, unless = f"{since} done", f"{unless} done"
        case _:
            past, since, unless = '@User(once event == "user")', "user", ""
    formula = f'event == "{call}" -> {"not " * (not wanted)}{past}'
    return {"call": call, "since": since, "unless": unless, "wanted": wanted}, formula


class Block:
    """What a script knows of one transaction."""

    def __init__(self, epoch):
        self.epoch, self.count = epoch, 0
        self.in_force = []  # the reversible writes, each as its number and its cell
        self.reads, self.spoilt, self.abandoned = [], [], []


class Script:
    """`history` has each command, with the output that says what the engine did.

    A crash is a copy of the ledger's files. What the engine goes on to do is not written down, and
    another engine then opens the copy.
    """

    def __init__(self, seed, folder):
        self.chance, self.folder, self.lives = random.Random(seed), folder, 0
        self.invariants, formulas = zip(*(invariant(self.chance) for _ in range(3)), strict=True)
        lines = (f"invariant i{n} at Assistant: {one}" for n, one in enumerate(formulas))
        self.guards = Guards.parse("\n".join(lines))
        self.history, self.unsettled = [], []
        self.crashed = self.undos_fail = False
        self.unstored = False  # whether a crash may lose a message, which the machine leaves out
        self.rival = self.last_job = None
        self.tools = self.make_tools()
        (folder / "0").mkdir(parents=True)
        self.open()
        try:
            for _ in range(8):
                self.conclude(self.chance.choice([self.transact] * 3 + [self.speculate]))
            self.events = self.stored_events()
        finally:
            self.engine.close()

    def open(self):
        ledger, tools = self.folder / str(self.lives) / "ledger.db", self.tools.values()
        self.engine = Engine(ledger, tools=tools, guards=self.guards, backoff=0)

    def make_tools(self):
        def undo(call):
            if self.undos_fail:
                self.last_job = call.args["number"], "undo"
                raise TimeoutError

        def act(epoch, number, cell, fails):
            if fails:
                raise NotDone

        def release(name, epoch, number, cell, fails):
            if not self.crashed:
                self.last_job = number, name
            self.perhaps_crash()
            if fails:
                raise self.chance.choice([NotDone, NotDone, TimeoutError])
            self.note(["on", epoch, "answer", number, f"{name} done"])

        here, writes = "{epoch}/{cell}", {"not_done": NotDone, "tries": 1}
        return {
            "look": reads(here, name="look")(act),
            "put": reversible(here, name="put", undo=undo, **writes)(act),
            "charge": reversible(here, name="charge", undo=undo, **writes)(act),
            "ship": buffered("ship", name="ship", **writes)(functools.partial(release, "ship")),
            "refund": irreversible("refund", name="refund", **writes)(
                functools.partial(release, "refund")
            ),
        }

    def note(self, command, *output):
        if not self.crashed:
            self.history.append((command, list(output or ["ok"])))

    def perhaps_crash(self):
        if self.chance.random() < 0.06 and not (self.crashed or self.unstored):
            self.note(["crash"])
            self.crashed, self.lives = True, self.lives + 1
            shutil.copytree(self.folder / str(self.lives - 1), self.folder / str(self.lives))

    # Inside a transaction.

    def step(self, block, depth=0):
        self.perhaps_crash()
        match self.chance.choice(["call"] * 9 + ["savepoint"] * 2 * (depth < 2) + ["say"]):
            case "call":
                self.call(block, self.chance.choice([*KINDS]))
            case "savepoint":
                self.savepoint(block, depth + 1)
            case "say":
                Transaction.current().user("yes")
                self.note(["on", block.epoch, "say", "user"])
                self.unstored = True

    def call(self, block, name):
        kind, number, cell = KINDS[name], block.count + 1, self.chance.choice("ab")
        on, fails = ["on", block.epoch], self.chance.random() < 0.2
        try:
            with contextlib.suppress(NotDone):
                self.tools[name](block.epoch, number, cell, fails)
        except Denied:
            self.note([*on, kind, name], "denied")
            return
        block.count = number
        self.note([*on, kind, name], "allowed", number)
        answer = f"{name} {'failed' if fails else 'done'}"
        if kind == "read":
            saw = max((write for write, where in block.in_force if where == cell), default=0)
            self.note([*on, "reveal", number, saw, answer])
            block.reads.append(number)
        elif kind == "reversible":
            self.note([*on, "answer", number, answer])
            block.in_force += [(number, cell)] * (not fails)

    def savepoint(self, block, depth):
        first, before = block.count + 1, block.in_force[:]
        with contextlib.suppress(GivenUp), self.engine.transaction():
            for _ in range(self.chance.randint(1, 3)):
                self.step(block, depth)
            if self.chance.random() < 0.7:
                self.note(["on", block.epoch, "rollback", first], "rolledback", block.count)
                block.in_force = before
                raise GivenUp

    # Whole transactions.

    def begin(self, first, plans):
        blocks = [Block(first + n) for n in range(plans)]
        self.note(["turn", first, plans])
        self.unsettled = blocks[:]
        return blocks

    def next_epoch(self):
        return self.engine.frontier("untouched")

    def transact(self):
        with self.engine.transaction(run="r") as tx:
            self.fill(tx)

    def fill(self, tx):
        [block] = self.begin(tx.epoch, 1)
        for _ in range(self.chance.randint(1, 5)):
            self.step(block)
        if self.rival is None and self.chance.random() < 0.3:
            self.start_rival()
        ending = self.chance.choice(["decide"] * 5 + ["raise", "raise", "stale"])
        self.perhaps_crash()
        self.note(["on", tx.epoch, "decide" if ending == "decide" else "abort"])
        self.unstored = False
        if ending == "raise":
            self.undos_fail = self.chance.random() < 0.4 and not self.crashed
            raise GivenUp
        if ending == "stale":
            block.spoilt = [] if self.crashed else block.reads
            tx.require(stale)

    def start_rival(self):
        """It asks for the turn now, and makes its calls when the script has got to it."""
        epoch, entered, go = self.next_epoch(), threading.Event(), threading.Event()

        def rival():
            with self.engine.transaction(run="r") as tx:
                entered.set()
                go.wait()
                if not (self.crashed or self.unsettled):
                    self.fill(tx)

        self.rival = Background(contextvars.Context().run, rival), go
        eventually(lambda: entered.is_set() or epoch in waiting(self.engine))
        self.note(["turn", epoch, 1], "ok" if entered.is_set() else "wait")

    def speculate(self):
        blocks = self.begin(self.next_epoch() + 1, self.chance.randint(2, 3))
        order, winner = self.chance.choices(blocks, k=7), self.chance.choice(blocks)
        barrier = threading.Barrier(len(blocks))

        def plan(block):
            assert Transaction.current().epoch == block.epoch
            for acting in order:
                barrier.wait(60)
                if acting is block:
                    self.step(block)

        def choose(results):
            assert len(results) == len(blocks)
            for loser in blocks:
                if loser is not winner:
                    self.note(["on", loser.epoch, "abort"])
                    self.settle(loser)
            self.note(["on", winner.epoch, "decide"])
            self.unstored = False
            return blocks.index(winner)

        try:
            plans = [functools.partial(plan, block) for block in blocks]
            self.engine.speculate(plans, choose=choose, run="r")
        except Denied:
            if not self.crashed:
                self.history[-1] = (["on", winner.epoch, "decide"], ["denied"])

    # Endings.

    def conclude(self, work):
        self.attempt(work)
        rival, go = self.rival or (None, None)
        if rival is not None and (self.crashed or self.engine.stuck()):  # it makes no call
            go.set()
            with contextlib.suppress(Aborted):
                rival.result()
            rival = None
        while self.crashed or self.engine.stuck():
            self.restart() if self.crashed else self.resolve()
        for block in self.unsettled[:]:
            self.settle(block)
        if rival is not None:
            self.rival = ()  # so that it starts none of its own
            go.set()
            self.conclude(rival.result)
        self.rival = None

    def attempt(self, work):
        try:
            work()
        except Declined as error:
            self.note(["on", error.epoch, "decline"])
        except Aborted as error:
            if error.reason != "stale":
                raise
        except (GivenUp, Stuck):
            pass
        self.undos_fail = False

    def restart(self):
        self.engine.close()
        self.crashed = self.unstored = False
        self.open()

    def resolve(self):
        [stuck], [block], (number, name) = self.engine.stuck(), self.unsettled, self.last_job
        epoch = self.next_epoch()
        try:
            self.engine.run(lambda: None, run="r")
            self.note(["turn", epoch, 1])
        except Aborted:
            self.note(["turn", epoch, 1], "wait")
        if (answer := self.chance.choice(["done", "abandon"])) == "done" and name != "undo":
            self.note(["on", block.epoch, "answer", number, f"{name} done"])
        elif answer == "abandon" and (name == "undo" or isinstance(stuck.__cause__, NotDone)):
            block.abandoned.append(number)
        self.attempt(lambda: self.engine.resolve(block.epoch, answer))

    def settle(self, block):
        on = ["on", block.epoch]
        decided = ([*on, "decide"], ["ok"]) in self.history
        commits = decided and ([*on, "decline"], ["ok"]) not in self.history
        self.note([*on, "settle", block.spoilt, block.abandoned], "settled", commits)
        if not self.crashed:
            self.unsettled.remove(block)

    def stored_events(self):
        events = []
        for row in self.engine._manager.ledger.run_rows("r", 0):
            names = {}
            for step in map(steps.load, row.steps):
                if isinstance(step, steps.Called):
                    events.append(names.setdefault(step.number, step.tool))
                elif isinstance(step, steps.Answered):
                    events.append(f"{names[step.number]} {'failed' if step.failed else 'done'}")
                else:
                    events.append("user")
        return events


def stale():
    raise Aborted("a writer outside the engine", reason="stale")
