"""Proving a verdict: a graph's canonical form at each level of likeness."""
