"""Questions about all runs, answered with Z3 (spec/solver.md)."""
