"""An engine's guards, and each run's conversation as the ledger has it.

A run is stored as a row of steps for each transaction, which only grows. Its conversation is a fold
of those rows, each under the guards that judged it. When the steps outweigh the state, one row with
the state replaces them, so a transaction's cost does not grow with what the guards keep.

Only the transaction whose turn it is reads or compacts a run. The cache is never trusted alone:
each turn asks the ledger for the rows that have come since.
"""

import functools
import hashlib
import json
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from hitherto.guards.conversation import saving, steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.policy import Policy
from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow

_MOST_CACHED = 10_000
_LEAST_TO_COMPACT = 64  # rows, so that the commit that it takes is rare
_log = logging.getLogger("hitherto")


class RunState(NamedTuple):
    """A run after the transaction `epoch`. Give events only to a copy of its conversation."""

    conversation: Conversation
    policy: str
    epoch: int = 0
    heard: frozenset[str] = frozenset()  # the ids of the messages that it has been told
    rows: int = 0  # since its state was stored
    backlog: int = 0  # the characters of those rows, less those of that state

    @property
    def wants_compacting(self) -> bool:
        return self.rows >= _LEAST_TO_COMPACT and self.backlog > 0

    def compacted(self) -> tuple["RunState", RunRow]:
        text = json.dumps([self.conversation.save(), sorted(self.heard)])
        row = RunRow(self.conversation.run, self.epoch, self.policy, [], text)
        return self._replace(rows=0, backlog=-len(text)), row

    def after(self, row: RunRow, taken: Sequence[steps.Step], hooks: Hooks) -> "RunState":
        """`taken` are the row's steps. `hooks` hear of their events."""
        conversation = self.conversation.copy(hooks)
        steps.replay(conversation, taken)
        return self.moved_to(conversation, row, taken)

    def moved_to(
        self, conversation: Conversation, row: RunRow, taken: Sequence[steps.Step]
    ) -> "RunState":
        ids = [step.id for step in taken if type(step) is steps.Said and step.id]
        heard, size = self.heard.union(ids) if ids else self.heard, sum(map(len, row.steps))
        return RunState(
            conversation, self.policy, row.epoch, heard, self.rows + 1, self.backlog + size
        )


def policy_row(policy: Policy) -> PolicyRow:
    text = json.dumps(msgspec.structs.asdict(saving.SavedPolicy.of(policy)))
    return PolicyRow(hashlib.sha256(text.encode()).hexdigest()[:16], text)


class RunReader:
    """Folds rows. `stored_policy` gives the text of a policy that is not among the `known`."""

    def __init__(self, ledger_id: str, stored_policy: Callable[[str], str | None]) -> None:
        self.known: dict[str, Policy] = {}
        self._stored_policy = stored_policy
        # It is the same after a restart, and differs in a new ledger, where a run begins again.
        self._identity = ledger_id[:12]

    def policy(self, digest: str) -> Policy:
        if digest not in self.known:
            if (text := self._stored_policy(digest)) is None:
                raise LedgerError("the ledger is damaged: it has lost the guards of a run")
            self.known[digest] = msgspec.convert(json.loads(text), saving.SavedPolicy).opened()
        return self.known[digest]

    def fold(self, state: RunState | None, rows: Iterable[RunRow], hooks: Hooks) -> RunState | None:
        """Raises StampError or GuardError. `hooks` say only whether a denial binds."""
        for row in rows:
            if row.state is None:
                state = self.under(row.policy, state, row.run, hooks)
                state = state.after(row, list(map(steps.load, row.steps)), hooks)
            else:
                text, heard = json.loads(row.state)
                opened = Conversation.resume(saving.load(text), self.policy(row.policy), hooks)
                state = RunState(opened, row.policy, row.epoch, frozenset(heard), 0, -len(text))
        return state

    def under(self, digest: str, state: RunState | None, run: str, hooks: Hooks) -> RunState:
        """`state`, carried over to that policy. Raises StampError if a past is gone."""
        if state is not None and state.policy == digest:
            return state
        policy = self.policy(digest)
        if state is None:
            return RunState(Conversation(policy, hooks, run=run, identity=self._identity), digest)
        moved = Conversation.resume(saving.load(state.conversation.save()), policy, hooks)
        return state._replace(conversation=moved, policy=digest)


class Enforcer:
    """What an engine with guards keeps. Its lock is taken with no other held."""

    reader: RunReader  # from the opening of the ledger on

    def __init__(self, policy: Policy, hooks: Hooks) -> None:
        self.policy, self.hooks, self.quiet = policy, hooks, hooks.quiet()
        self.row = policy_row(policy)
        record = hooks.record and functools.partial(_tell, "record", hooks.record)
        report = hooks.on_violation and functools.partial(_tell, "on_violation", hooks.on_violation)
        self.after_the_end = replace(hooks, record=record, on_violation=report)
        self.folding = self.quiet  # the hooks that hear of rows as they are read from the ledger
        # By run: what tells the hooks of its latest turn, if that has not been done.
        self.untold: dict[str, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._cache: OrderedDict[str, RunState] = OrderedDict()

    def open(self, ledger: Ledger) -> None:
        """For a query. The ledger keeps the guards, so that a run can be read under other ones."""
        ledger.put_policy(self.row)
        self.reader = RunReader(ledger.id, ledger.policy)
        self.reader.known[self.row.digest] = self.policy

    def cached(self, run: str) -> RunState | None:
        return self._cache.get(run)

    def cache(self, run: str, state: RunState) -> None:
        with self._lock:
            self._cache[run] = state
            self._cache.move_to_end(run)
            if len(self._cache) > _MOST_CACHED:
                self._cache.popitem(last=False)


def _tell(what: str, hook: Callable[[Any], object], news: object) -> None:
    """After a commit, a hook's error must not pass for the transaction's."""
    try:
        hook(news)
    except Exception:
        _log.exception("the `%s` hook has failed", what)
