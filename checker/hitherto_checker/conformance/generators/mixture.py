"""The questions of a crosscheck."""

import itertools
import random

from hitherto_checker.conformance import answers
from hitherto_checker.conformance.builtin import defined_answer
from hitherto_checker.conformance.features import needed
from hitherto_checker.conformance.generators import policies
from hitherto_checker.conformance.generators.conversations import Talker
from hitherto_checker.conformance.generators.exchanges import Exchanger
from hitherto_checker.conformance.generators.guards import Vocabulary
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import Walk
from hitherto_checker.conformance.generators.texts import Writer
from hitherto_checker.conformance.generators.transactions import Scripter
from hitherto_checker.conformance.questions import Message
from hitherto_spec.errors import HithertoError

_TRIES = 2
_SHARES = {"local": 6, "settlement": 3, "syntax": 1, "declarations": 0.5, "conversations": 1.5}
_SHARES |= {"stamps": 0.5, "engine": 0.3}


def generate(seed: int, number: int, features: frozenset[str]) -> Message:
    """Depends on its arguments alone."""
    kinds = [(feature, share) for feature, share in _SHARES.items() if feature in features]
    if not kinds:
        raise HithertoError(
            "no question can be put to both, so nothing would be checked",
            hint=f"they must share `core`, or one of {', '.join(_SHARES)}",
        )
    rng = RandomSource(random.Random(f"{seed}/{number}").randrange)
    kind = rng.weighted(kinds)
    # A slip in a text, or an object after `in`, may need a feature by accident.
    while not needed(question := _question(rng, kind, features)) <= features:
        pass
    return question


def policy(rng: RandomSource, features: frozenset[str]) -> Message:
    """A `verdicts` question of `policies`: the first of a few whose verdicts are not all alike."""
    for _ in range(_TRIES):
        question = policies.Policy(rng, features).question()
        if len(set(defined_answer(question) or (True, False))) > 1:
            break
    expires = any(within is not None for _, _, within, *_ in question.get("kept", ()))
    return policies.with_burst(rng, question) if expires and rng.chance(0.15) else question


def _question(rng: RandomSource, kind: str, features: frozenset[str]) -> Message:
    is_of_guards = kind in ("local", "syntax", "declarations")
    if is_of_guards and not features.isdisjoint(policies.FEATURES) and rng.chance(0.6):
        if kind == "local":
            return policy(rng, features)
        op = "parse" if kind == "syntax" else "parse_file"
        return {"op": op, "text": Writer(rng, features).policy_text(whole=op == "parse_file")}
    match kind:
        case "settlement":
            commands = itertools.islice(Walk(rng).commands(), rng.between(10, 60))
            return {"op": "settle", "commands": [answers.plain(command) for command in commands]}
        case "conversations":
            return Talker(rng).question()
        case "stamps":
            return Exchanger(rng).question()
        case "engine":
            return Scripter(rng).question()
        case "syntax":
            return {"op": "parse", "text": Writer(rng, features).formula_text()}
        case "declarations":
            return {"op": "parse_file", "text": Writer(rng, features).file_text()}
    words = Vocabulary(rng, features)
    formula = words.formula(rng.pick([0, 1, 1, 2, 2, 3, 4]))
    return {"op": "verdicts", "formula": formula, "trace": words.run(rng.between(1, 20))}
