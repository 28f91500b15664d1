"""A session that runs pytest."""
