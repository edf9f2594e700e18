"""Python values at Hitherto's boundaries. docs/values.md has the table of what each accepts.

A type is read once, into a shape, and a value has one JSON form:

    annotations   an annotation -> a shape (`Reader`, `shape_of`)
    shapes        the shapes, and the validator that holds a value to one
    encoding      a value -> its JSON, for guards (`as_seen`) and for people (`as_value`)
    forms         JSON and a shape -> a value: answers and inputs
    models        what a pydantic class says of its own JSON

Two stored formats are built on those. They differ because a tool's annotation is at hand when its
call is recovered, while a workflow's variable may have none:

    data          tools' arguments and keyed results: plain JSON, read back by annotation
    packing       workflows' variables: JSON that is tagged with classes
    marks         a salted digest, for a value that must not be stored

Nothing here has I/O, locks or state beyond caches, or imports pydantic. What is stored never shares
a part with the caller's value, and is refused at once if it would not come back equal.

To add a type, give it a form in `encoding.json_form` and a row in docs/values.md. The tests of that
table then name each boundary that still lacks it.
"""
