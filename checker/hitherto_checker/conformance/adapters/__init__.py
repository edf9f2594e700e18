"""Other projects' monitors, each behind the conformance protocol.

An adapter translates a formula, feeds the peer a trace, and claims only the features that it
translates. Within those, it declines what its peer cannot express. It runs in a process of its
own, since a peer may crash. `registry` lists them.
"""
