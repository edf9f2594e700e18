"""What each provider's types of item and block are taken for."""

import pytest

from hitherto.guards.conversation import dialects


def test_items_are_told_from_messages():
    types = ["reasoning", "function_call", "function_call_output", "message"]
    assert list(map(dialects.is_item, types)) == [True, True, True, False]


@pytest.mark.parametrize(
    ("type_", "item", "id_"),
    [
        ("mcp_call", {"call_id": "c", "id": "i", "name": "n"}, "c"),
        ("mcp_call", {"id": "i", "name": "n"}, "i"),
        ("mcp_call", {"name": "n"}, "n"),
        ("web_search_call", {}, "web_search"),
        ("tool_search_call", {"call_id": "c", "id": "i"}, "c"),
        ("tool_search_call", {"id": "i"}, "tool_search"),
        ("tool_search_output", {"id": "j"}, "tool_search"),
    ],
)
def test_what_pairs_a_call_with_its_answer(type_, item, id_):
    assert dialects.call_id(type_, item) == id_


@pytest.mark.parametrize(
    ("type_", "call"),
    [
        ("function_call", {"name": "pay", "arguments": "{}"}),
        ("custom_tool_call", {"name": "pay", "input": "5"}),
    ],
)
def test_a_named_call_keeps_its_name_and_arguments(type_, call):
    assert dialects.as_call(type_, {**call, "status": "completed"}) == call


def test_a_built_in_tool_is_named_by_its_type():
    call = dialects.as_call("computer_call", {"action": "click", "status": "completed"})
    assert call == {"name": "computer", "args": {"action": "click"}}


@pytest.mark.parametrize(
    ("types", "job"),
    [
        (["tool_use", "server_tool_use", "mcp_tool_use"], "call"),
        (["tool_result", "web_search_tool_result"], "answer"),
        (["text", "search_result"], "other"),
    ],
)
def test_the_job_of_a_block(types, job):
    assert set(map(dialects.job_of_block, types)) == {job}
