"""Comparing two graphs, two arrays or two texts."""
