"""The real development: built from clean, audited, and run against the Python."""

import json
import re

import pytest

from hitherto_checker import conform
from hitherto_proofs.lean import sources
from hitherto_spec import parse_formula, verdicts
from hitherto_spec.guards.data import as_data
from tests.support import ROOT

THEOREMS = sources.theorems(sources.PROJECT)


def text_of(*names):
    files = (path for path in sources.files(sources.PROJECT) if path.name in names)
    return "\n".join((sources.PROJECT / path).read_text("utf-8") for path in files)


def test_the_proofs_build_from_clean_and_pass_the_audit(lean, cli):
    result = cli("prove", "--lean", "--json")
    *claims, tie = json.loads(result.stdout)["claims"]
    assert result.exit_code == 0, claims[-1]["detail"] + tie["detail"]
    assert (tie["name"], tie["status"]) == ("lean_agrees_with_python", "tested")
    assert {claim["name"]: claim["status"] for claim in claims} == dict.fromkeys(
        [*THEOREMS, "audit"], "proved"
    )


def test_every_theorem_of_the_claims_has_its_english():
    assert len(re.findall(r"^theorem ", text_of("Claims.lean"), re.M)) == len(THEOREMS) >= 14


@pytest.mark.parametrize("theorem", THEOREMS)
def test_each_theorem_has_an_example_and_a_place_in_the_manual(theorem):
    name = theorem.rpartition(".")[2]
    assert re.search(rf"\b{name}\b", text_of("Examples.lean"))
    assert f"`{name}`" in (ROOT / "docs" / "proofs.md").read_text("utf-8")


def test_examples_take_no_shortcut():
    """An example leaves no declaration for the audit to look at."""
    assert not re.search(r"sorry|native|bv_decide|skipKernel|#guard_msgs", text_of("Examples.lean"))


@pytest.mark.parametrize(
    ("program", "specification"),
    [
        ("Guards.Protocol", "Guards.Semantics"),
        ("Settlement.Protocol", "Settlement.History"),
        ("Enforcement.Protocol", "Enforcement.History"),
        ("Workflows.Network", "Workflows.Chart"),
    ],
)
def test_what_runs_cannot_consult_what_it_is_proved_to_meet(program, specification):
    def imports(module):
        text = (sources.PROJECT / "Hitherto" / f"{module.replace('.', '/')}.lean").read_text(
            "utf-8"
        )
        return set(re.findall(r"^import Hitherto\.(\S+)", text, re.M))

    def closure(module):
        return {module}.union(*map(closure, imports(module)))

    assert closure(program) & closure(specification)
    assert specification not in closure(program)


def test_the_executable_passes_the_suites(lean):
    result = conform("lean", timeout=600)
    assert result.ok, "\n".join(map(str, result.failures))
    assert set(result.features) >= {"core", "joins", "values", "structures", "text", "arithmetic"}
    assert "settlement" in result.features


def test_the_executable_can_be_served(lean, cli):
    requests = '{"op": "hello", "protocol": 1}\r\n\nnonsense\n'
    hello, error = map(json.loads, cli("serve", "lean", stdin=requests).stdout.splitlines())
    assert (hello["name"], "error" in error) == ("lean", True)


def test_the_executable_finds_the_keys_that_the_oracle_finds(lean, cli):
    keys = ["a", "", "a.b", "\ud800", "\ufffd", "\ufffdd800", "\U0001f600"]
    wholes = [{}, *({key: "a"} for key in keys)]
    trace = [
        {"lifeline": "A", "set": {"k": item, "x": whole}}
        for item in [*keys, 1, None, ["a"], {}]
        for whole in wholes
    ]
    formulas = [parse_formula(text) for text in ("k in x", "k not in x", "u not in x", "x.a == k")]
    questions = [{"op": "verdicts", "formula": as_data(one), "trace": trace} for one in formulas]
    lines = cli("serve", "lean", stdin="".join(f"{json.dumps(one)}\n" for one in questions)).stdout
    assert [json.loads(line)["verdicts"] for line in lines.splitlines()] == [
        verdicts(one, trace) for one in formulas
    ]
