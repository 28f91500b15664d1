"""`--asserts`: every assertion that runs is compared, counted or listed.

`rewrite` inserts calls to `hooks` in the project's code, and `functions` wraps the libraries' own
assertions. Both write to the `journal`, which `plugin` passes to the worker after each test.
`bounds` finds a plain assertion's tolerances in its source. `measuring` and `formulas` say how much
of a tolerance was used. Only `plugin` imports pytest, so that a child process starts quickly.
"""

pytest_plugins = ["isoarch.session.asserts.plugin"]
