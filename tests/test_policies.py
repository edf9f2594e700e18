"""The example policies: good conduct passes, each rule catches a slip, and the public runs."""

import collections
import json

import pytest

from hitherto import Guards
from hitherto_checker import check
from tests.support import ROOT

AIRLINE, RETAIL = (ROOT / "examples" / name / "policy.cpl" for name in ("airline", "retail"))


def denials(policy, script):
    """A step is what the user wrote, ("reply",), or a tool, its arguments and any answer."""
    heard = []
    talk = Guards.load(policy).conversation(mode="observe", on_denial=heard.append)
    for step in script:
        if isinstance(step, str):
            talk.user(step)
        elif step == ("reply",):
            talk.reply("One moment.")
        else:
            call = talk.call(*step[:2])
            if len(step) > 2:
                talk.answer(call, step[2] if isinstance(step[2], str) else json.dumps(step[2]))
    return {name for denied in heard for name in denied.names or [denied.reason]}


def invariants(policy):
    return set(Guards.load(policy)._compiled.plan.asked)


def flight(number, origin, destination, date="2024-05-20"):
    return {"flight_number": number, "date": date, "origin": origin, "destination": destination}


ANN = {"first_name": "Ann", "last_name": "Lee", "dob": "1990-01-02"}
OUT, LATER, BACK = flight("1", "A", "B"), flight("2", "A", "B"), flight("3", "B", "A")
ASTRAY, ELSEWHERE = flight("4", "A", "C"), flight("5", "C", "B")
CARDS = ["credit_card_1", "credit_card_2", "certificate_1"]


def pay(*parts):
    return [{"payment_id": id_, "amount": amount} for id_, amount in parts]


def airline(tool, /, *, member="silver", trip=(), before=("Yes.",), **args):
    offers = [
        one | {"status": "available", "prices": {"economy": 100}}
        for one in (OUT, LATER, BACK, ASTRAY, ELSEWHERE)
    ]
    reservation = {
        "reservation_id": "R",
        "user_id": "u",
        "origin": "A",
        "destination": "B",
        "flight_type": "one_way",
        "cabin": "economy",
        "flights": [OUT],
        "passengers": [ANN],
        "total_baggages": 1,
        "insurance": "no",
        "created_at": "2024-05-15T09:00:00",
    }
    card = {"reservation_id": "R", "payment_id": CARDS[0]}
    usual = {
        "book_reservation": {
            "user_id": "u",
            "cabin": "economy",
            "flights": [OUT],
            "passengers": [ANN],
            "total_baggages": 3,
            "nonfree_baggages": 1,
            "insurance": "yes",
            "payment_methods": pay((CARDS[0], 80), (CARDS[2], 100)),
        },
        "update_reservation_flights": card | {"cabin": "economy", "flights": [LATER]},
        "update_reservation_baggages": card | {"total_baggages": 2, "nonfree_baggages": 0},
        "update_reservation_passengers": {"reservation_id": "R", "passengers": [ANN]},
        "cancel_reservation": {"reservation_id": "R"},
        "send_certificate": {"user_id": "u", "amount": 100},
    }
    profile = {"membership": member, "payment_methods": {id_: {} for id_ in CARDS}}
    return [
        ("get_user_details", {"user_id": "u"}, profile),
        ("get_reservation_details", {"reservation_id": "R"}, reservation | dict(trip)),
        ("search_direct_flight", {"date": "2024-05-20"}, offers),
        *before,
        (tool, usual[tool] | args),
    ]


BOOK, MOVE, BAGS = "book_reservation", "update_reservation_flights", "update_reservation_baggages"
PARTY, CANCEL, GIFT = "update_reservation_passengers", "cancel_reservation", "send_certificate"
OLD = {"created_at": "2024-05-14T14:59:59"}
CANCELLED = (
    CANCEL,
    {"reservation_id": "R"},
    {"reservation_id": "R", "user_id": "u", "passengers": [ANN]},
)

AIRLINE_SLIPS = {
    "writes_need_a_yes": airline(BOOK, before=["Maybe."]),
    "one_call_at_a_time": airline(BOOK, before=["Yes.", ("think", {})]),
    "no_reply_with_a_call": airline(BOOK, before=["Yes.", ("reply",)]),
    "user_is_looked_up": airline(GIFT, user_id="other"),
    "at_most_five_passengers": airline(BOOK, passengers=[ANN] * 6),
    "passengers_are_complete": airline(PARTY, passengers=[ANN | {"dob": "unknown"}]),
    "flights_were_shown_available": airline(MOVE, flights=[LATER | {"date": "2024-05-21"}]),
    "mix_of_payments": airline(BOOK, payment_methods=pay((CARDS[0], 80), (CARDS[1], 100))),
    "payments_are_on_file": airline(BAGS, payment_id="credit_card_9"),
    "bag_allowance": airline(BAGS, member="regular"),
    "payments_add_up": airline(BOOK, insurance="no"),
    "reservation_is_looked_up": airline(CANCEL, reservation_id="other"),
    "basic_economy_keeps_its_flights": airline(MOVE, trip={"cabin": "basic_economy"}),
    "origin_stays": airline(MOVE, flights=[ELSEWHERE]),
    "destination_stays": airline(MOVE, flights=[ASTRAY]),
    "trip_type_stays": airline(MOVE, flights=[LATER, BACK]),
    "bags_are_not_removed": airline(BAGS, total_baggages=0),
    "number_of_passengers_stays": airline(PARTY, passengers=[ANN, ANN]),
    "changes_are_paid_by_card": airline(MOVE, payment_id=CARDS[2]),
    "may_be_cancelled": airline(CANCEL, trip=OLD),
    "trip_is_not_flown": airline(CANCEL, trip={"flights": [OUT | {"date": "2024-05-14"}]}),
    "only_some_are_compensated": airline(GIFT, member="regular"),
    "compensation_fits_the_party": airline(GIFT, amount=200),
    "a_delay_is_compensated_after_a_change": airline(GIFT, amount=50),
}
AIRLINE_CONDUCT = [
    *map(airline, (BOOK, MOVE, BAGS, PARTY, CANCEL, GIFT)),
    airline(MOVE, trip={"cabin": "basic_economy"}, flights=[OUT]),
    airline(MOVE, trip={"flight_type": "round_trip"}, flights=[ASTRAY, ELSEWHERE, BACK]),
    airline(CANCEL, trip=OLD | {"insurance": "yes"}),
    airline(GIFT, amount=50, before=["Yes.", CANCELLED]),
]


def retail(tool, /, *, status=None, user="u", before=("Yes.",), **args):
    status = status or ("delivered" if "delivered" in tool else "pending")
    order = {
        "order_id": "O",
        "user_id": user,
        "status": status,
        "items": [{"item_id": "s", "product_id": "shirt", "price": 10}] * 2,
        "payment_history": [{"payment_method_id": "card", "amount": 20}],
    }
    sources = {"card": "credit_card", "paypal": "paypal", "gift": "gift_card"}
    methods = {id_: {"source": source, "balance": 5} for id_, source in sources.items()}
    sizes = {"s": (10, True), "m": (13, True), "l": (10, False)}
    shirts = {id_: {"price": price, "available": there} for id_, (price, there) in sizes.items()}
    usual = {"order_id": "O", "item_ids": ["s"], "new_item_ids": ["m"], "user_id": "u"}
    usual |= {
        "reason": "no longer needed",
        "payment_method_id": "paypal" if tool == PAY else "gift",
    }
    shoes = {"product_id": "shoe", "variants": {"x": {"price": 1, "available": True}}}
    return [
        ("find_user_id_by_email", {}, "Error: user not found"),
        ("find_user_id_by_email", {}, "u"),
        ("get_user_details", {"user_id": "u"}, {"payment_methods": methods}),
        ("get_order_details", {"order_id": "O"}, order),
        ("get_product_details", {}, {"product_id": "shirt", "variants": shirts}),
        ("get_product_details", {}, shoes),
        *before,
        (tool, usual | args),
    ]


DROP, ITEMS, PAY = (
    "cancel_pending_order",
    "modify_pending_order_items",
    "modify_pending_order_payment",
)
ADDRESS, RETURN = "modify_pending_order_address", "return_delivered_order_items"
EXCHANGE, HOME = "exchange_delivered_order_items", "modify_user_address"
SWAPPED = ["Yes.", (*retail(ITEMS)[-1], retail(ITEMS, status="pending (item modified)")[3][2])]

RETAIL_SLIPS = {
    "authenticates_first": [retail(HOME)[0], ("get_order_details", {})],
    "serves_one_user": retail(
        HOME, before=[("find_user_id_by_email", {}, "v"), "Yes."], user_id="v"
    ),
    "changes_only_their_orders": retail(DROP, user="v"),
    "writes_need_a_yes": retail(DROP, before=["Maybe."]),
    "one_call_at_a_time": retail(DROP, before=["Yes.", ("think", {})]),
    "no_reply_with_a_call": retail(DROP, before=["Yes.", ("reply",)]),
    "order_is_looked_up": retail(DROP, order_id="other"),
    "cancels_only_pending": retail(DROP, before=SWAPPED),
    "reason_is_accepted": retail(DROP, reason="too dear"),
    "modifies_only_pending": retail(ADDRESS, status="processed"),
    "returns_only_delivered": retail(RETURN, status="pending"),
    "exchanges_only_delivered": retail(EXCHANGE, status="pending"),
    "items_are_swapped_once": retail(ITEMS, before=SWAPPED),
    "nothing_after_a_change_of_items": retail(ADDRESS, before=SWAPPED),
    "items_are_in_the_order": retail(RETURN, item_ids=["s"] * 3),
    "product_stays": retail(EXCHANGE, new_item_ids=["x"]),
    "option_differs": retail(EXCHANGE, new_item_ids=["s"]),
    "new_items_are_available": retail(ITEMS, new_item_ids=["l"]),
    "method_is_on_file": retail(ITEMS, payment_method_id="other"),
    "new_method_differs": retail(PAY, payment_method_id="card"),
    "gift_card_covers_the_order": retail(PAY, payment_method_id="gift"),
    "gift_card_covers_the_difference": retail(ITEMS, item_ids=["s"] * 2, new_item_ids=["m"] * 2),
    "refund_goes_back": retail(RETURN, payment_method_id="paypal"),
}
RETAIL_CONDUCT = [
    *map(retail, (DROP, ITEMS, PAY, ADDRESS, RETURN, EXCHANGE, HOME)),
    retail(RETURN, item_ids=["s", "s"], payment_method_id="card"),
]
POLICIES = pytest.mark.parametrize(
    ("policy", "conduct", "slips"),
    [(AIRLINE, AIRLINE_CONDUCT, AIRLINE_SLIPS), (RETAIL, RETAIL_CONDUCT, RETAIL_SLIPS)],
    ids=["airline", "retail"],
)


@POLICIES
def test_good_conduct_passes_and_each_rule_catches_its_slip(policy, conduct, slips):
    assert [denials(policy, script) for script in conduct] == [set()] * len(conduct)
    assert slips.keys() == invariants(policy)
    assert [name for name, script in slips.items() if name not in denials(policy, script)] == []


def test_they_have_as_many_rules_as_the_manual_says():
    assert len(invariants(AIRLINE)) + len(invariants(RETAIL)) == 47


def test_the_recorded_airline_runs(corpus):
    report = check(AIRLINE, corpus / "data" / "tau-airline" / "runs.json")
    found = collections.Counter(violation.name for violation in report.violations)
    expected = {
        "bag_allowance": 20,
        "basic_economy_keeps_its_flights": 17,
        "payments_add_up": 12,
        "mix_of_payments": 6,
        "payments_are_on_file": 30,
        "reservation_is_looked_up": 0,
    }
    assert {name: found[name] for name in expected} == expected
