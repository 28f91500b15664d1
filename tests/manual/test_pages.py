"""Every block of the manual has a test, and its links lead somewhere."""

import importlib
import itertools
import pkgutil
import re
from pathlib import Path

import pytest

from ..harness.support import REPOSITORY
from .pages import PAGES, Example, blocks, spans, tokens

DIAGRAMS = [Example("docs/architecture.md", "profile → session")]
RUN_ELSEWHERE = {
    Example(
        "docs/reference/engine.md", "def loss"
    ): "tests.engine.api.test_calls:test_the_manuals_example_runs",
}


def claimed():
    """Read from the tests' own marks, so that it does not matter which of them are selected."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        for test in vars(importlib.import_module(f"{__package__}.{module.name}")).values():
            for mark in getattr(test, "__dict__", {}).get("pytestmark", ()):
                for row in mark.args[1] if mark.name == "parametrize" else ():
                    values = row if isinstance(row, list) else [row]
                    yield from (value for value in values if isinstance(value, Example))


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_claimed_by_a_test(page):
    examples = [*claimed(), *DIAGRAMS, *RUN_ELSEWHERE]
    known = [example.block.map for example in examples if example.page == page]
    unclaimed = [f"{page}:{block.map[0] + 1}" for block in blocks(page) if block.map not in known]
    assert not unclaimed, "write a test in tests/manual that runs it, with @claims"


def test_the_tests_that_run_examples_elsewhere_exist():
    assert all(callable(pkgutil.resolve_name(test)) for test in RUN_ELSEWHERE.values())


def anchors(page):
    pairs = itertools.pairwise(tokens(page))
    headings = [text.content.lower() for opening, text in pairs if opening.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in spans(page, "link_open"):
        file, _, anchor = link.attrs["href"].partition("#")
        if not file.startswith("http"):
            linked = (REPOSITORY / page).parent / file if file else REPOSITORY / page
            assert linked.exists(), file
            assert not anchor or anchor in anchors(linked)
