"""`result_json` is the result's value, however its JSON text begins."""

import pytest

from hitherto_spec import chat


def result_json(text):
    return chat.answer_values("tool", {}, text)["result_json"]


@pytest.mark.parametrize("space", ["", " ", "\t", "\n", "\r"])
def test_json_of_every_kind_is_parsed(space):
    values = {"{}": {}, "[]": [], '"a"': "a", "-1": -1, "true": True, "false": False}
    values |= {str(digit): digit for digit in range(10)}
    assert {text: result_json(space + text) for text in values} == values


@pytest.mark.parametrize("text", ["", "Error: no seat", "the end", "NaN", "{", "\ufeff1", "null"])
def test_other_text_gives_null(text):
    assert result_json(text) is None
