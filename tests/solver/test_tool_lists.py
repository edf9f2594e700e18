"""Reading a tool list, what its schemas admit, and the names that it shows to be misspelt (Q19)."""

import json
import random

import jsonschema
import pytest

from hitherto_checker.readers.tool_lists import read_tools
from hitherto_checker.solver.scope import scope_of
from hitherto_checker.solver.shapes import shape_of
from hitherto_spec import parse_guards
from hitherto_spec.errors import HithertoError
from hitherto_spec.values import UNDEFINED

REFUND = {
    "type": "object",
    "properties": {
        "amount": {"type": "integer", "minimum": 1},
        "items": {"type": "array", "items": {"properties": {"price": {"type": "number"}}}},
        "notes": {"type": "object"},
    },
    "required": ["amount"],
}
BARE = {"name": "refund", "parameters": REFUND}


@pytest.mark.parametrize(
    "listed",
    [
        [BARE],
        BARE,
        [{"type": "function", "function": BARE}, {"type": "web_search"}],
        {"model": "m", "tools": [{"type": "function", **BARE}]},
        {"functions": [BARE, BARE]},
        [{"name": "refund", "input_schema": REFUND}],
        {"tools": [{"name": "refund", "inputSchema": REFUND}]},
        {
            "jsonrpc": "2.0",
            "id": 1,
            "result": {"tools": [{"name": "refund", "inputSchema": REFUND}]},
        },
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_style_of_list(tmp_path, listed, encoding):
    (file := tmp_path / "tools.json").write_text(json.dumps(listed, indent=1), encoding)
    assert read_tools(str(file)) == {"refund": REFUND}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no tool"),
        ('[\n{"name": "a"},\n{"nmae": "b"}]', "tools.json:3: this tool has no `name`"),
        ('["refund"]', "has no `name`"),
        ('[{"name": "a", "parameters": []}]', "the schema of `a` is no object"),
        ('[{"name": "a"},\n{"name": "a", "parameters": {}}]', ":2: `a` is listed twice"),
        ('[{"name": "a"}\n{', "tools.json:2:1: this is not JSON"),
    ],
)
def test_a_bad_list(write, text, words):
    with pytest.raises(HithertoError) as error:
        read_tools(write("tools.json", text))
    assert words in str(error.value)


SCALARS = [None, True, 0, 1, 2, 2.5, -1, "", "a", "abc"]
TYPES = ["string", "integer", "number", "boolean", "array", "object", "null"]


def value(rng, depth=2):
    shape = rng.choice(["scalar", "list", "object"] if depth else ["scalar"])
    if shape == "list":
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    if shape == "object":
        return {key: value(rng, depth - 1) for key in rng.sample("abc", rng.randint(0, 2))}
    return rng.choice(SCALARS)


def schema(rng, depth=2, followed=False):
    """One that is `followed` has only keywords whose meaning a shape has exactly."""

    def inner():
        return schema(rng, depth - 1, followed) if depth else rng.choice([True, {}, False])

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 3)]),
        "enum": lambda: rng.sample(SCALARS, 4),
        "required": lambda: rng.sample("abc", 1),
        "properties": lambda: {key: inner() for key in rng.sample("abc", 2)},
        **dict.fromkeys(["items", "additionalProperties"], inner),
        **dict.fromkeys(["anyOf", "allOf"], lambda: [inner(), inner()]),
        **dict.fromkeys(["minimum", "maximum"], lambda: rng.choice([0, 1, 2.5])),
        **dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], lambda: rng.choice([0, 2])),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], lambda: 1),
    }
    if not followed:
        makers |= {
            "const": lambda: rng.choice(SCALARS),
            "pattern": lambda: "^a",
            "not": inner,
            "patternProperties": lambda: {"^[ab]": inner()},
            **dict.fromkeys(["oneOf", "prefixItems"], lambda: [inner(), inner()]),
            "$ref": lambda: "#/$defs/tree",
        }
    return {key: makers[key]() for key in rng.sample(sorted(makers), rng.randint(1, 3))}


def test_a_shape_admits_all_that_its_schema_does():
    tree = {"type": ["array", "integer"], "items": {"$ref": "#/$defs/tree"}}
    verdicts = set()
    for seed in range(300):
        rng = random.Random(seed)
        given = schema(rng, followed=seed % 2) | {"$defs": {"tree": tree}}
        shape = shape_of(given)
        drafts = [jsonschema.Draft202012Validator(given), jsonschema.Draft7Validator(given)]
        for one in (value(rng) for _ in range(20)):
            is_valid = drafts[0].is_valid(one)
            verdicts.add(is_valid)
            if seed % 2:
                assert shape.admits(one) == is_valid, (given, one)
                mended = shape.completed(one)
                assert mended is UNDEFINED or drafts[0].is_valid(mended), (given, one)
            elif "prefixItems" not in str(given):
                is_valid |= drafts[1].is_valid(one)
            assert shape.admits(one) or not is_valid, (given, one)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("given", "admitted", "refused"),
    [
        ({"type": "string", "default": None}, None, 1),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5, -1),
        ({"type": "object", "properties": {"a": {"type": "float"}}}, {"a": "x"}, 1),
        ({"type": "array", "items": {"$ref": "other.json#/a"}}, [1], 1),
        ({"type": "array", "items": {"$id": "x", "$ref": "#"}}, [1], 1),
    ],
)
def test_what_is_loosely_written_stays_free(given, admitted, refused):
    assert (shape_of(given).admits(admitted), shape_of(given).admits(refused)) == (True, False)


def test_references_are_not_written_out_for_ever():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(60)}
    assert len(list(shape_of({"$defs": doubling, "$ref": "#/$defs/d0"}).parts())) < 5000


def test_arguments_are_completed_with_what_is_required():
    completed = shape_of(REFUND).completed({"items": [{"price": "x"}], "other": 1})
    assert completed == {"items": [{"price": 1}], "other": 1, "amount": 1}


@pytest.mark.parametrize(
    ("rule", "message", "meant"),
    [
        ('invariant i: event == "refnud" -> false', "name `refnud`", "refund"),
        ('let names = ["Refund"]\ninvariant i: tool not in names', "name `Refund`", "refund"),
        ('keep n += 1 when @Tool.event == "refunds"\nguard g: n < 1', "name `refunds`", "refund"),
        ("invariant i: args.amout > 0", "read `args.amout`", "args.amount"),
        ("let a = @Tool.args\ninvariant i: a.amout > 0", "read `args.amout`", "args.amount"),
        ("guard g: all(i.prise > 0 for i in args.items)", "`args.items.*.prise`", "items.*.price"),
    ],
)
def test_a_misspelt_name_is_an_error_with_its_line(cli, write, rule, message, meant):
    write("tools.json", json.dumps([BARE]))
    done = cli("sat", write("a.cpl", f"let a0 = true\n\n{rule}"), "--tools", "tools.json")
    line = 4 if "let a =" in rule else 3
    assert (done.exit_code, f"a.cpl:{line}: " in done.stderr) == (2, True)
    assert message in done.stderr
    assert f"{meant}`?" in done.stderr


def test_any_other_unlisted_name_is_a_warning(write):
    source = parse_guards(
        'guard g: event in ["refund", "reply", "web_search"] and args.notes.any == 1\n'
        "guard h: args.query == limit"
    )
    scope = scope_of([source], tools=write("tools.json", json.dumps([BARE])), files=["a.cpl"])
    assert scope.warnings == (
        "a.cpl:2: the guards read `limit`, which no conversation sets",
        "a.cpl:1: the guards name `web_search`, and the tool list has no such tool",
        "a.cpl:2: the guards read `args.query`, and no listed tool has that argument",
    )
