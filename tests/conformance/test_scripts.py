"""The questions `exchange` and `transact`: their generators, their checks and their schemas."""

import json
from typing import get_args

import msgspec
import pytest

from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance import questions
from hitherto_checker.conformance.builtin import SPEC, Builtin, defined_answer
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_spec import exchanges
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import engine, scripts
from tests.conformance.test_schemas import SCHEMAS, SUITE, faults

SEND = {"do": "send", "lifeline": "A", "id": "m"}
RESTORE = {"do": "restore", "lifeline": "A"}
BACK = RESTORE | {"back": True}
CALL = {"do": "call", "id": "a", "tool": "pay"}


def exchange(*steps, guards="guard g at A: x"):
    return {"op": "exchange", "guards": guards, "guards_at": {}, "steps": list(steps)}


def transact(*block, after=(), **tool):
    steps = [{"do": "transaction", "id": "t", "block": list(block)}, *after]
    return {"op": "transact", "tools": {"pay": {"kind": "irreversible", **tool}}, "steps": steps}


def generated(feature, count):
    return [generate(0, number, frozenset({feature})) for number in range(count)]


@pytest.mark.parametrize("feature", ["stamps", "engine"])
def test_the_oracle_and_the_reference_agree(feature):
    result = crosscheck("spec", "reference", cases=60, features=[feature])
    assert result.agreed == 60, result.disagreements[0]


def test_generated_scripts_are_well_formed_and_come_to_every_end():
    told = set()
    for question in generated("engine", 400):
        questions.check(question, strict=True)
        told.update(outcome["told"] for outcome in defined_answer(question))
    aborts = {"raised", "vetoed", "unknown", "refused", "blocked", "declined"}
    assert told == {"committed", "stuck", "crashed", "settled", "not stuck", "opened", *aborts}


def test_generated_exchanges_are_well_formed_and_not_mostly_refused():
    refused = []
    for question in generated("stamps", 100):
        questions.check(question, strict=True)
        pairs = zip(question["steps"], defined_answer(question), strict=True)
        refused += ["refused" in outcome for step, outcome in pairs if step["do"] == "receive"]
    assert 0.2 < sum(refused) / len(refused) < 0.6


@pytest.mark.parametrize(
    ("question", "says"),
    [
        (exchange(guards="guard g:"), "the guards are wrong"),
        (exchange(guards="var x: int  guard g: x > 0"), "no declaration"),
        (exchange(guards="guard g: now() > 0"), "nothing of G38 to G57"),
        (exchange(SEND, SEND), "step 2: an earlier message has the id `m`"),
        (exchange(SEND | {"key": ""}), "not empty"),
        (exchange(SEND | {"run": ""}), "not empty"),
        (exchange(SEND | {"do": "receive"}), "earlier messages"),
        (exchange(SEND | {"do": "receive", "id": []}), "earlier messages"),
        (exchange(SEND, {"do": "forge", "id": "f", "payload": "m", "tag": "m"}), "two earlier"),
        (exchange({"do": "decide", "lifeline": "B", "guard": "g"}), "asked at B"),
        (exchange(RESTORE, BACK, *[RESTORE] * 6, guards="guard g: @A.x"), "step 8: .* 7 restores"),
        (exchange(BACK, guards="guard g: @A.x"), "step 1: .* has had none"),
        (exchange(RESTORE, BACK, guards="let a = @A.x  guard g: x"), "named after `@`"),
        (exchange() | {"guards_at": {"A": "guard g:"}}, "the guards are wrong"),
        (exchange(SEND | {"kye": "k"}), "no key `kye`"),
        (transact(CALL | {"tool": "pya"}), "no tool `pya`"),
        (transact(CALL, {"do": "savepoint", "block": [CALL]}), "have the id `a`"),
        (transact(CALL | {"run": ["nonsense"]}), "the script is wrong"),
        (transact(CALL | {"run": ["crash"] * 51}), "50 crashes"),
        (transact(after=[{"do": "resolve", "id": "u", "answer": "done"}]), "no transaction `u`"),
        (transact(before=True), "no irreversible tool has"),
        (transact(kind="read", tries=2), "no read tool has"),
        (transact(tries=0), "the script is wrong"),
        (transact(lookups=True), "no key `lookups`"),
        (transact({"do": "savepoint", "block": [CALL | {"runs": []}]}), "no key `runs`"),
    ],
)
def test_a_wrong_question(question, says):
    with pytest.raises(BadValue, match=says):
        questions.check(question, strict=True)


def test_the_schema_refuses_an_unknown_key_in_a_savepoint():
    def suite(call):
        case = {"name": "a", "description": "", "rules": [], "outcomes": []}
        return {"version": 1, "cases": [case | transact({"do": "savepoint", "block": [call]})]}

    assert faults(SUITE, suite(CALL)) == []
    assert faults(SUITE, suite(CALL | {"runs": []})) != []


@pytest.mark.parametrize(
    ("file", "name", "union"),
    [
        ("stamps", "step", exchanges.Step),
        ("engine", "step", scripts.Step),
        ("engine", "act", scripts.Act),
    ],
)
def test_the_schemas_are_in_step(file, name, union):
    described = {
        branch["if"]["properties"]["do"]["const"]: {
            key: schema.get("default", "required")
            for key, schema in branch["then"].get("properties", {}).items()
        }
        for branch in SCHEMAS[f"{file}.schema.json"]["$defs"][name]["allOf"]
    }

    def default(field):
        if field.required:
            return "required"
        return field.default_factory() if field.default is msgspec.NODEFAULT else field.default

    assert described == {
        kind.__struct_config__.tag: {f.name: default(f) for f in msgspec.structs.fields(kind)}
        for kind in get_args(union)
    }


def test_a_disagreement_is_shrunk_shown_and_saved(tmp_path):
    class Gateless(engine.Definition):
        def ask(self, tx, gates):
            super().ask(tx, [])

    def transact(tools, steps):
        return list(map(Gateless(tools).step, steps))

    faulty = Builtin("gateless", SPEC.verdicts, transact=transact)
    result = crosscheck("spec", faulty, features=["engine"])
    [found] = result.disagreements
    [step] = found.case.question["steps"]
    assert (found.case.question["tools"], len(step["block"])) == ({}, 1)
    assert "S15" in found.case.rules
    assert 'gateless: {"told": "committed"' in str(found)
    result.save(path := tmp_path / "saved.json")
    assert faults(SUITE, json.loads(path.read_text())) == []
    assert (conform(faulty, cases(path)).wrong, conform("reference", cases(path)).passed) == (1, 1)
