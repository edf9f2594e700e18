"""States and stamps whose events are numbered anew, or taken out, as conversations need them."""

import pytest

from hitherto import Guards
from hitherto.guards import stamps, state
from hitherto.guards.envelope import SAVED, unseal

KEEPS = """
keep t[k] at A = 1 for k in ks
keep w[k] at A within 9 += 1 for k in ks when event == "add"
"""


def first_event(text, keys, now=0):
    guards = Guards.parse(text)
    monitor = guards.monitor("A", run="r", clock=lambda: now)
    monitor.act({"ks": keys, "x": 1}, "add")
    return guards, monitor


@pytest.mark.parametrize("others", ["", "@B.x == 1 or "])
@pytest.mark.parametrize("keeps", ["", KEEPS])
def test_a_first_event_with_another_number_is_as_if_it_had_had_it(keeps, others):
    text = f"{keeps}guard g: {others}@A.x == 1 or @C.x == 1"
    guards, monitor = first_event(text, keys := list(range(20)))  # more than one chunk of writes
    late = guards.monitor("A", run="r", clock=lambda: 0)
    for _ in range(4):
        late.act()
    late.act({"ks": keys, "x": 1}, "add")
    layout = guards._compiled.plan.watched["A"]
    renumbered = state.first_numbered(monitor._state, layout, 5)
    origin = late._state[state.KNOWN][layout.slot][1]
    monitor._state = state.with_identity(renumbered, layout, origin)
    assert unseal(SAVED, monitor.save()) == unseal(SAVED, late.save())
    if keeps:
        _, table, window = monitor._state[state.CELLS]
        assert (table, window.entries) == (late._state[6][1], late._state[6][2].entries)
        assert (window.living, window.start, window.end) == (20, 0, 20)


def test_the_outlook_of_a_cell_has_its_values_and_times_but_no_event_numbers():
    def outlook(keys, now=0, number=1):
        _, monitor = first_event(f"{KEEPS}guard g: true", keys, now)
        cells = state.first_numbered(monitor._state, None, number)[state.CELLS]
        return list(map(state.outlook_of, cells[1:]))

    table, window = outlook([1, 2])
    assert outlook([1, 2], number=5) == [table, window]
    assert outlook([2, 1])[0] == table != outlook([1, 3])[0]
    assert outlook([1, 2], now=1)[1] != window


@pytest.mark.parametrize("sign", ["+=", "="])
def test_the_outlook_of_a_window_tells_what_it_will_hold(sign):
    def outlook(*amounts):
        guards = Guards.parse(f"keep n within 9 {sign} v\nguard g: true")
        monitor = guards.monitor("A", clock=iter([0, 1]).__next__)
        for amount in amounts:
            monitor.act({"v": amount})
        return state.outlook_of(monitor._state[state.CELLS][1])

    assert outlook(1, 2) == outlook(1, 2) != outlook(2, 1)


@pytest.fixture
def relayed():
    """B's stamp, which tells of A and of B."""
    guards = Guards.parse("guard g: @A.x == 1 and @B.x == 2 and seen x == 1 and seen x == 2")
    relay = guards.monitor("B", run="r")
    relay.receive(guards.monitor("A", run="r").send({"x": 1}), {"x": 2})
    return guards, relay.stamp


def test_records_are_taken_out_only_by_name_and_identity(relayed):
    guards, stamp = relayed
    plan, (of_a, of_b, *bits) = guards._compiled.plan, stamp._known
    blank = state.blank_record(plan.watched["A"])
    assert stamps.without_records(plan, stamp, ["A"], "a stranger") == stamp
    assert stamps.without_records(plan, stamp, ["C"], of_a[1]) == stamp
    for name, identity, index, known in [
        ("A", of_a[1], 1, (blank, of_b, *bits)),
        ("B", of_b[1], 0, (of_a, blank, *bits)),
    ]:
        left = stamps.Stamp("r", "B", index, plan.digest, known)
        assert stamps.without_records(plan, stamp, [name], identity) == left


def test_a_bit_that_only_one_of_two_stamps_has_is_cleared(relayed):
    guards, stamp = relayed
    plan, other = guards._compiled.plan, guards.monitor("C", run="r").send({"x": 2})
    known = (*stamp._known[:2], False, True)
    assert stamps.seen_by_both(plan, stamp, other) == stamps.Stamp("r", "B", 1, plan.digest, known)
