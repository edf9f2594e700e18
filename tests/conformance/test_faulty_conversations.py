"""The suite, and a crosscheck, each tell every faulty conversation from a right one."""

import pytest
from msgspec.structs import replace

from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance import questions
from hitherto_checker.conformance.builtin import SPEC, Builtin
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.suites import BUILT_IN
from hitherto_spec import conversations as c
from hitherto_spec.errors import BadValue

SUITE = cases(BUILT_IN / "conversations.json")


class DeniedCallCounts(c.Definition):
    def call(self, call):
        outcome = super().call(call)
        if outcome.denied and not self.observe:
            self.trace.append(self.event("Assistant", call.tool, {"args": call.args}))
        return outcome


class ObservingDropsTheCall(c.Definition):
    def __init__(self, guards, guarded, _):
        super().__init__(guards, guarded, False)


class NeverFails(c.Definition):
    def answer(self, answer):
        return super().answer(replace(answer, failed=False))


class IgnoresStructuredContent(c.Definition):
    def answer(self, answer):
        return super().answer(c.Answer(answer.id, answer.result, answer.failed))


class AnswersTheOldestCall(c.Definition):
    def answer(self, answer):
        return super().answer(replace(answer, id=next(iter(self.waiting), answer.id)))


class ToolSpeaksAsTheUser(c.Definition):
    def answer(self, answer):
        self.step(c.User(str(answer.result)))
        return super().answer(answer)


class KeepsTheFirstContext(c.Definition):
    def step(self, step):
        is_ignored = isinstance(step, c.Context) and self.context is not None
        return c.Outcome() if is_ignored else super().step(step)


class ResumingForgets(c.Definition):
    def step(self, step):
        if isinstance(step, c.Resume):
            self.trace, self.waiting = [], {}
        return super().step(step)


class IgnoresAnEdit(c.Definition):
    def step(self, step):
        return super().step(c.Resume() if isinstance(step, c.Resume) else step)


class IgnoresTypes(c.Definition):
    def fits(self, event):
        return True


FAULTY = [kind for kind in c.Definition.__subclasses__() if kind.__module__ == __name__]


@pytest.fixture(params=FAULTY, ids=lambda kind: kind.__name__)
def faulty(request):
    def converse(guards, steps, guarded, observe):
        return list(map(request.param(guards, guarded, observe).step, steps))

    return Builtin("faulty", SPEC.verdicts, converse=converse)


@pytest.mark.parametrize("implementation", ["spec", "reference"])
def test_our_own_pass(implementation):
    assert conform(implementation, SUITE).passed == len(SUITE)


def test_every_rule_that_the_protocol_reaches_has_a_case():
    assert {rule for case in SUITE for rule in case.rules} == {f"V{n}" for n in range(1, 17)}


def test_the_suite_finds_it_wrong(faulty):
    [first, *_] = conform(faulty, SUITE).failures
    assert first.status == "wrong"
    assert "\nexpected: " in str(first).replace("  ", "")


@pytest.mark.slow
def test_a_crosscheck_finds_it_wrong(faulty, tmp_path):
    result = crosscheck("spec", faulty, features=["conversations"])
    assert (result.disagreed, result.errored) == (1, 0)
    [found] = result.disagreements
    assert found.supported == ["spec"]
    assert len(found.case.question["steps"]) <= 6
    result.save(tmp_path / "saved.json")
    assert conform("reference", cases(tmp_path / "saved.json")).passed == 1


def test_the_oracle_and_the_reference_agree():
    assert crosscheck("spec", "reference", cases=100, features=["conversations"]).agreed == 100


def test_generated_questions_are_well_formed():
    for number in range(60):
        questions.check(generate(0, number, frozenset({"conversations"})), strict=True)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"guards": "invariant i:"}, "the guards are wrong"),
        ({"guarded": {"pay": "g"}}, "must be asked at Assistant"),
        ({"mode": "watch"}, "the conversation is wrong"),
        ({"steps": [{"do": "call", "id": "a", "tool": "t"}] * 2}, "step 2: an earlier call"),
        ({"steps": [{"do": "answer", "id": "a", "result": 1, "faild": True}]}, "no key `faild`"),
        ({"steps": [{"do": "resume", "guards": "invariant i: once x < 2"}]}, "only in limits"),
    ],
)
def test_a_wrong_question(change, says):
    question = {"op": "converse", "guards": "invariant i: once x < 1", "guarded": {}}
    with pytest.raises(BadValue, match=says):
        questions.check(question | {"mode": "enforce", "steps": []} | change, strict=True)
