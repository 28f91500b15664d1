"""Objects, executables, archives and bitcode. They are read only to explain a difference."""
