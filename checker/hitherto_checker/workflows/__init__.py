"""What the commands do with a workflow, each also a Python call.

They load it from a file, show each lifeline's projection, verify it, and list or answer a durable
run's questions. Running one is in `hitherto.workflows`.
"""
