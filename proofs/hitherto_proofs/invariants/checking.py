"""The claims about the model of settlement."""

from collections.abc import Iterator

from hitherto_proofs.claims import Claim, Progress, Status
from hitherto_proofs.invariants import induction
from hitherto_proofs.invariants.properties import LEMMAS, SAFETY, WITNESSES
from hitherto_proofs.invariants.runs import Runs
from hitherto_proofs.invariants.transitions import TRANSITIONS


def claims(progress: Progress) -> list[Claim]:
    found = safety(progress)
    runs = Runs(TRANSITIONS)
    total = len(WITNESSES) + sum(len(one.needs) for one in SAFETY)
    for source in (reachability(runs), necessity(runs)):
        for claim in source:
            found.append(claim)
            progress("searching settlement's runs, claim", len(found) - len(SAFETY), total)
    return found


def safety(progress: Progress) -> list[Claim]:
    """The properties lean on each other, so none is proved unless all are."""
    invariant = {one.name: one.formula for one in SAFETY} | LEMMAS
    gaps = list(induction.gaps(invariant, TRANSITIONS, progress))
    status: Status = "proved"
    if gaps:
        status = "failed" if any(how == "failed" for how, _ in gaps) else "unknown"
    detail = "\n".join(words for how, words in gaps if how == status)
    opening = "In the model of settlement, with any number of transactions, calls and crashes"
    return [Claim(one.name, f"{opening}, {one.words}.", "Z3", status, detail) for one in SAFETY]


def reachability(runs: Runs) -> Iterator[Claim]:
    for witness in WITNESSES:
        statement = f"The model of settlement has a run in which {witness.words}."
        yield Claim(witness.name, statement, "Z3", *runs.find(witness.end, through=witness.through))


def necessity(runs: Runs) -> Iterator[Claim]:
    for one in SAFETY:
        for rule in one.needs:
            yield Claim(
                f"{one.name} needs {rule.name.lower()}",
                f"Without the rule that {rule.value}, the model of settlement has a run from its "
                f"first state that breaks {one.name}.",
                "Z3",
                *runs.find(~one.formula, without=rule),
            )
