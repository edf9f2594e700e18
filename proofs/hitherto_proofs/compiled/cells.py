"""What each cell holds after an event, from M13 and the rules for kept values and time.

A line reads other kept names from the state that the code returns. They stand above it (G47) and
have obligations of their own, so all is right by induction on the file.
"""

from collections.abc import Callable, Mapping

from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.event import Event, Quoted
from hitherto_proofs.compiled.layout import Misplaced, Subformula
from hitherto_proofs.compiled.obligations import words
from hitherto_proofs.compiled.recurrences import Recurrences, Scope
from hitherto_proofs.compiled.terms import FALSE, NULL, ONE, TRUE, UNDEFINED, Term, integer
from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Keep, Write

# The writes of a line's loops, from the one at a level on, and whether one of them is refused.
LoopedWrites = Callable[[Recurrences, Keep, Write, int], tuple[Term, Term]]


class Cells:
    def __init__(self, event: Event, rules: Recurrences, looped: LoopedWrites) -> None:
        self._event, self._rules, self._looped = event, rules, looped
        self._terms = event.terms
        self.refusals: list[tuple[object, Term]] = []  # each reason that has been met, in words

    def time(self) -> Term:
        self.refusals.append(
            ("it has no valid time", operations.is_no_time(self._terms, self._event.time))
        )
        return operations.seconds_of(self._terms, self._event.time)

    def now(self) -> Term:
        """G53."""
        terms, before = self._terms, self._event.old.cells[syntax.Now()]
        operations.assume_plain_floats(terms, self._event.time, before)
        time = operations.seconds_of(terms, self._event.time)
        is_behind = terms.all(
            [terms.test("defined", before), terms.no(terms.compare("<=", before, time))]
        )
        return terms.choose(is_behind, before, time)

    def latest(self, one: Subformula) -> Term:
        """The table in M13."""
        terms, truths = self._terms, list(map(self._rules.now, one.operands))
        match one.formula:
            case syntax.SinceWithin(seconds):
                lasts, starts = truths
            case syntax.OnceWithin(seconds):
                lasts, starts = TRUE, truths[0]
            case syntax.HistoricallyWithin(seconds):
                lasts, starts = TRUE, terms.no(truths[0])
            case _:
                raise Misplaced("it has no window")
        then, now = self._event.old.cells[one], self._rules.value(syntax.Now())
        is_recent = terms.compare("<=", terms.calculate("-", now, then), terms.literal(seconds))
        stays = terms.choose(terms.all([lasts, is_recent]), then, UNDEFINED)
        return terms.choose(starts, now, stays)

    def updated(self, keep: Keep) -> Term:
        """G49 and G57."""
        terms, rules, name = self._terms, self._rules, Quoted(syntax.Kept(keep.name))
        held, now = self._event.old.cells[syntax.Kept(keep.name)], None
        if keep.within is not None:
            now = rules.value(syntax.Now())
            rest = terms.literal(keep.within), terms.literal(keep.adds)
            held = operations.expired(terms, held, now, *rest)
        number = terms.as_value(terms.apply("Int", "+", self._event.old.count, ONE))
        how = operations.Writing(keep.adds, number, now)
        for write in keep.writes:
            if write.loops:
                # A `when` that is false in every round lets none write.
                acts = TRUE if syntax.free_names(write.when) else rules.holds(write.when)
                writes, refused = self._looped(rules, keep, write, 0)
                changed = operations.replayed(terms, how, held, writes)
            else:
                acts, key, value, refused = self.round(write, {})
                if write.value is None:
                    changed = operations.dropped(terms, how.kind, held, key)
                else:
                    changed = operations.written(terms, how, held, key, value)
            held = terms.choose(acts, changed, held)
            complaint = words(f"line {write.line} writes what ", name, " cannot keep")
            self.refusals.append((complaint, terms.all([acts, refused])))
        if keep.is_table or now is not None:  # or else it has one entry at most
            count = (operations.size if now is None else operations.living)(terms, held)
            is_full = terms.test(">", count, integer(limits.KEPT_ENTRIES))
            self.refusals.append((words(name, " has too many entries"), is_full))
        return held

    def round(self, write: Write, scope: Scope) -> tuple[Term, Term, Term, Term]:
        """Whether a line acts, its key and value, and whether G52 would then refuse the event."""
        terms, rules = self._terms, self._rules.within(scope)
        key = NULL if write.key is None else rules.value(write.key)
        acts = terms.all([rules.holds(write.when), terms.test("defined", key)])
        if write.value is None:
            return acts, key, UNDEFINED, FALSE
        value, faults = rules.value(write.value), []
        for term, kept in ((write.key, key), (write.value, value)):
            if term is not None:
                faults.append(operations.is_too_large(terms, kept))
                faults.append(is_no_value := operations.is_no_value(terms, kept))
                if _is_within_limits(term, self._event.layout.kept):
                    terms.assume(terms.no(is_no_value))
        return acts, key, value, terms.any(faults)


def _is_within_limits(term: syntax.Term, kept: Mapping[str, Keep]) -> bool:
    """Whether G19 and G20 have been applied to it before, or to a value that it is a piece of."""
    match term:
        case syntax.Literal(value):
            try:
                values.copy_value(value)
            except BadValue:
                return False
            return True
        case syntax.Variable() | syntax.Label() | syntax.Remote() | syntax.Now():
            return True
        case syntax.Kept(name=name) | syntax.RemoteKept(name=name) | syntax.Old(name=name):
            return not kept[name].adds  # a sum may outgrow its additions
        case syntax.Index(term=inner) | syntax.TermCall(body=inner):
            return _is_within_limits(inner, kept)
    return False
