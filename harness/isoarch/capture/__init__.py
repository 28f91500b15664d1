"""Turning a test's objects into values. This runs on the target: standard library only."""
