"""Recorded runs, in any format, as events."""
