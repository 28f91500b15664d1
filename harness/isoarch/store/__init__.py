"""The goldens on disk: their names, their formats, and changing them safely."""
