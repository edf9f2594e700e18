"""Which of a provider's items and blocks are calls, and under what name and id."""

import pytest

from hitherto.guards.conversation import dialects


def test_a_call_an_answer_and_what_is_silent_are_items_and_a_message_is_not():
    types = ["function_call", "function_call_output", "reasoning", "message"]
    assert list(map(dialects.is_item, types)) == [True, True, True, False]


@pytest.mark.parametrize(
    ("type_", "item", "expected"),
    [
        ("function_call", {"call_id": "c", "id": "i", "name": "n"}, "c"),
        ("mcp_call", {"id": "i", "name": "n"}, "i"),
        ("function_call", {"name": "n"}, "n"),
        ("web_search_call", {}, "web_search"),
        ("tool_search_call", {"call_id": "c", "id": "i"}, "c"),
        ("tool_search_output", {"id": "i"}, "tool_search"),
    ],
)
def test_the_id_that_pairs_a_call_with_its_answer(type_, item, expected):
    assert dialects.call_id(type_, item) == expected


@pytest.mark.parametrize(
    ("type_", "item", "expected"),
    [
        ("function_call", {"name": "n", "arguments": "{}"}, {"name": "n", "arguments": "{}"}),
        ("custom_tool_call", {"name": "n", "input": "x"}, {"name": "n", "input": "x"}),
        ("computer_call", {"action": 1}, {"name": "computer", "args": {"action": 1}}),
    ],
)
def test_a_built_in_tool_is_named_by_its_type(type_, item, expected):
    assert dialects.as_call(type_, item | {"status": "completed"}) == expected


@pytest.mark.parametrize(
    ("types", "job"),
    [
        ("tool_use server_tool_use mcp_tool_use", "call"),
        ("tool_result web_search_tool_result", "answer"),
        ("text search_result", "other"),
    ],
)
def test_a_block_is_a_call_or_an_answer_whoever_runs_the_tool(types, job):
    assert set(map(dialects.job_of_block, types.split())) == {job}


@pytest.mark.parametrize(
    ("type_", "call"),
    [
        ("function_call", {"name": "pay", "arguments": "{}"}),
        ("custom_tool_call", {"name": "pay", "input": "5"}),
    ],
)
def test_a_named_call_keeps_its_name_and_arguments(type_, call):
    assert dialects.as_call(type_, {**call, "status": "completed"}) == call
