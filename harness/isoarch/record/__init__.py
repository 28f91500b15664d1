"""Capture and the recording format. This runs on the target: standard library only."""
