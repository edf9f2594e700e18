"""The questions of a crosscheck."""

import itertools
import random

from hitherto_checker.conformance import answers
from hitherto_checker.conformance.generators.conversations import Talker
from hitherto_checker.conformance.generators.guards import Vocabulary
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import Walk
from hitherto_checker.conformance.generators.texts import Writer
from hitherto_checker.conformance.questions import Message
from hitherto_spec.errors import HithertoError

_SHARES = {"local": 6, "settlement": 3, "syntax": 1, "declarations": 0.5, "conversations": 1.5}


def generate(seed: int, number: int, features: frozenset[str]) -> Message:
    """Depends on its arguments alone."""
    kinds = [(feature, share) for feature, share in _SHARES.items() if feature in features]
    if not kinds:
        raise HithertoError(
            "no question can be put to both, so nothing would be checked",
            hint=f"they must share `core`, or one of {', '.join(_SHARES)}",
        )
    rng = RandomSource(random.Random(f"{seed}/{number}").randrange)
    match rng.weighted(kinds):
        case "settlement":
            commands = itertools.islice(Walk(rng).commands(), rng.between(10, 60))
            return {"op": "settle", "commands": [answers.plain(command) for command in commands]}
        case "conversations":
            return Talker(rng).question()
        case "syntax":
            return {"op": "parse", "text": Writer(rng, features).formula_text()}
        case "declarations":
            return {"op": "parse_file", "text": Writer(rng, features).file_text()}
    words = Vocabulary(rng, features)
    formula = words.formula(rng.pick([0, 1, 1, 2, 2, 3, 4]))
    return {"op": "verdicts", "formula": formula, "trace": words.run(rng.between(1, 20))}
