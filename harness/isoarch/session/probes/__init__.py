"""Probes in the project's own Python, which `causes/locate/python` steers through a `plan`.

`loading` has `sites` turn each call, operator and loop into calls of `hooks`. Those describe
values as `trees`, which one end writes to a `table` and the other looks up, and `mending` puts the
donor's value in. The donor is the run that recorded. `turns` does the same for threads' order.
"""
