"""Source text for each back end."""
