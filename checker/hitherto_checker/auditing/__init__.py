"""Judging histories and ledgers (spec/histories.md), with none of the settlement engine's logic.

`audit` tells which of the two it is given, and returns a `report.Audit`.

    history_format  reads a history          ledger_rows  reads a ledger
    histories       judges it by its values  ledgers      judges it by its ticks
    jepsen          reads Jepsen's
    appends         judges one of lists
    citing          words for both judges
    dependencies    the serialization graph
    polygraph       the orders left open     precedence   cycles and orders, for both
    search          chooses among them
    refutation      argues that none will do

Nothing rests on the search: an order is replayed before it is reported, and a refutation is argued
again from one rule, unless that is too long to give. An import contract keeps this package to the
ledger's file format, so that a fault in the engine cannot hide itself here.
"""
