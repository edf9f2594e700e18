"""Recovery runs a tool only if it is the one that the call was made to."""

import contextlib
import dataclasses
import enum
import functools
from decimal import Decimal
from unittest import mock

import pytest

from hitherto import Engine, HithertoError, Stuck, irreversible, reversible
from hitherto.settlement.runtime.context import CallContext
from hitherto.settlement.runtime.definitions import ToolDefinition


def leave_queued(path, *calls):
    """Leaves a ledger whose process died as it began to release these calls."""
    engine = Engine(path, tools=[tool for tool, *_ in calls])

    def crash(*_):
        with engine._manager.lock:
            engine._manager.stop(RuntimeError())

    with (
        mock.patch.object(ToolDefinition, "invoke", crash),
        pytest.raises(HithertoError, match="stopped"),
    ):
        engine.run(lambda: [tool(*args) for tool, *args in calls])
    engine.close()


@contextlib.contextmanager
def as_version_1():
    """Rows have none of what later versions added."""
    detail = CallContext.detail

    def old(call):
        return {k: v for k, v in detail(call).items() if k not in ("stem", "scoped", "forms")}

    with mock.patch.object(CallContext, "detail", old):
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


def send(function, *scopes):
    return irreversible(*scopes or ["mail/{to}"], idempotent=True, name="send")(function)


def recover(path, tool):
    """Why the tool does not fit, or "" if the call has been made."""
    with Engine(path, tools=[tool], backoff=0) as engine:
        if not (stuck := engine.stuck()):
            return ""
        (effect,) = engine._manager.stuck[stuck[0].epoch].calls
        assert effect.tool is None
        return effect.unfit


def retried(path, tool):
    with Engine(path, tools=[tool], backoff=0) as engine:
        engine.resolve(1, "retry")


def mail(to, cents=500): ...


def dated(to: Decimal): ...


def numbered(to: list[int]): ...


@pytest.mark.parametrize(
    ("then", "now", "says"),
    [
        (send(mail), send(mail, "wire/{to}"), "gives the scope `wire/7`"),
        (send(mail), send(mail, "mail/{to}", "log"), "gives the scopes"),
        (send(mail, "mail/{to}", "log"), send(mail), "gives the scope"),
        (send(mail), send(mail, lambda to: ("mail", to, "x")), "gives the scope"),
        (
            send(mail, lambda to: ("a", "eu", to)),
            send(mail, lambda to: ("a", "us", to)),
            "`a/us/7`",
        ),
        (send(mail, lambda to: ("a", to)), send(mail, lambda to: to.nothing), "gives no scope"),
        (send(mail), send(lambda to, cents=600: None), "default for `cents` has changed"),
        (send(lambda to, n=Decimal(1): 0), send(lambda to, n=Decimal(2): 0), "`n` has changed"),
        (send(lambda to, cc=("a",): 0), send(lambda to, cc=("b",): 0), "`cc` has changed"),
        (send(mail), send(lambda to: None), "no parameter `cents`"),
        (send(mail), send(lambda to, cents: None), "needs `cents`"),
        (send(lambda to: None), send(mail), "`cents` is new"),
        (send(mail, "m"), send(lambda *to, cents=500: None, "m"), "of another kind"),
        (send(mail), reversible("mail/{to}", undo=print, name="send")(mail), "reversible tool"),
    ],
)
def test_another_tool_of_the_same_name_counts_as_missing(path, then, now, says):
    leave_queued(path, (then, 7))
    assert says in recover(path, now)
    retried(path, then)


def test_arguments_that_cannot_be_made_again(path):
    leave_queued(path, (send(dated), Decimal("1.5")))
    assert "cannot make the call's arguments" in recover(path, send(numbered))


def test_a_default_is_not_stored_and_a_new_one_is_used_only_when_bound(path):
    sent = []

    def keyed(secret):
        return lambda to, key=secret, more={"token": secret}: sent.append((key, more))

    leave_queued(path, (send(keyed("old-secret")), "ann"))
    assert "has changed" in recover(path, send(keyed("new-secret")))
    assert sent == []
    retried(path, send(functools.partial(keyed(""), key="new-secret", more={})))
    assert sent == [("new-secret", {})]
    assert not any(b"-secret" in file.read_bytes() for file in path.parent.iterdir())


def test_the_same_tool_recovers_with_its_defaults(path):
    sent = []

    def make():
        def tool(to, cents=500, tags=frozenset("abc"), client=object()):  # noqa: B008
            sent.append((to, cents, tags))

        return send(tool, "mail/{to}/{cents}", lambda tags: [("tag", tag) for tag in tags])

    leave_queued(path, (make(), "ann"))
    assert (recover(path, make()), sent) == ("", [("ann", 500, set("abc"))])


@pytest.mark.parametrize("version", [contextlib.nullcontext, as_version_1])
@pytest.mark.parametrize("later", [["tuesday"], []], ids=["differs", "raises"])
def test_a_scope_function_may_depend_on_the_world(path, version, later):
    days, sent = ["monday"], []
    tool = send(lambda to: sent.append(to), "mail/{to}", lambda: ("log", days[0]))
    with version():
        leave_queued(path, (tool, "ann"))
    days[:] = later
    assert (recover(path, tool), sent) == ("", ["ann"])


def test_one_function_with_other_settings_is_another_tool(path):
    def make(tenant, rule):
        return send(mail, lambda to: (rule[0], tenant, to))

    leave_queued(path, (make("eu", ["mail"]), "ann"))
    assert "`mail/us/ann`" in recover(path, make("us", ["mail"]))
    assert "`wire/eu/ann`" in recover(path, make("eu", ["wire"]))


@pytest.mark.parametrize("scope", ["item/{to}", lambda to: ("item", to)])
@pytest.mark.parametrize("value", [7.0, True, [7, 8]], ids=str)
def test_version_1_recovers_with_its_spellings_and_stored_defaults(path, scope, value):
    sent = []
    with as_version_1():
        leave_queued(path, (send(mail, f"item/{value}"), value, 400))
    tool = send(lambda to, cents=500, client=sent.append: client((to, cents)), scope)
    assert (recover(path, tool), sent) == ("", [(value, 400)])


@pytest.mark.parametrize(
    "now",
    [
        send(lambda to: None, "wire/{to}"),
        send(lambda to: None, "mail/no-{to}"),
        send(lambda to: None, lambda to: ("wire", to)),
        send(mail),
    ],
)
def test_version_1_is_checked_too(path, now):
    with as_version_1():
        leave_queued(path, (send(lambda to: None), "ann"))
    assert recover(path, now)


def test_a_stuck_call_of_version_1_holds_its_number_as_it_is_spelt_now(path):
    def fail(to):
        raise TimeoutError

    with as_version_1():
        leave_queued(path, (send(fail, "item/7.0"), 7.0))
    for _ in range(2):
        with Engine(path, tools=[send(fail, "item/{to}")], backoff=0) as engine:
            assert engine.frontier(("item", 7)) == 1
            with pytest.raises(Stuck, match="TimeoutError"):
                engine.resolve(1, "retry")


def test_another_tools_undo_is_not_run(path):
    undone = []

    def hold(scope):
        return reversible(scope, undo=undone.append, name="hold")(lambda to: None)

    engine = Engine(path, tools=[room := hold("room/{to}")])
    with pytest.raises(HithertoError, match="stopped"):
        engine.run(lambda: (room("12"), engine._manager.stop(RuntimeError())))
    engine.close()
    assert ("`seat/12`" in recover(path, hold("seat/{to}")), undone) == (True, [])
    retried(path, room)
    assert [call.args for call in undone] == [{"to": "12"}]


def record(*fields):
    return dataclasses.make_dataclass("Payment", fields)


EUROS = record(("cents", int), ("cur", str))
CODES = enum.Enum("Currency", {"USD": 1, "JPY": 2})


@pytest.mark.parametrize(
    ("value", "now", "fits"),
    [
        (EUROS(500, "EUR"), record(("cents", int), ("currency", str, "JPY")), False),
        (EUROS(500, "EUR"), record(("cents", int), ("cur", str), ("fee", int, 9)), False),
        (EUROS(500, "EUR"), record(("cur", str), ("cents", int)), True),
        (CODES.USD, enum.Enum("Currency", {"EUR": 1, "USD": 2}), False),
        (CODES.USD, enum.Enum("Code", {"USD": 1, "EUR": 3}), True),
        (Decimal("5.10"), str, False),
    ],
)
def test_the_same_json_must_mean_the_same_value(path, value, now, fits):
    def taking(kind):
        def function(amount: kind): ...

        return send(function, "account")

    leave_queued(path, (taking(type(value)), value))
    assert recover(path, taking(now)).endswith("the type of `amount` has changed") is not fits
