"""The verification conditions of one event.

First those of one turn of the loop over stamps: M4, and the refusals M9 to M11. Then those of the
rest: updates, cells, truths, verdicts, and what is handed on.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from hitherto.guards.compiler import Program
from hitherto.guards.demand import WHOLE
from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.cells import Cells
from hitherto_proofs.compiled.event import Event, Quoted
from hitherto_proofs.compiled.layout import (
    Layout,
    Misplaced,
    Record,
    Subformula,
    Subformulas,
    read_knowledge,
)
from hitherto_proofs.compiled.loops import Loops
from hitherto_proofs.compiled.obligations import Obligation, Topic, words
from hitherto_proofs.compiled.recurrences import Recurrences
from hitherto_proofs.compiled.terms import FALSE, NULL, ONE, ZERO, Term, Terms
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_lifeline
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.text import clip

_MERGES = Topic.MERGES_STAMPS


def merge_obligations(event: Event) -> Iterator[Obligation]:
    terms, layout, turn = event.terms, event.layout, event.turn
    held, stamp, result = (
        read_knowledge(row, layout, terms) for row in (turn.held, event.stamp, turn.result)
    )
    if layout.records or layout.bits:
        reached = terms.implies(event.stamps.nonempty, turn.reached)
        yield Obligation(_MERGES, reached, "stamps may be ignored")
    yield Obligation(_MERGES, terms.no(event.stray_refusal), "an event is refused for no stamp")

    accepted = terms.all([turn.reached, terms.no(turn.refused)])
    reasons = []
    everything: list[tuple[object, Term]] = []
    for lifeline, old in held.records.items():
        offered, new = stamp.records[lifeline], result.records[lifeline]
        own, name = lifeline == event.lifeline, show_lifeline(lifeline)
        shown = [
            (f"the number held for {name}", old.number),
            (f"the number offered for {name}", offered.number),
            (f"that {name} has one identity in both", terms.same(old.identity, offered.identity)),
        ]
        everything += shown
        alike = _alike(old, offered, layout, lifeline, terms)
        for rule, reason in _refusals(old, offered, own, alike, terms).items():
            reasons.append(reason)
            complaint = f"a stamp is accepted that {rule} refuses for its record of {name}"
            yield Obligation(_MERGES, terms.no(terms.all([accepted, reason])), complaint, shown)
        is_right = _is_the_newer(new, old, offered, own, terms)
        if layout.sent[lifeline] and not own:  # two copies of one record are as good (M14)
            taken = terms.all(map(terms.same, new.terms, offered.terms))
            is_right = terms.any([is_right, terms.all([alike, taken])])
        yield Obligation(
            _MERGES,
            terms.implies(accepted, is_right),
            f"the record of {name} that is kept is not the newer one",
            [*shown, ("the number kept", new.number)],
        )
    excused = terms.implies(turn.refused, terms.any(reasons))
    yield Obligation(_MERGES, excused, "a stamp is refused for no reason in M9 to M11", everything)
    for one, *bits in zip(layout.bits, held.bits, stamp.bits, result.bits, strict=True):
        yield Obligation(
            _MERGES,
            terms.implies(accepted, terms.same(bits[2], terms.any(bits[:2]))),
            words("the bit of ", one, " is merged wrongly"),
            list(zip(("the bit held", "the bit offered", "the bit kept"), bits, strict=True)),
        )


def _alike(held: Record, offered: Record, layout: Layout, lifeline: str, terms: Terms) -> Term:
    """Whether two records agree in all that would be sent (M14)."""
    sent = layout.sent[lifeline]
    alike = [terms.same(held.number, offered.number), terms.same(held.identity, offered.identity)]
    for item, *pair in zip(layout.records[lifeline], held.fields, offered.fields, strict=True):
        if sent or isinstance(item, syntax.Kept):
            alike.append(operations.alike_as_sent(terms, sent.get(item, WHOLE), *pair))
        else:
            alike.append(terms.test("alike", *map(terms.as_value, pair)))
    return terms.all(alike)


def _refusals(
    held: Record, offered: Record, own: bool, alike: Term, terms: Terms
) -> dict[str, Term]:
    knows = [terms.test(">", record.number, ZERO) for record in (offered, held)]
    differ = terms.no(terms.same(held.identity, offered.identity))
    stranger = terms.all([differ, terms.test("strangers", held.identity, offered.identity)])
    forked = terms.test("forked", held.number, held.identity, offered.number, offered.identity)
    twin = terms.all([terms.same(held.number, offered.number), terms.no(alike)])
    reasons = {
        # A monitor knows its own identity from the start, and another's from its first record.
        "M9": terms.all([stranger, *(knows[:1] if own else knows)]),
        "M11": terms.all([*knows, terms.any([twin, terms.all([differ, forked])])]),
    }
    return reasons | ({"M10": terms.test(">", offered.number, held.number)} if own else {})


def _is_the_newer(kept: Record, held: Record, offered: Record, own: bool, terms: Terms) -> Term:
    newer = terms.test(">", offered.number, held.number)
    expected = [terms.choose(newer, *pair) for pair in zip(offered.terms, held.terms, strict=True)]
    number, identity, *fields = map(terms.same, kept.terms, expected)
    if not own:  # The identity in another lifeline's blank record means nothing: either will do.
        blank = [terms.same(kept.number, ZERO), terms.same(kept.identity, offered.identity)]
        identity = terms.any([identity, terms.all(blank)])
    return terms.all([number, identity, *fields])


class StepConditions:
    def __init__(self, event: Event, program: Program, subformulas: Subformulas) -> None:
        self._event, self._program, self._subformulas = event, program, subformulas
        self._terms = event.terms
        self._loops = Loops(event.code, program.loops, event.terms)
        self._rules = Recurrences(event, subformulas, self._loops.result)
        self._cells = Cells(event, self._rules, self._loops.writes)

    def obligations(self) -> Iterator[Obligation]:
        yield from self._updates()
        yield from self._time()
        yield from self._kept()
        for one, truth in zip(self._event.layout.truths, self._event.new.truths, strict=True):
            expected = partial(self._rules.truth, one)
            yield self._equal(Topic.FOLLOWS_THE_RECURRENCES, one, truth, expected)
        yield from self._verdicts()
        yield from self._handed_on()
        yield from self._refusals()
        yield from self._event.memos.obligations(self._event.new.memos, self._event.executor.errors)
        yield from self._loops.obligations(self._rules, self._cells, self._event.executor)
        yield from self._shortcuts()

    def _equal(
        self, topic: Topic, subject: object, actual: Term, expected: Callable[[], Term]
    ) -> Obligation:
        self._rules.used = []
        try:
            wanted = expected()
        except Misplaced as error:
            return Obligation(topic, FALSE, words(subject, " cannot be right: ", error))
        shown = [("the code's answer", actual), ("the right one", wanted), *self._rules.used]
        return Obligation(
            topic, self._terms.same(actual, wanted), words(subject, " is wrong"), shown
        )

    def _updates(self) -> Iterator[Obligation]:
        event, terms = self._event, self._terms
        for slot, name in enumerate(event.layout.variables):
            old, new = event.old.variables[slot], event.new.variables[slot]
            has, given = event.updates.entry(name, terms)
            admitted = terms.apply("Value", "admit", terms.literal(name), given.term)
            taken = terms.any([terms.same(new, given.term), terms.same(new, admitted)])
            yield Obligation(
                Topic.APPLIES_UPDATES,
                terms.choose(has, taken, terms.same(new, old)),
                words("the variable ", Quoted(syntax.Variable(name)), " is wrong"),
                [
                    *(("that the event sets it", has), ("the value given", given.term)),
                    *(("the old value", old), ("the new one", new)),
                ],
            )

    def _time(self) -> Iterator[Obligation]:
        event, cells, topic = self._event, self._cells, Topic.KEEPS_TIME
        needy = timed_lifelines(self._subformulas.file)
        is_needed = None in needy or event.lifeline in needy
        if not is_needed == self._program.timed == (syntax.Now() in event.new.cells):
            yield Obligation(topic, FALSE, f"the time is {'not ' * (not is_needed)}needed here")
        elif is_needed:
            yield self._equal(topic, "`now()`", event.new.cells[syntax.Now()], cells.now)
        yield self._equal(
            topic, "the event's time", event.new.time, lambda: cells.time() if is_needed else NULL
        )
        for cell, held in event.new.cells.items():
            if isinstance(cell, Subformula):
                subject = words("the time that is kept for ", cell)
                yield self._equal(topic, subject, held, partial(cells.latest, cell))

    def _kept(self) -> Iterator[Obligation]:
        event, topic = self._event, Topic.KEEPS_VALUES
        for name, keep in self._subformulas.file.kept.items():
            kept, old = syntax.Kept(name), syntax.Old(name)
            if keep.is_kept_on(event.lifeline) != (kept in event.new.cells):
                yield Obligation(topic, FALSE, words(Quoted(kept), " is kept in the wrong place"))
            elif kept in event.new.cells:
                expected = partial(self._cells.updated, keep)
                yield self._equal(topic, Quoted(kept), event.new.cells[kept], expected)
            if old in event.new.cells:
                expected = partial(self._rules.entries, old)
                yield self._equal(topic, Quoted(old), event.new.cells[old], expected)

    def _refusals(self) -> Iterator[Obligation]:
        """After the cells, which give the reasons."""
        terms, topic, reasons = self._terms, Topic.REFUSES_BY_THE_RULES, self._cells.refusals
        refused = terms.any(self._event.executor.errors)
        for complaint, reason in reasons:
            goal = terms.implies(reason, refused)
            yield Obligation(topic, goal, words("an event is accepted although ", complaint))
        excused = terms.implies(refused, terms.any(reason for _, reason in reasons))
        yield Obligation(topic, excused, "an event is refused for no reason in G52 or G54")

    def _verdicts(self) -> Iterator[Obligation]:
        event, program, topic = self._event, self._program, Topic.GIVES_THE_VERDICTS
        bodies, definitions = self._subformulas.asked, self._subformulas.file.definitions
        asked = [name for name in bodies if definitions[name].at in (None, event.lifeline)]
        invariants = [name for name in asked if definitions[name].keyword == "invariant"]
        for kind, names, slots in (
            ("verdict", asked, program.verdicts),
            ("invariant", invariants, program.invariants),
        ):
            for name in sorted(slots.keys() - names):
                yield Obligation(topic, FALSE, f"the {kind} {name} does not belong here")
            for name in names:
                if not 0 <= slots.get(name, -1) < len(event.new.truths):
                    yield Obligation(topic, FALSE, f"the {kind} {name} has no place")
                    continue
                expected = partial(self._rules.now, bodies[name])
                actual = event.new.truths[slots[name]]
                yield self._equal(topic, f"the {kind} {name}", actual, expected)
        yield self._equal(
            topic,
            "the mark that all invariants hold",
            event.new.sound,
            lambda: self._terms.all(self._rules.now(bodies[name]) for name in invariants),
        )

    def _handed_on(self) -> Iterator[Obligation]:
        event, rules, layout = self._event, self._rules, self._event.layout
        check = partial(self._equal, Topic.HANDS_ON_WHAT_IT_KNOWS)

        def copy(subject: object, actual: Term, wanted: Term) -> Obligation:
            return check(subject, actual, lambda: wanted)

        count = self._terms.apply("Int", "+", event.old.count, ONE)
        yield copy("the count of events", event.new.count, count)
        yield copy("the label", event.new.label, event.label)
        for lifeline, items in layout.records.items():
            new, merged = event.new.known.records[lifeline], event.merged.records[lifeline]
            own, where = lifeline == event.lifeline, f" in the record of {show_lifeline(lifeline)}"
            yield copy(f"the number{where}", new.number, count if own else merged.number)
            yield copy(f"the identity{where}", new.identity, merged.identity)
            for item, field, relayed in zip(items, new.fields, merged.fields, strict=True):
                if isinstance(item, Subformula):
                    subject, present = words(item, where), partial(rules.now, item)
                else:
                    subject, present = words(Quoted(item), where), partial(rules.value, item)
                yield check(subject, field, present) if own else copy(subject, field, relayed)
        for one, bit in zip(layout.bits, event.new.known.bits, strict=True):
            yield check(words("the bit of ", one), bit, partial(rules.now, one))

    def _shortcuts(self) -> Iterator[Obligation]:
        lines = self._program.source.split("\n")
        for number, goal in (*self._event.executor.requirements, *self._loops.requirements):
            line = lines[number - 1].strip()
            # The compiler's names are trusted only to point at the culprit.
            target = re.match(r"t(\d+) =", line)
            slot = self._program.slots.get(int(target[1])) if target else None
            part = () if slot is None else (", for ", self._event.layout.truths[slot])
            complaint = words("an operator may meet other types in `", clip(line), "`", *part)
            yield Obligation(Topic.KEEPS_SHORTCUTS_TO_THEIR_TYPES, goal, complaint)
