"""Number rules against exact fractions, which share no code with them."""

import decimal
import json
import operator
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto_spec import TraceError, verdicts
from hitherto_spec.values import ARITHMETIC, COMPARISONS, canonical_number, read_number, spell

numbers = st.one_of(
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-(10**40), 10**40, allow_nan=False, places=40),
)


@given(numbers, numbers)
def test_numbers_are_exact_whatever_the_decimal_context(a, b):
    x, y = Fraction(str(a)), Fraction(str(b))
    with decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]):
        a, b = canonical_number(a), canonical_number(b)
        for sign, rule in {"+": operator.add, "-": operator.sub, "*": operator.mul}.items():
            assert Fraction(ARITHMETIC[sign](a, b)) == rule(x, y)
        assert COMPARISONS["<"](a, b) == (x < y)
        assert COMPARISONS["=="](a, b) == (x == y)


@given(numbers)
def test_a_number_s_spelling_is_json_and_reads_back(number):
    text = spell(canonical_number(number))
    assert json.loads(text, parse_float=Fraction) == Fraction(str(number))
    assert spell(read_number(text)) == text


@pytest.mark.parametrize(
    ("trace", "words"),
    [
        ([{"lifeline": "A", "set": {"x": float("nan")}}], "NaN"),
        ([{"lifeline": "A", "recv": "m"}], "never sent"),
        ([{"lifeline": "A", "send": "m"}, {"lifeline": "B", "send": "m"}], "sent twice"),
        ([{"lifeline": "A", "recv": "m"}, {"lifeline": "A", "send": "m"}], "cycle"),
        ([{"lifeline": "A", "recv": "m", "send": "m"}], "cycle"),
        ([{"set": {}}], "lifeline"),
        ([{"lifeline": "A", "set": "\ud800"}], "surrogates"),
    ],
)
def test_the_oracle_refuses_what_is_no_run(trace, words):
    with pytest.raises(TraceError, match=words):
        verdicts("true", trace)
