"""What is to be proved, and how to say it if it is false."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from hitherto_proofs.compiled.terms import Term


class Topic(enum.Enum):
    """Each is one claim about the generated code."""

    STARTS_BLANK = (
        "a monitor starts with no events, blank records, clear bits, unset variables and false "
        "parts (M2)"
    )
    MERGES_STAMPS = (
        "each stamp in turn is merged by M4, or else refused exactly as M9 to M11 say, whatever "
        "the comparison of two different identities computes"
    )
    APPLIES_UPDATES = (
        "a variable that the event sets takes that value, as given or as admitted, and the others "
        "keep theirs; which values are admitted is not checked"
    )
    FOLLOWS_THE_RECURRENCES = (
        "each part's truth is what M5 makes of its operands, and each comparison is of the right "
        "terms after the merge and the updates, whatever the comparisons themselves compute"
    )
    GIVES_THE_VERDICTS = (
        "each guard and invariant that is asked on a lifeline is read from the place of its truth, "
        "and the state is marked sound exactly if those invariants hold"
    )
    HANDS_ON_WHAT_IT_KNOWS = (
        "an event is counted once, and hands on its label, its own record, the merged records of "
        "others and the truth of each `seen` (M2, M3)"
    )
    KEEPS_SHORTCUTS_TO_THEIR_TYPES = (
        "outside admission, Python's own operators meet only the types on which they are trusted "
        "to agree with the specification"
    )


@dataclass(frozen=True)
class Words:
    """Put together only if they are needed, since a formula is slow to print."""

    parts: tuple[object, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def words(*parts: object) -> Words:
    return Words(parts)


@dataclass(frozen=True)
class Obligation:
    topic: Topic
    goal: Term
    complaint: object  # what is wrong if the goal is false
    shown: Sequence[tuple[object, Term]] = ()  # what a counterexample gives the values of
