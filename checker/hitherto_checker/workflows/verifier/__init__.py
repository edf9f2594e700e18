"""Verifying a workflow as one sequential program whose state includes its monitors (W22 to W25).

A workflow is a choreography: each lifeline's events, and what each knows, are the same however they
are scheduled. So one order of events stands for all, and only the actions' results are unknown.

    enforced, inference   the Python types that a run is sure to keep to
    copies                where a copy's JSON may differ from its source's
    expressions           Python as terms over JSON, where it means the same
    model, demand         the workflow, sliced to what guards and conditions can tell
    symbols, typed        a value as SMT terms, and any value of a type
    evaluation            a term's value
    monitors              all variables and monitors as one symbolic state, and an event's effect
    blocks                symbolic execution from one loop's head to the next
    search                bounded model checking over those blocks
    replay, building      from its model to Python values, and with those through the oracle
    heads, proof          a state as a predicate's arguments, and Horn clauses over the blocks
    decide                gives the search and the proof ever longer turns, in one thread

Guards are encoded by `smt.policies`. The model allows every real run, and maybe more. So "never"
is a proof, while a violation counts only after its replay.
"""
