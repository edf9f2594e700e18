"""Lean's machine against a real engine with guards: each verdict, and the run that is stored."""

from collections import Counter

import pytest

from hitherto.settlement.ledgers import standing
from hitherto.settlement.runtime.journal import Journal
from hitherto.settlement.runtime.turns import Turn
from tests.proofs.guarded_scripts import Script

COUNT = 60


def disagreements(ask_lean, scripts):
    requests = [
        {"invariants": one.invariants, "commands": [command for command, _ in one.history]}
        for one in scripts
    ]
    for seed, (script, answer) in enumerate(
        zip(scripts, ask_lean("enforce", requests), strict=True)
    ):
        for n, (output, (_, real)) in enumerate(
            zip(answer["outputs"], script.history, strict=True)
        ):
            if output != real:
                yield seed, script.history[: n + 1], output
                break
        else:
            if answer["events"] != script.events:
                yield seed, script.history, answer["events"], script.events


def happenings(history):
    for n, (command, output) in enumerate(history):
        word = command[2 if command[0] == "on" else 0]
        yield f"{word}: {output[0]}"
        if word == "crash":
            before = history[n - 1][0]
            yield "crash after a decision" if "decide" in before else "other crash"
        if word == "settle":
            yield from ["stale read"] * bool(command[3])
            yield from [f"abandoned in {'a commit' if output[1] else 'an abort'}"] * bool(
                command[4]
            )
        if word == "reveal" and command[4]:
            yield "read of a write"


def test_the_machine_and_the_engine_agree(ask_lean, tmp_path):
    scripts = [Script(seed, tmp_path / str(seed)) for seed in range(COUNT)]
    assert next(disagreements(ask_lean, scripts), None) is None
    seen = Counter(one for script in scripts for one in happenings(script.history))
    wanted = [f"{kind}: denied" for kind in ("read", "reversible", "queued", "decide")]
    wanted += ["turn: wait", "rollback: rolledback", "decline: ok", "say: ok", "read of a write"]
    wanted += ["crash after a decision", "other crash", "stale read"]
    wanted += ["abandoned in a commit", "abandoned in an abort"]
    assert [one for one in wanted if not seen[one]] == []


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Turn, "rejudge", lambda *_: None),
        (Turn, "note_rollbacks", lambda _: None),
        (Journal, "_standing", lambda journal, **_: journal._entries),
        (standing, "_saw", lambda *_: False),
    ],
)
def test_the_comparison_sees_a_planted_fault(ask_lean, tmp_path, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    scripts = (Script(seed, tmp_path / str(seed)) for seed in range(COUNT))
    assert any(list(disagreements(ask_lean, [script])) for script in scripts)
