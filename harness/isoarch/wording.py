"""Putting names, paths, counts and users' own text into a message."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word, or with all of them."""
    import difflib

    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(choices)}."


def shown(path: Path) -> str:
    """`path` as short as it can be written from the working folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


# Control characters, lone surrogates, and what would reorder the text around it.
_UNSAFE = re.compile("[\0-\b\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    """One line of `text`, which can't move a cursor, ring a bell or break a document."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def percent(share: float) -> str:
    """With three digits, or as many as it takes to tell it from the whole."""
    short = f"{100 * share:.3g}"
    if share >= 10:
        return f"{100 * share:,.0f}%" if share < 1e4 else "over 1,000,000%"
    return f"{100 * share:.7g}%" if short == "100" else f"{short}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def line_colour(line: str) -> str | None:
    """Red for a line that a diff removes, and green for one that it adds."""
    return {"- ": "red", "+ ": "green"}.get(line[:2])


def listed(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
