"""One call before the guards: what they see of it, their verdicts, and its answer.

A call is judged under the manager's lock, in the same breath as it is given to the scheduler. So
the order of a transaction's events is that of its calls, however many threads make them. Values are
converted before that, and hooks are told after it.
"""

from typing import Any, NamedTuple

from hitherto.guards.conversation.steps import Answered, Called
from hitherto.guards.errors import Denied
from hitherto.settlement.runtime import sightings
from hitherto.settlement.runtime.context import CallContext, TransactionContext
from hitherto.settlement.runtime.journal import Journal
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.turns import Turn
from hitherto_spec.errors import BadValue, GuardError, HithertoError


class _Hearing(NamedTuple):
    journal: Journal
    step: Called
    unfit: str  # why the call cannot be judged


class Judgement:
    """By the journals that watch the call, outermost first, and then by its transaction's."""

    def __init__(
        self,
        manager: TransactionManager,
        ctx: TransactionContext,
        call: CallContext,
        label: str,
        args: dict[str, Any],
        watchers: tuple[Journal, ...],
        turn: Turn | None,
        context: Any,
    ) -> None:
        assert call.tool is not None
        self._manager, self._ctx, self._call, self._turn = manager, ctx, call, turn
        self._tool, self._label, self._bound = call.tool, label, args
        self._args = call.tool.view.arguments(call.tool, args)
        self._denials: list[tuple[Journal, Denied]] = []
        self._counted: list[_Hearing] = []
        self._hearings = [self._hearing(journal, journal.context) for journal in watchers]
        if turn is not None:
            assert turn.journal is not None
            self._hearings.append(self._hearing(turn.journal, turn.seen_of(context)))
        if watchers and call.request.kind not in ("read", "reversible"):
            call.watch_release(self._released)

    def _hearing(self, journal: Journal, context: Any) -> _Hearing:
        try:
            args, unfit = sightings.seen_arguments(journal.plan, self._args), ""
        except BadValue as error:
            args, unfit = {}, f"cannot set `args`: {error.message}"
        step = Called(journal.now(), context, next(journal.numbers), self._label, args)
        return _Hearing(journal, step, unfit)

    def judge(self) -> None:
        """Under the lock. Raises Denied."""
        call, turn = self._call, self._turn
        for hearing in self._hearings:
            journal, step, unfit = hearing
            denied: Denied | None
            if unfit:
                counted, denied = False, journal.live().denial(step.tool, {}, unfit)
            else:
                counted, denied = journal.judge(step, self._ctx, call)
            is_own = turn is not None and journal is turn.journal
            if counted:
                self._counted.append(hearing)
                if turn is not None and is_own:
                    wanted = {"result": True} if sightings.reads_results(journal.plan) else {}
                    call.sight({"call": turn.placed(step, call), **wanted})
            if denied is not None:
                denied.arguments = self._passed() | step.args
                self._denials.append((journal, denied))
                if turn is not None and is_own:
                    turn.note_denial(denied, step.time)
                if not journal.hooks.observes:
                    self.retract()
                    raise denied
            if counted and is_own:
                try:
                    self._tool.view.counted(self._bound, step.number)
                except HithertoError:
                    self.retract()
                    raise

    def _passed(self) -> dict[str, Any]:
        """A default may be a secret of the tool's, which a record of the denial must not get."""
        defaults = self._tool.defaults
        return {k: v for k, v in self._args.items() if k not in defaults or v is not defaults[k]}

    def retract(self) -> None:
        while self._counted:
            self._counted.pop().journal.retract(self._call)

    def report(self) -> None:
        """With no lock held."""
        while self._denials:
            journal, denied = self._denials.pop(0)
            journal.hooks.report(denied)

    def answers(self, value: Any, error: BaseException | None) -> list[Answered | GuardError]:
        """With no lock held: each journal's step, for `answer`."""
        found: list[Answered | GuardError] = []
        for journal, step, _ in self._counted:
            wanted, now = sightings.reads_results(journal.plan), journal.now()
            try:
                found.append(
                    sightings.answer_of(self._tool, self._bound, step, now, value, error, wanted)
                )
            except GuardError as problem:
                found.append(problem)
        return found

    def answer(self, answers: list[Answered | GuardError]) -> GuardError | None:
        """Under the lock, before the report. Gives the error of one that cannot be counted."""
        call, turn, missed = self._call, self._turn, None
        claims = self._manager.scheduler.claims
        unsure = call.request.kind == "read" and claims.is_contested(self._ctx.tx, call.request)
        for (journal, _, _), step in zip(self._counted, answers, strict=True):
            try:
                if isinstance(step, GuardError):
                    raise step
                journal.answer(step, self._ctx, call, unsure=unsure)
            except GuardError as error:
                missed = missed if journal.hooks.observes else error
                continue
            if turn is not None and journal is turn.journal and call.sighting is not None:
                doubt = {"unsure": True} if unsure else {}
                if call.request.overlay:
                    doubt["overlaid"] = True
                call.sight({**call.sighting, "answer": turn.placed(step, call), **doubt})
        return missed

    def _released(self, value: Any) -> None:
        for journal, step, _ in self._counted:
            if self._turn is None or journal is not self._turn.journal:
                now, wanted = journal.now(), sightings.reads_results(journal.plan)
                answer = sightings.release_of(self._tool, self._bound, step, now, value, wanted)
                journal.answer_later(answer, self._ctx, self._call)
