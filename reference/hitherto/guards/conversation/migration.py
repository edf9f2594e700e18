"""Taking a conversation's state from the guards that it was saved with to edited ones.

A state sums up the past only as far as its guards asked. So each piece of the new state is one of:

- *unchanged*: a past subformula, a variable or a record's field that the old guards also had;
- *present*: it follows from what the lifeline's latest event left, and is worked out again;
- *gone*: it needs anything else. Then the run stops, since a guess could allow a call.
"""

from collections.abc import Iterable, Mapping, Sequence

from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import compile_restatement
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import StampError
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import (
    COUNT,
    KNOWN,
    LABEL,
    TRUTHS,
    VARIABLES,
    Known,
    Record,
    State,
    blank_record,
)
from hitherto_spec import chat
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_lifeline, show_term
from hitherto_spec.text import clip
from hitherto_spec.values import UNDEFINED

Field = int | syntax.Local

_OF_AN_ANSWER = chat.answer_values("", {}, None).keys()


class Migration:
    _states: Mapping[str, State]

    def __init__(self, old: Compiled, policy: Policy, run: str, identity: str) -> None:
        self._old, self._new = old, policy.compiled
        self._tool, self._run, self._identity = policy.tool_lifeline, run, identity
        self._parts = self._new.plan.shared_with(old.plan)

    def of(
        self, states: Mapping[str, State], stamps: Sequence[Stamp]
    ) -> tuple[dict[str, State], list[Stamp]]:
        """`stamps` are those of the calls that wait. Raises StampError if a past is gone."""
        plan = self._new.plan
        self._states = states
        for lifeline in states:
            self._require_past(lifeline)
        # First each lifeline's own record, from which the copies that others hold are completed.
        latest = {
            name: self._state(name, state, {})[KNOWN][plan.watched[name].slot]
            for name, state in states.items()
            if name in plan.watched
        }
        moved = {name: self._state(name, state, latest) for name, state in states.items()}
        for name, state in moved.items():
            if name not in (chat.USER, self._tool):
                self._require_latest(state[KNOWN], latest, latest.keys() - {name})
        known = [self._known(stamp._known, latest) for stamp in stamps]
        for stamp, own in zip(stamps, known, strict=True):
            self._require_latest(own, latest, latest.keys() & {stamp.lifeline})
        pairs = zip(stamps, known, strict=True)
        return moved, [Stamp(s.run, s.lifeline, s.index, plan.digest, own) for s, own in pairs]

    def _state(self, lifeline: str, state: State, latest: Mapping[str, Record]) -> State:
        old, new = self._old.plan, self._new.plan
        variables = tuple(
            state[VARIABLES][old.variables[name]] if name in old.variables else UNDEFINED
            for name in new.variables
        )
        slots = self._old.program(lifeline).slots
        truths = tuple(
            self._parts.get(part) in slots and state[TRUTHS][slots[self._parts[part]]]
            for part in self._new.program(lifeline).slots
        )
        known = list(self._known(state[KNOWN], latest))
        if layout := new.watched.get(lifeline):
            known[layout.slot] = blank_record(layout, self._identity)
        restate = compile_restatement(new, new.role(lifeline))
        return restate((tuple(known), state[COUNT], state[LABEL], variables, truths, True))

    def _known(self, known: Known, latest: Mapping[str, Record]) -> Known:
        old, new = self._old.plan, self._new.plan
        records = []
        for name, layout in new.watched.items():
            record = list(blank_record(layout))
            if name in old.watched:
                held = known[old.watched[name].slot]
                record[:2] = held[:2]
                for field, place in layout.fields.items():
                    if (former := self._place(name, field)) is not None:
                        record[place] = held[former]
            is_latest = name in latest and latest[name][0] == record[0]
            records.append(latest[name] if is_latest else tuple(record))
        bits = dict(zip(old.sticky, known[len(old.watched) :], strict=True))
        return (*records, *(bits.get(self._parts.get(part, -1), False) for part in new.sticky))

    def _place(self, lifeline: str, field: Field) -> int | None:
        """Where the old guards had this field of a record."""
        layout = self._old.plan.watched.get(lifeline)
        former = self._parts.get(field, -1) if isinstance(field, int) else field
        return None if layout is None else layout.fields.get(former)

    def _new_fields(self, lifeline: str) -> list[Field]:
        layout = self._new.plan.watched.get(lifeline)
        return [f for f in (layout.fields if layout else ()) if self._place(lifeline, f) is None]

    # What is gone.

    def _require_past(self, lifeline: str) -> None:
        plan, slots = self._new.plan, self._old.program(lifeline).slots
        text = syntax.Variable("text")
        for part in self._new.program(lifeline).slots:
            formula = plan.parts[part].formula
            if isinstance(formula, syntax.Temporal) and self._parts.get(part) not in slots:
                raise self._gone(show_formula(formula, plan.source))
            # Every call sets the other variables, and every event of the user or the tools does.
            is_agent = lifeline not in (chat.USER, self._tool)
            if is_agent and text in syntax.readings(formula) and not self._was_kept(lifeline, text):
                raise self._gone("text")
        for field in self._new_fields(lifeline):
            if lifeline not in self._old.plan.watched or not self._is_present(lifeline, field):
                raise self._gone(self._show(lifeline, field))

    def _is_present(self, lifeline: str, field: Field) -> bool:
        plan = self._new.plan
        if not isinstance(field, int):
            return self._was_kept(lifeline, field)
        reads: list[tuple[str, Field]] = []
        for part in plan.local_parts([field], lifeline):
            formula, operands = plan.parts[part]
            if isinstance(formula, syntax.At) and formula.lifeline != lifeline:
                reads.append((formula.lifeline, operands[0]))
            for term in syntax.readings(formula):
                if isinstance(term, syntax.Remote):
                    reads.append((term.lifeline, term.term))
                else:
                    reads.append((lifeline, term))
        return all(
            self._is_present(name, read)
            if name == lifeline
            else name not in self._states or self._place(name, read) is not None
            for name, read in reads
        )

    def _was_kept(self, lifeline: str, term: syntax.Local) -> bool:
        if not isinstance(term, syntax.Variable):
            return True
        name, _, rest = term.path.partition(".")
        plan = self._old.plan
        if name not in plan.variables:
            return False
        if name == "args" and (keys := plan.keys_read("args")) is not None:
            return rest.partition(".")[0] in keys  # an engine gives the guards no other argument
        # An answer sets all of these, so one that is unset was left so by an earlier migration.
        is_unset = self._states[lifeline][VARIABLES][plan.variables[name]] is UNDEFINED
        return not (is_unset and lifeline == self._tool and name in _OF_AN_ANSWER)

    def _require_latest(
        self, known: Known, latest: Mapping[str, Record], lifelines: Iterable[str]
    ) -> None:
        """A new field can be worked out only for a lifeline's latest event."""
        for name in lifelines:
            held = known[self._new.plan.watched[name].slot]
            if 0 < held[0] < latest[name][0] and (fields := self._new_fields(name)):
                raise self._gone(self._show(name, fields[0]))

    def _show(self, lifeline: str, field: Field) -> str:
        plan = self._new.plan
        if isinstance(field, int):
            body = show_formula(plan.parts[field].formula, plan.source)
            return f"@{show_lifeline(lifeline)}({body})"
        return show_term(syntax.Remote(lifeline, field))

    def _gone(self, what: str) -> StampError:
        run = f"run `{clip(self._run)}`" if self._run else "the conversation"
        return StampError(
            f"the guards have changed, and `{clip(what)}` needs a past that {run} has not kept",
            hint="go on with the guards that it had, or start a new run",
        )
