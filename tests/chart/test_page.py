"""The page, used as a person uses it."""

from decimal import Decimal

import pytest
from playwright.sync_api import expect

from hitherto import Guards
from hitherto_checker import check
from hitherto_checker.chart import limits
from hitherto_checker.chart.page import Exhibit, witness_page, write_page
from tests.chart.browser import after, selected, texts
from tests.support import REVIEW

FAILURE_SEEN = REVIEW.with_name("failure_seen.jsonl")
MARKUP = [
    "</script><script>document.title = 'ran'</script>",
    "<!--<script>",
    "<img src=x onerror=\"document.title = 'ran'\">",
    "</title></h1><b>&amp; $data ${script}</b>",
    "__proto__",
    "constructor",
]


def elements(page):
    return page.locator("*").count()


def test_the_review_opens_on_its_blocked_decision(chart):
    page = chart(REVIEW, FAILURE_SEEN)
    assert selected(page) == "Committer #5"
    assert texts(page, "#lifelines span") == ["Author", "Tests", "Security", "Committer"]
    assert "BLOCKED may_merge" in texts(page, "#drawing text")
    assert "ALLOWED may_merge" in texts(page, "#drawing text")
    reason = check(REVIEW, FAILURE_SEEN).blocked[0].reason
    assert texts(page, ".reason div") == [line.strip() for line in reason.split("\n")]
    assert texts(page, "#knows .table > li > :first-child") == [
        *("Author #1", "Tests #3", "Security #2", "Committer #5")
    ]
    assert '@Tests.checked = "c1" at Tests #3, set at Tests #2' in texts(page, ".reads li")
    assert texts(page, ".part > .remark")[:3] == [
        *("read at Tests #3", "last false at Tests #3", "last true at Tests #2")
    ]


def test_keys_move_the_selection(chart):
    page = chart(REVIEW, FAILURE_SEEN)
    assert after(page, "ArrowDown") == "Tests #4"
    assert after(page, "Shift+ArrowUp") == "Tests #3"
    assert after(page, "r") == "Committer #4"
    assert after(page, "b") == "Tests #3"
    assert after(page, "ArrowRight") == "Security #2"
    assert after(page, "ArrowLeft") == "Tests #1"
    assert after(page, "s") == "Author #1"
    assert after(page, "ArrowLeft", "ArrowUp", "s", "[", "]") == "Author #1"
    assert after(page, "End", "ArrowDown", "ArrowRight") == "Committer #8"
    assert after(page, "PageUp") == "Author #1"
    assert after(page, "n") == "Committer #5"
    assert page.get_by_role("status").text_content() == "Committer #5 BLOCKED may_merge"
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert after(page, "Home", "Escape", "ArrowUp") == "Committer #4"


def test_tab_and_enter_reach_the_parts_and_their_links(chart):
    page = chart(REVIEW, FAILURE_SEEN)
    after(page, "Tab", "Tab", "Enter")
    assert texts(page, ".part .part") == []
    after(page, "Enter", "Tab", "Tab")
    assert after(page, "Enter") == "Tests #3"
    expect(page.locator("#details")).to_be_focused()
    assert after(page, "b") == "Committer #5"


def test_a_click_selects_and_shades(chart):
    page = chart(REVIEW, FAILURE_SEEN)
    page.locator("#drawing [data-row='3'] .dot").click()
    assert selected(page) == "Security #2"
    assert page.locator("#drawing .shade").count() == 2
    assert page.locator("#drawing .event.known").count() == 3


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_switched(chart, scheme):
    page = chart(REVIEW, FAILURE_SEEN)
    page.emulate_media(color_scheme=scheme)
    colours = ["rgb(255, 255, 255)", "rgb(20, 23, 29)"][:: 1 if scheme == "light" else -1]
    for colour in colours * 2:
        expect(page.locator("body")).to_have_css("background-color", colour)
        page.keyboard.press("t")


@pytest.mark.parametrize("text", MARKUP)
def test_markup_stays_text(chart, text):
    quoted = text.replace('"', '\\"')
    lines = [
        {"lifeline": text, "event": text, "set": {text: text}, "time": text, "run": text},
        {"lifeline": text, "send": text, "to": f"{text}2", "run": text},
    ]
    page = chart(f'invariant i: @"{quoted}".`{text}` != "{quoted}"', lines)
    assert selected(page) == f"{text} #1"
    assert texts(page, "#details h2 .label") == [text]
    assert texts(page, "#variables code") == [text, f'"{quoted}"']
    assert texts(page, ".reads .value") == [f'"{quoted}"']
    assert texts(page, ".place") == [f"<lines>:1, time {text}"]
    assert texts(page, "#runs option")[0].startswith(f"run {text} (")
    assert page.locator("#lifelines span").first.get_attribute("title") == text
    assert page.title() == "<lines> · Hitherto"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_unprintable_characters_are_shown_as_escapes(chart):
    odd, escaped = "a\ud800\x00\x1b\u202e\u2028é", r"a\ud800\u0000\u001b\u202e\u2028é"
    lines = [{"lifeline": odd, "event": odd, "set": {odd: 1, escaped: odd}}, {"lifeline": escaped}]
    page = chart("invariant i: false", lines)
    assert selected(page) == f"{escaped} #1"
    assert texts(page, "#details h2 .label") == [escaped]
    # Names that look alike once escaped are still two.
    assert texts(page, "#variables code") == [escaped, "1", escaped, f'"{escaped}"']
    assert page.locator("#lifelines span").count() == 2


def test_the_policy_stops_any_other_script(chart, visit, tmp_path):
    chart(REVIEW, FAILURE_SEEN)
    path = tmp_path / "chart0.html"
    extra = "<script>document.title = 'ran'</script></body>"
    path.write_text(path.read_text("utf-8").replace("</body>", extra), "utf-8")
    assert visit(path).title() != "ran"
    assert "Content Security Policy" in visit.troubles.pop().text


def test_all_variables_are_shown_exactly(chart):
    values = {"big": 2**53 + 1, "tenth": Decimal("0.10000000000000000001"), "odd": float("nan")}
    lines = [
        {"lifeline": "A", "set": values | {"long": "x" * 500}},
        {"lifeline": "A", "set": {"x": 1}, "time": Decimal("1700000000.123456789")},
    ]
    page = chart("invariant i: not x == 1", lines)
    page.get_by_role("button", name="show all").click()
    assert texts(page, "#variables .value") == [
        *("9007199254740993", "0.10000000000000000001", "(NaN and infinity are not values)"),
        *(f'"{"x" * 500}"', "1"),
    ]
    assert texts(page, ".place") == ["<lines>:2, time 1700000000.123456789"]


def test_an_unreceived_message_is_drawn_only_with_an_addressee(chart):
    lines = [
        {"lifeline": "A", "send": "a"},
        {"lifeline": "A", "send": "b", "to": ["B", "C"]},
        {"lifeline": "B", "recv": "b", "send": "c"},
    ]
    page = chart("invariant i: true", lines)
    assert page.locator("#drawing .lost").count() == 1
    assert texts(page, "#messages li") == []
    after(page, "ArrowDown")
    assert texts(page, "#messages li") == ["Sent to B #1", "Never received by C"]


def test_findings_and_the_picker_cross_runs(chart):
    lines = [
        {"run": "calm", "lifeline": "A", "set": {"x": 1}},
        {"run": "held", "lifeline": "B", "decide": "g"},
        {"run": "wrong", "lifeline": "C", "set": {"x": 1}},
        {"run": "wrong", "lifeline": "C", "decide": "g", "result": False, "set": {"y": 1}},
    ]
    page = chart("guard g: x == 1\ninvariant i: not defined(y)", lines)
    assert selected(page) == "C #2"
    assert texts(page, ".card-title .remark") == ["the run recorded false"]
    assert [after(page, key) for key in "nnnpp"] == ["C #2", "B #1", "C #2", "B #1", "C #2"]
    assert [after(page, key) for key in "[[]"] == ["B #1", "A #1", "B #1"]
    page.locator("#runs").select_option(index=0)
    assert selected(page) == "A #1"
    page.locator("#findings").get_by_text("Blocked").click()
    assert (selected(page), after(page, "ArrowDown")) == ("B #1", "C #2")
    assert page.locator("#runs").input_value().startswith("run wrong")


def test_past_the_limit_a_finding_has_parts_but_no_reason(chart, monkeypatch):
    monkeypatch.setattr(limits, "REASONS", 1)
    page = chart("invariant i: x", [{"lifeline": "A"}] * 2)
    assert texts(page, ".reason")
    assert after(page, "n") == "A #2"
    assert "too many findings" in texts(page, ".card")[0]
    assert texts(page, ".reads li") == ["x is not set"]


def test_a_large_input_keeps_the_document_small(chart):
    """Thousands of messages cross the screen, among 300 lifelines and 100 runs."""
    lines = [{"lifeline": f"L{n % 300}", "send": n, "set": {"x": n}} for n in range(2500)]
    lines += [{"lifeline": f"L{n * 7 % 300}", "recv": n} for n in range(2500)]
    lines += [{"lifeline": "A", "run": n % 99} for n in range(990)]
    page = chart("invariant i: x < 10", lines)
    assert page.locator("#runs option").count() == 100
    for keys in ([], ["End"], ["PageUp"] * 3, ["p"], ["]"], ["[", "Home"]):
        after(page, *keys)
        expect(page.locator("#drawing .ring")).to_be_in_viewport()
        assert elements(page) < 1000
    page.locator("#chart").evaluate("chart => chart.scrollTo(0, chart.scrollHeight / 2)")
    expect(page.locator("#drawing [data-row='2505'] .target")).to_be_in_viewport()
    assert elements(page) < 1000


def test_a_wide_conjunction_lists_its_false_terms_first(chart):
    formula = " and ".join(f"x != {n}" for n in range(5000))
    page = chart(f"invariant i: {formula}", [{"lifeline": "A", "set": {"x": 4321}}])
    assert texts(page, ".part .part > .line")[:2] == ["✗ falsex != 4321", "✓ truex != 0"]
    assert elements(page) < 500
    page.get_by_role("button", name="Show more (4,988 left)").click()
    assert page.locator(".part .part").count() == 212


def test_shared_parts_are_not_written_out(chart):
    lets = [f"let d{n + 1} = d{n} or not not d{n}" for n in range(40)]
    page = chart("\n".join(["let d0 = x", *lets, "invariant i: d40"]), [{"lifeline": "A"}])
    assert elements(page) < 600
    before = page.locator(".part").count()
    page.locator(".line[aria-expanded=false]").first.click()
    assert page.locator(".part").count() == before + 2


def test_each_witness_has_its_own_guards_and_opens_on_its_last_event(visit, tmp_path):
    lines = [{"lifeline": "A", "set": {"x": 1}, "send": "m"}, {"lifeline": "B", "recv": "m"}]
    exhibits = [
        Exhibit(MARKUP[0], Guards.parse("guard one: @A.x == 1")._compiled, lines),
        Exhibit("other", Guards.parse("invariant two: x == 2")._compiled, lines),
    ]
    write_page(tmp_path / "w.html", witness_page(MARKUP[3], ["g: unsat", *MARKUP], exhibits))
    page = visit(tmp_path / "w.html")
    assert (texts(page, "h1"), texts(page, "#notes li")) == ([MARKUP[3]], ["g: unsat", *MARKUP])
    assert (selected(page), texts(page, ".tree > li > .line")) == ("B #1", ["✓ trueguard one"])
    assert texts(page, ".reason div")[0].startswith("one is true at B #1")
    assert after(page, "]") == "B #1"
    assert texts(page, ".tree > li > .line") == ["✗ falseinvariant two"]


def test_a_page_with_no_witness_lists_its_notes(visit, tmp_path):
    write_page(tmp_path / "w.html", witness_page("sat \ud800", ["g: unsat"], []))
    page = visit(tmp_path / "w.html")
    page.keyboard.press("n")
    expect(page.get_by_text("g: unsat")).to_be_visible()
    expect(page.get_by_text("There is no run to draw.")).to_be_visible()
    expect(page.locator("main")).to_be_hidden()


def test_a_shiviz_log_is_drawn_with_its_own_clocks(chart, corpus):
    page = chart('invariant i: event != "Received Get reply"', corpus / "data/shiviz/chord.log")
    assert selected(page) == "client-testGetEveryNSeconds #5"
    assert texts(page, "#knows .table > li > .link") == [
        *("front-end #27", "kv-node-10 #249", "kv-node-30 #208"),
        *("kv-node-40 #200", "kv-node-60 #154", "kv-node-70 #43"),
    ]
    assert elements(page) < 1000


def test_news_is_traced_back_along_a_chain_of_relays(chart):
    lines = [{"lifeline": "L0", "send": 0, "set": {"leak": True}}]
    lines += [{"lifeline": f"L{n}", "recv": n - 1, "send": n} for n in range(1, 2000)]
    page = chart("invariant i: not seen leak", lines)
    assert after(page, "End") == "L1999 #1"
    assert "held at L0 #1" in texts(page, ".reason")[0]
    assert texts(page, ".part > .remark") == ["true at L0 #1"]
