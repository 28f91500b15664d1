"""Carrying values from a target to the controller: the event stream and recordings."""
