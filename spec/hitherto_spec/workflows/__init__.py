"""Workflows: the tree, its sequential meaning, and its projection (spec/workflows.md).

A workflow is a choreography: one global program (`tree`) that says what every lifeline does.
`oracle` runs it sequentially and writes its message sequence chart, which is its meaning.
`projection` is endpoint projection: it gives each lifeline its own program, which `printer` shows.
Those programs, run concurrently under any schedule, must give the oracle's chart.
"""
