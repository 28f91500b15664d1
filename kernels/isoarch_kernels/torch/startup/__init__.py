"""What a child Python runs as it starts. This folder is put on its PYTHONPATH."""
