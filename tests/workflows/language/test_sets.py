"""No expression's value depends on the order that this process gives a set (W9)."""

import asyncio
import string

import pytest

from hitherto import RunFailed, WorkflowError
from tests.workflows.sources import flow_of

LETTERS = string.ascii_lowercase
TEXT = "{" + ", ".join(map(repr, LETTERS)) + "}"


def result_of(expression):
    body = f"""
        with A:
            it = {expression}
            return it
    """
    flow = flow_of(body, signature="(tags: set[str])", KNOWN={"a", "b"}, NESTED=[{"a", "b"}])
    return asyncio.run(flow(set(LETTERS)))


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("list(tags)", list(LETTERS)),
        ("[*tags]", list(LETTERS)),
        ("tuple(tags - tags | tags)", tuple(LETTERS)),
        ("[tag for tag in tags]", list(LETTERS)),
        ("[list(one) for one in [tags]]", [list(LETTERS)]),
        ("f'{tags} {tags!r}'", f"{TEXT} {TEXT}"),
        ("str(tags)", TEXT),
        ("'%s' % tags", TEXT),
        ("min(tags, tags)", set(LETTERS)),
        ("tags & KNOWN | {'!'}", {"a", "b", "!"}),
        ("[tag for tag in tags if tag in KNOWN]", ["a", "b"]),
        ("sorted(KNOWN)", ["a", "b"]),
    ],
)
def test_a_variables_set_is_taken_in_order(expression, wanted):
    assert result_of(expression) == wanted


@pytest.mark.parametrize(
    "expression", ["list(KNOWN)", "list(NESTED[0])", "list(max(KNOWN, {'c'}))", "'%s' % KNOWN"]
)
def test_a_constants_order_is_refused(expression):
    with pytest.raises(WorkflowError, match="a set's order") as refused:
        result_of(expression)
    assert not isinstance(refused.value, RunFailed)


def test_text_that_would_show_an_inner_set_fails_the_run():
    with pytest.raises(RunFailed, match="would show a set"):
        result_of("str([tags])")
