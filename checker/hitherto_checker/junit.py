"""JUnit XML, for CI systems."""

import os
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree

from hitherto_spec.errors import HithertoError
from hitherto_spec.text import printable

_TAGS = {"wrong": "failure", "errored": "error", "skipped": "skipped"}
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


class Case(NamedTuple):
    suite: str
    name: str
    status: str  # "passed", or a key of _TAGS
    message: str = ""
    text: str = ""


def document(name: str, cases: list[Case]) -> str:
    """All text goes through `printable`, since XML cannot hold control characters."""
    root = ElementTree.Element("testsuites", _totals(name, cases))
    for title, group in groupby(cases, lambda case: case.suite):
        members = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _totals(title, members))
        for case in members:
            names = {"classname": printable(title), "name": printable(case.name)}
            element = ElementTree.SubElement(suite, "testcase", names)
            text = "\n".join(map(printable, case.text.split("\n")))
            if tag := _TAGS.get(case.status):
                ElementTree.SubElement(element, tag, message=printable(case.message)).text = text
            elif text:
                ElementTree.SubElement(element, "system-out").text = text
    ElementTree.indent(root)
    return f"{_DECLARATION}{ElementTree.tostring(root, 'unicode')}\n"


def write(path: str, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise HithertoError(f"cannot write the report: {error.strerror}", file=path) from None


def write_error(path: str, message: str) -> None:
    """A command that fails must not leave an earlier report standing.

    Any other file is spared: if the option's value was forgotten, `path` was meant as an input.
    """
    if not _holds_something_else(path):
        write(path, document("hitherto", [Case("hitherto", "start", "errored", message)]))


def _holds_something_else(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(1024).replace(b"\r\n", b"\n")
    except OSError:
        return True
    return bool(head) and not head.startswith(f"{_DECLARATION}<testsuites".encode())


def _totals(name: str, cases: Iterable[Case]) -> dict[str, str]:
    counts = Counter(case.status for case in cases)
    return {
        "name": printable(name),
        "tests": str(counts.total()),
        "failures": str(counts["wrong"]),
        "errors": str(counts["errored"]),
        "skipped": str(counts["skipped"]),
    }
