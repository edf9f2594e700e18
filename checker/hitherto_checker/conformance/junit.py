"""Results as JUnit XML, for CI systems."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree

from hitherto_checker.conformance.differential import Crosscheck
from hitherto_checker.conformance.runner import Conformance
from hitherto_spec.text import printable

_TAGS = {"wrong": "failure", "errored": "error", "skipped": "skipped"}


class _Test(NamedTuple):
    suite: str
    name: str
    status: str
    message: str = ""
    text: str = ""


def of_conformance(result: Conformance) -> str:
    tests = []
    for outcome in result.outcomes:
        topic, _, name = outcome.case.name.rpartition("/")
        message = outcome.reason.partition("\n")[0] or outcome.case.description
        text = str(outcome) if outcome.failed else ""
        tests.append(_Test(topic, name, outcome.status, message, text))
    return _document(result.name, tests)


def of_crosscheck(result: Crosscheck) -> str:
    tests = [
        _Test(
            "crosscheck", f"case {d.number}", "errored" if any(d.errors) else "wrong", text=str(d)
        )
        for d in result.disagreements
    ]
    tests = [test._replace(message=str(result)) for test in tests]
    passed = _Test("crosscheck", f"{result.agreed} cases from seed {result.seed}", "passed")
    if not result.agreed:
        passed = passed._replace(status="errored", message="every case was declined")
    return _document(" and ".join(result.names), tests or [passed])


def of_error(message: str) -> str:
    return _document("hitherto", [_Test("hitherto", "start", "errored", message)])


def _document(name: str, tests: list[_Test]) -> str:
    """All text has been through `printable`, since XML cannot hold control characters."""
    root = ElementTree.Element("testsuites", _totals(name, tests))
    for title, group in groupby(tests, lambda test: test.suite):
        members = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _totals(title, members))
        for test in members:
            names = {"classname": printable(title), "name": printable(test.name)}
            case = ElementTree.SubElement(suite, "testcase", names)
            if tag := _TAGS.get(test.status):
                ElementTree.SubElement(case, tag, message=printable(test.message)).text = test.text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _totals(name: str, tests: Iterable[_Test]) -> dict[str, str]:
    counts = Counter(test.status for test in tests)
    return {
        "name": printable(name),
        "tests": str(counts.total()),
        "failures": str(counts["wrong"]),
        "errors": str(counts["errored"]),
        "skipped": str(counts["skipped"]),
    }
