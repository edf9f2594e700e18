"""The obligations of one turn of the loop over stamps: M4, and the refusals M9 to M11."""

from collections.abc import Iterator

from hitherto_proofs.compiled import knowledge
from hitherto_proofs.compiled.event import Event
from hitherto_proofs.compiled.knowledge import Record
from hitherto_proofs.compiled.obligations import Obligation, Topic, words
from hitherto_proofs.compiled.terms import ZERO, Term, Terms
from hitherto_spec.guards.printer import show_lifeline

_TOPIC = Topic.MERGES_STAMPS


def obligations(event: Event) -> Iterator[Obligation]:
    terms, layout, turn = event.terms, event.layout, event.turn
    held, stamp, result = (
        knowledge.read(row, layout, terms) for row in (turn.held, event.stamp, turn.result)
    )
    if layout.records or layout.bits:
        reached = terms.implies(event.stamps.nonempty, turn.reached)
        yield Obligation(_TOPIC, reached, "stamps may be ignored")
    yield Obligation(_TOPIC, terms.no(event.stray_refusal), "an event is refused for no stamp")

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
        for rule, reason in _refusals(old, offered, own, terms).items():
            reasons.append(reason)
            complaint = f"a stamp is accepted that {rule} refuses for its record of {name}"
            yield Obligation(_TOPIC, terms.no(terms.all([accepted, reason])), complaint, shown)
        yield Obligation(
            _TOPIC,
            terms.implies(accepted, _is_the_newer(new, old, offered, own, terms)),
            f"the record of {name} that is kept is not the newer one",
            [*shown, ("the number kept", new.number)],
        )
    excused = terms.implies(turn.refused, terms.any(reasons))
    yield Obligation(_TOPIC, excused, "a stamp is refused for no reason in M9 to M11", everything)
    for one, *bits in zip(layout.bits, held.bits, stamp.bits, result.bits, strict=True):
        yield Obligation(
            _TOPIC,
            terms.implies(accepted, terms.same(bits[2], terms.any(bits[:2]))),
            words("the bit of ", one, " is merged wrongly"),
            list(zip(("the bit held", "the bit offered", "the bit kept"), bits, strict=True)),
        )


def _refusals(held: Record, offered: Record, own: bool, terms: Terms) -> dict[str, Term]:
    knows = [terms.test(">", record.number, ZERO) for record in (offered, held)]
    differ = terms.no(terms.same(held.identity, offered.identity))
    stranger = terms.all([differ, terms.test("strangers", held.identity, offered.identity)])
    forked = terms.test("forked", held.number, held.identity, offered.number, offered.identity)
    alike = terms.all(
        terms.test("alike", one, other) if one.sort == "Value" else terms.same(one, other)
        for one, other in zip(held.terms, offered.terms, strict=True)
    )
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
