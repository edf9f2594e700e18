"""Working through a page's findings rule by rule, and what is shown beside a reason."""

import json

import pytest
from playwright.sync_api import expect

from hitherto import Guards, Lifeline, workflow
from hitherto_checker import verify
from hitherto_checker.chart import limits
from tests.chart.browser import after, selected, texts

GUARDS = """
invariant small: event == "pay" -> amount < 10
invariant even: event == "pay" -> amount in [2, 20]
invariant positive: event == "pay" -> amount > 0
invariant idle: event == "sleep" -> false
"""
PAYMENTS = [
    {"run": run, "lifeline": "A", "event": "pay", "set": {"amount": amount}}
    for run, amounts in {"mon": [2, 15, 20], "a&b #1": [20, 3], "wed": [2]}.items()
    for amount in amounts
]


def shown(page):
    """The run, the event, and the rule whose reason comes first."""
    run = page.locator("#runs").input_value().removeprefix("run ").partition(" (")[0]
    return run, selected(page), "".join(texts(page, ".card code")[:1])


def pressing(page, keys):
    return [after(page, key) and shown(page) for key in keys]


def fragment(page):
    return page.evaluate("location.hash")


def travel(page, to):
    """By steps of the history, or to an address. The page's own listener runs before this one."""
    page.evaluate(
        """to => new Promise(done => {
            addEventListener("popstate", () => done(), { once: true });
            typeof to === "number" ? history.go(to) : (location.hash = to);
        })""",
        to,
    )
    return shown(page)


def call(tool, arguments, number):
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": number, "function": {"name": tool, "arguments": arguments}}],
        },
        {"role": "tool", "tool_call_id": number, "content": "done"},
    ]


def test_the_picker_counts_every_rule(chart):
    page = chart(GUARDS, PAYMENTS)
    assert texts(page, "#rules > option") == [
        *("All rules (5 violations)", "small (3 violations)", "even (2 violations)")
    ]
    assert texts(page, "#rules [disabled] option") == [
        *("positive (triggered 6 times)", "idle (never triggered)")
    ]


def test_a_filter_lists_and_steps_through_one_rule(chart):
    page = chart(GUARDS, PAYMENTS)
    page.get_by_role("combobox", name="Rule").select_option(index=2)
    assert texts(page, "#findings code") == ["even", "even"]
    assert (shown(page), texts(page, "#position")) == (("mon", "A #2", "even"), ["1 of 2"])
    assert pressing(page, "nnp") == [
        *(("a&b #1", "A #2", "even"), ("mon", "A #2", "even"), ("a&b #1", "A #2", "even"))
    ]
    # `small` has no finding at this event, so its first is shown. `even` has one at that event.
    assert pressing(page, "PN") == [("mon", "A #2", "small"), ("mon", "A #2", "even")]
    assert pressing(page, "]") == [("a&b #1", "A #2", "even")]
    assert pressing(page, "N") == [("a&b #1", "A #2", "even")]
    assert texts(page, "#position") == ["5 of 5"]
    page.get_by_role("button", name="Previous finding").click()
    assert shown(page) == ("a&b #1", "A #1", "small")
    page.get_by_role("button", name="Next finding").click()
    assert texts(page, "#position") == ["5 of 5"]
    after(page, "]")
    assert texts(page, "#position") == ["\N{EN DASH} of 5"]


def test_a_second_rule_at_the_same_event_takes_the_first_place(chart):
    page = chart(GUARDS, PAYMENTS)

    def leading():
        (reason,) = texts(page, ".reason div:first-child")
        caption = texts(page, ".event.selected .word")[0]
        opened = texts(page, ".tree > li:first-child > [aria-expanded=true] b")
        listed = texts(page, "#findings [aria-selected=true] code")
        return {reason.split()[0], caption.split()[1], *opened, *listed}, len(opened + listed)

    assert leading() == ({"small"}, 2)
    page.locator("#finding-1").click()
    assert (selected(page), leading()) == ("A #2", ({"even"}, 2))
    page.locator("#others").get_by_role("button", name="small").click()
    assert leading() == ({"small"}, 2)
    after(page, "n")
    assert leading() == ({"even"}, 2)


def test_back_and_forward_retrace_the_findings(chart):
    page = chart(GUARDS, PAYMENTS)
    assert fragment(page) == "#run=mon&lifeline=A&event=2&rule=small"
    visited = [shown(page), *pressing(page, "nnn")]
    assert fragment(page) == "#run=a%26b+%231&lifeline=A&event=1&rule=small"
    after(page, "N")
    assert fragment(page).endswith("&only=small")
    assert [travel(page, -1) for _ in visited] == visited[::-1]
    assert texts(page, "#position") == ["1 of 5"]
    assert travel(page, 4) == visited[-1]
    assert texts(page, "#position") == ["3 of 3"]


def test_a_walk_with_the_arrows_is_one_step_back(chart):
    page = chart("invariant i: x", [{"lifeline": "A"}] * 9)
    after(page, "ArrowDown", "ArrowDown")
    assert fragment(page) == "#lifeline=A&event=3&rule=i"
    # A key that is held changes the address when it is let go: browsers limit how often it may.
    page.evaluate(
        "for (let n = 0; n < 4; n++) document.body.dispatchEvent("
        "new KeyboardEvent('keydown', {key: 'ArrowDown', repeat: true, bubbles: true}))"
    )
    assert fragment(page) == "#lifeline=A&event=3&rule=i"
    page.keyboard.up("ArrowDown")
    assert fragment(page) == "#lifeline=A&event=7&rule=i"
    assert travel(page, -1)[1] == "A #1"


def test_an_address_opens_on_its_finding(chart, visit, tmp_path):
    page = chart(GUARDS, PAYMENTS)
    after(page, "N", "N", "n")
    address = fragment(page)
    # Also on a page that is made again, with another run in front.
    chart(GUARDS, [PAYMENTS[1] | {"run": "sun"}, *PAYMENTS])
    page.goto("about:blank")
    assert shown(visit(tmp_path / "chart1.html", address)) == ("a&b #1", "A #2", "even")
    assert texts(page, "#position") == ["3 of 3"]
    for typed, expected, is_astray in [
        ("#run=wed", ("wed", "A #1", ""), False),
        ("#only=even", ("sun", "A #1", "even"), False),
        ("#run=thu", ("sun", "A #1", "small"), True),
        ("#run=mon&lifeline=A&event=4", ("sun", "A #1", "small"), True),
        ("#run=mon&lifeline=A&event=3&rule=even", ("sun", "A #1", "small"), True),
        ("#only=%zz<b>", ("sun", "A #1", "small"), True),
    ]:
        assert (travel(page, typed), page.get_by_role("alert").is_visible()) == (
            expected,
            is_astray,
        )
    after(page, "n")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_lifelines_that_look_alike_have_addresses_of_their_own(chart):
    page = chart("invariant i: false", [{"lifeline": "\x00"}, {"lifeline": r"\u0000"}])
    after(page, "n")
    page.reload()
    assert texts(page, "#position") == ["2 of 2"]


@pytest.mark.parametrize("picker", ["#runs", "#rules"])
def test_keys_work_after_a_picker(chart, picker):
    page = chart(GUARDS, PAYMENTS)
    page.locator(picker).focus()
    page.locator(picker).select_option(index=1)
    before = selected(page)
    assert after(page, "ArrowDown") != before
    # Who picks with the arrows keeps them, and has the letters too.
    page.locator(picker).focus()
    after(page, "ArrowUp")
    expect(page.locator(picker)).to_be_focused()
    assert page.locator(picker).evaluate("picker => picker.selectedIndex") == 0
    assert pressing(page, "]") == [("a&b #1", "A #1", "small")]


def test_the_call_and_the_users_message_stand_beside_the_reason(chart, write):
    arguments = (
        '{"id": 9007199254740993, "note": "<b>{a, \\"b\\"}\\u202e", "none": [],'
        ' "legs": [{"from": "A", "to": "B"}, [[0.10000000000000000001]]]}'
    )
    said = 'Two things:\n"Cancel" it, C:\\new <i>'
    chat = [
        {"role": "user", "content": "Hello"},
        {"role": "user", "content": said},
        *call("cancel", arguments, "1"),
        {"role": "assistant", "content": "It is\ndone."},
        {"role": "user", "content": "Thanks"},
    ]
    page = chart(
        'invariant i at Assistant: event != "cancel"', write("chat.json", json.dumps(chat))
    )
    assert texts(page, "#user-message .prose") == [said]
    assert texts(page, "#call h3") == ["Arguments of cancel"]
    assert texts(page, "#call .json div") == [
        "{",
        '"id": 9007199254740993,',
        r'"note": "<b>{a, \"b\"}\u202e",',
        '"none": [],',
        *('"legs": [', '{"from": "A", "to": "B"},', "[", "[0.10000000000000000001]", "]", "]"),
        "}",
    ]
    reason, beside = (page.locator(one).bounding_box() for one in (".card", "#user-message"))
    assert beside["y"] == reason["y"]
    assert beside["x"] >= reason["x"] + reason["width"]
    assert 'cancel result = "done"' in texts(page, "#drawing .caption")
    after(page, "Shift+ArrowDown", "Shift+ArrowDown")
    assert texts(page, ".context .quoted") == [said, "It is\ndone."]


def test_a_message_that_the_event_has_not_heard_of_is_not_beside_it(chart):
    lines = [
        {"lifeline": "U", "event": "user", "set": {"text": "no"}, "send": 1},
        {"lifeline": "U", "event": "user", "set": {"text": "yes"}},
        {"lifeline": "A", "recv": 1, "set": {"tool": "pay", "args": {"a": ["x" * 20_000]}}},
    ]
    page = chart("invariant i at A: false", lines)
    assert texts(page, "#user-message .prose") == ["no"]
    assert texts(page, "#call .json div")[-1].endswith("xxx...")


def test_events_show_their_numbers(chart):
    page = chart("invariant i: true", [{"lifeline": name} for name in "ABAAB"])
    assert texts(page, "#drawing .number") == ["#1", "#1", "#2", "#3", "#2"]


Grader = Lifeline("Grader")
SCORES = Guards.parse("""
    invariant other: not (event == "grade" and score == 7 and prev score == 3)
    invariant lucky: not (event == "grade" and score == 7 and prev score == 3 and tries == 2)
""")


def grade() -> int:
    raise AssertionError("`verify` calls no action")


@workflow(start=Grader, guards=SCORES)
async def grading(tries: int) -> None:
    with Grader:
        score = grade()
        score = grade()  # noqa: F841


def test_a_witness_lists_its_actions_results(visit, tmp_path):
    verify(grading, timeout=600, html=tmp_path / "w.html")
    page = visit(tmp_path / "w.html")
    after(page, "]")
    assert shown(page) == ("lucky", "Grader #3", "lucky")
    assert texts(page, "#actions > ul > li > b") == ["arguments", "grade", "grade"]
    assert texts(page, "#actions .inline li") == ["tries = 2", "score = 3", "score = 7"]
    page.locator("#actions").get_by_role("button", name="Grader #2").click()
    assert selected(page) == "Grader #2"


def test_findings_can_be_told_apart_on_a_phone(chart):
    names = [f"a_delay_is_compensated_after_{when}" for when in ("a_change", "a_refund")]
    runs = [f"logs/2026/conversations.json#7f3c9a10-52be-4d0e-9c41-00000000000{n}" for n in "12"]
    guards = "\n".join(f"invariant {name}: false" for name in names)
    page = chart(guards, [{"lifeline": "Assistant", "run": run} for run in runs])
    page.set_viewport_size({"width": 390, "height": 844})
    expect(page.locator("#finding-0")).to_have_css("height", "40px")
    assert texts(page, "#findings code") == names * 2
    assert [run[-2:] for run in texts(page, "#findings .remark")] == ["01", "01", "02", "02"]
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.textContent)"
    assert page.locator("html, .what > *, .where > *").evaluate_all(cut) == []
    for seen in ("#finding-2", "#drawing .ring", ".reason"):
        expect(page.locator(seen)).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("most", [1, 4])
def test_every_rule_has_a_reason_when_not_every_finding_can(chart, monkeypatch, most):
    monkeypatch.setattr(limits, "REASONS", most)
    guards = 'invariant noisy: false\ninvariant grave: event != "b"\nguard g: false'
    lines = [{"lifeline": "A", "run": 1}] * 6 + [{"lifeline": "A", "run": 2, "event": "b"}] * 2
    # The first on the page is not the first in the file.
    page = chart(guards, [*lines, {"lifeline": "A", "run": 1, "event": "b", "decide": "g"}])
    for rule in ("noisy", "grave", "g"):
        after(page, "N")
        assert texts(page, ".reason div")[0].startswith(f"{rule} is false")
    after(page, "N", "N", "p")
    assert "too many findings" in texts(page, ".card")[0]
