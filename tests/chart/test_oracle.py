"""What the page shows at every event of generated runs, against the oracle."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hitherto.guards.compiled import Compiled
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.printer import show_guards
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED, index, spell
from tests import strategies
from tests.checking.test_policies import generated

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
      kept: all("#kept li[data-row]").map(
        (line) => [...all("code", line).map((c) => c.textContent), Number(line.dataset.row)]),
      now: document.querySelector("#details .now")?.textContent ?? null,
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
        self.kept(event, screen)
        asked = {name for name, d in self.plan.asked.items() if d.is_asked_on(moment.lifeline)}
        assert set(dict(screen["guards"])) == asked
        for name, shown in screen["guards"]:
            assert shown["truth"] == sign(event in self.oracle.named[name])
            for operand in shown["operands"]:
                assert operand["row"] == row
                self.part(operand)

    def kept(self, event, screen):
        time = self.oracle.times.get(event)
        assert screen["now"] == (None if time is None else f", now() = {spell(time)}")
        expected, writers = {}, {}
        for name, keep in self.plan.source.kept.items():
            if keep.is_kept_on(self.run[event].lifeline):
                for entry in self.oracle.entries[name, event]:
                    shown = f"{name}[{spell(entry.key)}]" if keep.is_table else name
                    expected[shown] = self.held(name, entry.key, event)
                    writers[shown] = entry.event
        assert {name: value for name, value, _ in screen["kept"]} == expected
        for name, _, row in screen["kept"]:
            # The oracle has the latest write, which may only repeat what an earlier one wrote.
            assert self.events[row] in self.run[writers[name]].history

    def held(self, name, key, event):
        value = self.oracle.value(syntax.Kept(name), event)
        value = index(value, key) if self.plan.source.kept[name].is_table else value
        return "(no number)" if value is UNDEFINED else spell(value)

    def part(self, shown):
        event = self.events[shown["row"]]
        formula, operands = self.plan.parts[shown["part"]]
        truth = event in self.holding[shown["part"]]
        assert shown["truth"] == sign(truth)
        values = [self.oracle.value(t, event) for t in dict.fromkeys(syntax.readings(formula))]
        assert shown["reads"][: len(values)] == [
            None if v is UNDEFINED else spell(v) for v in values
        ]
        kept = dict.fromkeys(syntax.kept_readings(formula))
        for term, text in zip(kept, shown["reads"][len(values) :], strict=True):
            value, keep = self.oracle.value(term, event), self.plan.source.kept[term.name]
            if keep.is_table:
                assert text is None
            elif value is UNDEFINED:
                assert text in (None, "(no number)")
            else:
                assert (text or ("0" if keep.adds else None)) == spell(value)
        operands = operands or tuple(dict.fromkeys(self.plan.embedded.get(shown["part"], ())))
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
            elif isinstance(formula, syntax.OnceWithin | syntax.HistoricallyWithin):
                sought = isinstance(formula, syntax.OnceWithin)
                found = [e for e in history if (e in self.holding[operands[0]]) == sought]
                assert places == (found[-1:] or [event])
            elif isinstance(formula, syntax.Since | syntax.SinceWithin):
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


def test_kept_values_and_times_agree_with_the_oracle(chart, visit):
    # Only the rows near the window are drawn, and some runs are long.
    visit.page.set_viewport_size({"width": 1400, "height": 6000})
    for guards, lines, _ in generated(range(30)):
        screens = chart(show_guards(guards), lines).evaluate(TOUR, len(lines))
        judge = Judge(guards, lines, screens)
        for row, screen in enumerate(screens):
            judge.screen(row, screen)


def test_an_entry_is_shown_with_its_age_until_it_expires(chart):
    guards = """
    keep spent[who] within 1h += amount when event == "pay"
    guard g: once within 1h event == "pay"
    """
    lines = [
        {"lifeline": "A", "event": "pay", "set": {"who": "<b>", "amount": 5}, "time": 0},
        {"lifeline": "A", "event": "pay", "set": {"amount": 2}, "time": 100},
        {"lifeline": "A", "time": 3690.5},
        {"lifeline": "A", "time": 3701},
    ]
    page = chart(guards, lines)
    screens = page.evaluate(TOUR, len(lines))
    entry = 'spent["<b>"]'
    assert [s["kept"] for s in screens] == [
        [[entry, "5", 0]],
        [[entry, "7", 1]],
        [[entry, "2", 1]],
        [],
    ]
    page.keyboard.press("ArrowUp")
    for section in ("#kept", "#guards"):
        assert "A #2, 59m 50.5s earlier" in page.text_content(section)
