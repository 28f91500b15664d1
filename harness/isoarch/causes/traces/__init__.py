"""Which operations of a trace differ, and a script that shows the first."""
