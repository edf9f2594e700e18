"""Lean's projection, chart and network against the Python's, on generated workflows."""

import itertools
import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from hitherto.values.encoding import as_value
from hitherto.workflows.language.stepper import Stepper
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.oracle import Run
from hitherto_spec.workflows.projection import Branch, Decide, Follow, Hear, Loop, Tell, project
from hitherto_spec.workflows.tree import Act, If, Send, While
from tests.workflows.generating import RESULTS, generate

COUNT = 150
MOST_EVENTS = 60  # a generated loop may never end


class Spelling:
    """A program, with numbers for its lifelines and statements. Place 0 is the first event's."""

    def __init__(self, program):
        self.program = program
        self.who = {name: number for number, name in enumerate(sorted(program.lifelines))}
        parts = (getattr(one, "test", one) for one in tree.walk(program.body))
        self.place = {part: number for number, part in enumerate(parts, 1)}

    def block(self, block):
        return list(map(self.statement, block))

    def statement(self, statement):
        who, place = self.who, self.place
        match statement:
            case Act(lifeline):
                return ["act", who[lifeline], place[statement]]
            case Send(sender, receiver):
                return ["send", who[sender], who[receiver], place[statement]]
            case If(test, then, otherwise):
                return ["if", who[test.owner], place[test], self.block(then), self.block(otherwise)]
            case While(test, body):
                return ["while", who[test.owner], place[test], self.block(body)]

    def local(self, part):
        who, place = self.who, self.place
        match part:
            case tuple():
                return list(map(self.local, part))
            case Act():
                return ["act", place[part]]
            case Tell(message):
                return ["tell", who[message.receiver], place[message]]
            case Hear(message):
                return ["hear", who[message.sender]]
            case Decide(test, if_taken, if_not):
                told = if_taken, if_not
                return ["decide", place[test], *([who[one] for one in way] for way in told)]
            case Follow(test):
                return ["follow", who[test.owner]]
            case Branch(on, then, otherwise):
                return ["branch", *self.local((on, then, otherwise))]
            case Loop(on, body):
                return ["loop", *self.local((on, body))]

    def programs(self):
        start, body = self.program.start, self.program.body
        return [[["act", 0]] * (n == start) + self.local(project(body, n)) for n in self.who]

    def chart(self, lines, own):
        """`own` has each lifeline's acts and tests, in order, since a line does not say which."""
        own = {name: iter(events) for name, events in own.items()}
        counts, sends, chart = Counter(), {}, []
        for line in lines:
            counts[name := line["lifeline"]] += 1
            if "send" in line:
                sends[line["send"]] = [self.who[name], counts[name]]
                event = ["sent", self.who[line["to"]], counts[name]]
            elif "recv" in line:
                event = ["received", *sends[line["recv"]]]
            else:
                event = next(own[name])
            chart.append([self.who[name], event])
        return chart

    def request(self, own, schedule=()):
        return {
            "block": [["act", self.who[self.program.start], 0], *self.block(self.program.body)],
            "ways": [
                [event[2] for event in own[name] if event[0] == "tested"] for name in self.who
            ],
            "steps": MOST_EVENTS,
            "schedule": list(schedule),
        }

    def first_events(self):
        return defaultdict(list, {self.program.start: [["acted", 0]]})


def result_of(act, chance):
    return chance.choice(RESULTS[act.label])


def by_the_oracle(definition, chance):
    """The request, and what the answer must hold."""
    spelling = Spelling(definition.program)
    own = spelling.first_events()

    class Watched(Run):
        def value(self, act):
            own[act.lifeline].append(["acted", spelling.place[act]])
            return super().value(act)

        def _test(self, test, *told):
            own[test.owner].append(event := ["tested", spelling.place[test], False])
            event[2] = yield from super()._test(test, *told)
            return event[2]

    run = Watched(definition.program, {"x": 1}, lambda act, _: result_of(act, chance), as_value)
    lines = list(itertools.islice(run, MOST_EVENTS))
    if not (ended := len(lines) < MOST_EVENTS):  # perhaps before its last test gave its way
        last = max(n for n, line in enumerate(lines) if not line.keys() & {"send", "recv"})
        del lines[last:]
    chart = spelling.chart(lines, own)
    return spelling.request(own), (spelling.programs(), chart, ended)


def by_the_steppers(definition, chance):
    """Likewise, for the runtime's own lifelines under a random schedule."""
    spelling = Spelling(definition.program)
    own, lines = spelling.first_events(), []

    class Watched(Stepper):
        def _decide(self, on):
            taken = super()._decide(on)
            own[self.lifeline].append(["tested", spelling.place[on.test], taken])
            return taken

    def post(to, message):
        steppers[to].inbox[message.sender].append(message)

    def goes_on(stepper):
        before = len(lines)
        while len(lines) == before:
            at, need = stepper.instruction, stepper.advance(1)
            if need in ("message", "nothing"):
                return False
            if isinstance(need, Act):
                stepper.finish(at, definition.pack_result(at, result_of(at, chance)))
            if isinstance(at, Act):
                own[stepper.lifeline].append(["acted", spelling.place[at]])
        return True

    steppers = {n: Watched(definition, "r", n, post, lines.append) for n in spelling.who}
    steppers[definition.program.start].start(definition.pack_named({"x": 1}))
    while len(lines) < MOST_EVENTS:
        if not any(map(goes_on, chance.sample(list(steppers.values()), len(steppers)))):
            break
    chart = spelling.chart(lines, own)
    pasts = [[event for who, event in chart if who == one] for one in spelling.who.values()]
    request = spelling.request(own, (who for who, _ in chart))
    return request, (pasts, chart, len(lines) < MOST_EVENTS)


@pytest.fixture(scope="module")
def definitions():
    return [generate(seed, size=12, blocking=False).define()._definition for seed in range(COUNT)]


def compared(ask_lean, definitions, way):
    cases = [way(one, random.Random(seed)) for seed, one in enumerate(definitions)]
    answers = ask_lean("project", [request for request, _ in cases])
    return [(answer, *expected) for answer, (_, expected) in zip(answers, cases, strict=True)]


def test_lean_has_the_specifications_projection_and_chart(ask_lean, definitions):
    seen = Counter()
    for seed, case in enumerate(compared(ask_lean, definitions, by_the_oracle)):
        answer, programs, chart, ended = case
        assert answer["programs"] == programs, seed
        assert answer["chart"][: None if ended else len(chart)] == chart, seed
        seen.update([ended, *(word for word in ("branch", "loop") if word in str(programs))])
    assert min(seen[one] for one in (True, False, "branch", "loop")) >= 10


def test_leans_network_does_what_the_runtimes_lifelines_do(ask_lean, definitions):
    reordered = 0
    for seed, case in enumerate(compared(ask_lean, definitions, by_the_steppers)):
        answer, pasts, chart, stopped = case
        assert answer["pasts"] == pasts, seed
        if stopped:
            assert answer["ready"] == [], seed
            assert sorted(answer["chart"], key=lambda line: line[0]) == sorted(
                chart, key=lambda line: line[0]
            ), seed
            reordered += answer["chart"] != chart
    assert reordered > COUNT / 3


def test_the_comparison_sees_an_exit_that_is_not_told(ask_lean, definitions):
    def untold(definition):
        body = tuple(
            replace(one, told_at_exit=one.told) if isinstance(one, While) else one
            for one in definition.program.body
        )
        return replace(definition, program=replace(definition.program, body=body))

    cases = compared(ask_lean, list(map(untold, definitions[:40])), by_the_oracle)
    assert any(answer["programs"] != programs for answer, programs, _, _ in cases)
    assert any(ended and answer["chart"] != chart for answer, _, chart, ended in cases)
