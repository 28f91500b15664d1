"""Targets: what a profile asks for, provisioning it, and starting a session on it."""
