"""Taking a conversation's state from the guards that it was saved with to edited ones (V15, V16).

A state sums up the past only as far as its guards asked. So each piece of the new state is one of:

- *unchanged*: a past subformula, a kept name, a variable or a record's field that the old guards
  also needed;
- *present*: it follows from what an event left in a state that is kept, and is worked out again;
- *idle*: no coming verdict can rest on it. It is left blank, so a later edit must not trust it;
- *gone*: it needs anything else. Then the run stops, since a guess could allow a call.

The invariant is that what `Readings` says a lifeline's guards need is always right in its state.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from hitherto.guards import demand
from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import compile_restatement
from hitherto.guards.conversation import readings
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.conversation.likeness import likeness
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.conversation.readings import Field, Reading, Readings, variable_of
from hitherto.guards.errors import StampError
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import (
    CELLS,
    COUNT,
    KNOWN,
    LABEL,
    TRUTHS,
    VARIABLES,
    Known,
    Record,
    State,
    blank_cell,
    blank_record,
)
from hitherto_spec import chat
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_lifeline, show_term
from hitherto_spec.text import clip
from hitherto_spec.values import UNDEFINED

Place: TypeAlias = tuple[str, int]  # an event: its lifeline and number


class Past(NamedTuple):
    """All that a conversation has kept of its events."""

    states: dict[str, State]
    earlier: dict[Place, State]  # of events that are the latest which some other lifeline knows
    waiting: list[OpenCall[Stamp]]


class Migration:
    def __init__(self, old: Compiled, policy: Policy, run: str, identity: str) -> None:
        self._old, self._new = old, policy.compiled
        self._tool, self._run, self._identity = policy.tool_lifeline, run, identity
        self._own = {chat.USER, policy.lifeline, self._tool}
        self._parts, self._kept = likeness(self._new.plan, old.plan)
        self._readings: dict[str, tuple[Readings, Readings]] = {}
        self._records: dict[Place, Record] = {}  # those that are worked out again

    def of(self, past: Past) -> Past:
        """Raises StampError if a past is gone."""
        plan = self._new.plan
        self._require_whole_states(past.states)
        kept = {(name, state[COUNT]): state for name, state in past.states.items()}
        earlier = {
            place: state
            for place, state in past.earlier.items()
            if place[0] in plan.watched and self._lost_from_record(place[0], state) is None
        }
        # First each event's own record, from which the copies that others hold are completed.
        self._records = {
            (name, count): self._state(name, state)[KNOWN][plan.watched[name].slot]
            for (name, count), state in (kept | earlier).items()
            if name in plan.watched
        }
        # One agent always knows the most. Of several, any may yet learn what the others know.
        agents = past.states.keys() - {chat.USER, self._tool}
        learners = agents if len(agents) > 1 else set()
        for name, state in past.states.items():
            self._require_records(state[KNOWN], {name, *learners})
        for call in past.waiting:
            self._require_records(call.sent._known, {self._tool, *learners})
            self._require_arguments(call)
        return Past(
            {name: self._state(name, state) for name, state in past.states.items()},
            {place: self._state(place[0], state) for place, state in earlier.items()},
            [call._replace(sent=self._stamp(call.sent)) for call in past.waiting],
        )

    def _stamp(self, old: Stamp) -> Stamp:
        known = self._known(old._known)
        return Stamp(old.run, old.lifeline, old.index, self._new.plan.digest, known)

    def _state(self, lifeline: str, state: State) -> State:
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
        known = list(self._known(state[KNOWN]))
        if layout := new.watched.get(lifeline):
            known[layout.slot] = blank_record(layout, self._identity)
        restate = compile_restatement(new, new.role(lifeline))
        more: tuple[Any, ...] = (self._cells(lifeline, state), (), None) if new.has_cells else ()
        return restate((tuple(known), state[COUNT], state[LABEL], variables, truths, True, *more))

    def _cells(self, lifeline: str, state: State) -> tuple[Any, ...]:
        held: dict[Field, Any] = {}
        if self._old.plan.has_cells:
            held.update(zip(self._old.program(lifeline).cells, state[CELLS], strict=True))
        cells = self._new.program(lifeline).cells
        return tuple(held.get(self._as_it_was(c), blank_cell(self._new.plan, c)) for c in cells)

    def _known(self, known: Known) -> Known:
        old, new = self._old.plan, self._new.plan
        records = []
        for name, layout in new.watched.items():
            record = list(blank_record(layout))
            if former := old.watched.get(name):
                held = known[former.slot]
                record[:2] = held[:2]
                fields: dict[Field, Any] = {one: held[at] for one, at in former.fields.items()}
                for field, place in layout.fields.items():
                    record[place] = fields.get(self._as_it_was(field), record[place])
            records.append(self._records.get((name, record[0]), tuple(record)))
        bits = dict(zip(old.sticky, known[len(old.watched) :], strict=True))
        return (*records, *(bits[self._parts[part]] for part in new.sticky))

    def _as_it_was(self, field: Field) -> Field:
        if isinstance(field, syntax.Kept | syntax.Old) and field.name not in self._kept:
            return -1
        return self._parts.get(field, -1) if isinstance(field, int) else field

    # What is gone.

    def _read_by(self, lifeline: str) -> tuple[Readings, Readings]:
        """Under the new guards, and under the old."""
        if lifeline not in self._readings:
            special = {chat.USER: readings.OF_USER, self._tool: readings.OF_TOOL}
            kinds = special.get(lifeline, readings.OF_AGENT)
            new, old = (Readings(one, lifeline, kinds) for one in (self._new, self._old))
            self._readings[lifeline] = new, old
        return self._readings[lifeline]

    def _added(self, new: Iterable[Reading], old: set[Reading]) -> list[Reading]:
        added = [(name, field) for name, field in new if (name, self._as_it_was(field)) not in old]
        return sorted(added, key=lambda reading: self._show(*reading))

    def _widened(self, readings: set[Reading], reader: str) -> list[Reading]:
        """Those of which a saved record has less than the new guards read."""
        new, old = self._new.plan.watched, self._old.plan.watched
        return [
            (name, field)
            for name, layout in old.items()
            for field, paths in layout.read.items()
            if name != reader
            and (name, field) in readings
            and not demand.covers(paths, new[name].read.get(field, demand.WHOLE))
        ]

    def _require_whole_states(self, states: Mapping[str, State]) -> None:
        plan = self._new.plan
        for name, layout in plan.watched.items() if states else ():
            # Nobody has counted its events. One from outside may have been heard of unnoticed.
            if name not in self._old.plan.watched and (name in states or name not in self._own):
                raise self._gone(self._show(name, next(iter(layout.fields))))
        for lifeline, state in states.items():
            for keep in plan.kept_on(plan.role(lifeline)):
                if keep.name not in self._kept:
                    raise self._gone(keep.name)
            slots = self._old.program(lifeline).slots
            for part in self._new.program(lifeline).slots:
                formula = plan.parts[part].formula
                if isinstance(formula, syntax.Temporal) and self._parts.get(part) not in slots:
                    raise self._gone(show_formula(formula, plan.source))
            if (lost := self._lost_from_record(lifeline, state)) is not None:
                raise self._gone(self._show(*lost))
            new, old = self._read_by(lifeline)
            for name, field in self._added(new.carried, old.carried):
                if name == lifeline and not self._has(lifeline, state, field):
                    raise self._gone(self._show(name, field))

    def _lost_from_record(self, lifeline: str, state: State) -> Reading | None:
        """What keeps the record of this state's event from being worked out again."""
        new, old = self._read_by(lifeline)
        added = self._added(new.published, old.published)
        layout, former = self._new.plan.watched.get(lifeline), self._old.plan.watched.get(lifeline)
        truths = {self._as_it_was(f) for f in layout.fields if isinstance(f, int)} if layout else ()
        if not set(truths) <= set(former.fields if former else ()):
            added += self._widened(new.published, lifeline)
        for name, field in added:
            if name == lifeline:
                was_unkept = isinstance(field, syntax.Old | syntax.Now)
                if was_unkept or not self._has(lifeline, state, field):
                    return name, field
            elif self._count(state[KNOWN], name):
                return name, field
        return None

    def _has(self, lifeline: str, state: State, field: Field) -> bool:
        """Whether a variable that the old guards did not need is right all the same."""
        name = variable_of(field)
        if name is None or name not in self._read_by(lifeline)[0].settable:
            return True
        slot = self._old.plan.variables.get(name)
        value = UNDEFINED if slot is None else state[VARIABLES][slot]
        return _has_argument(value, field) if name == "args" else value is not UNDEFINED

    def _require_records(self, known: Known, readers: Iterable[str]) -> None:
        for reader in sorted(readers):
            new, old = self._read_by(reader)
            added = self._added(new.carried, old.carried)
            for name, field in added + self._widened(new.carried, reader):
                count = self._count(known, name)
                if name != reader and count and (name, count) not in self._records:
                    raise self._gone(self._show(name, field))

    def _require_arguments(self, call: OpenCall[Stamp]) -> None:
        """Its answer will set them again."""
        new, old = self._read_by(self._tool)
        for name, field in self._added(new.all, old.all):
            is_argument = name == self._tool and variable_of(field) == "args"
            if is_argument and not _has_argument(call.args, field):
                raise self._gone(self._show(name, field))

    def _count(self, known: Known, lifeline: str) -> int:
        layout = self._old.plan.watched.get(lifeline)
        return 0 if layout is None else int(known[layout.slot][0])

    def _show(self, lifeline: str, field: Field) -> str:
        plan = self._new.plan
        if isinstance(field, int):
            body = show_formula(plan.parts[field].formula, plan.source)
            return f"@{show_lifeline(lifeline)}({body})"
        if isinstance(field, syntax.Kept):
            return show_term(syntax.RemoteKept(lifeline, field.name))
        if isinstance(field, syntax.Old | syntax.Now):
            return f"@{show_lifeline(lifeline)}({show_term(field)})"
        return show_term(syntax.Remote(lifeline, field))

    def _gone(self, what: str) -> StampError:
        run = f"run `{clip(self._run)}`" if self._run else "the conversation"
        return StampError(
            f"the guards have changed, and `{clip(what)}` needs a past that {run} has not kept",
            hint="go on with the guards that it had, or start a new run",
        )


def _has_argument(args: object, field: Field) -> bool:
    """Arguments that no guard read may have been left out, so absence proves nothing."""
    keys = field.path.split(".")[1:] if isinstance(field, syntax.Variable) else []
    return bool(keys) and isinstance(args, dict) and keys[0] in args
