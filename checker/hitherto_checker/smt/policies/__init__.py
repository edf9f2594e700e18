"""Guards with collections, kept values and time, as SMT terms (spec/solver.md, Q24 to Q28).

A value is a kind and a number. The number of a string, a list or an object is its identity, and
all else about it is a function of that: its fields, its items, its length, the tests that it
passes. So to copy a value or to choose between two costs two terms, whatever they hold.

One encoding serves two uses, which `Values.width` tells apart:

    a search   loops are unrolled over collections of at most that many items, and a table is the
               exact effect of every write. A model is only a candidate until it is replayed.
    a proof    a loop is one arbitrary round and some instances, and a table is known at a few
               arbitrary keys. Every fact is true of real values of any size, so `unsat` is final.

    vocabulary   a file's string literals and tests, and what it reads below each name
    functions    named terms, and uninterpreted functions
    structures   literals, fields, items, lengths, arithmetic
    values       loops and comparisons
    cells        what a kept name holds at one key
    tables       what it holds at all keys, and a lifeline's `Memory`
    events       one event: its parts, its `keep` and `drop` lines, its windows and its clock
    texts        strings that do what a model says of them
    realizing    from a model to JSON values
"""
