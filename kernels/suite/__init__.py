"""The cases that `isoarch run-matrix` runs in this repository."""
