"""Stamps through OpenTelemetry's own propagation."""

import asyncio
import base64
import os
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPMessage

import pytest
from opentelemetry import baggage, context, propagate
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.propagators.textmap import Getter

from hitherto import Guards, StampError
from hitherto.integrations.otel import StampPropagator
from tests.support import ROOT

GUARDS = Guards.parse('guard may: @Tests.status == "passed"')
KEY = b"k" * 32
HEADER = "hitherto-stamp"


@pytest.fixture
def stamps():
    before, ours = propagate.get_global_textmap(), StampPropagator(GUARDS, key=KEY)
    propagate.set_global_textmap(CompositePropagator([before, ours]))
    yield ours
    propagate.set_global_textmap(before)


def having(status, run="r"):
    monitor = GUARDS.monitor("Tests", run=run)
    monitor.act({"status": status})
    return monitor


def outgoing():
    propagate.inject(headers := {})
    return headers


def sent(stamps, monitor):
    with stamps.sending(monitor):
        return outgoing()


@contextmanager
def serving(headers, **options):
    token = context.attach(propagate.extract(headers, **options))
    try:
        yield
    finally:
        context.detach(token)


def verdict(received):
    monitor = GUARDS.monitor("Committer", run="r")
    monitor.receive(received)
    return monitor.decide("may")


@pytest.mark.slow
def test_over_http_a_guard_sees_a_third_process_that_spoke_only_to_the_first(tmp_path):
    command = [sys.executable, "-W", "error", ROOT / "examples" / "opentelemetry" / "services.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout in (ROOT / "docs" / "opentelemetry.md").read_text("utf-8")
    passed, failed = result.stdout.split("== pr-18")
    assert 'is true: @Tests.status = "passed" at Tests #1' in passed
    assert 'is false: @Tests.status = "failed" at Tests #1' in failed
    assert failed.endswith("vetoed\nmerged so far: pr-17\n")


def test_each_message_has_the_latest_event_and_none_outside_the_block(stamps):
    tests = having("passed")
    with stamps.sending(tests):
        first = outgoing()
        tests.act({"status": "failed"})
        second = outgoing()
    assert [verdict(stamps.stamps(headers)) for headers in (first, second)] == [True, False]
    assert HEADER not in outgoing()
    assert propagate.get_global_textmap().fields >= {HEADER, "traceparent"}


def test_other_propagators_keep_their_context(stamps):
    with serving(sent(stamps, having("passed")) | {"baggage": "user=ann"}):
        assert baggage.get_baggage("user") == "ann"
        assert verdict(stamps.stamps())


def test_tasks_send_their_own_stamps(stamps):
    async def call(run, barrier):
        with stamps.sending(having("passed", run)):
            await barrier.wait()
            return stamps.stamps(outgoing())[0].run

    async def both():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(call("a", barrier), call("b", barrier))

    assert asyncio.run(both()) == ["a", "b"]


def test_a_service_that_does_not_take_a_stamp_relays_it(stamps):
    headers = sent(stamps, having("passed"))
    with serving(headers):
        assert outgoing() == headers
        both = sent(stamps, GUARDS.monitor("Planner", run="r"))
    assert [stamp.lifeline for stamp in stamps.stamps(both)] == ["Planner", "Tests"]
    assert verdict(stamps.stamps(both))


@pytest.mark.parametrize("explicitly", [False, True])
def test_a_taken_stamp_does_not_pass_for_the_takers_own(stamps, explicitly):
    headers = sent(stamps, having("passed"))
    with serving(headers):
        stamps.stamps(headers if explicitly else None)
        assert HEADER not in outgoing()


def test_taking_a_replys_stamp_leaves_the_requests_to_be_relayed(stamps):
    request, reply = sent(stamps, having("passed")), sent(stamps, GUARDS.monitor("Other", run="r"))
    with serving(request):
        stamps.stamps(reply)
        assert outgoing() == request


def test_a_missing_stamp_is_an_error_and_never_an_earlier_requests(stamps):
    with pytest.raises(StampError, match="no request's headers"):
        stamps.stamps(required=False)
    with serving(sent(stamps, having("passed"))), serving({}, context=context.get_current()):
        with pytest.raises(StampError, match="has no `hitherto-stamp` header"):
            stamps.stamps()
        assert stamps.stamps(required=False) == []


class Pairs(Getter):
    """As for a message queue, whose headers are a list."""

    def get(self, carrier, key):
        return [value for name, value in carrier if name == key] or None

    def keys(self, carrier):
        return [name for name, _ in carrier]


def test_headers_as_servers_spell_them(stamps):
    one, two = (sent(stamps, GUARDS.monitor(name, run="r"))[HEADER] for name in "AB")
    repeated = HTTPMessage()
    repeated["Hitherto-Stamp"], repeated["hitherto-stamp"] = one, two
    carriers = [
        repeated,
        {"HITHERTO-STAMP": f" {one} , {two}"},
        {b"hitherto-stamp": [one.encode(), two.encode()]},
    ]
    for headers in carriers:
        assert [stamp.lifeline for stamp in stamps.stamps(headers)] == ["A", "B"]
        assert stamps.stamps(headers) == extracted(stamps, headers)
    pairs = [("Hitherto-Stamp", one), ("Hitherto-Stamp", two.encode())]
    assert extracted(stamps, pairs, getter=Pairs()) == stamps.stamps(repeated)


def extracted(stamps, headers, **options):
    with serving(headers, **options):
        return stamps.stamps()


GOOD = GUARDS.encode(having("passed").stamp, key=KEY)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GUARDS.encode(having("passed").stamp), "not signed"),
        (GUARDS.encode(having("passed").stamp, key=b"x" * 32), "another key"),
        (GOOD[:-3], "damaged"),
        (f"{GOOD},{GOOD[:-3]}", "damaged"),
        ("", "withheld"),
        (f"{GOOD}\r\nX-Other: 1", "withheld"),
        ("é", "withheld"),
        ("a" * 70_000, "withheld"),
        (",".join([GOOD] * 33), "withheld"),
    ],
    ids=lambda _: "",
)
def test_a_bad_stamp_is_refused_here_and_after_a_relay(stamps, text, words):
    with serving({HEADER: text}):
        with pytest.raises(StampError, match=words):
            stamps.stamps(required=False)
        relayed = outgoing()
    assert relayed[HEADER] in (text, "withheld")
    assert relayed[HEADER].isascii()
    assert relayed[HEADER].isprintable()
    with pytest.raises(StampError, match=words):
        stamps.stamps(relayed, required=False)


def test_a_stamp_too_large_to_send_fails_its_receiver(stamps, caplog):
    headers = sent(stamps, having("x" * 70_000))
    assert "is withheld" in caplog.text
    with pytest.raises(StampError, match="withheld"):
        stamps.stamps(headers, required=False)


def test_two_sets_of_guards_share_the_global_propagator(stamps):
    guards = Guards.parse("guard other: true")
    other = StampPropagator(guards, key=None)
    headers = sent(other, guards.monitor("A", run="r"))
    assert other.stamps(headers)[0].lifeline == "A"
    with pytest.raises(StampError, match="not signed"):
        stamps.stamps(headers)


def test_misuse_is_refused_at_once(stamps):
    with pytest.raises(TypeError, match=r"Guards\.load"):
        StampPropagator("review.cpl", key=KEY)
    with pytest.raises((TypeError, StampError), match="key"):
        StampPropagator(GUARDS, key="text")
    with pytest.raises(TypeError, match="expected a monitor"):
        sent(stamps, having("passed").stamp)
    with pytest.raises(StampError, match="guards"):
        sent(stamps, Guards.parse("guard other: true").monitor("A"))


GATEWAY = """
import sys
from opentelemetry import propagate
propagate.inject(out := {}, propagate.extract({"hitherto-stamp": sys.argv[1]}))
print(out["hitherto-stamp"])
"""


def test_a_gateway_relays_with_no_code_and_no_key(tmp_path):
    # An editable install keeps the entry points that it was made with, so they are given here.
    (info := tmp_path / "relay-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: relay\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[opentelemetry_propagator]\nhitherto = hitherto.integrations.otel.header:HeaderPropagator"
    )
    env = os.environ | {"OTEL_PROPAGATORS": "tracecontext,hitherto"}
    command = [sys.executable, "-c", GATEWAY, GOOD]
    assert subprocess.check_output(command, env=env, cwd=tmp_path, text=True) == f"{GOOD}\n"


def test_without_the_extra_one_line_says_what_to_install():
    code = "import sys; sys.modules['opentelemetry'] = None; import hitherto.integrations.otel"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[otel]'" in result.stderr.splitlines()[-1]


def test_a_server_without_the_key_learns_nothing_from_the_header(stamps):
    tests = having("a private value", run="a private run")
    header = sent(stamps, tests)[HEADER]
    assert b"private" not in base64.urlsafe_b64decode(header.split(".")[1] + "==")
    assert GUARDS.decode(header, key=KEY) == tests.stamp
    for key in (None, b"another key"):
        with pytest.raises(StampError, match="signed"):
            GUARDS.decode(header, key=key)
    for n, char in enumerate(header):
        other = "Q" if char in "ABCDEFGHIJKLMNOP" else "A"  # base64's last bits may be unused
        for damaged in (header[:n], header[:n] + other + header[n + 1 :]):
            with pytest.raises(StampError):
                GUARDS.decode(damaged, key=KEY)


def test_an_unnamed_run_is_refused_before_any_request(stamps):
    with pytest.raises(StampError, match="unnamed run"):
        sent(stamps, having("passed", run=""))
