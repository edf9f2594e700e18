"""Finding a string that passes given tests, or proving that there is none."""

import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, permutations, product
from typing import NamedTuple

from hitherto_checker.solver import regexes, smt
from hitherto_checker.solver.domains import Domain, Signature, Test
from hitherto_checker.solver.z3_process import Z3

_EFFORT = 5_000_000
_MOST_ORDERS = 24
_FILLERS = string.ascii_lowercase + string.digits


class Verdict(NamedTuple):
    """At most one is given. `core` is a part of the signature that no other string has."""

    example: str | None = None
    core: Signature | None = None


def guesses(domain: Domain, signature: Signature, contained: list[str]) -> Iterator[str]:
    """Plain strings that might pass these tests and contain these texts, the plainest first."""
    tests = list(domain.tests)
    pieces = list(contained)
    for test in (tests[number] for number, passed in signature if passed):
        text = str(test.literal.value)
        if test.how == "inside":
            yield from (text[n : n + size] for size in (1, 2, 3) for n in range(len(text)))
        elif test.how != "above":
            pieces.append(regexes.sample(text) if test.how == "matches" else text)
    for order in islice(permutations(dict.fromkeys(pieces)), _MOST_ORDERS):
        stems = dict.fromkeys(("".join(order), " ".join(order)))
        yield from stems
        for shape, stem in product(("{}{}", "{} {}", "{1}{0}", "{1} {0}"), stems):
            yield from (shape.format(stem, filler) for filler in _FILLERS)


def ask(domain: Domain, signature: Signature, others: Iterable[str], z3: Z3) -> Verdict:
    """Look for a string with this signature that is none of `others`.

    A test that Z3 cannot express is left out, so an example may fail it, but a core is sure.
    """
    translator, tests = regexes.Translator(), list(domain.tests)
    demands: dict[str, str] = {}
    for number, passed in signature:
        with suppress(regexes.Inexpressible, RecursionError):
            fact = f"(str.in_re s {_language(tests[number], translator)})"
            demands[f"test{number}"] = fact if passed else smt.negate(fact)
    facts = ["(str.in_re s (re.* letter))"]
    facts += [f"(not (str.in_re s {translator.text(other)}))" for other in others]
    facts += [f"(= {name} {fact})" for name, fact in demands.items()]
    z3.send(
        "\n".join(
            ["(reset) (set-option :produce-unsat-cores true) (declare-const s String)"]
            + [translator.alphabet(), *(f"(declare-const {name} Bool)" for name in demands)]
            + [f"(assert {fact})" for fact in facts]
        )
    )
    z3.send("(declare-const plain Bool) (assert (= plain (str.in_re s (re.* familiar))))")
    outcome = z3.check([*demands, "plain"], _EFFORT)
    if outcome != "sat":
        outcome = z3.check(demands, _EFFORT)
    if outcome == "sat":
        return Verdict(example=translator.decode(z3.send("(get-value (s))")))
    if outcome == "unsat":
        (core,) = smt.parse(z3.send("(get-unsat-core)"))
        return Verdict(core=tuple(pair for pair in signature if f"test{pair[0]}" in core))
    return Verdict()


def _language(test: Test, translator: regexes.Translator) -> str:
    text = test.literal.value
    if not isinstance(text, str):
        return "re.none"
    if test.how == "has":
        return f"(re.++ {regexes.ANYTHING} {translator.text(text)} {regexes.ANYTHING})"
    ways = {"matches": translator.search, "inside": translator.parts_of, "above": translator.above}
    return ways[test.how](text)
