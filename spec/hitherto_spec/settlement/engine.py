"""An engine that follows a script, as plainly as it can be said, around the oracle's machine.

One transaction runs at a time, so none waits: whatever else is unsettled is stuck, and blocks it.
The comments cite spec/settlement.md and spec/conformance.md.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NoReturn

from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement import scripts as s
from hitherto_spec.settlement.oracle import Machine
from hitherto_spec.settlement.state import Claim, Transaction, conflict


def outcomes(tools: Mapping[str, s.Tool], steps: Iterable[s.Step]) -> list[s.Outcome]:
    return list(map(Definition(tools).step, steps))


class Crashed(Exception):
    pass


@dataclass
class Block:
    is_root: bool
    doomed: bool = False  # a call was refused in it, or round it
    gates: list[s.Gate] = field(default_factory=list)


class Definition:
    def __init__(self, tools: Mapping[str, s.Tool]) -> None:
        self.tools, self.machine = tools, Machine()
        self.epochs: dict[str, int] = {}  # of the transactions that began
        self.results: dict[str, str] = {}  # by key, of its latest run
        self.calls: dict[tuple[int, int], s.Call] = {}  # by epoch and number
        self.job: m.Run | m.LookUp | m.Undo | None = None  # given, and not yet made
        self.made: Counter[tuple[str, s.Job]] = Counter()
        self.keys: dict[tuple[str, bool], int] = {}
        self.log: list[s.Entry] = []

    def step(self, step: s.Step) -> s.Outcome:
        self.log, result = [], None
        try:
            if isinstance(step, s.Transaction):
                told, result = self.transact(step)
            elif isinstance(step, s.Resolve):
                told = self.resolve(step)
            else:
                told = "opened"
                self.reopen()
        except Crashed:
            told = "crashed"
            self.reopen()
        stuck = [name for name, epoch in self.epochs.items() if epoch in self.machine.unsettled]
        return s.Outcome(told, self.log, result, stuck)

    def give(self, command: m.Command) -> None:
        for action in self.machine.step(command):
            if isinstance(action, m.Run | m.LookUp | m.Undo):
                self.job = action

    def crash(self) -> NoReturn:
        self.log.append(["crash"])
        raise Crashed

    def reopen(self) -> None:
        """S29, S30."""
        self.job = None
        self.give(m.Crash())
        self.give(m.Recover())
        try:
            self.make_jobs()
        except Crashed:
            self.reopen()

    def resolve(self, step: s.Resolve) -> str:
        """S23."""
        if (tx := self.machine.unsettled.get(self.epochs.get(step.id, 0))) is None:
            return "not stuck"
        self.give(m.Resolve(tx.epoch, step.answer))
        self.make_jobs()
        if tx.phase == "stuck":
            return "stuck"
        return "declined" if tx.declined and step.answer != "abandon" else "settled"

    def transact(self, step: s.Transaction) -> tuple[str, str | None]:
        if (key := step.key) is not None:  # S25, S35
            if any(tx.key == key for tx in self.machine.unsettled.values()):
                return "stuck", None
            if key in self.machine.bound_keys:
                return "committed", self.results[key]
            self.results[key] = step.id
        self.epochs[step.id] = epoch = self.machine.next_epoch
        self.give(m.Begin(key=key))
        tx, root = self.machine.unsettled[epoch], Block(is_root=True)
        raised = self.follow(tx, root, step.block)
        if tx.phase == "open" and raised:
            self.give(m.Fail(epoch, "raised"))
        elif tx.phase == "open":
            self.give(m.Seal(epoch, gated=True))
            self.ask(tx, root.gates)
        self.make_jobs()
        if tx.phase == "stuck":
            return "stuck", None
        if tx.reason is None:
            return "committed", step.id
        return "raised" if raised and tx.reason != "blocked" else tx.reason, None

    def ask(self, tx: Transaction, gates: list[s.Gate]) -> None:
        """S15."""
        for gate in gates:
            self.log.append(["gate", gate.id])
            if gate.says == "crash":
                self.crash()
            if gate.says != "yes":
                return self.give(m.Fail(tx.epoch, "vetoed" if gate.says == "no" else "raised"))
        return self.give(m.Approve(tx.epoch))

    def follow(self, tx: Transaction, block: Block, acts: list[s.Act]) -> bool:
        """Whether the block raised."""
        for act in acts:
            match act:
                case s.Call():
                    answer = self.call(tx, block, act)
                    self.log.append(["answer", act.id, answer])
                case s.Gate():
                    block.gates.append(act)
                case s.Savepoint():
                    self.savepoint(tx, block, act)
                case s.Raise():
                    return True
                case s.Crash():
                    self.crash()
        return False

    def savepoint(self, tx: Transaction, outer: Block, act: s.Savepoint) -> None:
        """S24, S36, S37."""
        first, block = len(tx.calls) + 1, Block(is_root=False, doomed=outer.doomed)
        if not self.follow(tx, block, act.block) and not block.doomed:
            outer.gates += block.gates
        elif tx.phase == "open":
            self.give(m.RollBack(tx.epoch, first))
            while self.job and tx.phase == "open":
                self.make_job()

    def call(self, tx: Transaction, block: Block, call: s.Call) -> str:
        """What its maker gets."""
        tool, scope, number = self.tools[call.tool], ("item", call.item), len(tx.calls) + 1
        if block.doomed or tx.phase != "open":
            return "refused"
        others = (other for other in self.machine.unsettled.values() if other is not tx)
        if any(conflict([Claim(scope, tool.kind != "read")], other.claims) for other in others):
            self.give(m.Abort(tx.epoch, "blocked"))  # S38
            return "refused"
        promises = tool.idempotent, tool.lookup, tool.voids
        self.give(m.Call(tx.epoch, tool.kind, (scope,), *promises, tries=tool.tries))
        if len(tx.calls) < number:  # S8, S36
            block.doomed = True
            if block.is_root:
                self.give(m.Fail(tx.epoch, "refused"))
            return "refused"
        self.calls[tx.epoch, number] = call
        if tool.kind in m.QUEUED:
            return "queued"
        if tool.before:  # S34
            self.log.append(["image", call.id])
        while isinstance(self.job, m.Run):
            self.make_job()
        return "done" if tx.calls[-1].state == "done" else "error"

    def make_jobs(self) -> None:
        while self.job:
            self.make_job()

    def make_job(self) -> None:
        job, self.job = self.job, None
        assert job is not None
        call = self.calls[job.epoch, job.number]
        tool = self.tools[call.tool]
        kind: s.Job = (
            "run" if isinstance(job, m.Run) else "undo" if isinstance(job, m.Undo) else "lookup"
        )
        if tool.kind == "read":
            self.log.append(["read", call.id])
        else:
            key = self.keys.setdefault((call.id, kind == "undo"), len(self.keys) + 1)  # S33
            image = [call.id] if kind == "undo" and tool.before else []
            self.log.append([kind, call.id, key, *image])
        left = getattr(call, kind)[self.made[call.id, kind] :]
        ending: s.Ending | Literal["nonsense"] = left[0] if left else "done"
        self.made[call.id, kind] += 1
        if ending == "crash":
            self.crash()
        self.give(m.Report(job.epoch, job.number, "unknown" if ending == "nonsense" else ending))
