"""A live agent's message history, and the calls of its latest response.

A history shows what the model asked for, which is not always what ran: a call may have been denied,
edited or rolled back, or have made calls of its own, and only its answer says so. So `read` takes
one exchange at a time, which is a response and all up to the next, and tells what happened.
"""

import contextlib
import itertools
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.conversation.histories import Histories, Other
from hitherto.guards.conversation.messages import (
    DENIED,
    Answer,
    Call,
    Doubt,
    Message,
    Prompt,
    Response,
    Served,
)
from hitherto.guards.errors import Denied, StampError
from hitherto.guards.stamps import Stamp
from hitherto_spec import exact_json
from hitherto_spec.errors import GuardError

_Open = OpenCall[Stamp] | None  # None for a call that is no event


def read(
    conversation: Conversation,
    messages: Sequence[Message],
    reader: str,
    undone: Collection[str] = (),
    unknown: Collection[str] = (),
) -> None:
    """Counts the events of `messages`, and then makes it the turn of `reader`.

    `undone` names the application's transactions that were rolled back, and `unknown` those that
    may have been. For those, and for an answer with a `doubt`, it must be `Histories`.
    """
    if unknown := [name for name in unknown if name not in undone]:
        assert isinstance(conversation, Histories)
        _read_both_ways(conversation, messages, reader, undone, unknown)
        return
    if undone:
        messages = [_rolled_back(message, undone) for message in messages]
    starts = [place for place, message in enumerate(messages) if type(message) is Response]
    for start, end in itertools.pairwise(dict.fromkeys([0, *starts, len(messages)])):
        following = messages[end] if end < len(messages) else None
        listener = following.agent if isinstance(following, Response) else reader
        _read_exchange(conversation, messages[start:end], listener)
        for call in conversation.waiting:
            conversation.abandon(call)
    conversation.hand_to(reader)
    if isinstance(conversation, Histories):
        conversation.merge()


def _read_both_ways(
    histories: Histories,
    messages: Sequence[Message],
    reader: str,
    undone: Collection[str],
    unknown: Collection[str],
) -> None:
    """It branches at each transaction's first exchange, so that histories merge as it goes."""
    names = [_pending(one) if _pending(one) in unknown else "" for one in messages]
    last = {name: place for place, name in enumerate(names) if name}
    first = next(iter(last), "")
    if not first:
        read(histories, messages, reader, undone)
        return
    end = last[first]
    while end < len(messages) and not _is_own(messages[end], reader):
        end += 1
    part, rest = messages[:end], [name for name in last if name != first]
    without = histories.copy(histories.hooks.quiet())
    read(without, part, reader, {*undone, first}, rest)
    read(histories, part, reader, undone, rest)
    histories.merge(without.twins())
    read(histories, messages[end:], reader, undone, rest)


def _is_own(message: Message, reader: str) -> bool:
    return type(message) is Response and message.agent in (None, reader)


def _pending(message: Message) -> str:
    return message.account.pending if type(message) is Answer and message.account else ""


def paired(calls: Sequence[Call], messages: Sequence[Message]) -> dict[int, int]:
    """For the place of each answer among `messages`, that of its call. Some may have none.

    Answers with one id go to that id's calls in order, except those that know their own call.
    """
    answers = [(n, one) for n, one in enumerate(messages) if type(one) is Answer]
    if len(calls) == len(answers) == 1:
        return {answers[0][0]: 0} if answers[0][1].id == calls[0].id else {}
    free, found = dict(enumerate(calls)), {}
    for place, answer in answers:
        slot = answer.account.slot if answer.account else None
        if slot is not None and slot in free and free[slot].id == answer.id:
            found[place] = slot
            del free[slot]
    for place, answer in answers:
        slots = (slot for slot, call in free.items() if call.id == answer.id)
        if place not in found and (slot := next(slots, None)) is not None:
            found[place] = slot
            del free[slot]
    return found


def _rolled_back(message: Message, undone: Collection[str]) -> Message:
    if type(message) is Answer and message.account and message.account.pending in undone:
        return message._replace(account=message.account.undone())
    return message


def _read_exchange(
    conversation: Conversation, exchange: Sequence[Message], listener: str | None
) -> None:
    """The user speaks to `listener`. An answer to no call of this exchange is left out."""
    made: list[_Open] = []
    slots: dict[int, int] = {}
    usual = conversation.time
    for place, message in enumerate(exchange):
        conversation.time = usual if message.time is None else message.time
        if isinstance(message, Prompt):
            conversation.read(Prompt(message.text, listener))
        elif isinstance(message, Response):
            if message.agent is not None:
                conversation.hand_to(message.agent)
            calls = message.calls
            slots = paired(calls, exchange) if calls else {}
            answers = {slot: one for n, slot in slots.items() if type(one := exchange[n]) is Answer}
            for slot, lead in enumerate(_leads(message)):
                _tell_lead(conversation, lead)
                if slot < len(calls):
                    made.append(_tell_call(conversation, calls[slot], answers.get(slot)))
        elif place in slots:
            _tell_answer(conversation, made[slots[place]], message)


def _leads(response: Response) -> list[list[str | Served]]:
    """What stands just before each call, and then what follows the last."""
    leads: list[list[str | Served]] = [[]]
    for part in response.parts:
        if isinstance(part, Call):
            leads.append([])
        else:
            leads[-1].append(part)
    return leads


def _tell_lead(conversation: Conversation, lead: Iterable[str | Served]) -> None:
    for part in lead:
        if isinstance(part, str):
            conversation.reply(part)
        elif isinstance(item := part.item, Call):
            with _unless_observing(conversation):
                conversation.count_call(item.tool, item.args, f"served {item.id}")
        else:
            waiting = (call for call in conversation.waiting if call.id == f"served {item.id}")
            _tell_answer(conversation, next(waiting, None), item)


def _tell_call(conversation: Conversation, call: Call, answer: Answer | None) -> _Open:
    """As its answer shows it. A call that may not have run counts only if the guards allow it."""
    if answer is not None and answer.doubt is not None:
        assert isinstance(conversation, Histories)
        _suppose(conversation, call, answer)
        return None
    account = answer and answer.account
    made: _Open = None
    time = conversation.time
    if answer is None or not (answer.withheld or (account and not account.stands)):
        call, context = (answer and answer.edited) or call, conversation.context
        if answer is not None and answer.time is not None:  # it may have waited for a person
            conversation.time = answer.time if answer.began is None else answer.began
        if account and account.call:
            if not isinstance(step := steps.load(account.call), steps.Called):
                raise StampError("a stored step of the conversation is damaged")
            call = Call(call.id, step.tool, step.args)
            conversation.time = step.time
            conversation.context = context if step.context is None else step.context
        if answer is None or (not account and (answer.failed or _says_denied(answer.result))):
            verdict, _ = conversation.admit(call.tool, call.args)
            made = verdict if verdict is not None and verdict.sent.index else None
        else:
            with _unless_observing(conversation):
                made = conversation.count_call(call.tool, call.args)
        conversation.context = context
    if account and account.inner:
        steps.replay(conversation, map(steps.load, account.inner))
    conversation.time = time
    return made


def _suppose(histories: Histories, call: Call, answer: Answer) -> None:
    """Adds a history for each way that the call may have gone, at its earliest and its latest."""
    usual, ran = histories.time, list[Other]()
    times = dict.fromkeys([usual if answer.began is None else answer.began, answer.time])
    is_open = answer.result is None and answer.doubt is not Doubt.WHEN
    endings = (True, False) if is_open else (answer.failed,)
    accounts = [answer.account]
    if answer.doubt is Doubt.HOW and (account := answer.account) is not None:
        accounts += [account._replace(inner=steps.ended(account.inner, how)) for how in endings]
    ways = [
        answer._replace(time=time, failed=failed, account=account)
        for time, failed, account in itertools.product(times, endings, dict.fromkeys(accounts))
    ]
    is_sure = answer.doubt in (Doubt.WHEN, Doubt.HOW)
    for way in ways[is_sure:]:
        for twin in histories.twins():
            with contextlib.suppress(GuardError):  # no guard would have let such values through
                if _ran(twin.talk, call, way):
                    ran.append(twin)
    if is_sure:
        with _unless_observing(histories):
            _ran(histories, call, ways[0])
    histories.time = usual
    histories.merge(ran)


def _ran(talk: Conversation, call: Call, answer: Answer) -> bool:
    """Counts the call and its answer, unless the guards would have stopped it."""
    talk.time = time = answer.time
    if answer.doubt is not Doubt.IF_ALLOWED:
        made: _Open = talk.count_call(call.tool, call.args)
    elif (made := talk.admit(call.tool, call.args)[0]) is None:
        return False
    assert made is not None
    if answer.account is not None:
        steps.replay(talk, map(steps.load, answer.account.inner))
    talk.time = time
    try:
        talk.answer(made, answer.result, failed=answer.failed)
    except GuardError:  # a result that was lost is null, whatever type is declared
        talk.abandon(made)
    return True


def _tell_answer(conversation: Conversation, call: _Open, answer: Answer) -> None:
    if call is not None:
        exact = answer.account and answer.account.json
        structured = exact_json.loads(exact) if exact else answer.json
        time = conversation.time
        conversation.time = time if answer.time is None else answer.time
        try:
            conversation.answer(call, answer.result, failed=answer.failed, result_json=structured)
        except GuardError:  # a result that was lost is null, whatever type is declared
            if not (conversation.hooks.observes or (answer.failed and answer.result is None)):
                raise
        conversation.time = time


def _unless_observing(conversation: Conversation) -> contextlib.suppress:
    """A value outside its declared type stops the run, which observing must never do."""
    return contextlib.suppress(*(GuardError,) * conversation.hooks.observes)


def _says_denied(result: object) -> bool:
    """A history that was stored as plain text has lost every other mark of a denial."""
    return isinstance(result, str) and DENIED in result[:200]


class Verdict(NamedTuple):
    denied: Denied | None  # nobody has been told of it
    before: Conversation  # just before the call, with the answers that it follows. Do not change it


class CallBatch:
    """Judges the calls of one response as events in its order, whichever is asked about first.

    A call must hold where a transcript has it, before any answer. One that runs after others must
    also hold given their answers.

    A framework starts them at once, on threads, so this has a lock. It works on copies of the
    conversation, which must have quiet hooks, and must not change meanwhile. The events count when
    the history is read.
    """

    def __init__(self, conversation: Conversation, response: Response) -> None:
        self.asked: Sequence[Call] = response.calls
        self._calls = response.calls
        self._leads, self._time = _leads(response), response.time
        self._answers: dict[int, Answer] = {}
        self._before = [conversation]  # each call's lead
        self._made: list[_Open] = []
        self._lock = threading.Lock()

    def answered(self, slot: int, answer: Answer) -> None:
        """The call in that place has this answer, from now or from before a pause."""
        with self._lock:
            self._answers[slot] = answer
            self._forget(slot)

    def judge(self, slot: int, call: Call, follows: Collection[int] | None = None) -> Verdict:
        """`call` is what is about to run in that place, converted, and perhaps edited by a person.

        It `follows` the calls in those places, or else all earlier ones that have been answered.
        """
        with self._lock:
            self._calls[slot] = call
            self._answers.pop(slot, None)
            self._forget(slot)
            for place in range(len(self._made), slot):
                after = self._before[place].copy()
                self._lead(after, place)
                self._made.append(_tell_call(after, self._calls[place], self._answers.get(place)))
                self._before.append(after)
            before = self._before[slot]
            if slot or self._leads[slot]:
                self._lead(before := before.copy(), slot)
            denied = self._first_denial(before.copy(), slot)
            known = [n for n in range(slot) if n in self._answers and self._made[n] is not None]
            if known := [n for n in known if follows is None or n in follows]:
                for place in known:
                    _tell_answer(before, self._made[place], self._answers[place])
                denied = denied or _denial(before.copy(), call)
            return Verdict(denied, before)

    def _lead(self, conversation: Conversation, slot: int) -> None:
        """It was said when the response came, however long the call has waited."""
        conversation.time = self._time
        _tell_lead(conversation, self._leads[slot])
        conversation.time = None

    def _forget(self, slot: int) -> None:
        del self._before[slot + 1 :], self._made[slot:]

    def _first_denial(self, conversation: Conversation, slot: int) -> Denied | None:
        """Later calls that were made while this one waited for a person must stay allowed."""
        if denied := _denial(conversation, self._calls[slot]):
            return denied
        for place in range(slot + 1, max(self._answers, default=0) + 1):
            self._lead(conversation, place)
            answer = self._answers.get(place)
            for call in _effects(self._calls[place], answer):
                if (denied := _denial(conversation, call)) and answer and not answer.failed:
                    return denied
        return None


def _denial(conversation: Conversation, call: Call) -> Denied | None:
    return conversation.admit(call.tool, call.args)[1]


def _effects(call: Call, answer: Answer | None) -> Iterator[Call]:
    """The calls that are events of it."""
    account = answer and answer.account
    own = not (answer and answer.withheld) and (not account or account.stands)
    if own and not (account and account.call):
        yield (answer and answer.edited) or call
    for text in (account.call * own, *account.inner) if account else ():
        if text and isinstance(step := steps.load(text), steps.Called):
            yield Call(None, step.tool, step.args)
