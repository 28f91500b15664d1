"""Comparing arrays, texts and traces."""
