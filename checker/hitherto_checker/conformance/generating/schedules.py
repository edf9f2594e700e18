"""Commands for a settlement machine that are mostly in place, so that a schedule gets deep."""

from collections.abc import Callable, Iterator
from typing import TypeAlias, get_args

from hitherto_checker.conformance.generating.dice import Dice
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine
from hitherto_spec.settlement.state import Transaction

_Option: TypeAlias = tuple[Callable[[], m.Command], float]

SCOPES: list[m.Scope] = [
    *[("a",), ("a", "x"), ("a", "y"), ("a", "x", "1"), ("b",), ("b", "x"), ("ab",), ("a/x",)],
    *[(), (m.RUN_KEYS,), (m.RUN_KEYS, "k")],
]
_KEYS = ["k", "k", "l", ""]
_HABITS = ("crash", "speculate", "rollback", "giveup", "fail", "abort", "stray")


class Walk:
    """Each walk has its own habits: an even mix would abort almost everything early."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.scopes = dice.picks(SCOPES, dice.between(2, 6))
        self.kinds: list[m.Kind] = dice.picks(get_args(m.Kind), 5)
        self.crowd = dice.between(1, 6)
        self.trouble = dice.pick([0.05, 0.3, 0.7])
        self.rates = {habit: dice.pick([0, 0.3, 1, 3]) for habit in _HABITS}
        self.patience = dice.pick([0.2, 0.2, 0.8])  # how often a `begin` has `wait`, or a key
        self.haste = 1  # how much each call makes a seal more likely
        if dice.chance(0.3):
            # Readers and writers of two scopes, and one kind of upset, which others would mask.
            upset = dice.pick(["rollback", "rollback", "crash", "speculate", "fail"])
            self.rates = {habit: 5 * (habit == upset) for habit in _HABITS}
            self.scopes, self.kinds = self.scopes[:2], ["read", "read", "reversible", self.kinds[0]]
            self.crowd, self.trouble = 3, 0.05
        elif dice.chance(0.25):
            # Short transactions whose releases go wrong, and so are declined or stick.
            self.rates = {habit: 0.3 * (habit == "crash") for habit in _HABITS}
            self.kinds = ["irreversible", "irreversible", "buffered", self.kinds[0]]
            self.crowd, self.trouble, self.haste = 3, 0.85, 30

    def commands(self) -> Iterator[m.Command]:
        oracle = Machine()
        while True:
            yield (command := self.command(oracle))
            oracle.step(command)

    def command(self, oracle: Machine) -> m.Command:
        if oracle.crashed:
            return self._any_command(1) if self.dice.chance(0.05) else m.Recover()
        return self.dice.weighted(list(self._options(oracle)))()

    def _options(self, oracle: Machine) -> Iterator[_Option]:
        dice = self.dice
        if oracle.unsettled:
            yield from self._options_within(dice.pick(list(oracle.unsettled.values())))
        if len(oracle.unsettled) < self.crowd:
            yield self._begin, 4
            yield lambda: m.Speculate(dice.between(1, 3)), self.rates["speculate"]
        yield m.Crash, 0.01 + 0.3 * self.rates["crash"]

    def _options_within(self, tx: Transaction) -> Iterator[_Option]:
        dice, rates, epoch = self.dice, self.rates, tx.epoch
        if jobs := [entry.number for entry in tx.calls if entry.job]:
            yield lambda: m.Report(epoch, dice.pick(jobs), self._outcome()), 10
        if tx.phase == "open":
            yield lambda: self._call(epoch), 10
            yield lambda: m.Seal(epoch, dice.chance(0.3)), 0.5 + self.haste * len(tx.calls)
            yield lambda: m.GiveUp(epoch, dice.pick(self.scopes)), rates["giveup"]
            yield lambda: m.RollBack(epoch, dice.between(1, 1 + len(tx.calls))), rates["rollback"]
        if tx.active:
            yield lambda: m.Fail(epoch, "raised"), 0.5 * rates["fail"]
            yield lambda: m.Approve(epoch), 6 * tx.asked
            yield lambda: m.Pick(epoch), (tx.group is not None) * (1 if tx.phase == "open" else 4)
        if tx.undecided:
            yield lambda: m.Abort(epoch, "timed out"), 0.3 * rates["abort"]
        if tx.phase == "stuck":
            yield lambda: m.Resolve(epoch, dice.pick(get_args(m.Resolution))), 4
        yield lambda: self._any_command(epoch), 0.1 + rates["stray"]

    def _any_command(self, epoch: int) -> m.Command:
        number = self.dice.between(0, 3)
        commands: list[m.Command] = [
            m.Seal(epoch),
            self._call(epoch),
            m.Call(epoch, "read", (), tries=0),
            m.Report(epoch, number, self._outcome()),
            m.GiveUp(epoch, ()),
            m.RollBack(epoch, number),
            m.Approve(epoch),
            m.Pick(epoch),
            m.Fail(epoch, "raised"),
            m.Abort(epoch - 1, "timed out"),
            m.Resolve(epoch, "done"),
            m.Speculate(0),
            m.Recover(),
        ]
        return self.dice.pick(commands)

    def _begin(self) -> m.Command:
        reads, writes = self._some_scopes(0, 0, 1, 2), self._some_scopes(0, 0, 1, 2)
        key = self.dice.pick(_KEYS) if self.dice.chance(self.patience) else None
        return m.Begin(reads, writes, key, wait=self.dice.chance(self.patience))

    def _call(self, epoch: int) -> m.Command:
        dice = self.dice
        kind, scopes = dice.pick(self.kinds), self._some_scopes(1, 1, 1, 1, 1, 2, 2, 0)
        idempotent, lookup, unvoiding, overlay = (dice.chance(0.5) for _ in range(4))
        tries = dice.between(1, 3)
        return m.Call(epoch, kind, scopes, idempotent, lookup, not unvoiding, overlay, tries)

    def _outcome(self) -> m.Outcome:
        setbacks: list[m.Outcome] = ["not done", "not done", "unknown", "unknown", "not tried"]
        return self.dice.pick(setbacks) if self.dice.chance(self.trouble) else "done"

    def _some_scopes(self, *counts: int) -> tuple[m.Scope, ...]:
        return tuple(self.dice.picks(self.scopes, self.dice.pick(counts)))
