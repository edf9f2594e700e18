"""A middleware's options, and one call's way through them: its verdict, its watch, its account.

A framework's adapter finds the call's place and converts its arguments. It then asks for an
`Attempt`, and stores that one's `account` with the answer, which `history` later reads.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from lru import LRU

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.history import CallBatch, Verdict
from hitherto.guards.conversation.hooks import DenialHandler, Hooks, Mode
from hitherto.guards.conversation.messages import Account, Call
from hitherto.guards.conversation.names import compared_labels
from hitherto.guards.errors import Denied
from hitherto.guards.guards import Guards, policy_of
from hitherto.guards.monitor import Clock, Handler, Recorder
from hitherto.integrations._agents import turns
from hitherto.integrations._agents.executor import (
    CallExecutor,
    ToolCall,
    Witness,
    callers_block,
    denial,
)
from hitherto.integrations._agents.monitor_store import MonitorStore, is_timed
from hitherto.settlement.embedding import Engine, IODriver, Journal, Run, Utterance, unwrap, watched
from hitherto.settlement.errors import Misuse
from hitherto.values.encoding import as_seen
from hitherto_spec import chat, exact_json
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip
from hitherto_spec.values import equal, spell

_under_way: ContextVar["Attempt | None"] = ContextVar("hitherto_attempt", default=None)


class Gatekeeper:
    """`run` and `context` are the user's functions, of whatever the framework knows of a run."""

    def __init__(
        self,
        *,
        guards: Guards | None,
        engine: Engine | None,
        injected: Collection[type],
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
        reread: bool = False,
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        run: Callable[[Any], str] | None = None,
        context: Callable[[Any], object] | None = None,
    ) -> None:
        if guards is None and engine is None:
            raise TypeError("give `guards`, an `engine`, or both")
        hooks = Hooks.checked(mode, record, on_denial, on_violation, clock)
        for name, given in (("run", run), ("context", context)):
            if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
                raise TypeError(f"`{name}` must be a function, and not an async one")
        self.executor = None if engine is None else CallExecutor(engine, injected)
        handle = None if self.executor is None else self.executor.engine
        self.engine_has_guards = handle is not None and handle.policy is not None
        self.engine_is_timed = bool(handle and handle.policy and is_timed(handle.policy))
        self.store = None
        if guards is not None:
            self.store = MonitorStore(policy_of(guards, lifeline, guarded), hooks, reread, handle)
        else:
            own: dict[str, object] = {
                "lifeline": lifeline is not None,
                "guarded": guarded,
                "reread": reread,
            }
            own |= {"mode": hooks.observes, "on_denial": on_denial, "on_violation": on_violation}
            own |= {"record": record, "clock": clock}
            if unused := next((name for name, given in own.items() if given), None):
                mend = ". The engine's guards take their options from `Engine(...)`"
                raise TypeError(f"`{unused}` needs `guards`{mend * self.engine_has_guards}")
        if run is not None and not self.engine_has_guards:
            raise TypeError("`run` names a run for the engine's guards, and it has none")
        if context is not None and guards is None and not self.engine_has_guards:
            raise TypeError("`context` needs guards, here or on the engine")
        self._run, self._context = run, context
        self._reported: LRU[str, bool] = LRU(10_000)

    @property
    def engine_clock(self) -> Clock | None:
        """That of the engine's guards, by which an utterance is dated."""
        return None if self.executor is None else self.executor.engine.clock

    @functools.cached_property
    def engine_listens(self) -> bool:
        """Whether the engine's guards go by what is said."""
        if self.executor is None or (policy := self.executor.engine.policy) is None:
            return False
        plan = policy.compiled.plan
        labels = set(compared_labels((part.formula for part in plan.parts), remote=True))
        reads_labels = not labels.isdisjoint((chat.USER_LABEL, chat.REPLY_LABEL))
        return reads_labels or "text" in plan.variables or plan.role(chat.USER) is not None

    async def tell(
        self,
        given: object,
        thread: str | None,
        said: Callable[[], Iterable[Utterance]],
        driver: IODriver,
    ) -> None:
        """Tells the engine's run now, since no call may follow, or only another thread's.

        If the run cannot hear it, as when it is stuck, this raises: to go on could lose a "stop".
        """
        if self.executor is None or not self.engine_listens or inside_a_call():
            return
        run = self.run(given, thread, "", said)
        if (block := callers_block()) is not None:
            await block.hear(said, driver)
        elif run is not None:
            run = dataclasses.replace(run, declared=True)
            unwrap(await self.executor.engine.run(lambda: None, driver, apart=True, run=run))

    def reads(self, variable: str) -> bool:
        """Whether the middleware's own guards do."""
        return self.store is not None and variable in self.store.policy.compiled.plan.variables

    def context(self, given: object) -> Any:
        """For `MonitorStore.read`. It is stored, so it is None unless a guard reads it."""
        if not self.reads("context"):
            return None
        value = None if self._context is None else self._context(given)
        return {} if value is None else value

    def run(
        self,
        given: object,
        thread: str | None,
        tool: str,
        said: Callable[[], Iterable[Utterance]] | None,
    ) -> Run | None:
        """Whose call it is, if the engine has guards. `said` has only what a person wrote.

        An agent inside a tool goes on with its caller's run, unless it names one of its own.
        """
        if self.executor is None or not self.engine_has_guards:
            return None
        caller = _under_way.get()
        above = None if caller is None else caller.run
        name = self._run(given) if self._run else thread if above is None else above.name
        if (block := callers_block()) is not None:
            if self._run is not None and block.run not in (None, name):
                raise Misuse(
                    f"`run` gives `{clip(str(name))}`, and the transaction round the agent belongs "
                    f"to `{clip(block.run or '')}`",
                    hint="its calls are that transaction's, so open it with the same `run`",
                )
            name = name or "-"  # a savepoint belongs to its transaction's run, and takes `said`
        if name is None and self._run is None:
            raise Misuse(
                "the engine has guards, which remember by run, and this call belongs to none",
                hint="give the agent's run a thread or conversation id, or give Hitherto `run=`",
            )
        context = self._context(given) if self._context else above and above.context
        if caller is not None:  # its prompt was written by a model, or by a tool
            said = above.said if above is not None and above.name == name else None
        return Run.checked(name, context, declared=tool in self.executor.engine.tools, said=said)

    def seen(self, given: Call, converted: Mapping[str, Any]) -> Call:
        """`given`, with the values that the tool will get for the arguments that guards read.

        It may be stored, so the other defaults, which may be secrets, are left out.
        """
        if self.store is None or not self.reads("args") or not isinstance(given.args, Mapping):
            return given
        keys = self.store.policy.compiled.plan.keys_read("args")
        args = {k: v for k, v in given.args.items() if keys is not None and k not in keys}
        for name in converted.keys() if keys is None else converted.keys() & keys:
            try:
                args[name] = as_seen(converted[name])
            except BadValue:  # an object that has no JSON form but the one that the model wrote
                args |= {name: given.args[name]} if name in given.args else {}
        return given._replace(args=args)

    def exact(self, result: object, text: object) -> str:
        """What guards read of a tool's own result, as JSON, unless its `text` says the same.

        A framework writes a Decimal as a string, or the whole result as Python does.
        """
        if self.store is None or isinstance(result, str) or not self.reads("result_json"):
            return ""
        try:
            value = as_seen(result)
        except BadValue:
            return ""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(text, str) and equal(exact_json.loads(text), value):
                return ""
        keys = self.store.policy.compiled.plan.keys_read("result_json")
        if keys is not None and isinstance(value, dict):
            value = {name: item for name, item in value.items() if name in keys}
        return spell(value, gap="")

    def attempt(
        self,
        batch: CallBatch | None,
        slot: int,
        call: Call,
        follows: Collection[int] | None = None,
    ) -> "Attempt":
        """Judges `call`, which `seen` gave. `batch` is None if the middleware has no guards."""
        verdict = None if batch is None else batch.judge(slot, call, follows)
        return Attempt(self, batch, slot, call, verdict)

    def report(self, denied: Denied, key: str) -> None:
        """A framework may bring the call with this key again, as when it resumes a run."""
        if self.store is not None and key not in self._reported:
            self._reported[key] = True
            self.store.hooks.report(denied)


def inside_a_call() -> bool:
    """Whether this code runs in a tool that a middleware has let through, as a sub-agent does."""
    return _under_way.get() is not None


@dataclasses.dataclass(frozen=True, slots=True)
class _Repeating(Hooks):
    """The watcher judges the observed call again, and must not report it again."""

    told: list[Denied] = dataclasses.field(default_factory=list)

    def report(self, denied: Denied) -> None:
        if self.told and (self.told[0].tool, self.told[0].names) == (denied.tool, denied.names):
            self.told.clear()
        else:
            Hooks.report(self, denied)


class Attempt(Witness):
    """One call. After `make`, even if that raised, `denied` and `account` say what became of it."""

    run: Run | None = None
    ended: float | None = None  # the time of an answer that the ledger has replayed

    def __init__(
        self,
        gate: Gatekeeper,
        batch: CallBatch | None,
        slot: int,
        call: Call,
        verdict: Verdict | None,
    ) -> None:
        self._gate, self._batch, self._slot, self._call = gate, batch, slot, call
        self._verdict = verdict
        self._journal: Journal | None = None
        self._recalled = 0
        self._gave_error = False
        self.time = None if verdict is None else verdict.before.hooks.clock()  # of its verdict

    @property
    def was_denied(self) -> bool:
        """By its verdict, even if that was only observed."""
        return self._verdict is not None and self._verdict.denied is not None

    async def make(
        self,
        call: ToolCall,
        key: str,
        driver: IODriver,
        run: Run | None = None,
        *,
        reported: bool = False,
        earlier: Sequence[str] = (),
    ) -> Any:
        """The answer: the tool's, an earlier one under `key`, or a denial. Raises the tool's error.

        With `reported`, the call was judged before a pause, and its denial is not told again.
        `earlier` are the inner steps that stood when it paused or raised.
        """
        gate, executor, verdict, self.run = self._gate, self._gate.executor, self._verdict, run
        denied = None if verdict is None else verdict.denied
        # What has happened is not denied.
        if denied is not None and executor is not None:
            is_made = await executor.aside(driver, lambda: executor.knows(key))
            denied = None if is_made else denied
        if verdict is None or gate.store is None:
            return await self._make(call, key, driver)
        hooks = gate.store.hooks
        if denied is not None:
            if not reported:
                gate.report(denied, key)
            if not hooks.observes:
                return denial(call, self, denied)
            fields = {field.name: getattr(hooks, field.name) for field in dataclasses.fields(hooks)}
            hooks = _Repeating(**fields, told=[denied])
        assert self.time is not None
        # A later time would be that of its earlier steps too, since time does not run backwards.
        if earlier and (first := getattr(steps.load(earlier[0]), "time", None)) is not None:
            self.time = min(self.time, first)
        tool, args = self._call.tool, self._call.args
        with watched(verdict.before, tool, args, hooks, self.time) as self._journal:
            if earlier:
                self.recall(earlier)
            try:
                answer = await self._make(call, key, driver)
            except BaseException:
                self._gave_error = True
                raise
            self._gave_error = call.failed(answer)
            return answer

    async def _make(self, call: ToolCall, key: str, driver: IODriver) -> Any:
        executor, token = self._gate.executor, _under_way.set(self)
        try:
            if executor is not None:
                return await executor.settle(call, key, driver, self.run, self)
            block = callers_block()
            before = 0 if block is None else len(block.calls())
            try:
                answer = await call.arun() if driver.loop else call.run()
            except Denied as error:
                return denial(call, self, error)
            if block is not None and any(one.kind != "read" for one in block.calls()[before:]):
                self.pending = turns.name_of(block, block)
            return answer
        finally:
            _under_way.reset(token)

    def steps(self) -> list[str]:
        if (journal := self._journal) is None:
            return []
        return list(map(steps.dump, journal.inner_steps(with_own=self._hides_a_failure(journal))))

    def _hides_a_failure(self, journal: Journal) -> bool:
        """Whether it bears the name of an engine's tool, and has caught that tool's error.

        The tool's own events then stand in its place, so that the call does not count as a success.
        """
        return not self._gave_error and journal.has_failed(self._call.tool)

    def times(self) -> list[float]:
        store = self._gate.store
        if self.time is None or store is None or not store.is_timed:
            return []
        return [float(self.time), float(store.hooks.clock())]

    def recall_times(self, began: float, ended: float | None) -> None:
        if self.time is not None:
            self.time, self.ended = began, ended

    def recall(self, stored: Sequence[str]) -> None:
        if (journal := self._journal) is None:
            return
        new = stored[self._recalled :]  # each part has those before it
        for step in steps.renumbered(new, journal.numbers):
            journal.note(step)
        self._recalled = max(self._recalled, len(stored))

    def account(self, structured: Sequence[object] = (), text: object = None) -> Account:
        """`structured` holds the tool's own result, if the model got only a `text` of that."""
        if self._batch is None or self._verdict is None or self._gate.store is None:
            return Account(stands=self.denied is None)
        journal, asked, inner = self._journal, self._batch.asked, self.steps()
        twins = sum(one.id == asked[self._slot].id for one in asked) > 1
        slot = self._slot if twins else None
        if (
            self.denied is not None
            or journal is None
            or journal.outer_was_undone()
            or self._hides_a_failure(journal)
        ):
            return Account(stands=False, inner=tuple(inner), slot=slot)
        exact = self._gate.exact(structured[0], text) if structured else ""
        reads = self._reads(inner) if self.pending else ()
        return Account(True, self._as_judged(), tuple(inner), exact, slot, self.pending, reads)

    @property
    def journal(self) -> Journal | None:
        """What judges the calls inside it, once it has begun."""
        return self._journal

    def handed_over(self) -> Account:
        """Of a call that was allowed, and that somebody else is to make."""
        call = "" if self._verdict is None else self._as_judged()
        return Account(call=call, inner=tuple(self.steps()))

    def _as_judged(self) -> str:
        assert self._batch is not None
        assert self._verdict is not None
        call, asked, before = self._call, self._batch.asked[self._slot], self._verdict.before
        if call.args is asked.args and call.tool == asked.tool and before.context is None:
            return ""
        try:
            args = as_seen(call.args)
            same = call.tool == asked.tool and equal(args, as_seen(asked.args))
        except BadValue:  # no guard reads them, or it would have been denied
            args, same = {}, call.tool == asked.tool
        if same and before.context is None:
            return ""
        assert self.time is not None
        return steps.dump(steps.Called(self.time, before.context, 0, call.tool, args))

    def _reads(self, inner: Sequence[str]) -> tuple[str, ...]:
        """A read that came after a write may have seen it, and so would lose its answer."""
        executor, kept, sure, wrote = self._gate.executor, [], set(), False
        for text in inner:
            step = steps.load(text)
            if isinstance(step, steps.Called):
                if executor is not None and executor.only_reads(step.tool):
                    kept.append(text)
                    sure |= set() if wrote else {step.number}
                else:
                    wrote = True
            elif isinstance(step, steps.Answered) and step.number in sure:
                kept.append(text)
        return tuple(kept)
