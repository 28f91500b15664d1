"""`--against`: the working tree against a git revision, on each target.

`export` writes the revision into a folder of its own, `sides` gives each tree its own imports, and
`trespass` checks that the revision read nothing of the other. `pairing` finds each value's earlier
self, and `comparing` makes the report.
"""
