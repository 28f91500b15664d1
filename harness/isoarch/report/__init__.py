"""Reports. Each is made from a `Report`, and keeps what users wrote as plain text."""
