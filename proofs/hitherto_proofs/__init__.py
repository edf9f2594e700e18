"""The layer reserved for machine-checked obligations. It holds none, and has no interface."""
