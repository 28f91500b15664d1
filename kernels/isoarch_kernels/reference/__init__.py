"""The specification: what each primitive computes, in plain numpy."""
