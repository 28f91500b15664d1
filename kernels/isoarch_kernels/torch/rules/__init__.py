"""From ATen operators to primitives. `table` joins the files."""
