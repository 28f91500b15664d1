"""The manual as Markdown, and how a test claims one of its fenced blocks."""

import functools
import itertools
import re
import textwrap
from dataclasses import dataclass

import pytest
from markdown_it import MarkdownIt

from ..harness.support import REPOSITORY

PAGES = [
    str(path.relative_to(REPOSITORY))
    for pattern in ("README.md", "docs/**/*.md", "examples/*/README.md")
    for path in sorted(REPOSITORY.glob(pattern))
]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((REPOSITORY / page).read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


def spans(page, kind):
    return [span for token in tokens(page) for span in token.children or () if span.type == kind]


@dataclass(frozen=True)
class Example:
    """The one block on `page` that holds `words`."""

    page: str
    words: str

    @property
    def block(self):
        found = [block for block in blocks(self.page) if self.words in block.content]
        assert len(found) == 1, f"{len(found)} blocks of {self.page} hold {self.words!r}"
        return found[0]

    @property
    def text(self):
        return self.block.content

    @property
    def lines(self):
        return self.text.splitlines()


def claims(page, **examples):
    """Hand a test the page's blocks, each found by words that only it holds."""
    values = [Example(page, words) for words in examples.values()]
    return pytest.mark.parametrize(list(examples), [values], ids=[page.rpartition("/")[2]])


def assert_shown(shown, printed, masks=()):
    """The shown lines stand together in what was printed, apart from what `masks` match."""

    def lines(text):
        for mask in masks:
            text = re.sub(mask, "…", text)
        return [line.rstrip() for line in text.splitlines()]

    wanted, real = lines(shown), lines(printed)
    found = list(itertools.dropwhile(lambda line: line.strip() != wanted[0].strip(), real))
    assert textwrap.dedent("\n".join(found[: len(wanted)])).splitlines() == wanted, printed
