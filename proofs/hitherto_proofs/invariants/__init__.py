"""Settlement as a first-order transition system, and an inductive invariant of it, proved with Z3.

The state is a set of relations on transactions and calls (`vocabulary`), which `transitions`
change. Induction shows that the `properties` hold at first and survive every transition, for any
number of transactions. `runs` searches a small instance to a bound, to show that the model can do
what it should, and that a property breaks without a rule that it is said to need.

This proves a model, and not the engine. Tests compare the model with the specification's machine.
"""
