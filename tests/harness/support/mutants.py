"""Changes, inserts and deletes single tokens and lines of a dump."""

import random
import re
from typing import NamedTuple

import isoarch

TOKEN = re.compile(r"[^\W\d]\w*|\d+|\S")
INSERTED = ("zq", "7", "-", "(", "]", "=", '"', "*", "!")
NEW_LINES = ("loss nan", "FAIL", "x = y + 1", "}", "#define N 4", "see http://a/b", "7")


class Mutant(NamedTuple):
    start: int
    end: int
    new: str

    def of(self, text):
        return text[: self.start] + self.new + text[self.end :]

    def shown(self, text):
        left = text[text.rfind("\n", 0, self.start) + 1 : self.start][-60:]
        right = text[self.end :].partition("\n")[0][:40]
        return f"{left}«{text[self.start : self.end][:120]}→{self.new[:120]}»{right}"


def changed(token):
    """A number changes in its first digit, which no rounding loses."""
    if token[0].isdecimal():
        return str(int(token[0]) % 9 + 1) + token[1:]
    return f"{token}q" if re.match(r"\w", token) else "~"


def mutants(text, seed, count):
    """`count` of them, or all if it is None."""
    rng, found = random.Random(seed), []
    for token in TOKEN.finditer(text):
        start, end = token.span()
        found += [Mutant(start, end, changed(token[0])), Mutant(start, end, "")]
        found.append(Mutant(start, start, f" {rng.choice(INSERTED)} "))
    for line in re.finditer(r"^.*\S.*\n", text, re.M):
        start, end = line.span()
        found += [Mutant(start, end, ""), Mutant(end, end, line[0])]
        found += [Mutant(at, at, f"{rng.choice(NEW_LINES)}\n") for at in (start, end)]
        found.append(Mutant(end - 1, end - 1, f" {rng.choice(INSERTED)}"))
    return found if count is None or count > len(found) else rng.sample(found, count)


def is_noticed(original, mutated, format=None):
    """The verdict moves, reading fails, or a warning quotes a title."""
    try:
        found = isoarch.compare(original, mutated, ignore_hidden=True, format=format)
    except isoarch.InputError:
        return True
    return found.verdict != "identical" or any("has a title" in each for each in found.warnings)
