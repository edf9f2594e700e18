"""Commands for a settlement machine that are mostly in place, so that a schedule gets deep."""

from collections.abc import Callable, Iterator
from typing import TypeAlias, get_args

from hitherto_checker.conformance.generators.random_source import RandomSource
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

    def __init__(self, rng: RandomSource) -> None:
        self.rng = rng
        self.scopes = rng.picks(SCOPES, rng.between(2, 6))
        self.kinds: list[m.Kind] = rng.picks(get_args(m.Kind), 5)
        self.crowd = rng.between(1, 6)
        self.trouble = rng.pick([0.05, 0.3, 0.7])
        self.rates = {habit: rng.pick([0, 0.3, 1, 3]) for habit in _HABITS}
        self.patience = rng.pick([0.2, 0.2, 0.8])  # how often a `begin` has `wait`, or a key
        self.haste = 1  # how much each call makes a seal more likely
        if rng.chance(0.3):
            # Readers and writers of two scopes, and one kind of upset, which others would mask.
            upset = rng.pick(["rollback", "rollback", "crash", "speculate", "fail"])
            self.rates = {habit: 5 * (habit == upset) for habit in _HABITS}
            self.scopes, self.kinds = self.scopes[:2], ["read", "read", "reversible", self.kinds[0]]
            self.crowd, self.trouble = 3, 0.05
        elif rng.chance(0.25):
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
            return self._any_command(1) if self.rng.chance(0.05) else m.Recover()
        return self.rng.weighted(list(self._options(oracle)))()

    def _options(self, oracle: Machine) -> Iterator[_Option]:
        rng = self.rng
        if oracle.unsettled:
            yield from self._options_within(rng.pick(list(oracle.unsettled.values())))
        if len(oracle.unsettled) < self.crowd:
            yield self._begin, 4
            yield lambda: m.Speculate(rng.between(1, 3)), self.rates["speculate"]
        yield m.Crash, 0.01 + 0.3 * self.rates["crash"]

    def _options_within(self, tx: Transaction) -> Iterator[_Option]:
        rng, rates, epoch = self.rng, self.rates, tx.epoch
        if jobs := [entry.number for entry in tx.calls if entry.job]:
            yield lambda: m.Report(epoch, rng.pick(jobs), self._outcome()), 10
        if tx.phase == "open":
            yield lambda: self._call(epoch), 10
            yield lambda: m.Seal(epoch, rng.chance(0.3)), 0.5 + self.haste * len(tx.calls)
            yield lambda: m.GiveUp(epoch, rng.pick(self.scopes)), rates["giveup"]
            yield lambda: m.RollBack(epoch, rng.between(1, 1 + len(tx.calls))), rates["rollback"]
        if tx.active:
            yield lambda: m.Fail(epoch, "raised"), 0.5 * rates["fail"]
            yield lambda: m.Approve(epoch), 6 * tx.asked
            yield lambda: m.Pick(epoch), (tx.group is not None) * (1 if tx.phase == "open" else 4)
        if tx.undecided:
            yield lambda: m.Abort(epoch, "timed out"), 0.3 * rates["abort"]
        if tx.phase == "stuck":
            yield lambda: m.Resolve(epoch, rng.pick(get_args(m.Resolution))), 4
        yield lambda: self._any_command(epoch), 0.1 + rates["stray"]

    def _any_command(self, epoch: int) -> m.Command:
        number = self.rng.between(0, 3)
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
        return self.rng.pick(commands)

    def _begin(self) -> m.Command:
        reads, writes = self._some_scopes(0, 0, 1, 2), self._some_scopes(0, 0, 1, 2)
        key = self.rng.pick(_KEYS) if self.rng.chance(self.patience) else None
        return m.Begin(reads, writes, key, wait=self.rng.chance(self.patience))

    def _call(self, epoch: int) -> m.Command:
        rng = self.rng
        kind, scopes = rng.pick(self.kinds), self._some_scopes(1, 1, 1, 1, 1, 2, 2, 0)
        idempotent, lookup, unvoiding, overlay = (rng.chance(0.5) for _ in range(4))
        tries = rng.between(1, 3)
        return m.Call(epoch, kind, scopes, idempotent, lookup, not unvoiding, overlay, tries)

    def _outcome(self) -> m.Outcome:
        setbacks: list[m.Outcome] = ["not done", "not done", "unknown", "unknown", "not tried"]
        return self.rng.pick(setbacks) if self.rng.chance(self.trouble) else "done"

    def _some_scopes(self, *counts: int) -> tuple[m.Scope, ...]:
        return tuple(self.rng.picks(self.scopes, self.rng.pick(counts)))
