"""The compiled vector-clock monitor (spec/monitor.md)."""
