"""Python's and numpy's maths functions under the launcher, in place of the C library's."""
