"""What the page shows at every event of generated runs, against the oracle."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hitherto.guards.compiled import Compiled
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.printer import show_guards
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED, spell
from tests import strategies

# Steps through the run by its keys, opens every part, and reads the screen.
TOUR = """(size) => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const press = (key) =>
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const part = (item) => ({
    part: Number(item.dataset.part),
    row: Number(item.dataset.row),
    truth: item.querySelector(".truth").textContent,
    reads: all(":scope > .reads > li", item).map(
      (read) => read.querySelector(".value")?.textContent ?? null),
    operands: all(":scope > .operands > ul > .part", item).map(part),
  });
  press("Home");
  return Array.from({ length: size }, () => {
    for (let shut; (shut = document.querySelector("[aria-expanded=false]")); ) shut.click();
    const screen = {
      name: document.querySelector("#details .name").textContent,
      shaded: all("#drawing .event.known").map((event) => Number(event.dataset.row)),
      knows: all("#knows [data-row]").map((line) => Number(line.dataset.row)),
      variables: all("#variables li").map((line) => all("code", line).map((c) => c.textContent)),
      guards: all(".tree > .part").map((item) => [item.querySelector("b").textContent, part(item)]),
    };
    press("ArrowDown");
    return screen;
  });
}"""


def sign(truth):
    return "✓ true" if truth else "✗ false"


class Judge:
    def __init__(self, guards, lines, screens):
        self.run = moments(lines)
        self.oracle = Oracle(self.run, guards)
        self.plan = Compiled(guards).plan
        self.holding = [self.oracle.where(part.formula) for part in self.plan.parts]
        names = {f"{m.lifeline} #{len(m.history)}": e for e, m in enumerate(self.run)}
        self.events = [names[screen["name"]] for screen in screens]
        assert sorted(self.events) == list(range(len(lines)))

    def screen(self, row, screen):
        event = self.events[row]
        moment = self.run[event]
        assert moment.past <= set(self.events[: row + 1])
        assert {self.events[shaded] for shaded in screen["shaded"]} == moment.past
        latest = {self.oracle.latest(other.lifeline, event) for other in self.run} - {None}
        assert {self.events[known] for known in screen["knows"] if known >= 0} == latest
        assert dict(screen["variables"]) == {k: spell(v) for k, v in moment.variables.items()}
        asked = {name for name, d in self.plan.asked.items() if d.is_asked_on(moment.lifeline)}
        assert set(dict(screen["guards"])) == asked
        for name, shown in screen["guards"]:
            assert shown["truth"] == sign(event in self.oracle.named[name])
            for operand in shown["operands"]:
                assert operand["row"] == row
                self.part(operand)

    def part(self, shown):
        event = self.events[shown["row"]]
        formula, operands = self.plan.parts[shown["part"]]
        truth = event in self.holding[shown["part"]]
        assert shown["truth"] == sign(truth)
        values = [self.oracle.value(t, event) for t in dict.fromkeys(syntax.readings(formula))]
        assert shown["reads"] == [None if v is UNDEFINED else spell(v) for v in values]
        places = [self.events[operand["row"]] for operand in shown["operands"]]
        history = self.run[event].history
        if isinstance(formula, syntax.At):
            assert places == [*{self.oracle.latest(formula.lifeline, event)} - {None}]
        elif isinstance(formula, syntax.Prev):
            assert places == list(history[-2:-1])
        else:
            assert tuple(operand["part"] for operand in shown["operands"]) == operands
            if isinstance(formula, syntax.Seen | syntax.Once | syntax.Historically):
                # The operand is shown where it settles the part, so the two agree.
                assert shown["operands"][0]["truth"] == sign(truth)
                assert places[0] in self.run[event].past
            elif isinstance(formula, syntax.Since):
                assert all(o["truth"] == sign(True) for o in shown["operands"][1:] if truth)
                assert set(places) <= set(history)
            else:
                assert set(places) <= {event}
        for operand in shown["operands"]:
            self.part(operand)


def test_every_screen_agrees_with_the_oracle(chart):
    @settings(max_examples=settings().max_examples // 3)
    @given(strategies.guard_files(), strategies.runs(), st.data())
    def agree(guards, trace, data):
        lines = [trace[n] for n in data.draw(strategies.reorderings(trace, causal=False))]
        always = syntax.Definition("guard", "always", syntax.Constant(True))
        guards = syntax.GuardFile(definitions={**guards.definitions, "always": always})
        screens = chart(show_guards(guards), lines).evaluate(TOUR, len(lines))
        judge = Judge(guards, lines, screens)
        for row, screen in enumerate(screens):
            judge.screen(row, screen)

    agree()
