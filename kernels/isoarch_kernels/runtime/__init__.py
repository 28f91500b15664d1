"""Compiling plans, and running them."""
