"""`--against` with `--explain`: which changed line moves a value, shown by applying it alone."""
