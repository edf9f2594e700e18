"""The guard language: past-time linear temporal logic, with operators that read other lifelines.

    text --tokens, parser, builder--> syntax tree --oracle--> its truth at each event of a run

`syntax` has the tree and the table of operators, and says how to add one. `walking` visits and
rebuilds any tree. `builder` makes a file's declarations, and `expressions` its terms and formulas,
with `macros` to expand a `let`. `declarations` checks them against `lifelines` and `var`, and
`placement` checks where loop variables and tables stand. `printer` and `data` write a tree as text
and as JSON. `runs` builds a trace's happens-before order and its clocks, on which `oracle`
evaluates the definitions directly, with `entries` for what a kept name holds.

Trees are immutable, and nothing here has state but caches. Printing and parsing are inverse (G11).
The JSON form is hashed into every stamp, so an existing node's form must never change.
"""
