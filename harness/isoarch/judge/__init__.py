"""Recordings and goldens in, results out. Nothing here runs a test."""
