"""The stored tables are those of the grammar."""

import json

import pytest
from lark.parsers.lalr_analysis import Shift

from hitherto_spec.guards import lalr


def automaton(lark, start):
    """Lark numbers the states differently in each process, so they are numbered as they are met."""
    table = lark.parser.parser._parse_table
    met, rows = [table.start_states[start]], []
    for state in met:
        row = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in met:
                met.append(target)
            row[symbol] = met.index(target) if action is Shift else json.dumps(target.serialize())
        rows.append(row)
    return rows, met.index(table.end_states[start])


@pytest.mark.parametrize("start", lalr.STARTS)
def test_the_stored_tables_are_current(start):
    stored, built = lalr.stored(start), lalr.built(start)
    assert automaton(stored, start) == automaton(built, start), "run `make parser`"
    assert stored.options.options == built.options.options, "run `make parser`"
