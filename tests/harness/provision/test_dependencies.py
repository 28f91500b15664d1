"""The Python packages that a target is given."""

from isoarch.provision import dependencies
from isoarch.targets.target import no_progress


def test_only_the_packages_that_are_imported_are_sent_with_what_they_need():
    names = dependencies.names_in(dependencies.provide(no_progress, {"markdown_it", "os"}))
    assert {"markdown-it-py", "mdurl"} <= set(names)
    assert "networkx" not in names
