import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hitherto
import hitherto_spec
from hitherto_proofs.contracts import checking
from hitherto_proofs.contracts.checking import CONTRACTS
from hitherto_proofs.contracts.contract import Contract, Search, judge, require
from tests.proofs.contract_faults import GROUPS

PROVED = {
    "a_decision_only_goes_forward",
    "only_the_decision_commits",
    "releasing_follows_its_table",
    "undoing_follows_its_table",
    "setbacks_count_by_the_rules",
    "no_blind_repeat",
    "retries_end",
}
FAULTS = {name: fault for group in GROUPS for name, fault in group.items()}
ROUNDS = [
    [list(group)[place] for group in GROUPS if place < len(group)]
    for place in range(max(map(len, GROUPS)))
]
CHECK_SOME = """
import json, sys
from hitherto_proofs.contracts import checking
claims = checking.claims(lambda *_: None, sys.argv[1:])
assert "crosshair" not in sys.modules
print(json.dumps({"claims": [vars(claim) for claim in claims]}))
"""


def quietly(*_):
    pass


def run_with_faults(folder, names, *arguments):
    for package in (hitherto, hitherto_spec):
        ignore = shutil.ignore_patterns("__pycache__", "suites")
        shutil.copytree(Path(package.__file__).parent, folder / package.__name__, ignore=ignore)
    for name in names:
        file, sound, faulty = FAULTS[name]
        text = (folder / file).read_text(encoding="utf-8")
        assert text.count(sound) == 1, name
        (folder / file).write_text(text.replace(sound, faulty), encoding="utf-8")
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )


def assert_failed(names, done):
    assert done.stdout, done.stderr
    claims = {claim["name"]: claim for claim in json.loads(done.stdout)["claims"]}
    assert {name: claims[name]["status"] for name in names} == dict.fromkeys(names, "failed")
    for name in names:
        assert "\nreplayed with " in claims[name]["detail"]
        assert "it raises" not in claims[name]["detail"]  # a wrong answer, and no mere crash


@pytest.mark.slow
def test_every_contract_holds():
    steps = []
    claims = checking.claims(lambda _, done, total: steps.append((done, total)))
    assert {claim.name: claim.status for claim in claims} == {
        name: "proved" if name in PROVED else "checked to a bound" for name in FAULTS
    }
    for claim in claims:
        assert claim.detail.startswith("bound: ") == (claim.name not in PROVED)
    assert steps == [(number + 1, len(claims)) for number in range(len(claims))]


@pytest.mark.slow
def test_a_fault_in_each_target_fails_the_command(tmp_path):
    program = "from hitherto_checker.cli import main; main()"
    done = run_with_faults(tmp_path, ROUNDS[0], "-c", program, "prove", "--symbolic", "--json")
    assert_failed(ROUNDS[0], done)
    assert done.returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("names", ROUNDS[1:], ids=lambda names: names[0])
def test_each_other_fault_fails_its_contract(tmp_path, names):
    assert_failed(names, run_with_faults(tmp_path, names, "-c", CHECK_SOME, *names))


def test_a_search_that_runs_out_of_paths_is_unknown():
    [claim] = checking.claims(quietly, ["retries_end"], paths=20)
    assert (claim.status, claim.detail) == ("unknown", "20 paths confirmed, but those are not all")


def test_all_is_unknown_if_crosshair_cannot_run(tmp_path, monkeypatch):
    (tmp_path / "crosshair.py").write_text("raise OSError('no solver')")
    monkeypatch.syspath_prepend(tmp_path)
    found = [(claim.status, claim.detail) for claim in checking.claims(quietly)]
    assert found == [("unknown", "CrossHair stopped: OSError: no solver")] * len(CONTRACTS)


def sign(inputs):
    number = inputs.integer("n")
    require(number != 7, "it is seven")
    return "negative" if number < 0 else "natural"


BOTH = {"negative": [-1], "natural": [0]}


@pytest.mark.parametrize(
    ("search", "status", "detail"),
    [
        (Search(2, True, examples=BOTH), "proved", "all 2 paths confirmed"),
        (Search(2, True, examples=BOTH, assumptions=["x"]), "checked to a bound", "assumed: x"),
        (Search(2, False, examples=BOTH), "unknown", "not all"),
        (Search(2, True, examples={"natural": [0]}), "unknown", "these cases: negative"),
        (Search(2, True, examples=BOTH | {"negative": [1]}), "unknown", "these cases: negative"),
        (Search(2, True, examples=BOTH | {"natural": [7]}), "failed", "it is seven"),
        (Search(counterexample=[7]), "failed", "it is seven\nreplayed with n = 7"),
        (Search(counterexample=[8]), "unknown", "passes when it is replayed"),
        (Search(counterexample=[]), "unknown", "another path"),
    ],
)
def test_a_status_rests_on_replays(search, status, detail):
    claim = judge(Contract("sign", "It is not seven.", sign, tuple(BOTH), None), search)
    assert claim.status == status
    assert detail in claim.detail
