"""Plain `pytest`, with no `run-matrix` around it: the host is the one target."""
