"""`hitherto ledger runs` and `run`."""

import json
import shutil

import pytest

from hitherto import Engine, LedgerError, Stuck
from hitherto_checker import audit, ledger_run, ledger_runs, ledger_show
from tests import servers
from tests.settlement.guarded.shop import CAP, ONCE, Shop
from tests.support import ROOT


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def ledger(request, tmp_path):
    return tmp_path / "ledger.db" if request.param == "sqlite" else servers.new_ledger()


@pytest.fixture
def shop(ledger):
    shop = Shop()
    with shop.open(lambda tools, **options: Engine(ledger, tools=tools, **options), ONCE + CAP):
        yield shop


@pytest.mark.parametrize("between", [0, 70])
def test_a_running_engines_run_is_shown_as_it_stands(shop, ledger, between):
    assert shop.allows(shop.refund, 5)
    assert all(shop.allows(shop.look, "a") for _ in range(between))
    assert not shop.allows(shop.refund, 500)
    found = ledger_run(ledger, "r")
    assistant = found.lifelines["Assistant"]
    assert (assistant.events, assistant.past['once event == "refund"']) == (2 + 2 * between, True)
    assert [(d.tool, d.names, d.observed) for d in found.denials] == [
        ("refund", ["one", "cap"], False)
    ]
    assert ledger_show(ledger, found.denials[0].epoch).denials == found.denials
    assert audit(ledger).result == "holds"


def test_a_run_with_only_a_denial_or_a_stuck_call_is_found(shop, ledger, cli):
    shop.allows(shop.refund, 500, run="denied\x1b[2J")
    shop.failing["refund"] = TimeoutError()
    with pytest.raises(Stuck) as stuck:
        shop.allows(shop.refund, 5, run="stuck")
    assert [(r.name, r.denials) for r in ledger_runs(ledger).runs] == [("denied\x1b[2J", 1)]
    assert "\x1b" not in cli("ledger", "run", ledger, "denied\x1b[2J").stdout
    shown = json.loads(cli("ledger", "run", ledger, "stuck", "--json").stdout)
    assert shown["unsettled"] == [stuck.value.epoch]
    assert "#turn" not in cli("ledger", "show", ledger, stuck.value.epoch).stdout


def test_an_unknown_run_is_an_error_with_the_nearest(shop, ledger):
    shop.allows(shop.refund, 5, run="customer-7")
    with pytest.raises(LedgerError, match=r"(?s)no run `custmer-7`.*customer-7"):
        ledger_run(ledger, "custmer-7")


def test_a_ledger_of_version_1_has_no_run(tmp_path):
    shutil.copy(ROOT / "tests" / "settlement" / "ledgers" / "stored_v1.db", tmp_path / "old.db")
    assert ledger_runs(tmp_path / "old.db").runs == []


def test_kept_values_are_cut_short_in_text_and_whole_in_json(ledger, cli):
    guards = """
    keep total at Assistant within 1d += args.amount when event == "refund"
    keep sizes[args.amount] at Assistant = true when event == "refund"
    keep never at Assistant = 1 when event == "other"
    invariant cap at Assistant: total <= 100
    """
    shop = Shop()
    with shop.open(lambda tools, **options: Engine(ledger, tools=tools, **options), guards):
        assert [shop.allows(shop.refund, n) for n in (*range(1, 8), 500)] == [True] * 7 + [False]
    text = cli("ledger", "run", ledger, "r").stdout
    assert "  total = 28, written at event 13\n  sizes has 2 earlier keys (see --json)\n" in text
    assert "  sizes[7] = true, written at event 13\n  never holds nothing\n" in text
    assert "sizes[2]" not in text
    shown = json.loads(cli("ledger", "run", ledger, "r", "--json").stdout)["lifelines"]
    entries = [{"key": n, "value": True, "event": 2 * n - 1} for n in range(1, 8)]
    assert shown["Assistant"]["kept"]["sizes"] == {"is_table": True, "entries": entries}
    assert shown["Tool"]["kept"] == {}
