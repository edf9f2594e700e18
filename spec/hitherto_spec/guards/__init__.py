"""The guard language: past-time linear temporal logic, with operators that read other lifelines.

    text --tokens, parser--> syntax tree --oracle--> its truth at each event of a run

`syntax` has the tree and the table of operators, and says how to add one. `printer` and `data`
write a tree as text and as JSON, and `declarations` checks it against `lifelines` and `var`.
`runs` builds a trace's happens-before order, on which `oracle` evaluates the definitions directly.

Trees are immutable, and nothing here has state but caches. Printing and parsing are inverse (G11).
The JSON form is hashed into every stamp, so an existing node's form must never change.
"""
