import json

from hitherto_spec import parse_guards, show_guards, verdicts


def test_the_oracle_gives_the_verdicts_of_the_corpus(corpus):
    lines = (corpus / "cases" / "policies.jsonl").read_text("utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        source = parse_guards(case["guards"])
        assert parse_guards(show_guards(source)) == source, case["name"]
        assert verdicts("g", case["trace"], source) == case["verdicts"], case["name"]
