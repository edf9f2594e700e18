"""A conversation's monitors as the data that a framework stores, and back.

The monitors sum up the messages that they have read, so those may be trimmed. If the guards change,
they are carried over. Only if that needs a past which they have not kept is the history read again.
"""

import uuid
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import msgspec
from lru import LRU

from hitherto.guards.conversation import history, saving, steps
from hitherto.guards.conversation.conversation import SHARED_IDENTITY, Conversation
from hitherto.guards.conversation.histories import Histories, Tail
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.messages import Account, Answer, Message
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import StampError, Violation
from hitherto.integrations._agents import turns
from hitherto.settlement.embedding import EngineHandle
from hitherto_spec.guards import walking

KEY = "hitherto"
VERSION = 2

_USUAL = Account()
_LARGE = 8000  # characters of monitors, from which it pays to store steps in their place
_REREAD = "give `reread=True`, to start the monitors again from the messages that are left"


class StoredMonitors(msgspec.Struct, kw_only=True):
    """A stored format. Each framework adds the fields that say how far the history was read."""

    version: int
    speaker: str
    guards: str  # their digest
    monitors: dict[str, str]
    # From version 2:
    text: str = ""  # of those guards, so that the monitors can be carried over to edited ones
    run: str = ""
    fallbacks: tuple[tuple[str, str, dict[str, str]], ...] = ()  # a name, a speaker and monitors
    steps: tuple[str, ...] = ()  # which `monitors` have yet to take


K = TypeVar("K", bound=StoredMonitors)


class Memory(NamedTuple):
    """What the guards know. It may be shared, so give events only to a copy of its conversation.

    Calls made in the application's transaction count while that is open. So for each such
    transaction, oldest first, `fallbacks` has the conversation without it and the later ones.
    """

    conversation: Conversation
    fallbacks: tuple[tuple[str, Conversation], ...] = ()


class News:
    """Events that were read, held back until the state that has read them is about to be stored.

    A framework may read the same messages several times, and each event must be told once.
    """

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._items: list[dict[str, Any] | Violation] = []
        add = self._items.append
        self.hooks = replace(hooks, record=hooks.record and add, on_violation=add)

    def rename(self, latest: Mapping[str, str]) -> dict[str, str]:
        """Gives its messages ids that are new, even if a fork or a rollback has reused a number.

        `latest` has the id of each lifeline's last event that was told. It gives the same, after.
        """
        lines = [item for item in self._items if isinstance(item, dict)]
        names = {id_.rpartition("@")[0]: id_ for id_ in latest.values()}
        after, suffix = dict(latest), uuid.uuid4().hex[:8] if lines else ""
        for line in lines:
            if (received := names.get(line.pop("recv", ""))) is not None:
                line["recv"] = received
            names[line["send"]] = after[line["lifeline"]] = f"{line['send']}@{suffix}"
            line["send"] = after[line["lifeline"]]
        return after

    def tell(self) -> None:
        items, self._items[:] = self._items[:], []
        for item in items:
            hook: Any = self._hooks.record if isinstance(item, dict) else self._hooks.on_violation
            hook(item)


class MonitorStore:
    def __init__(
        self, policy: Policy, hooks: Hooks, reread: bool, engine: EngineHandle | None
    ) -> None:
        self.policy = policy
        self.hooks = hooks
        self._quiet = hooks.quiet()
        self._reread = reread
        self._engine = engine
        compiled = policy.compiled
        self.digest = compiled.plan.digest
        self._head = {"version": VERSION, "guards": self.digest, "text": compiled.text}
        # Mostly it is this process that reads what it saved, and it need not parse that.
        self._parsed: LRU[tuple[str, ...], Conversation] = LRU(256)
        self._names_checked = False
        self.is_timed = is_timed(policy)

    def start(self, run: str = "") -> Memory:
        """`run` names it in a record."""
        return Memory(Histories.of(Conversation(self.policy, self._quiet, run=run)))

    def start_over(self, run: str = "", *, whole: bool, why: str, hint: str = "") -> Memory:
        """New monitors, to read the history from its start. They would miss what was removed."""
        if not whole and not self._reread:
            raise StampError(
                f"{why}, so the guards' verdicts cannot be known",
                hint=f"{hint}; or {_REREAD}" if hint else _REREAD,
            )
        return self.start(run)

    def read(
        self,
        memory: Memory,
        messages: Sequence[Message],
        context: Any = None,
        news: News | None = None,
    ) -> Memory:
        """`memory` after `messages`, less the calls that have been rolled back since.

        It asks the ledger only about a transaction of the application's in another process. If
        that cannot tell, there is a history for each case.
        """
        conversation, fallbacks = memory.conversation, dict[str, Conversation]()
        for name, without in reversed(memory.fallbacks):
            if (fate := turns.fate(name, self._engine)) is turns.Fate.UNDONE:
                conversation, fallbacks = without, {}
            elif fate is turns.Fate.UNKNOWN:
                conversation = Histories.of(conversation.copy(), [without.copy()])
                fallbacks = {
                    n: Histories.of(one.copy(), [without.copy()]) for n, one in fallbacks.items()
                }
            elif fate is turns.Fate.OPEN:
                fallbacks = {name: without, **fallbacks}
        undone, unknown = set(), set()
        for name in dict.fromkeys(_pending(messages)):
            if (fate := turns.fate(name, self._engine)) is turns.Fate.UNDONE:
                undone.add(name)
            elif fate is turns.Fate.UNKNOWN:
                unknown.add(name)
            elif fate is turns.Fate.OPEN:
                fallbacks.setdefault(name, conversation)

        def after(start: Conversation, hooks: Hooks, left_out: Collection[str]) -> Conversation:
            copy = start.copy(hooks)
            copy.context = context
            history.read(copy, messages, self.policy.lifeline, left_out, unknown)
            copy.hooks = self._quiet
            return copy

        names, kept = list(fallbacks), []
        for place, name in enumerate(names):
            kept.append((name, after(fallbacks[name], self._quiet, undone.union(names[place:]))))
        hooks = self._quiet if news is None else news.hooks
        return Memory(after(conversation, hooks, undone), tuple(kept))

    def save(self, memory: Memory, *, lazily: bool = False, **cursor: object) -> dict[str, Any]:
        """`lazily`, large monitors are left as they were, with the steps since beside them."""
        conversation = memory.conversation
        assert isinstance(conversation, Histories)
        if lazily and conversation.tail is not None:
            monitors, taken = conversation.tail
            self._parsed[conversation.run, conversation.speaker, *monitors.values(), *taken] = (
                conversation
            )
            cursor["steps"] = list(taken)
        else:
            monitors = self._monitors(conversation)
            is_large = not conversation.others and sum(map(len, monitors.values())) > _LARGE
            conversation.tail = Tail(monitors) if is_large else None
        saved: dict[str, Any] = {
            **self._head,
            "run": conversation.run,
            "speaker": conversation.speaker,
            "monitors": monitors,
            **cursor,
        }
        if memory.fallbacks:
            saved["fallbacks"] = [[n, c.speaker, self._monitors(c)] for n, c in memory.fallbacks]
        return saved

    def open(self, stored: object, shape: type[K]) -> K:
        _check_version(stored, "the stored monitors have")
        try:
            return msgspec.convert(stored, shape)
        except msgspec.ValidationError as error:
            raise StampError(f"the monitors stored under `{KEY}` are damaged: {error}") from None

    def restore(self, stored: StoredMonitors, run: str = "") -> Memory | None:
        """None if the guards have changed, and need a past that it has not kept.

        Version 1 has no name of its own, and gets `run`.
        """
        run = stored.run if stored.version > 1 else run
        own = self._conversation(stored, run, stored.speaker, stored.monitors, stored.steps)
        if own is None or not stored.fallbacks:
            return None if own is None else Memory(own)
        fallbacks = []
        for name, speaker, monitors in stored.fallbacks:
            if (without := self._conversation(stored, run, speaker, monitors)) is None:
                return None
            fallbacks.append((name, without))
        return Memory(own, tuple(fallbacks))

    def _monitors(self, conversation: Conversation) -> dict[str, str]:
        monitors = conversation.saved_monitors()
        self._parsed[conversation.run, conversation.speaker, *monitors.values()] = conversation
        return monitors

    def _conversation(
        self,
        stored: StoredMonitors,
        run: str,
        speaker: str,
        monitors: dict[str, str],
        taken: Sequence[str] = (),
    ) -> Conversation | None:
        policy, same = self.policy, stored.guards == self.digest
        if same and (parsed := self._parsed.get((run, speaker, *monitors.values(), *taken))):
            return parsed
        if not (same or stored.text):
            return None
        text = policy.compiled.text if same else stored.text
        old = saving.SavedPolicy(text, policy.lifeline, policy.tool_lifeline, {})
        head = old, run, SHARED_IDENTITY, speaker, None
        if taken:  # they hold only what the guards of their time read
            talk = Conversation.resume(saving.Saved(*head, monitors, []), old.opened(), self._quiet)
            steps.replay(talk, map(steps.load, taken))
            monitors = talk.saved_monitors()
        try:
            first, *others = (
                Conversation.resume(saving.Saved(*head, one, []), policy, self._quiet)
                for one in Histories.split(monitors)
            )
            return Histories.of(first, others)
        except StampError:
            if same:
                raise
            return None

    def check_names(self, tools: Iterable[str]) -> None:
        if not self._names_checked:
            self.policy.check_tools(tools, "agent")
            self._names_checked = True


def is_timed(policy: Policy) -> bool:
    """Whether any lifeline's guards read the time."""
    plan = policy.compiled.plan
    return plan.has_cells and bool(walking.timed_lifelines(plan.source))


def checksum(text: str) -> int:
    """For noticing that a message was edited. It is part of the stored formats."""
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def mark_of(account: Account) -> dict[str, Any]:
    """As plain JSON, for an answer's metadata under KEY. A stored format."""
    if account == _USUAL:
        return {"version": VERSION}
    fields = zip(Account._fields, account, _USUAL, strict=True)
    said = {name: list(v) if type(v) is tuple else v for name, v, usual in fields if v != usual}
    return {"version": VERSION, **said}


def account_in(mark: Mapping[str, Any] | None) -> Account | None:
    """None for a mark of version 1, which is in its framework's own terms."""
    _check_version(mark, "an answer's mark has")
    if not mark or mark.get("version") == 1:
        return None
    if len(mark) == 1:
        return _USUAL
    try:
        fields = [mark.get(name, usual) for name, usual in Account._field_defaults.items()]
        return msgspec.convert(fields, Account)
    except msgspec.ValidationError as error:
        raise StampError(f"an answer's mark under `{KEY}` is damaged: {error}") from None


def _check_version(stored: object, subject: str) -> None:
    version = stored.get("version") if isinstance(stored, dict) else None
    if type(version) is int and not 1 <= version <= VERSION:
        message = f"{subject} format version {version}, and this release reads {VERSION}"
        raise StampError(message, hint="upgrade hitherto")


def _pending(messages: Iterable[Message]) -> Iterable[str]:
    accounts = (message.account for message in messages if type(message) is Answer)
    return (account.pending for account in accounts if account and account.pending)
