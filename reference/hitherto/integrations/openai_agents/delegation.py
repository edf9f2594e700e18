"""An agent that a tool runs. Its calls are inner steps of that tool's call, in one conversation.

They are made one at a time, each judged on the journal of the outer call and then added to it.
Its input and its replies are no events, since no person writes or reads them.

After a pause the SDK calls each enclosing tool again, and the ledger offers its steps again. So the
outermost call's store also names what its steps already cover.
"""

import asyncio
import contextlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.history import CallBatch
from hitherto.guards.conversation.messages import Account, Answer, Call, Response, Served
from hitherto.integrations._agents import schemas
from hitherto.integrations._agents.exchange import Exchange
from hitherto.integrations._agents.executor import key_of
from hitherto.integrations._agents.gatekeeper import Attempt, Gatekeeper
from hitherto.integrations.openai_agents import items
from hitherto.integrations.openai_agents.calls import AgentCall, Outcome, Paused
from hitherto.integrations.openai_agents.scope import Context, Scope, Speaker
from hitherto.settlement.embedding import LoopDriver, Run, unwatched
from hitherto.settlement.errors import Misuse
from hitherto_spec import exact_json

LEFT_BEHIND = (
    "This call was not made now. It is from a state that was resumed before, or that the "
    "conversation has left behind, so it may have been made then. Check before you repeat it."
)


class Progress(NamedTuple):
    """Where the outermost call keeps what has happened inside it so far."""

    counted: set[str]  # the keys of inner calls that have ended, and digests of paused ones' steps
    save: Callable[[list[str], str], None]  # the steps, and `Account.pending`


class _InnerAttempt(Attempt):
    key: str
    counted: set[str]

    def recall(self, stored: Sequence[str]) -> None:
        if (digest := key_of(self.key, list(stored))) not in self.counted:
            self.counted.add(digest)
            super().recall(stored)


async def is_known(gate: Gatekeeper, key: str) -> bool:
    if (executor := gate.executor) is None:
        return False
    return await executor.aside(executor.loop_driver(), lambda: executor.knows(key))


async def replay(
    errors: list[Exception], agent: Speaker, gate: Gatekeeper, call: AgentCall, key: str | None
) -> Outcome:
    """Its events have been counted, or never will be. So it gets its answer, and is not run."""
    if key is None or not await is_known(gate, key):
        return call.from_text(LEFT_BEHIND, failed=True)
    attempt, nowhere = gate.attempt(None, 0, call.asked), Progress(set(), lambda *_: None)
    return await Delegation(errors, agent, gate, attempt, key, nowhere).make(
        call, None, lambda _: None
    )


class Delegation(Scope):
    """One call. `make` makes it, and an agent inside it then finds this as its scope."""

    def __init__(
        self,
        errors: list[Exception],
        caller: Speaker,
        gate: Gatekeeper,
        attempt: Attempt,
        key: str,
        progress: Progress,
    ) -> None:
        super().__init__(errors)
        self._caller, self._gate, self._attempt, self._key = caller, gate, attempt, key
        self._progress = progress
        self._place = ""  # a call that was resumed has the same key each time
        self._calls: list[Call] = []
        self._lock = asyncio.Lock()

    async def make(
        self,
        call: AgentCall,
        run: Run | None,
        keep: Callable[[Answer], None],
        earlier: Sequence[str] = (),
    ) -> Outcome:
        """`keep` gets what the guards must remember of it, however it ends."""
        attempt, executor = self._attempt, self._gate.executor
        driver = LoopDriver() if executor is None else executor.loop_driver()
        try:
            with self.entered():
                answer: Outcome = await attempt.make(call, self._key, driver, run, earlier=earlier)
        except BaseException as error:
            result = None if isinstance(error, Paused) else str(error)
            keep(
                Answer(
                    call.asked.id,
                    result,
                    failed=True,
                    account=attempt.account(),
                    began=attempt.time,
                )
            )
            raise
        account = attempt.account()._replace(json=answer.exact)
        if attempt.journal is None:  # it was denied as it resumed
            account = account._replace(inner=tuple(earlier))
        reads = self._gate.reads("result") or self._gate.reads("result_json")
        text = call.text_of(answer) if reads else ""
        kept = Answer(call.asked.id, text, answer.failed, account=account)
        keep(kept._replace(began=attempt.time, time=attempt.ended))
        return answer

    def gate(self, agent: Speaker) -> Gatekeeper:
        own, above = agent.guarded or {}, self._caller.guarded or {}
        if agent.lifeline not in (None, self._caller.lifeline) or own.items() - above.items():
            raise Misuse(
                f"`{agent.name}` runs inside a tool, and so speaks as its caller",
                hint=f"give its `lifeline` and `guarded` to `{self._caller.name}`",
            )
        return self._gate

    def check_names(self, agent: Speaker, tools: list[str]) -> None:
        self.gate(agent)

    async def catch_up(self, agent: Speaker, ctx: Context, *, ends: bool = False) -> None:
        self.gate(agent)

    async def respond(self, agent: Speaker, ctx: Context, output: list[items.Item]) -> None:
        response = items.response(output)
        self._place, self._calls = uuid.uuid4().hex, response.calls
        served = [part.item for part in response.parts if isinstance(part, Served)]
        answers = {one.id: one for one in served if isinstance(one, Answer)}
        for call in served:
            if isinstance(call, Call):
                self._add(call, answers.get(call.id))

    async def call(self, agent: Speaker, call: AgentCall) -> Outcome:
        gate, journal = self.gate(agent), self._attempt.journal
        key = key_of(self._key, self._place, call.asked)
        async with self._lock:
            seen = call.seen_by(gate)
            if key in (counted := self._progress.counted):
                with contextlib.nullcontext() if journal is None else unwatched(journal):
                    return await replay(self._errors, self._caller, gate, call, key)
            run = gate.run(call.ctx, None, seen.tool, None)
            batch = None if journal is None else CallBatch(journal.live(), Response([seen]))
            attempt = _InnerAttempt(gate, batch, 0, seen, batch.judge(0, seen) if batch else None)
            attempt.key, attempt.counted = key, counted
            begun = [] if journal is None else [steps.dump(self._called(seen, attempt.time))]

            def save(inner: list[str], pending: str) -> None:
                """If the process dies, a call that has begun may have acted."""
                above = self._attempt
                if journal is not None:
                    inner = list(map(steps.dump, steps.renumbered(inner, journal.numbers)))
                self._progress.save([*above.steps(), *begun, *inner], above.pending or pending)

            def keep(answer: Answer) -> None:
                self._attempt.pending = self._attempt.pending or attempt.pending
                if answer.result is None and answer.account:  # it counts once it has ended
                    answer = answer._replace(account=answer.account._replace(stands=False))
                assert answer.account is not None
                digest = key_of(key, list(answer.account.inner))
                counted.add(digest if answer.result is None else key)
                self._add(seen, answer)
                self._progress.save(self._attempt.steps(), self._attempt.pending)

            if journal is not None and (journal.hooks.observes or not attempt.was_denied):
                save([], "")
            with contextlib.nullcontext() if journal is None else unwatched(journal):
                inner = Delegation(
                    self._errors, self._caller, gate, attempt, key, Progress(counted, save)
                )
                return await inner.make(call, run, keep)

    async def hand_off(self, agent: Speaker, ctx: Context, tools: Mapping[str, Any]) -> None:
        gate, journal = self.gate(agent), self._attempt.journal
        asked = next((call for call in self._calls if call.tool in tools), None)
        if journal is None or asked is None:
            return
        self._calls = []
        seen = gate.seen(asked, schemas.with_defaults(asked.args, tools[asked.tool]))
        if denied := Exchange(gate, journal.live(), Response([seen])).judge(0, seen).denied:
            journal.hooks.report(denied)
            if not journal.hooks.observes:
                raise denied
        self._add(seen, None)

    def _called(self, call: Call, time: float | None) -> steps.Called:
        journal, args = self._attempt.journal, call.args if self._gate.reads("args") else {}
        assert journal is not None
        time = journal.hooks.clock() if time is None else time
        return steps.Called(time, journal.context, next(journal.numbers), call.tool, args)

    def _add(self, call: Call, answer: Answer | None) -> None:
        if (journal := self._attempt.journal) is None:
            return
        account = (answer and answer.account) or Account()
        called = self._called(call, None if answer is None else answer.began)
        ended = journal.hooks.clock() if answer is None or answer.time is None else answer.time
        head, number = (ended, journal.context), called.number
        if account.stands:
            journal.note(called)
        for step in steps.renumbered(account.inner, journal.numbers):
            journal.note(step)
        if account.stands and answer is not None:
            structured = (exact_json.loads(account.json),) if account.json else ()
            journal.note(steps.Answered(*head, number, answer.result, answer.failed, structured))
