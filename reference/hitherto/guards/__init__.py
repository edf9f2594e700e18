"""Guards at run time: a decentralised monitor for each lifeline, and stamps on messages.

    syntax tree --plan--> numbered subformulas --compiler--> step(state, values, label, stamps)

`guards.Guards` is the entry point, and `compiled` holds a file's plan and generated code.

State. A monitor's state is one immutable tuple (`state`): its variables, the truth of each
subformula at its last event, and what it knows of others. That knowledge is a vector clock with a
payload: for each lifeline named after `@`, a record of its latest known event's number and of what
the guards read there, and a bit for each `seen`. A stamp is that knowledge, and a receive keeps
the newer of each pair of records. `wire` and `envelope` write stamps and saved monitors as text.

Kept values are persistent `tables` and `windows` in that tuple's cells, so one that a denied event
wrote is simply let go. `expressions` and `lines` write their code, `demand` says which of their
fields a stamp needs, `cells` writes them as data, and `reading` looks into them.

Invariants. A record describes the latest event of its lifeline in the causal past. `step` is pure,
so a refused event changes nothing. A stamp from other guards or another run is refused, and so is
one that shows a lifeline to have forked (`lineage`). Values are copied as they enter (`admission`).

Locks. Each `Monitor` has one re-entrant lock, under which an event replaces the state. `Guards`,
stamps and states are shared between threads without one.
"""
