"""What runs inside pytest on a target. It needs only pytest and the standard library."""
