"""The guard language: its syntax, its text, and its meaning."""
