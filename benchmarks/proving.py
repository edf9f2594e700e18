"""The definitions that Lean proves, run against the Python; and the proof of generated code, run
against the oracle."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

from benchmarks.measure import Result
from hitherto import Guards
from hitherto.guards.compiled import Compiled
from hitherto.guards.source import Source
from hitherto_checker import crosscheck, prove
from hitherto_checker.conformance import features, questions
from hitherto_checker.conformance.builtin import REFERENCE, SPEC
from hitherto_checker.conformance.generators import mixture
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_proofs.lean import toolchain
from hitherto_spec.guards.syntax import Definition

CASES = 100_000
POLICIES = 5_000

_SLIPS = [
    *[("and", "or"), ("or", "and"), ("not ", ""), ("is not", "is"), ("if ", "if not ")],
    *[("True", "False"), ("False", "True"), ("UNDEFINED", "None"), ("0", "1"), ("1", "0")],
    *[("<", "<="), (">", ">="), ("<=", "<"), (">=", ">"), ("+", "-"), ("2", "1")],
    *[("added", "assigned"), ("continue", "return"), ("last_writes", "list")],
]
_NAME = re.compile(r"\b([bckmprtvx])\d+\b")


def with_a_fault(code: str, seed: int) -> str:
    """One line with another word or name, or gone. Admission is spared: no claim covers it."""
    rng, lines = random.Random(seed), code.split("\n")
    admission = "".join(re.findall(r"(?s)if values:.*?variables = ", code)).split("\n")
    while True:
        line = lines[place := rng.randrange(len(lines))]
        slips = [(re.sub(r"\S.*", "None", line))]
        for old, new in _SLIPS:
            found = re.finditer(rf"(?<![a-z0-9]){re.escape(old)}", line)
            slips += [line[: one.start()] + new + line[one.end() :] for one in found]
        for one in _NAME.finditer(line):
            other = rng.choice(re.findall(rf"\b{one[1]}\d+\b", code))
            slips.append(line[: one.start()] + other + line[one.end() :])
        if (slip := rng.choice(slips)) == line or line in admission or line.startswith("def "):
            continue
        faulty = "\n".join([*lines[:place], slip, *lines[place + 1 :]])
        try:
            compile(faulty, "<guards>", "exec")
        except SyntaxError:
            continue
        return faulty


def proofs_against_runs(seeds: Iterable[int], *, faulty: bool) -> Counter[tuple[str, bool]]:
    """How many generated policies have each result, by whether their run goes as the oracle's."""
    text, found = Source.text, Counter[tuple[str, bool]]()
    for seed in seeds:
        question = mixture.policy(
            RandomSource(random.Random(seed).randrange), features.chosen(None)
        )
        formula, within = questions.formula_of(question)
        file = replace(within, definitions={"g": Definition("guard", "g", formula)})
        plant = mock.patch.object(Source, "text", lambda s, n=seed: with_a_fault(text(s), n))
        with plant if faulty else nullcontext():
            result = prove(guards=Guards(Compiled(file))).result
            try:
                verdicts = REFERENCE.answer(question)
            except Exception as error:  # a fault may raise anything
                verdicts = error
        found[result, verdicts == SPEC.answer(question)] += 1
    return found


def generated_code() -> Iterator[Result]:
    sound = proofs_against_runs(range(POLICIES), faulty=False)
    name = f"policies of {POLICIES:,} that are not proved, or run wrongly"
    yield Result(name, POLICIES - sound["holds", True], str(dict(sound)), at_most=0)
    faulty = proofs_against_runs(range(POLICIES), faulty=True)
    name = f"faulty programs of {POLICIES:,} that are proved, and run wrongly"
    yield Result(name, faulty["holds", False], str(dict(faulty)), at_most=0)


def results() -> Iterator[Result]:
    yield from generated_code()
    toolchain.install()
    result = crosscheck("lean", "reference", cases=CASES, keep_going=True, timeout=60)
    name = f"cases of {CASES:,} on which lean does not agree"
    yield Result(name, CASES - result.agreed, str(result), at_most=0)
