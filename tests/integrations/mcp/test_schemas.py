"""Patterns and defaults in a tool's schema, and numbers in its arguments."""

import pytest

from hitherto.integrations._agents.schemas import with_defaults
from hitherto.integrations.mcp import messages, schemas


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Zoë", "p{L}"),
        (r"^(?<year>\d{4})-\k<year>$", "2026-2026", "2026-2027"),
        (r"^[^]\u{1F600}$", "\n😀", "😀"),
        (r"^(?<a>x)\-\_$", "x-_", "x"),
        (r"^(?P<name>\w+)\Z", "né", "n é"),
        (r"^\w+$", "né", "n é"),
    ],
)
def test_a_pattern_in_either_dialect(pattern, good, bad):
    of_values = schemas.validator({"properties": {"a": {"pattern": pattern}}})
    assert [of_values.is_valid({"a": one}) for one in (good, bad, 7)] == [True, False, True]
    for others in ("additionalProperties", "unevaluatedProperties"):
        of_keys = schemas.validator({"patternProperties": {pattern: {"const": 1}}, others: False})
        seen = [of_keys.is_valid(one) for one in ({good: 1}, {good: 2}, {bad: 1})]
        assert seen == [True, False, False]


def test_a_pattern_that_nothing_reads_lets_nothing_through():
    with pytest.raises(ValueError, match="no regular expression"):
        schemas.validator({"pattern": "("}).is_valid("(")


def test_defaults_at_every_depth():
    line = {"type": "object", "properties": {"n": {"default": 1}, "more": {"$ref": "#/$defs/a~1b"}}}
    card, cash = ({"properties": {"by": {"const": by}, "fee": {"default": by}}} for by in "ab")
    schema = {
        "$defs": {"a/b": line},
        "allOf": [{"properties": {"force": {"default": True}}}, {"$ref": "#"}],
        "properties": {
            "lines": {"items": {"$ref": "#/$defs/a~1b"}},
            "one": {"anyOf": [{"$ref": "#/$defs/a~1b"}, {"type": "null"}], "default": None},
            "pay": {"oneOf": [card, cash]},
        },
    }
    assert with_defaults({}, schema) == {"one": None, "force": True}
    given = {"lines": [{"more": {}}, {"n": 2}], "one": {}, "pay": {"by": "b"}, "force": None}
    assert with_defaults(given, schema) == {
        "lines": [{"n": 1, "more": {"n": 1}}, {"n": 2}],
        "one": {"n": 1},
        "pay": {"by": "b", "fee": "b"},
        "force": None,
    }
    assert given["one"] == {}


def test_the_defaults_of_a_schema_that_refers_to_itself_end():
    schema = {"properties": {"next": {"$ref": "#", "default": {}}, "n": {"default": 1}}}
    assert with_defaults({}, schema) == {"next": {"n": 1}, "n": 1}


def call_with(number):
    return b'{"jsonrpc": "2.0", "id": 1, "method": "a", "params": {"n": %s}}' % number.encode()


@pytest.mark.parametrize(
    "number", ["0.1", "19.990", "0.10000000000000001", "1E3", "-0.0", "5e-324"]
)
def test_a_float_passes_however_it_is_spelt(number):
    assert messages.from_client(call_with(number))["params"]["n"] == float(number)


@pytest.mark.parametrize("number", ["12345678901234567.89", "50.000000000000000001", "1e-400"])
def test_a_number_is_never_rounded(number):
    with pytest.raises(messages.Malformed, match="would be rounded"):
        messages.from_client(call_with(number))
