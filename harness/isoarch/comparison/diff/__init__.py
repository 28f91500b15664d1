"""Finding and wording what changed between two graphs."""
