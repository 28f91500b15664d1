"""What a target is: its profile, its architecture and its processes."""
