"""Results as JUnit XML, for CI systems."""

from hitherto_checker.conformance.differential import Crosscheck
from hitherto_checker.conformance.runner import Conformance
from hitherto_checker.junit import Case, document


def of_conformance(result: Conformance) -> str:
    tests = []
    for outcome in result.outcomes:
        topic, _, name = outcome.case.name.rpartition("/")
        message = outcome.reason.partition("\n")[0] or outcome.case.description
        text = str(outcome) if outcome.failed else ""
        tests.append(Case(topic, name, outcome.status, message, text))
    return document(result.name, tests)


def of_crosscheck(result: Crosscheck) -> str:
    tests = [
        Case("crosscheck", f"case {d.number}", "errored" if any(d.errors) else "wrong", text=str(d))
        for d in result.disagreements
    ]
    tests = [test._replace(message=str(result)) for test in tests]
    passed = Case("crosscheck", f"{result.agreed} cases from seed {result.seed}", "passed")
    if not result.agreed:
        passed = passed._replace(status="errored", message="every case was declined")
    return document(" and ".join(result.names), tests or [passed])
