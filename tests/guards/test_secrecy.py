"""What a model is told of a denial has no value of `context`, by whatever way a guard reads it."""

import pytest

from hitherto import Denied, Guards

CONTEXT = {"user": "s3cret", "ids": ["s3cret"], "caps": {"s3cret": 98765}, "cap": 98765}


def denial(lines, formula):
    text = f'{lines}\ninvariant g at Assistant: event == "pay" -> {formula}'
    talk = Guards.parse(text).conversation(context=CONTEXT)
    talk.answer(talk.call("look", {}), {"id": "s3cret", "n": 1})
    with pytest.raises(Denied) as denied:
        talk.call("pay", {"id": "other", "amount": 7, "by": {"a": 1}})
    return denied.value


@pytest.mark.parametrize(
    ("lines", "formula"),
    [
        ("keep me = context.user", "me == args.id"),
        ("keep me = context.user  keep again = [old(me)]", "again[0] == args.id"),
        ("keep me at Tool = @Assistant.context.user", "@Tool.me == args.id"),
        ("keep mine[id] = 1 for id in context.ids", "any(k == args.id for k in mine)"),
        ("keep mine[context.user] = 1", "all(n > 1 for k, n in mine)"),
        ("keep got[@Tool.result_json.id] = @Tool.result_json", 'got[context.user].id == "x"'),
        ("keep got[@Tool.result_json.id] = 1", "context.user not in got"),
        ("keep left += context.cap", "left < 0"),
        ("keep spent[context.user] += context.cap", "spent[context.user] < 0"),
        ("keep spent[context.user] += args.amount when event == 'pay'", "spent[context.user] < 0"),
        ("", "any(id == args.id for id in context.ids)"),
        ("", "all(all(x == 1 for x in [id]) for id in context.ids)"),
        ("", "all(n < 0 for k, n in context.caps)"),
        ("", "sum(n for k, n in context.caps) < 0"),
        ("", "sum(context.cap for k in args.by) < 0"),
        ("", "args.id in context.caps"),
        ("", "args.by[context.user] == 1"),
        ("", "[context.cap + 0, args.amount] == []"),
        ("let who = context  let is(x) = x == args.id", "is(who.user)"),
        ("let cap = context.cap if args.amount > 0 else 0", "cap < args.amount"),
    ],
)
def test_a_value_from_the_context_is_hidden(lines, formula):
    denied = denial(lines.replace("'", '"'), formula)
    assert "s3cret" not in denied.for_model
    assert "98765" not in denied.for_model
    assert denied.reason != denied.for_model


def test_a_total_that_the_context_only_files_is_shown():
    lines = 'keep spent[context.user] += args.amount when event == "pay"'
    assert "spent[context.user] = 7" in denial(lines, "spent[context.user] < 5").for_model
