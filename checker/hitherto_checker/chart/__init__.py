"""Runs drawn as sequence charts: a page for the browser, and text for the terminal."""
