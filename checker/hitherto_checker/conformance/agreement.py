"""The claim that ties the Lean theorems to the Python: both are put to the same tests."""

from functools import partial

from hitherto_checker.conformance.differential import run_crosscheck
from hitherto_checker.conformance.features import FEATURES, implied
from hitherto_checker.conformance.implementations import Implementation
from hitherto_checker.conformance.runner import run_suites
from hitherto_proofs.claims import Claim, Progress

CASES, SEED = 2000, 0
STATEMENT = (
    "The program that is compiled from Lean's definitions, and the Python, each give the suites' "
    "answers, and they agree on generated cases. This is a test, and no proof."
)
_TIMEOUT = 600.0  # so that a busy machine is not taken for a wrong program

_claim = partial(Claim, "lean_agrees_with_python", STATEMENT, "testing")


def not_run(why: str) -> Claim:
    return _claim("not run", why)


def claim(progress: Progress, lean: Implementation = "lean") -> Claim:
    lines = []
    for implementation in (lean, "reference"):
        result = run_suites(implementation, None, _TIMEOUT, progress)
        lines.append(str(result))
        if not result.ok:
            return _claim("failed", "\n".join([*lines, *map(str, result.failures[:1])]))
    both = run_crosscheck(lean, "reference", CASES, SEED, None, False, _TIMEOUT, progress)
    lines.append(str(both))
    if not both.ok:
        return _claim("failed", "\n".join([*lines, *map(str, both.disagreements)]))
    tied = implied(feature for feature, count in both.exercised.items() if count)
    untied = [feature for feature in FEATURES if feature not in tied]
    lines += [f"not compared with Lean: {', '.join(untied)}"] * bool(untied)
    return _claim("tested", "\n".join(lines))
