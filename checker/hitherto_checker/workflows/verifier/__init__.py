"""Verifying a workflow as one sequential program whose state includes its monitors (W22 to W25).

A workflow is a choreography: each lifeline's events, and what each knows, are the same however they
are scheduled. So one order of events stands for all, and only the actions' results are unknown.

    model          the workflow, sliced to what guards and conditions can tell
    value_classes  which values can meet, and so share a domain
    symbols        a value as SMT terms
    monitors       all variables and monitors as one symbolic state, and an event's effect on it
    blocks         symbolic execution from one loop's head to the next
    search         bounded model checking over those blocks, and the replay of a witness
    proof          Horn clauses over them
    decide         gives the search and the proof ever longer turns, in one thread

The model allows every real run, and maybe more. So "never" is a proof, while a violation counts
only after its replay. Every match on a formula ends in `assert_never` or `not_in_fragment`.
"""
