"""One run of a stored conversation.

The store has the monitors before the latest response, that response, and what has become of each
of its calls. It is written before each call and after it, so a run that dies forgets none.
"""

import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from hitherto.guards.conversation.messages import Answer, Call, Doubt, Message, Prompt
from hitherto.guards.errors import StampError
from hitherto.integrations._agents import schemas
from hitherto.integrations._agents.exchange import Exchange
from hitherto.integrations._agents.executor import callers_block, key_of
from hitherto.integrations._agents.gatekeeper import Gatekeeper, inside_a_call
from hitherto.integrations._agents.monitor_store import (
    Memory,
    MonitorStore,
    News,
    StoredMonitors,
    account_in,
    mark_of,
)
from hitherto.integrations.openai_agents import internals, items
from hitherto.integrations.openai_agents.calls import AgentCall, Outcome
from hitherto.integrations.openai_agents.delegation import (
    LEFT_BEHIND,
    Delegation,
    Progress,
    is_known,
    replay,
)
from hitherto.integrations.openai_agents.scope import Context, Scope, Speaker
from hitherto.integrations.openai_agents.stores import Store
from hitherto.settlement.embedding import Utterance
from hitherto.settlement.errors import Misuse
from hitherto_spec import exact_json
from hitherto_spec.text import clip
from hitherto_spec.values import spell

_VERSION = 1
_MOST_RESUMED = 100
_GIVE_STORE = "give the runner a `store` that lasts, the one that its earlier runs had"


class _When(NamedTuple):
    """By each one's clock."""

    guards: float | None
    engine: float | None


class _Fate(msgspec.Struct, omit_defaults=True):
    """Of a call that was let through."""

    mark: dict[str, Any]
    result: str | None = None  # None until it has ended
    failed: bool = False
    time: float | None = None
    began: float | None = None


class _Latest(msgspec.Struct):
    """The response whose calls are being made."""

    place: str  # random, since a model that is asked again makes new calls
    speaker: str | None
    items: list[dict[str, Any]]
    time: _When
    fates: dict[str, _Fate] = {}  # by the call's place among the calls
    counted: set[str] = set()  # as `Progress.counted`


class _Saved(msgspec.Struct):
    """A stored format."""

    version: int
    monitors: dict[str, Any] | None  # None if the runner had no guards
    latest: _Latest | None = None
    prompts: list[tuple[str, _When]] = []  # which came after it
    added: list[tuple[str, _When]] = []  # likewise, but a paused state offers them again
    said: list[Utterance] = []  # what the engine's guards may not have heard
    told: dict[str, str] = {}  # as `News.rename` gives
    resumed: dict[str, str] = {}  # the key of each call that was resumed, by a digest of the call


class Thread(Scope):
    """`past` gives the items from before this run, and whether the server may have more."""

    def __init__(
        self,
        name: str,
        store: Store,
        gates: Callable[[Speaker], Gatekeeper],
        past: Callable[[], Awaitable[tuple[list[items.Item], bool]]],
    ) -> None:
        super().__init__([])
        self._name, self._store, self._gates, self._past = name, store, gates, past
        self._text = store.get(name)
        self._saved = _Saved(_VERSION, None) if self._text is None else _load(self._text, name)
        self._exchange: Exchange | None = None
        self._resumes = False  # until the model is asked

    def begin(self, agent: Speaker, texts: Sequence[str], *, resumes: bool) -> None:
        prompts = [(text, _now(self.gate(agent))) for text in texts]
        saved, self._resumes = self._saved, resumes
        if resumes and self._text is None:
            message = f"run `{clip(self._name)}` is resumed, and the store does not have it"
            raise StampError(message, hint=_GIVE_STORE)
        for place, (first, again) in enumerate(zip(saved.added, prompts, strict=False)):
            prompts[place] = first if resumes and first[0] == again[0] else again
        saved.added = prompts if resumes else []
        saved.prompts += () if resumes else prompts
        if self._text is not None:  # the run may end before the model is asked
            self._write()

    def gate(self, agent: Speaker) -> Gatekeeper:
        return self._gates(agent)

    async def catch_up(self, agent: Speaker, ctx: Context, *, ends: bool = False) -> None:
        saved, gate, news = self._saved, self.gate(agent), None
        prompts = [*saved.prompts, *saved.added]
        if (store := gate.store) is not None:
            memory, news = await self._memory(store), News(store.hooks)
            unread = [
                *self._messages(_now(gate).guards),
                *(Prompt(text, time=time.guards) for text, time in prompts),
            ]
            saved.monitors = store.save(store.read(memory, unread, gate.context(ctx), news))
            saved.told = news.rename(saved.told)
        else:
            saved.monitors = None
        if gate.engine_has_guards:
            saved.said += self._replies()
            saved.said += [Utterance(uuid.uuid4().hex, True, text, t.engine) for text, t in prompts]
        saved.latest, saved.prompts, saved.added = None, [], []
        self._exchange, self._resumes = None, False
        self._write()
        if news is not None:
            news.tell()
        if gate.executor is not None and gate.engine_listens and (prompts or ends) and saved.said:
            driver = gate.executor.loop_driver()
            await gate.tell(ctx, self._name, lambda: reversed(saved.said), driver)
            if callers_block() is None and not inside_a_call():
                saved.said = []
                self._write()

    async def respond(self, agent: Speaker, ctx: Context, output: list[items.Item]) -> None:
        if self._saved.latest is not None:  # the SDK has skipped the hook before the request
            await self.catch_up(agent, ctx)
        store = self.gate(agent).store
        kept = list(filter(items.matters, output))
        speaker = None if store is None else store.policy.lifeline
        self._saved.latest = _Latest(uuid.uuid4().hex, speaker, kept, _now(self.gate(agent)))
        self._write()

    async def call(self, agent: Speaker, call: AgentCall) -> Outcome:
        gate, saved, slot = self.gate(agent), self._saved, self._slot(call.asked)
        seen, digest = call.seen_by(gate), key_of(call.asked)
        if saved.latest is None or slot is None:
            return await replay(self._errors, agent, gate, call, saved.resumed.get(digest))
        key = key_of("openai-agents", self._name, saved.latest.place, call.asked)
        fate, executor = saved.latest.fates.get(str(slot)), gate.executor
        if fate is not None and fate.result is not None:
            return await replay(self._errors, agent, gate, call, key)
        if fate is not None and internals.agent_of(call.tool) is None:  # its process has died
            declared = executor is not None and seen.tool in executor.engine.tools
            if not (declared or await is_known(gate, key)):
                return call.from_text(LEFT_BEHIND, failed=True)
        if self._resumes:
            saved.resumed = dict([*saved.resumed.items(), (digest, key)][-_MOST_RESUMED:])
        said = [*saved.said, *self._replies(slot)]
        run = gate.run(call.ctx, self._name, seen.tool, lambda: reversed(said))
        exchange = await self._exchange_of(gate, call.ctx)
        attempt = gate.attempt(None, 0, seen) if exchange is None else exchange.attempt(slot, seen)
        earlier = account.inner if fate and (account := account_in(fate.mark)) else ()
        began = fate.began if fate and earlier else attempt.time
        if not attempt.was_denied or (gate.store and gate.store.hooks.observes):
            self._keep(
                gate,
                slot,
                Answer(
                    seen.id,
                    None,
                    account=attempt.handed_over()._replace(inner=earlier),
                    began=began,
                ),
            )

        def save(inner: list[str], pending: str) -> None:
            so_far = attempt.handed_over()._replace(inner=tuple(inner), pending=pending)
            self._keep(gate, slot, Answer(seen.id, None, account=so_far, began=attempt.time))

        progress = Progress(saved.latest.counted, save)
        delegation = Delegation(self._errors, agent, gate, attempt, key, progress)
        answer = await delegation.make(call, run, lambda one: self._keep(gate, slot, one), earlier)
        if run is not None and run.declared and not answer.failed and callers_block() is None:
            saved.said = []  # the transaction that has heard it has committed
        return answer

    async def hand_off(self, agent: Speaker, ctx: Context, tools: Mapping[str, Any]) -> None:
        gate, latest = self.gate(agent), self._saved.latest
        if gate.store is None:
            return
        asked = items.response(latest.items).calls if latest else []
        slot = next((n for n, call in enumerate(asked) if call.tool in tools), None)
        if latest is None or slot is None:
            message = f"run `{clip(self._name)}` has left this hand-off behind, and cannot judge it"
            raise Misuse(message, hint="resume only a conversation's latest state")
        if str(slot) in latest.fates:
            return
        call, exchange = asked[slot], await self._exchange_of(gate, ctx)
        assert exchange is not None
        seen = gate.seen(call, schemas.with_defaults(call.args, tools[call.tool]))
        verdict = exchange.judge(slot, seen)
        if verdict.denied is not None:
            gate.store.hooks.report(verdict.denied)
            if not gate.store.hooks.observes:
                raise verdict.denied
        account = exchange.attempt(slot, seen, verdict).handed_over()
        self._keep(gate, slot, Answer(call.id, "", account=account))

    def _slot(self, call: Call) -> int | None:
        asked = items.response(self._saved.latest.items).calls if self._saved.latest else []
        return asked.index(call) if call in asked else None

    def _replies(self, before: int | None = None) -> list[Utterance]:
        """The latest response's texts, up to the call in that place."""
        if (latest := self._saved.latest) is None:
            return []
        found, calls = [], 0
        for n, part in enumerate(items.response(latest.items).parts):
            if isinstance(part, str) and (before is None or calls <= before):
                found.append(Utterance(f"{latest.place}/{n}", False, part, latest.time.engine))
            calls += isinstance(part, Call)
        return found

    def _messages(self, now: float | None) -> Iterator[Message]:
        if (latest := self._saved.latest) is not None:
            response = items.response(latest.items, latest.speaker)
            yield response._replace(time=latest.time.guards)
            for slot, call in enumerate(response.calls):
                answer = _answer(call, fate := latest.fates.get(str(slot)))
                if fate and fate.result is None:
                    began = answer.account is not None and answer.account.inner
                    doubt = Doubt.HOW if began else Doubt.WHETHER
                    answer = answer._replace(result=None, time=now, doubt=doubt)
                yield answer

    async def _exchange_of(self, gate: Gatekeeper, ctx: Context) -> Exchange | None:
        latest, store = self._saved.latest, gate.store
        if self._exchange is None and store is not None and latest is not None:
            memory = store.read(await self._memory(store), [], gate.context(ctx))
            response = items.response(latest.items)
            self._exchange = Exchange(gate, memory.conversation, response)
            for slot, call in enumerate(response.calls):
                self._exchange.answered(slot, _answer(call, latest.fates.get(str(slot))))
        return self._exchange

    async def _memory(self, store: MonitorStore) -> Memory:
        name, stored = self._name, self._saved.monitors
        if stored is not None and (memory := store.restore(store.open(stored, StoredMonitors))):
            return memory
        past, has_more = await self._past()
        whole = self._text is None and not past and not has_more
        if stored is not None:
            why, hint = "the guards have changed, and need a past that was not kept", ""
        else:
            has, hint = "has" if past else "may have", _GIVE_STORE
            why = f"run `{clip(name)}` {has} a past that the guards have not seen"
        memory = store.start_over(name, whole=whole, why=why, hint=hint)
        if past and store.is_timed:
            message = f"the guards tell time, and the items of run `{clip(name)}` have no times"
            raise StampError(message, hint=f"{hint or 'restore the guards'}, or start a new one")
        if past:  # which has the latest response too
            self._saved.latest = self._saved.latest if self._resumes else None
            memory = store.read(memory, list(items.history(past)))
        self._saved.monitors = store.save(memory)
        return memory

    def _keep(self, gate: Gatekeeper, slot: int, answer: Answer) -> None:
        assert self._saved.latest is not None
        now = _now(gate).guards if answer.time is None else answer.time
        answer = answer._replace(time=now)
        assert answer.account is not None
        fate = _Fate(mark_of(answer.account), answer.result, answer.failed, now, answer.began)
        self._saved.latest.fates[str(slot)] = fate
        if self._exchange is not None and answer.result is not None:
            self._exchange.answered(slot, answer)
        elif self._exchange is not None:
            self._exchange.under_way(slot, answer)
        self._write()

    def _write(self) -> None:
        text = spell(msgspec.to_builtins(self._saved), gap="")
        if not self._store.swap(self._name, self._text, text):
            raise Misuse(
                f"another run of `{clip(self._name)}` has begun, and this one cannot go on",
                hint="let a conversation's runs take turns",
            )
        self._text = text


def _now(gate: Gatekeeper) -> _When:
    clocks = gate.store.hooks.clock if gate.store else None, gate.engine_clock
    return _When(*(None if clock is None else float(clock()) for clock in clocks))


def _answer(call: Call, fate: _Fate | None) -> Answer:
    """A call that never ended may have acted, and so counts, as one that failed."""
    if fate is None:
        return Answer(call.id, None, withheld=True)
    failed = fate.failed or fate.result is None
    return Answer(
        call.id,
        fate.result or "",
        failed,
        account=account_in(fate.mark),
        time=fate.time,
        began=fate.began,
    )


def _load(text: str, name: str) -> _Saved:
    subject = f"the stored conversation `{clip(name)}`"
    try:
        data = exact_json.loads(text)
        version = data.get("version") if isinstance(data, dict) else None
        if type(version) is int and version != _VERSION:
            message = f"{subject} has format version {version}, and this release reads {_VERSION}"
            raise StampError(message, hint="upgrade hitherto")
        return msgspec.convert(data, _Saved)
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise StampError(f"{subject} is damaged: {error}") from None
