"""The runs of a conversation, as a sequential machine (spec/solver.md, Q21 to Q23).

machine     one step, from the state after the last. The search and the proof share it
unrolling   all conversations of up to so many steps
clauses     Horn clauses that are true of every conversation
moves       a witness as steps, which the conversation's oracle makes into events
"""
