"""A seeded code-review run of any size."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

REVIEW = Path(__file__).parent.parent / "examples" / "code_review" / "review.cpl"
CORE = ["Author", "Tests", "Security", "Committer"]


class Step(NamedTuple):
    lifeline: str
    kind: str  # "act", "send", "recv" or "decide"
    values: dict[str, str] | None = None
    message: int = 0


def lifelines(count: int) -> list[str]:
    return CORE + [f"Relay{n}" for n in range(count - len(CORE))]


def review_text(count: int) -> str:
    """The review guards, with `count` lifelines declared."""
    declared = "lifelines " + ", ".join(lifelines(count))
    return re.sub(r"(?m)^lifelines .*$", declared, REVIEW.read_text())


def review_run(count: int, events: int, seed: int = 1) -> Iterator[Step]:
    """About a third each of sends, receives, and acts or decisions. Messages overtake.

    Half of the time a core lifeline is picked, so that the guard stays lively among many relays.
    """
    rng, names = random.Random(seed), lifelines(count)
    in_flight: list[tuple[int, str]] = []

    def someone() -> str:
        return rng.choice(CORE if rng.random() < 0.5 else names)

    for n in range(events):
        roll, who, candidate = rng.random(), someone(), f"c{n // 200}"
        if roll < 0.36 and in_flight:
            message, addressee = in_flight.pop(rng.randrange(len(in_flight)))
            yield Step(addressee, "recv", None, message)
        elif roll < 0.67:
            in_flight.append((n, someone()))
            yield Step(who, "send", None, n)
        elif who in ("Tests", "Security"):
            status = "passed" if rng.random() < 0.8 else "failed"
            yield Step(who, "act", {"status": status, "checked": candidate})
        elif who == "Committer" and rng.random() < 0.5:
            yield Step(who, "decide")
        else:
            yield Step(who, "act", {"candidate": candidate})
