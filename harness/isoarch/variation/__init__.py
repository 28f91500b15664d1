"""Seeded, deliberate variation of the conditions that work runs under."""
