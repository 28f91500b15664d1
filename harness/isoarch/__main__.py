"""`python -m isoarch` is the `isoarch` command."""

from isoarch.cli import main

main()
