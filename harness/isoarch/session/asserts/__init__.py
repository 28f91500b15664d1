"""`--asserts`: every assertion that runs is compared, counted or listed.

`rewrite` plants calls to `hooks` in the project's code, and `functions` wraps the libraries' own
assertions. Both write to the `journal`, which `plugin` hands to the worker after each test.
`bounds` finds a plain assertion's tolerances, and `measuring` says how much of one is used. Only
`plugin` imports pytest, so that a child process starts quickly.
"""

pytest_plugins = ["isoarch.session.asserts.plugin"]
