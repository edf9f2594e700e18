"""One call's way through the middleware: its turn, its verdict, its answer, and the state after."""

import functools
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from lru import LRU

from hitherto.guards.conversation.history import CallBatch
from hitherto.guards.conversation.messages import Account, Answer
from hitherto.integrations._agents import status_messages
from hitherto.integrations._agents.executor import callers_block
from hitherto.integrations._agents.gatekeeper import Attempt, Gatekeeper
from hitherto.integrations._agents.monitor_store import KEY, account_in, mark_of
from hitherto.integrations._agents.sequencer import CallQueue, Sequencer, Stage
from hitherto.integrations.langchain import (
    abandoned,
    dates,
    messages,
    pregel,
    recovery,
    retries,
    subagents,
)
from hitherto.integrations.langchain.calls import NodeCall, Place, call_of
from hitherto.integrations.langchain.notes import Note, Questions, TooEarly, attempt_of
from hitherto.integrations.langchain.people import People
from hitherto.integrations.langchain.state import SAID, Reader, Reading, kept_dates, with_said
from hitherto.settlement.embedding import IODriver, Run

_loopless: "LRU[object, pregel.Step]" = LRU(1024)  # of a ToolNode outside a graph, by message


class Judging(NamedTuple):
    """What the calls of one message are judged on."""

    reader: Reader
    reading: Reading
    batch: CallBatch


class Options(NamedTuple):
    gate: Gatekeeper
    sequencer: Sequencer[Judging | None]
    parallel: frozenset[str]
    messages_key: str


def runtime_of(config: Any) -> Any:
    """What the user's `run` and `context` are given."""
    return config.get("configurable", {}).get("__pregel_runtime")


async def said_dates(
    options: Options,
    state: Any,
    history: Sequence[Any],
    loops: Sequence[pregel.Loop],
    driver: IODriver,
    *,
    begins: bool = False,
) -> dates.Dates | None:
    """By the engine's clock. None unless its guards read the time."""
    clock, key = options.gate.engine_clock, options.messages_key
    if clock is None or not options.gate.engine_is_timed:
        return None
    kept = dates.trimmed(kept_dates(SAID, state, key, loops), history)
    new = [
        one for one in history if messages.id_of(one) not in kept and messages.in_users_role(one)
    ]
    if len(new) > 1 and len(loops) > 1 and abandoned.is_shared(history, loops, key):
        for remains in await abandoned.since(set(kept), loops, key, driver):
            for saved in remains.states:
                kept = saved.get(SAID, {}) | kept
    return await dates.completed(kept, history, clock, loops, key, driver, begins=begins)


class Passage:
    _said: dates.Dates | None = None

    def __init__(
        self, options: Options, request: ToolCallRequest, handler: Any, driver: IODriver
    ) -> None:
        self._options, self._gate, self._key = options, options.gate, options.messages_key
        self._request, self._handler, self._driver = request, handler, driver
        self._config = config = request.runtime.config
        self._place = place = Place(request, self._key)
        self._loops, self._task = pregel.loops(config), pregel.task_of(config)
        if self._loops:
            self._step = pregel.Step.of(self._loops[0])
        else:
            self._step = _loopless.setdefault(place.name, pregel.Step(None))
        self._answered = place.answered()

    async def answer(self) -> Any:
        """It may be a hand-off, which is to be raised."""
        place, sequencer = self._place, self._options.sequencer
        if self._gate.engine_is_timed:
            state, asked = self._request.state, place.messages[: place.index + 1]
            self._said = await said_dates(self._options, state, asked, self._loops, self._driver)
        if len(place.calls) == 1:
            if self._answered:
                return self._answered[0]
            return await self._take(0, await self._judging(), None)
        name = self._step.name, place.name
        slots = [slot for slot in place.slots if slot not in self._answered] or place.slots
        joined = sequencer.join(name, slots, None) or sequencer.join(
            name, slots, await self._queue()
        )
        assert joined is not None
        (queue, slot), stage = joined, Stage.FAILED
        try:
            if (answer := self._answered.get(slot) or await self._in_turn(queue, slot)) is None:
                return self._out_of_turn(slot, queue.shared)
            stage = Stage.ANSWERED
            return answer
        except GraphBubbleUp:
            stage = Stage.PAUSED
            raise
        finally:
            sequencer.leave(name, queue, slot, stage)

    # Its turn.

    async def _in_turn(self, queue: CallQueue[Judging | None], slot: int) -> Any:
        """None if an earlier call has not been carried out, and this one has not been either."""
        ahead, note = queue.ahead_of(slot), self._note(slot)
        shares_task = slot not in self._siblings()
        if shares_task and (note.questions or note.graphs):
            ahead = list(range(slot))
        look = functools.partial(self._ended_outside, queue.shared)
        while True:
            stage = await self._options.sequencer.wait(queue, ahead, self._driver, look)
            if stage is Stage.PAUSED:
                raise GraphInterrupt(())  # with no question of its own: it runs on resumption
            if stage is not Stage.ANSWERED and not await self._is_settled(slot):
                return None
            try:
                may_ask = len(ahead) == slot or not shares_task
                return await self._take(slot, queue.shared, ahead, may_ask=may_ask)
            except TooEarly:
                ahead = list(range(slot))

    async def _queue(self) -> CallQueue[Judging | None]:
        executor, judging = self._gate.executor, await self._judging()
        siblings, ended = self._siblings(), self._ended_outside(judging)
        stages, parallel = [], []
        for slot, call in enumerate(self._place.calls):
            note = self._note(slot)
            is_mine = note.task == self._task
            # It has passed in this run of the step, and not in an earlier attempt of this task.
            passed = note.answer is not None and (
                not is_mine or note.attempt is attempt_of(self._config)
            )
            if passed and judging is not None and note.answer is not None:
                judging.batch.answered(slot, note.answer)
            excused = passed or slot in self._answered or ended.get(slot) is Stage.EXCUSED
            comes = slot in siblings or is_mine or self._step.has_one_task()
            excused = excused or (not comes and (note.done or await self._is_settled(slot)))
            stages.append(Stage.EXCUSED if excused else Stage.AWAITED)
            reads = executor is not None and executor.only_reads(call.tool)
            parallel.append(reads or call.tool in self._options.parallel)
        return CallQueue(stages, parallel, judging)

    def _siblings(self) -> dict[int, pregel.Sibling]:
        """The tasks that were each sent one of the message's calls."""
        found: dict[int, pregel.Sibling] = {}
        for sibling in self._step.siblings():
            call = call_of(sibling.call)
            for slot, asked in enumerate(self._place.calls):
                if asked == call and slot not in found and slot not in self._answered:
                    found[slot] = sibling
                    break
        return found

    def _ended_outside(self, judging: Judging | None) -> dict[int, Stage]:
        """Those that other middleware has answered or paused, or that an earlier run finished."""
        ended = {}
        for slot, sibling in self._siblings().items():
            note = self._note(slot)
            if sibling.paused or sibling.failed:
                ended[slot] = Stage.PAUSED if sibling.paused else Stage.FAILED
            elif sibling.output:
                ended[slot] = Stage.EXCUSED
                written = (value for name, value in sibling.output if name == self._key)
                held = [one for value in written for one in messages.listed(value)]
                if judging is not None and note.answer is None:
                    note.answer = self._as_answer(held, slot, note.account)
                    judging.batch.answered(slot, note.answer)
        return ended

    async def _is_settled(self, slot: int) -> bool:
        if (executor := self._gate.executor) is None:
            return False
        key = self._place.key(slot, self._place.calls[slot])
        return await executor.aside(self._driver, lambda: executor.knows(key))

    def _out_of_turn(self, slot: int, judging: Judging | None) -> Any:
        note = self._note(slot)
        call = NodeCall(self._request, self._handler, self._key, self._gate.exact)
        if self._can_pause():
            Questions(self._config, note, may_ask=True).use_up()
        note.account = (note.account or Account())._replace(stands=False)
        return self._deliver(
            call.from_text(status_messages.OUT_OF_TURN, failed=True), slot, judging
        )

    # Its verdict and its answer.

    async def _judging(self) -> Judging | None:
        gate, place = self._gate, self._place
        if (store := gate.store) is None:
            return None
        store.check_names(tool.name for tool in self._request.runtime.tools)
        context = gate.context(runtime_of(self._config))
        reader = Reader(gate, self._key, self._loops, place.thread, context)
        reading = await reader.read(self._request.state, place.messages, place.index, self._driver)
        response = messages.response(
            place.message, None, reader.date_of(place.message, place.index)
        )
        batch = CallBatch(reading.memory.conversation, response)
        for slot, answer in self._answered.items():
            batch.answered(slot, messages.sibling_answer(answer))
        return Judging(reader, reading, batch)

    async def _take(
        self,
        slot: int,
        judging: Judging | None,
        follows: Sequence[int] | None,
        *,
        may_ask: bool = True,
    ) -> Any:
        gate, place, note = self._gate, self._place, self._note(slot)
        call = NodeCall(self._request, self._handler, self._key, gate.exact)
        if came_before := note.attempt is not attempt_of(self._config):
            note.attempt, note.indices = attempt_of(self._config), []
        note.task, questions = self._task, None
        if self._can_pause():
            questions = Questions(self._config, note, may_ask=may_ask)
            call.scopes.append(questions.counted)
            if gate.executor is not None and place.call.tool not in gate.executor.engine.tools:
                follow = functools.partial(subagents.followed, self._config, place.call.tool, note)
                call.scopes.append(follow)
        if came_before and note.key and note.key == place.key(slot, place.call):
            stored = note.stored_answer()
            answer = call.load(*stored) if stored else call.from_text(status_messages.RESULT_LOST)
        else:
            answer = await self._make(call, slot, judging, follows)
        # Other middleware may try a call again that failed, and it then goes on where it was.
        if questions is not None and not (questions.ran and call.failed(answer)):
            questions.use_up()
        note.done = True
        return self._deliver(answer, slot, judging)

    async def _make(
        self, call: NodeCall, slot: int, judging: Judging | None, follows: Sequence[int] | None
    ) -> Any:
        gate, place, note, driver = self._gate, self._place, self._note(slot), self._driver
        made = gate.seen(place.call, call.arguments()) if gate.reads("args") else place.call
        attempt = gate.attempt(judging and judging.batch, slot, made, follows)
        identity: retries.Identity | None = retries.Identity(
            place.key(slot, place.call), place.call.id
        )
        if gate.executor is not None and len(self._loops) != 1:
            request = self._request
            identity = await retries.identify(
                gate.executor, request, place, slot, self._key, driver
            )
        if identity is None:
            note.began = attempt.time
            note.account = Account()  # an earlier attempt made it, perhaps for this very request
            return call.from_text(status_messages.MAYBE_REPEATED, failed=True)
        key, earlier = identity.key, note.account.inner if note.account else ()
        if judging is not None and (place.call != place.calls[slot] or len(self._loops) != 1):
            await self._note_key(slot, key)
        await self._step.save_beginning(driver)
        try:
            answer = await attempt.make(
                call, key, driver, self._run(), reported=note.reported == key, earlier=earlier
            )
        except BaseException as error:
            note.waiting = isinstance(error, GraphInterrupt)
            account = self._account(attempt, note, key)
            note.account = account._replace(stands=account.stands and not call.pauses(error))
            if judging is not None:
                judging.batch.answered(slot, self._as_answer([], slot, note.account))
                self._step.at_end(self._key, functools.partial(self._write_state, judging))
            raise
        answer = messages.readdressed(answer, self._key, identity.id, place.call.id)
        note.account = self._account(attempt, note, key)
        if isinstance(answer, ToolMessage) and (
            own := account_in(answer.response_metadata.get(KEY))
        ):
            note.account = note.account._replace(json=own.json)
        if gate.executor is None and not call.failed(answer) and callers_block() is None:
            note.key, note.store = key, functools.partial(call.store, answer)
        return answer

    async def _note_key(self, slot: int, key: str) -> None:
        """If its answer is lost, the ledger must not seem to say that the call was never made."""
        executor, place = self._gate.executor, self._place
        if executor is not None and place.thread is not None:
            usual = recovery.key_for(place.thread, place.message, slot)
            if key != usual:
                await executor.first(usual + recovery.ALTERED, key, self._driver)

    def _account(self, attempt: Attempt, note: Note, key: str) -> Account:
        if attempt.ended is not None:  # the ledger has replayed it
            note.began, note.time = attempt.time, attempt.ended
        elif note.time is None:
            note.began = attempt.time
        note.reported = key if attempt.was_denied else note.reported
        return attempt.account()

    def _run(self) -> Run | None:
        gate, place = self._gate, self._place
        if not gate.engine_has_guards:
            return None
        people = People(self._loops, self._key, None if gate.store is None else gate.store.policy)
        said = functools.partial(people.said, place.messages[: place.index + 1], self._said)
        return gate.run(runtime_of(self._config), place.thread, place.call.tool, said)

    def _can_pause(self) -> bool:
        return bool(self._loops) and self._loops[0].checkpointer is not None

    def _note(self, slot: int) -> Note:
        name, step = self._place.note_name(slot), self._step
        note: Note = step.notes.get(name) or step.notes.setdefault(
            name, Note(step.stored.get(name, {}))
        )
        return note

    def _as_answer(self, held: Sequence[Any], slot: int, account: Account | None) -> Answer:
        call_id = self._place.calls[slot].id
        own = next((one for one in held if messages.is_own(one, call_id)), None)
        answer = Answer(call_id, None, failed=True) if own is None else messages.sibling_answer(own)
        answer = answer._replace(time=self._note(slot).time, began=self._note(slot).began)
        return answer if account is None else answer._replace(account=account, withheld=False)

    # What it leaves.

    def _deliver(self, answer: Any, slot: int, judging: Judging | None) -> Any:
        key, place, note = self._key, self._place, self._note(slot)
        is_message = isinstance(answer, ToolMessage)
        if not is_message and (judging is not None or self._gate.engine_has_guards):
            answer = messages.unlike_a_user(answer, key, place.messages)
        if judging is None:
            note.answer = Answer(place.call.id, None)
            if self._said is not None:
                self._step.at_end(key, self._write_said)
            return answer
        assert self._gate.store is not None
        account = note.account or Account()
        note.time = self._gate.store.hooks.clock() if note.time is None else note.time

        mark = mark_of(account)
        if len(mark) > 1 or not is_message or answer.status == "error":
            answer = messages.map_own(answer, key, place.call.id, lambda one: _marked(one, mark))
        if len(place.calls) > 1:
            note.answer = self._as_answer(list(messages.messages_of(answer, key)), slot, account)
            judging.batch.answered(slot, note.answer)
        self._step.at_end(key, functools.partial(self._write_state, judging))
        if isinstance(answer, ToolMessage | ParentCommand):
            return answer
        if any(getattr(item, "graph", None) for item in messages.items(answer)):
            return self._handed_over(messages.map_messages(answer, key, _with_id), judging)
        if messages.drops_history(answer, key):
            self._step.reads_out = True
            return messages.map_messages(answer, key, _with_id)
        return answer

    def _handed_over(self, answer: Any, judging: Judging) -> Any:
        """This graph ends here, so the monitors go with the command to the graph round it."""
        items = messages.items(answer)
        for place, item in enumerate(items):
            if messages.takes_update(item) and item.graph:
                saved = self._read_out(list(messages.messages_of(answer, self._key)), judging)
                carrier = messages.with_update(item, {KEY: saved})
                return messages.rebuilt(answer, [*items[:place], carrier, *items[place + 1 :]])
        return answer

    def _write_state(self, judging: Judging) -> None:
        """The answers are read later, as other middleware leaves them."""
        step, place = self._step, self._place
        held = [one for value in step.written(self._key) for one in messages.listed(value)]
        if step.reads_out:
            saved = self._read_out(held, judging)
        else:
            ids = {one.tool_call_id for one in held if isinstance(one, ToolMessage)}
            count = len(ids.intersection(call.id for call in place.calls))
            accounts = self._accounts(judging)
            times = {str(n): t for n in accounts if (t := self._note(n).time) is not None}
            began = min(times.values(), default=None)
            saved = judging.reader.save(
                judging.reading._replace(time=began), accounts, count, times, in_mid_turn=True
            )
        step.write(
            self._task, KEY, saved if self._said is None else saved | {SAID: self._answered_dates()}
        )

    def _write_said(self) -> None:
        self._step.write(self._task, KEY, with_said(self._request.state, self._answered_dates()))

    def _answered_dates(self) -> dates.Dates:
        """The answers are no utterances, but the model speaks next, and may not be seen to."""
        clock, place = self._gate.engine_clock, self._place
        assert clock is not None
        return {**(self._said or {}), f"{dates.name_of(place.message, place.index)}/0/": clock()}

    def _read_out(self, held: Sequence[BaseMessage], judging: Judging) -> dict[str, Any]:
        """Reads the calls and their answers now, since the next reader may be given neither."""
        known = set(map(messages.id_of, self._place.messages)) - {None}
        new = [one for one in held if one.id not in known and not isinstance(one, RemoveMessage)]
        reading = judging.reader.read_out(judging.reading, new, self._accounts(judging))
        saved = judging.reader.save(reading, handed=True)
        return saved if self._said is None else saved | {SAID: self._answered_dates()}

    def _accounts(self, judging: Judging) -> dict[int, Account]:
        """It also tells the reader when those calls were made."""
        notes = [(slot, self._note(slot)) for slot in range(len(self._place.calls))]
        for slot, note in notes:
            if (time := note.began if note.time is None else note.time) is not None:
                judging.reader.date_call(judging.reading, slot, note.began, time)
        return {slot: note.account for slot, note in notes if note.account is not None}


def _marked(own: ToolMessage, mark: dict[str, Any]) -> Any:
    """Only if there is more to say than that the call was made, and ended well."""
    return messages.marked(own, mark) if len(mark) > 1 or own.status == "error" else own


def _with_id(message: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": str(uuid.uuid4())})
