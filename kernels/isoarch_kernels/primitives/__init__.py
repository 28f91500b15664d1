"""The primitives, each beside its rules. `dispatch` makes the one table of them."""
