"""The monitors in a graph's state, and how far they have read its messages.

Other nodes may trim, insert or edit messages, so the cursor is a message's id, and not only an
index. What was removed unread is fetched from the thread's earlier checkpoints. If what was read
has changed, the history is read again from its start. If some of that is gone, the run stops: a
guard must never go by a part of the past.
"""

import functools
import uuid
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, NotRequired

import msgspec
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import MessagesState

from hitherto.guards.conversation.messages import Account, Answer, Doubt, Message, Prompt, Response
from hitherto.guards.errors import StampError
from hitherto.integrations._agents.gatekeeper import Gatekeeper
from hitherto.integrations._agents.monitor_store import (
    KEY,
    VERSION,
    Memory,
    News,
    StoredMonitors,
    account_in,
    checksum,
    mark_of,
)
from hitherto.integrations.langchain import abandoned, dates, exchanges, pregel, recovery
from hitherto.integrations.langchain.messages import converted, id_of, is_summary, text_of, words_of
from hitherto.integrations.langchain.people import People
from hitherto.settlement.embedding import IODriver
from hitherto_spec.errors import HithertoError

_BEFORE_TRIMMING = "run the middleware's `before_agent` as a node before the one that trims"
_CHANGED = "the guards have changed since messages were removed, and need a past that was not kept"

Accounts = Mapping[int, Account]  # by the call's place in its message


def _latest(_: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return new


class HithertoState(MessagesState):
    """A graph's state, with a place for the monitors."""

    hitherto: NotRequired[Annotated[dict[str, Any], _latest]]


class _Stored(StoredMonitors, kw_only=True):
    place: int  # how many messages were before the first unread one
    next: str | None  # that message's id, if it was there. It is the speaker's
    after: list[str]  # or else it follows the last of these
    handed: bool  # whether it was sent to a history that need not hold any of these
    first: str | None  # the id of the history's first message
    whole: bool  # whether no message had been removed
    prompts: dict[str, int]  # a checksum of each of the user's messages that were read, by its id
    # From version 2, if `next` has calls. Other middleware may drop the marks on their answers.
    accounts: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    answers: int = 0  # how many the step gave
    # They may be read much later. When `next` was met, and when each of its calls was answered:
    time: float | None = None
    times: dict[str, float] = msgspec.field(default_factory=dict)
    told: dict[str, str] = msgspec.field(default_factory=dict)  # for `News.rename`
    ledger: str = ""  # the id of the one through which its calls are made


class Reading(NamedTuple):
    """The monitors after `messages[:place]`. `advance` makes a new one, and changes none."""

    memory: Memory
    messages: Sequence[Any]
    place: int
    whole: bool
    news: News
    time: float | None = None  # of `messages[place]`, unless that has only just been met
    told: Mapping[str, str] = MappingProxyType({})


def field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


class Reader:
    """For one hook in one run of a graph. `loops` are that graph's, and those round it."""

    def __init__(
        self,
        gate: Gatekeeper,
        messages_key: str,
        loops: Sequence[pregel.Loop],
        thread: str | None,
        context: Any,
    ) -> None:
        store = gate.store
        assert store is not None
        self._store, self._executor = store, gate.executor
        self._key, self._loops = messages_key, loops
        self._dates: dates.Dates = {}  # only if the guards read the time
        self._thread, self._context = thread, context
        self._people = People(loops, messages_key, store.policy)

    async def read(
        self,
        state: Any,
        messages: Sequence[Any],
        end: int,
        driver: IODriver,
        *,
        begins: bool = False,
    ) -> Reading:
        """Brings the state's monitors up to `messages[end]`, perhaps as a turn `begins`."""
        stored, history = self._stored(state, messages), messages
        if self._lacks(stored, messages):
            stored, history = await self._recover(stored, messages, end, driver)
        left = await self._left(state, stored, history, driver, begins=begins)
        for remains in left:
            history, own_state = remains.put_into(history), self._resumed(remains)
            if own_state is not None and _first_unread(own_state, history) is not None:
                stored, own_state.handed = own_state, True  # it has read the earlier ones
                break
        last = end + len(history) - len(messages)
        reading, stored = self._open(stored, history, last)
        unread = history[reading.place : last]
        known = await self._lost(unread, stored, left, driver)
        own = stored is not None and stored.next is not None
        if stored is not None and stored.next is not None and stored.accounts:
            known[stored.next] = {
                int(n): recovery.lost(account_in(mark) or Account())._replace(
                    time=stored.times.get(n)
                )
                for n, mark in stored.accounts.items()
            }
        if self._store.is_timed:
            kept = kept_dates("dates", state, self._key, self._loops)
            kept = {**(_latest_stamp(history) or {}).get("dates", {}), **kept}
            for saved in (saved for remains in left for saved in remains.states):
                kept |= saved.get("dates", {})
            where = self._store.hooks.clock, self._loops, self._key, driver
            self._dates = await dates.completed(kept, history, *where, begins=begins)
        first = self._unheard(() if stored is None else stored.prompts, history)
        judged = stored is not None and stored.version > 1
        reading = self._advance(
            reading,
            history,
            last,
            known,
            first,
            own=own,
            judged=judged and stored is not None and stored.guards == self._store.digest,
            watched=judged and not begins,
        )
        if history is messages:
            return reading
        return reading._replace(messages=messages, place=end, whole=reading.whole and last == end)

    async def catch_up(self, state: Any, driver: IODriver, *, begins: bool) -> Reading:
        """Reads all that is final. Other middleware may yet redact a new prompt."""
        messages = field(state, self._key) or []
        end = _unanswered_from(messages)
        if messages and isinstance(last := messages[-1], HumanMessage):
            stored = self._stored(state, messages)
            end -= stored is None or last.id not in stored.prompts
        return await self.read(state, messages, end, driver, begins=begins)

    def read_out(self, reading: Reading, answers: Sequence[Any], accounts: Accounts) -> Reading:
        """Reads on through the message whose calls are being made, and these answers to it."""
        messages = [*reading.messages, *answers]
        name = dates.name_of(messages[reading.place], reading.place)
        known = {name: {slot: recovery.lost(account) for slot, account in accounts.items()}}
        if self._store.is_timed:
            names = (dates.name_of(one, n) for n, one in enumerate(messages))
            self._dates = dict.fromkeys(names, self._store.hooks.clock()) | self._dates
        return self._advance(
            reading, messages, len(messages), known, [], own=True, judged=True, watched=True
        )

    def date_of(self, message: Any, place: int) -> float | None:
        """None unless the guards read the time."""
        return self._dates.get(dates.name_of(message, place))

    def date_call(self, reading: Reading, slot: int, began: float | None, time: float) -> None:
        """Of the message whose calls are being made."""
        if self._store.is_timed:
            name = dates.name_of(reading.messages[reading.place], reading.place)
            self._dates |= {f"{name}/{slot}": began, f"{name}/{slot}/": time}

    def save(
        self,
        reading: Reading,
        accounts: Accounts | None = None,
        answers: int = 0,
        times: Mapping[str, float] | None = None,
        *,
        handed: bool = False,
        in_mid_turn: bool = False,
    ) -> dict[str, Any]:
        """Tells the hooks of what was read, so call it only for a state that will be stored."""
        memory, messages, place, whole, news, time, told = reading
        following = id_of(messages[place]) if place < len(messages) else None
        last = messages if handed else messages[max(place - 1, 0) : place]
        calls = {str(slot): mark_of(account) for slot, account in (accounts or {}).items()}
        saved = self._store.save(
            memory,
            lazily=in_mid_turn,
            place=place,
            next=following,
            after=[] if place < len(messages) else [name for name in map(id_of, last) if name],
            handed=handed,
            time=(self._store.hooks.clock() if time is None else time) if following else None,
            first=id_of(messages[0]) if messages else None,
            whole=whole,
            prompts=_prompts([*self._people.callers.values(), *messages[:place]]),
            **({"accounts": calls, "answers": answers, "times": times} if calls else {}),
        )
        if self._executor is not None:
            saved["ledger"] = self._executor.ledger
        if self._dates:
            saved["dates"] = dates.trimmed(dict(self._dates), messages)
        if self._store.hooks.record is not None:
            saved["told"] = news.rename(told)
        news.tell()
        return saved

    def _stored(self, state: Any, messages: Sequence[Any]) -> _Stored | None:
        stored = field(state, KEY)
        if stored is None:
            raise HithertoError(
                f"the graph's state has no `{KEY}`, in which the guards' monitors are kept",
                hint="use HithertoState, or a subclass of it, as the graph's state",
            )
        if not self._people.in_tool:
            stored = stored or _latest_stamp(messages)
        elif stored and any(stored == pregel.value_of(loop, KEY) for loop in self._callers()):
            return None  # a copy of its caller's, whose conversation is another
        return self._opened(stored)

    def _opened(self, stored: Any) -> _Stored | None:
        if not stored or (isinstance(stored, dict) and stored.keys() == {"version", SAID}):
            return None
        return self._store.open(stored, _Stored)

    async def _left(
        self,
        state: Any,
        stored: _Stored | None,
        history: Sequence[Any],
        driver: IODriver,
        *,
        begins: bool,
    ) -> list[abandoned.Remains]:
        """What subgraphs have left since `stored`. Only a run's first reading looks for that."""
        loops = self._loops
        if not loops or loops[-1].checkpointer is None or self._people.in_tool:
            return []
        if len(loops) == 1:
            is_first = begins and pregel.has_subgraphs(loops[0])
        else:
            own = field(state, KEY)
            is_first = begins or not own or own == pregel.value_of(loops[1], KEY)
        if not (is_first and abandoned.is_shared(history, loops, self._key)):
            return []
        cursor = () if stored is None else {stored.next, *stored.after} - {None}
        return await abandoned.since(cursor, loops, self._key, driver)

    def _resumed(self, remains: abandoned.Remains) -> _Stored | None:
        """Those of its first subgraph. The messages of the others follow that one's."""
        return next(filter(None, map(self._opened, remains.states)), None)

    def _callers(self) -> list[pregel.Loop]:
        """The graphs outside the tool that runs this one."""
        calls = [loop.config.get("metadata", {}).get("lc_tool_call_id") for loop in self._loops]
        return [loop for loop, call in zip(self._loops, calls, strict=True) if call != calls[0]]

    def _lacks(self, stored: _Stored | None, messages: Sequence[Any]) -> bool:
        """Whether messages may have been removed unread."""
        if stored is not None:
            return _first_unread(stored, messages) is None
        forgets = any(KEY not in loop.channels for loop in self._loops)
        return not self._people.in_tool and (forgets or any(map(is_summary, messages)))

    async def _recover(
        self, stored: _Stored | None, messages: Sequence[Any], end: int, driver: IODriver
    ) -> tuple[_Stored | None, Sequence[Any]]:
        def enough(history: Sequence[Any]) -> bool:
            if stored is None:
                return _latest_stamp(history) is not None
            return _first_unread(stored, history) is not None

        history = await recovery.with_removed(self._loops, self._key, messages, end, enough, driver)
        if stored is not None:
            return stored, history if enough(history) else messages
        return self._opened(_latest_stamp(history)), history

    def _open(
        self, stored: _Stored | None, messages: Sequence[Any], end: int
    ) -> tuple[Reading, _Stored | None]:
        """Also `stored`, unless the history must be read from its start."""
        store, news = self._store, News(self._store.hooks)
        if stored is None:
            whole = not any(map(is_summary, messages[:2])) or self._people.in_tool
            why = "the history was summarised before it was read"
            name = self._name(first=lasts(self._loops) and not self._people.in_tool)
            fresh = store.start_over(name, whole=whole, why=why, hint=_BEFORE_TRIMMING)
            return Reading(fresh, messages, 0, whole, news), None
        start, memory = _first_unread(stored, messages), store.restore(stored, self._thread or "")
        if start is None and stored.version > 1 and not stored.accounts:
            start = _first_new_prompt(stored, messages, end)
            stored.next = stored.time = None
            stored.whole = stored.whole and start >= stored.place
        whole = stored.whole and start is not None and start >= stored.place
        if start is None:
            why, hint = "messages were removed before they were read", _BEFORE_TRIMMING
        elif memory is None:
            why, hint = _CHANGED, ""
        elif start > end or (start > stored.place and not stored.handed):
            why, hint = "messages were put in among those already read, and others removed", ""
        elif any(stored.prompts.get(name, now) != now for name, now in _prompts(messages).items()):
            why, hint = "a user's message was edited after it was read, and others removed", ""
        else:
            whole = whole and (not start or id_of(messages[0]) == stored.first)
            return Reading(memory, messages, start, whole, news, stored.time, stored.told), stored
        whole = whole and (not stored.place or stored.first in map(id_of, messages))
        fresh = store.start_over(self._name(first=False), whole=whole, why=why, hint=hint)
        return Reading(fresh, messages, 0, whole, news), None

    def _name(self, *, first: bool) -> str:
        """In a record, a run has each event once. So only a thread's first reading has its name."""
        if first and self._thread:
            return self._thread
        return "/".join(filter(None, [self._thread, uuid.uuid4().hex[:12]]))

    def _unheard(self, known: Any, history: Sequence[Any]) -> list[Message]:
        """What the person has written to its caller, unless its own history has that."""
        if not (callers := self._people.callers):
            return []
        own = {*known, *map(id_of, history)}
        return [
            Prompt(words_of(one) or "", time=self._dates.get(name))
            for name, one in callers.items()
            if name not in own
        ]

    async def _lost(
        self,
        unread: Sequence[Any],
        stored: _Stored | None,
        left: Sequence[abandoned.Remains],
        driver: IODriver,
    ) -> dict[str, dict[int, Answer]]:
        """By message, what checkpoints and the ledger know of the calls that have no answer."""
        if not (asked := list(recovery.unanswered(unread))):
            return {}
        known = await recovery.of_unanswered(self._loops, self._key, unread, driver)
        for remains in left:
            known |= remains.calls
        if (executor := self._executor) is None or self._thread is None:
            return known
        was_there = stored is not None and stored.ledger == executor.ledger
        ask = functools.partial(recovery.from_ledger, executor, self._thread, was_there=was_there)
        for message in asked:
            answers = known.setdefault(message.id or "", {})
            for slot in range(len(message.tool_calls)):
                noted = answers.get(slot)
                if noted is not None and noted.account is not None and noted.account.stands:
                    continue
                # A call that had paused may have been resumed, by a process that then died.
                found = await executor.aside(driver, functools.partial(ask, message, slot))
                if found is not None and (noted is None or found.doubt is Doubt.WHEN):
                    answers[slot] = found
        return known

    def _advance(
        self,
        reading: Reading,
        messages: Sequence[Any],
        end: int,
        known: Mapping[str, Mapping[int, Answer]],
        first: list[Message],
        *,
        own: bool,
        judged: bool,
        watched: bool,
    ) -> Reading:
        """With `own`, the first unread message is the speaker's, whatever name it bears."""
        store, start = self._store, reading.place
        given, unread = messages[start:end], list[Message]()
        names = [dates.name_of(one, place) for place, one in enumerate(given, start)]
        times = list(map(self._dates.get, names))
        for place, exchange in converted(given, store.policy, self._people.wrote, times):
            is_first, name = own and not unread, names[place]
            if is_first and not store.is_timed:
                exchange[0] = exchange[0]._replace(time=reading.time)
            if isinstance(exchange[0], Response):
                if is_first and exchange[0].agent is not None:
                    exchange[0] = exchange[0]._replace(agent=None)
                exchange = exchanges.accounted(
                    exchange,
                    known.get(name, {}),
                    len(getattr(given[place], "tool_calls", ())),
                    judged=judged,
                    watched=watched or (judged and is_first),
                )
            if store.is_timed:
                later = zip(given[place + 1 :], times[place + 1 :], strict=True)
                then = (t for one, t in later if t is not None and isinstance(one, AIMessage))
                latest = next(then, store.hooks.clock())
                exchange = exchanges.dated(exchange, name, self._dates, latest)
            unread += exchange
        if store.is_timed and any(prompt.time is None for prompt in first):
            raise dates.undated()
        memory = store.read(reading.memory, first + unread, self._context, reading.news)
        time = None if given else reading.time
        return Reading(memory, messages, end, reading.whole, reading.news, time, reading.told)


def kept_dates(name: str, state: Any, key: str, loops: Sequence[pregel.Loop]) -> dates.Dates:
    """Those under `name` in the state or on its messages, and in the graphs round it."""
    own: Any = None if isinstance(state, list) else field(state, KEY)
    own = own or _latest_stamp(state if isinstance(state, list) else field(state, key) or [])
    found: dates.Dates = {}
    for saved in (*(pregel.value_of(loop, KEY) for loop in loops[1:]), own):
        try:
            found |= msgspec.convert(saved.get(name, {}) if saved else {}, dates.Dates)
        except (msgspec.ValidationError, AttributeError):
            raise StampError(f"the times stored under `{KEY}` are damaged") from None
    return found


def lasts(loops: Sequence[pregel.Loop]) -> bool:
    """Whether the next turn is sure to get this one's state."""
    kept = all(KEY in loop.channels for loop in loops)
    return kept and bool(loops) and loops[-1].checkpointer is not None


def stamp(messages: list[Any], saved: dict[str, Any]) -> None:
    """If the next turn may get only messages, the last one carries the state too.

    So does the one before it that had it, in case this turn is taken back. The list is
    changed in place, since an update would show those messages to a stream a second time.
    """
    if not messages or not isinstance(last := messages[-1], AIMessage | ToolMessage):
        return
    for place in [n for n, one in enumerate(messages[:-1]) if _stamp_on(one)][:-1]:
        rest = {k: v for k, v in messages[place].response_metadata.items() if k != _STAMP}
        messages[place] = messages[place].model_copy(update={"response_metadata": rest})
    metadata = {**last.response_metadata, _STAMP: saved}
    messages[-1] = last.model_copy(update={"response_metadata": metadata})


def with_said(state: Any, said: dates.Dates) -> dict[str, Any]:
    """The state of a middleware that has no guards, where only the engine's need dates."""
    own = None if isinstance(state, list) else field(state, KEY)
    return {"version": VERSION, **(own or {}), SAID: said}


SAID = "said"  # the dates by the engine's clock
_STAMP = f"{KEY}_monitors"


def _stamp_on(message: Any) -> Any:
    return getattr(message, "response_metadata", {}).get(_STAMP)


def _latest_stamp(messages: Sequence[Any]) -> Any:
    return next(filter(None, map(_stamp_on, reversed(messages))), None)


def _unanswered_from(messages: Sequence[Any]) -> int:
    """Where the last message is, if its calls may yet run. They are read with their answers."""
    answered = set()
    for place in reversed(range(len(messages))):
        message = messages[place]
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else ()
            return place if any(call["id"] not in answered for call in calls) else len(messages)
        answered.add(message.tool_call_id)
    return len(messages)


def _first_unread(stored: _Stored, messages: Sequence[Any]) -> int | None:
    if stored.next is None and not stored.after:  # messages with no ids cannot be removed
        return stored.place if stored.place <= len(messages) else None
    after, answers = set(stored.after), 0
    for place in reversed(range(len(messages))):
        name = id_of(messages[place])
        if name in after:
            return place + 1
        if name is not None and name == stored.next:
            return place if answers >= stored.answers else None
        answers += isinstance(messages[place], ToolMessage)
    return 0 if stored.handed else None


def _first_new_prompt(stored: _Stored, messages: Sequence[Any], end: int) -> int:
    """Where a turn begins that has not been read, when the end of the last one is gone."""
    prompts = [n for n, one in enumerate(messages[:end]) if isinstance(one, HumanMessage)]
    known = max((n for n in prompts if messages[n].id in stored.prompts), default=-1)
    return next((n for n in prompts if n > known and not is_summary(messages[n])), end)


def _prompts(messages: Sequence[Any]) -> dict[str, int]:
    return {
        message.id: checksum(text_of(message))
        for message in messages
        if getattr(message, "type", None) == "human" and message.id
    }
