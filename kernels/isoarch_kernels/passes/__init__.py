"""Passes from graph to graph. None of them may change a bit of any result."""
