"""The JSON Schemas take what Hitherto writes, refuse what is wrong, and follow the messages."""

import io
import json
import re
import sys
from typing import get_args

import msgspec
import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from hitherto import HithertoError
from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance import questions
from hitherto_checker.conformance.builtin import SPEC, Builtin
from hitherto_checker.conformance.features import FEATURES
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.server import serve
from hitherto_checker.conformance.suites import BUILT_IN
from hitherto_spec import limits, values
from hitherto_spec.guards import syntax
from hitherto_spec.settlement import messages as m
from tests.conformance.faulty_keepers import AMissingTimeStandsStill, DropsComeLast
from tests.settlement.scheduler.mutants import NeverLate
from tests.support import ROOT

SCHEMAS = {
    path.name: json.loads(path.read_text("utf-8"))
    for path in sorted(BUILT_IN.with_name("schemas").glob("*.json"))
}
DEFINITIONS = SCHEMAS["definitions.schema.json"]["$defs"]
# It retrieves nothing, so a reference to any other document is an error.
REGISTRY = Registry().with_resources((n, Resource.from_contents(s)) for n, s in SCHEMAS.items())
SUITE, PROTOCOL = "suite.schema.json", "protocol.schema.json"
REQUEST, REPLY = f"{PROTOCOL}#/$defs/request", f"{PROTOCOL}#/$defs/reply"


def faults(schema, document):
    validator = Draft202012Validator({"$ref": schema}, registry=REGISTRY)
    return [f"{e.json_path}: {e.message[:200]}" for e in validator.iter_errors(document)]


def served(lines):
    replies = io.BytesIO()
    serve("reference", io.BytesIO("\n".join(lines).encode()), replies)
    return [json.loads(line) for line in replies.getvalue().splitlines()]


@pytest.fixture
def _deep_stack():
    """The validator takes several frames for each level of a formula."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + 10 * limits.NESTING)
    yield
    sys.setrecursionlimit(before)


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_is_a_schema(name):
    meta = Draft202012Validator.META_SCHEMA
    assert SCHEMAS[name]["$schema"] == meta["$id"]
    assert list(Draft202012Validator(meta).iter_errors(SCHEMAS[name])) == []


@pytest.mark.usefixtures("_deep_stack")
@pytest.mark.parametrize("path", sorted(BUILT_IN.glob("*.json")), ids=lambda path: path.stem)
def test_a_built_in_suite(path):
    assert faults(SUITE, json.loads(path.read_text("utf-8"))) == []


@pytest.mark.parametrize(
    ("faulty", "feature"),
    [
        (Builtin("never late", SPEC.verdicts, NeverLate), "settlement"),
        (Builtin("always true", lambda _, trace, __: [True] * len(trace)), "core"),
        (DropsComeLast.reply, "core kept"),
        (AMissingTimeStandsStill.reply, "core time"),
    ],
    ids=["settle", "verdicts", "kept", "refused"],
)
def test_a_saved_crosscheck(tmp_path, faulty, feature):
    crosscheck("spec", faulty, features=feature.split()).save(path := tmp_path / "saved.json")
    assert faults(SUITE, json.loads(path.read_text())) == []
    assert (conform(faulty, cases(path)).wrong, conform("spec", cases(path)).passed) == (1, 1)


def test_generated_requests_and_their_replies():
    asked = [{"id": n, **generate(0, n, frozenset(FEATURES))} for n in range(100)]
    assert {request["op"] for request in asked} == set(questions.OPS)
    lines = [questions.encode(request) for request in [{"op": "hello", "protocol": 1}, *asked]]
    for request, reply in zip(map(json.loads, lines), served(lines), strict=True):
        assert faults(REQUEST, request) == []
        assert faults(f"{PROTOCOL}#/$defs/{request['op']}_reply", reply) == []


def test_replies_that_are_errors():
    replies = served(["not JSON", '{"op": "parse", "id": 1}', '{"op": "hello", "protocol": 0}'])
    assert [faults(f"{PROTOCOL}#/$defs/error_reply", reply) for reply in replies] == [[]] * 3


def test_the_conversation_in_the_specification():
    text = (ROOT / "spec" / "conformance.md").read_text("utf-8")
    lines = re.findall(r"^([<>]) (\{.*)", text, re.M)
    assert lines
    for side, line in lines:
        assert faults(REQUEST if side == ">" else REPLY, json.loads(line)) == []
        assert faults(PROTOCOL, json.loads(line)) == []


TRUE, ONE = ["const", True], ["lit", 1]
HEAD = {"name": "a", "description": "A case.", "rules": ["G1"]}
CALL = {"op": "call", "epoch": 1, "kind": "read", "scopes": [["a"]]}


def suite(case):
    return {"version": 1, "cases": [case]}


def verdicts(formula=TRUE, **line):
    question = {"op": "verdicts", "formula": formula, "trace": [{"lifeline": "A", **line}]}
    return {**HEAD, **question, "verdicts": [True]}


def parse(text="true", formula=TRUE):
    return {**HEAD, "op": "parse", "text": text, "formula": formula}


def parse_file(file):
    return {**HEAD, "op": "parse_file", "text": "", "file": file}


def settle(command, *actions):
    return {**HEAD, "op": "settle", "steps": [{"command": command, "actions": list(actions)}]}


def without(data, key):
    return {name: value for name, value in data.items() if name != key}


@pytest.mark.parametrize(
    "case",
    [
        {**verdicts(), "text": "true"},
        verdicts(["cmp", "==", ["lit", ["iff", 1, 2, 3]], ONE], send="m", set={"x": None}),
        parse(["(", ["not ", 3]], None),
        parse(formula=["and", TRUE, ["name", "n"], ["iff", TRUE, TRUE]]),
        parse_file(None),
        parse_file([["A"], [["x", "int"], ["y", "choice", 1]], [["guard", "g", None, TRUE]]]),
        settle({**CALL, "tries": 0, "voids": True}, {"do": "reject"}),
        settle({"op": "begin", "key": None}, {"do": "settle", "epoch": 1, "reason": None}),
    ],
)
def test_the_schema_and_the_reader_both_take(write, case):
    assert faults(SUITE, suite(case)) == []
    assert len(cases(write("right.json", json.dumps(suite(case))))) == 1


WRONG_CASES = [
    *(without(verdicts(), key) for key in verdicts()),
    {**verdicts(), "op": "verdict"},
    {**verdicts(), "rules": "G1"},
    {**verdicts(), "verdicts": [1]},
    {**verdicts(), "steps": []},
    verdicts([]),
    verdicts(ONE),
    verdicts(["prev"]),
    verdicts(["const", 1]),
    verdicts(["since", TRUE, TRUE, TRUE]),
    verdicts(["cmp", "=", ONE, ONE]),
    verdicts(["cmp", "==", ["arith", "/", ONE, ONE], ONE]),
    verdicts(["cmp", "==", TRUE, ONE]),
    verdicts(["name", "n"]),
    verdicts(["at", "A", ["iff", TRUE, TRUE]]),
    verdicts(["not", ["or", TRUE, TRUE, TRUE]]),
    verdicts(lifeline=""),
    verdicts(event=None),
    verdicts(send=1),
    verdicts(recv=[1]),
    verdicts(run="r"),
    verdicts(time=True),
    {**verdicts(), "kept": {}},
    {**verdicts(), "kept": [["s", None, None, "=", []]]},
    {**verdicts(), "kept": [["s", None, -1, "=", [[[], ONE, [], TRUE]]]]},
    {**verdicts(), "kept": [["s", None, None, "-=", [[[], ONE, [], TRUE]]]]},
    {**verdicts(), "kept": [["s", None, None, "=", [[[], TRUE, [], TRUE]]]]},
    {**verdicts(), "macros": [["f", [1], ONE]]},
    without(parse(), "formula"),
    parse(text=[["a", -1]]),
    parse(text=[["a"]]),
    parse(formula=["and", TRUE]),
    parse_file([[], []]),
    parse_file([[], [], [["guard", "g", TRUE]]]),
    {**HEAD, "op": "settle", "steps": [{"command": CALL}]},
    settle({"op": "commit", "epoch": 1}),
    settle({"op": "crash", "epoch": 1}),
    settle(without(CALL, "kind")),
    settle({**CALL, "kind": "write"}),
    settle({**CALL, "scopes": ["a"]}),
    settle({**CALL, "epoch": True}),
    settle({**CALL, "idempotant": True}),
    settle(CALL, {"op": "open", "epoch": 1}),
    settle(CALL, {"do": "stick", "epoch": 1, "number": 1}),
    settle(CALL, {"do": "undo", "epoch": 1, "number": 1, "shows": []}),
    settle(CALL, {"do": "record", "epoch": 1, "phase": "open", "calls": [[1, "running"]]}),
]


@pytest.mark.parametrize(
    "document",
    [
        [],
        {"cases": [verdicts()]},
        {"version": 2, "cases": [verdicts()]},
        {"version": 1, "cases": []},
        *map(suite, WRONG_CASES),
    ],
)
def test_the_schema_and_the_reader_both_refuse(write, document):
    assert faults(SUITE, document)
    with pytest.raises(HithertoError):
        cases(write("wrong.json", json.dumps(document)))


@pytest.mark.parametrize(
    "line",
    [
        [],
        {},
        {"op": "hello"},
        {"op": "hello", "protocol": 2},
        {"op": "goodbye", "id": 1},
        {"op": "parse", "text": "true"},
        {"op": "parse", "id": 1, "text": ["true"]},
        {"op": "verdicts", "id": 1, "formula": TRUE},
        {"op": "verdicts", "id": 1, "formula": ["iff", TRUE, TRUE], "trace": []},
        {"op": "settle", "id": 1, "commands": [{"op": "seal"}]},
        {"name": "mine"},
        {"name": "mine", "features": ["cores"]},
        {"id": 1},
        {"verdicts": [True]},
        {"id": 1, "verdicts": [0]},
        {"id": 1, "formula": "true"},
        {"id": 1, "file": [[], [["x", "float"]], []]},
        {"id": 1, "actions": [{"do": "reject"}]},
        {"id": 1, "error": 500},
        {"id": 1, "declined": True},
    ],
)
def test_a_wrong_line(line):
    assert faults(PROTOCOL, line)


@pytest.mark.parametrize(
    "line",
    [
        {"op": "settle", "id": 1, "commands": [{"op": "crash", "more": 1}], "more": 1},
        {"op": "verdicts", "id": 1, "formula": TRUE, "trace": [{"lifeline": "A", "more": 1}]},
        {"id": 1, "actions": [[{"do": "reject", "more": 1}]], "more": 1},
    ],
)
def test_the_protocol_ignores_unknown_keys(line):
    assert faults(PROTOCOL, line) == []


def shape(schema):
    """What a field's schema says, in a form that does not depend on who wrote it."""
    if "$ref" in schema:
        return shape(DEFINITIONS[schema["$ref"].rpartition("/")[2]])
    if "enum" in schema:
        return set(schema["enum"])
    if "anyOf" in schema:
        return [shape(option) for option in schema["anyOf"]]
    if "prefixItems" in schema:
        return tuple(map(shape, schema["prefixItems"]))
    return {"of": shape(schema["items"])} if "items" in schema else schema["type"]


@pytest.mark.parametrize(
    ("name", "tag", "union"), [("command", "op", m.Command), ("action", "do", m.Action)]
)
def test_in_step_with_the_messages(name, tag, union):
    described = {}
    for branch in DEFINITIONS[name]["allOf"]:
        test = branch["if"]["properties"][tag]
        described |= dict.fromkeys(test.get("enum") or [test["const"]], branch["then"])
    kinds = {kind.__struct_config__.tag: kind for kind in get_args(union)}
    assert set(described) == set(DEFINITIONS[name]["properties"][tag]["enum"]) == set(kinds)
    for word, kind in kinds.items():
        fields, given = msgspec.structs.fields(kind), described[word].get("properties", {})
        assert {key: shape(schema) for key, schema in given.items()} == {
            field.name: shape(msgspec.json.schema(field.type)) for field in fields
        }
        assert described[word].get("required", []) == [f.name for f in fields if f.required]
        defaults = {key: schema["default"] for key, schema in given.items() if "default" in schema}
        assert json.dumps(defaults) == json.dumps(
            {field.name: field.default for field in fields if not field.required}
        )


def test_in_step_with_the_features_and_the_language():
    def operators(name, node):
        branches = DEFINITIONS[name]["allOf"]
        [then] = [b["then"] for b in branches if b["if"]["prefixItems"] == [{"const": node}]]
        return set(then["prefixItems"][1]["enum"])

    hello = SCHEMAS[PROTOCOL]["$defs"]["hello_reply"]
    assert set(hello["properties"]["features"]["items"]["enum"]) == set(FEATURES)
    assert operators("formula", "cmp") == set(values.COMPARISONS)
    assert operators("term", "arith") == set(values.ARITHMETIC)
    assert shape(DEFINITIONS["variable"]["anyOf"][0]) == ("string", set(syntax.TYPE_NAMES))
