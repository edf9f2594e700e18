"""An `Engine` on a ledger file, with tools and gates that do as a script says.

A crash copies the ledger and its log as they are at that instant, which is what killing the process
would leave. The next engine opens the copy. The old one runs on to the end of its call, unheard.
"""

import contextlib
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import hitherto
from hitherto import Aborted, Call, Declined, Engine, Queued, Stuck, Transaction
from hitherto.settlement.errors import Misuse
from hitherto_checker.conformance.live import quietly
from hitherto_spec.settlement import scripts as s

_SCOPE = "item/{item}"


class NotDone(Exception):
    """The error that every tool lists in `not_done`."""


class Scripted(Exception):
    """Any other error of a tool, a gate or a block."""


@quietly()
def outcomes(tools: Mapping[str, s.Tool], steps: Iterable[s.Step]) -> list[s.Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(tools, Path(folder))
        try:
            return list(map(driver.step, steps))
        finally:
            driver.engine.close()


class Driver:
    def __init__(self, tools: Mapping[str, s.Tool], folder: Path) -> None:
        self._tools = {name: self._tool(name, tool) for name, tool in tools.items()}
        self._ledger = folder / "ledger"
        self._endings: dict[tuple[str, s.Job], Iterator[str]] = {}
        self._keys: dict[str, int] = defaultdict(lambda: len(self._keys) + 1)
        self._names: dict[int, str] = {}  # of transactions, by epoch
        self._log: list[s.Entry] = []
        self._is_dead = False
        self.engine = self._open()

    def step(self, step: s.Step) -> s.Outcome:
        self._log, result = [], None
        try:
            if isinstance(step, s.Transaction):
                told, result = "committed", self._transact(step)
            elif isinstance(step, s.Resolve):
                told = self._resolve(step)
            else:
                told = "opened"
                self._reopen()
        except Stuck:
            told = "stuck"
        except Declined:
            told = "declined"
        except Aborted as error:
            told = error.reason
        except (Scripted, Misuse):
            told = "raised"
        while self._is_dead:
            told, result = "crashed", None
            self._reopen()
        stuck = [self._names[one.epoch] for one in self.engine.stuck()]
        return s.Outcome(told, self._log, result, stuck)

    def _open(self) -> Engine:
        return Engine(self._ledger, tools=self._tools.values(), backoff=0)

    def _reopen(self) -> None:
        self.engine.close()
        self._is_dead = False
        self.engine = self._open()

    def _crash(self) -> None:
        if not self._is_dead:
            self._note("crash")
            copy = Path(tempfile.mkdtemp(dir=self._ledger.parent), "ledger")
            for suffix in ("", "-wal"):
                shutil.copyfile(f"{self._ledger}{suffix}", f"{copy}{suffix}")
            self._ledger, self._is_dead = copy, True

    def _note(self, *entry: str | int) -> None:
        if not self._is_dead:
            self._log.append(list(entry))

    def _resolve(self, step: s.Resolve) -> str:
        epoch = next((epoch for epoch, name in self._names.items() if name == step.id), 0)
        try:
            self.engine.resolve(epoch, step.answer)
        except Misuse:
            return "not stuck"
        return "settled"

    # Blocks.

    def _transact(self, step: s.Transaction) -> str:
        def block() -> str:
            self._names[Transaction.current().epoch] = step.id
            self._follow(step.block)
            return step.id

        if step.key is not None:
            return str(self.engine.run(block, key=step.key))
        with self.engine.transaction():
            return block()

    def _follow(self, block: list[s.Act]) -> None:
        for act in block:
            match act:
                case s.Call():
                    self._note("answer", act.id, self._call(act))
                case s.Gate():
                    self._require(act)
                case s.Savepoint():
                    with contextlib.suppress(Scripted, Aborted, Stuck), self.engine.transaction():
                        self._follow(act.block)
                case s.Raise():
                    raise Scripted
                case s.Crash():
                    self._crash()

    def _call(self, call: s.Call) -> str:
        self._endings[call.id, "run"] = iter(call.run)
        self._endings[call.id, "lookup"] = iter(call.lookup)
        self._endings[call.id, "undo"] = iter(call.undo)
        order = {"id": call.id}
        try:
            value = self._tools[call.tool](order, call.item)
        except (NotDone, Scripted):
            return "error"
        except Aborted:
            return "refused"
        finally:
            order.clear()  # the engine must have its own copy (S34)
        return "queued" if isinstance(value, Queued) else str(value)

    def _require(self, gate: s.Gate) -> None:
        def ask() -> Any:
            self._note("gate", gate.id)
            if gate.says == "crash":
                self._crash()
            if gate.says == "error":
                raise Scripted
            return gate.says if gate.says == "nonsense" else gate.says == "yes"

        Transaction.current().require(ask)

    # Tools.

    def _tool(self, name: str, tool: s.Tool) -> Any:
        def run(order: dict[str, str], item: str) -> str:
            return _raising(self._job("run", order["id"], is_read=tool.kind == "read"))

        if tool.kind == "read":
            return hitherto.reads(_SCOPE, name=name)(run)
        options: dict[str, Any] = {"lookup": self._look_up if tool.lookup else None}
        options |= {"idempotent": tool.idempotent, "voids": tool.voids, "tries": tool.tries}
        if tool.kind == "reversible":
            options |= {"undo": self._undo, "before": self._image if tool.before else None}
        return getattr(hitherto, tool.kind)(_SCOPE, name=name, not_done=NotDone, **options)(run)

    def _image(self, call: Call) -> str:
        self._note("image", id_ := str(call.args["order"]["id"]))
        return id_

    def _undo(self, call: Call) -> None:
        image = [] if call.before is None else [call.before]
        _raising(self._job("undo", call.args["order"]["id"], *image))

    def _look_up(self, call: Call) -> Any:
        ending = self._job("lookup", call.args["order"]["id"])
        if ending == "nonsense":
            return None
        return ending != "not done" and _raising(ending) == "done"

    def _job(self, job: s.Job, id_: str, *image: str, is_read: bool = False) -> str:
        """Logs it, and gives how it ends."""
        if self._is_dead:
            return "done"
        if is_read:
            self._note("read", id_)
        else:
            self._note(job, id_, self._keys[Call.current().key], *image)
        if (ending := next(self._endings[id_, job], "done")) == "crash":
            self._crash()
        return ending


def _raising(ending: str) -> str:
    if ending != "done":
        raise NotDone if ending == "not done" else Scripted
    return ending
