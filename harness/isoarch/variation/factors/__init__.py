"""The factors between runs. Adding one is a row in a module here, and its place in `FACTORS`."""

from __future__ import annotations

from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, REUSE, UNSET
from isoarch.variation.factors.surroundings import CLOCK, ENTROPY, HASH_SEED, LISTING, LOCALE, PATH
from isoarch.variation.factors.threads import RACE, THREADS

FACTORS = (
    *(ADDRESSES, REUSE, ALIGNMENT, UNSET, RACE),
    *(ENTROPY, HASH_SEED, CLOCK, LISTING, THREADS, PATH, LOCALE),
)
"""In the order in which they are tried. `HISTORY` has no levels: it is the choice of the tests."""
STABILITY = (HASH_SEED, ADDRESSES, ALIGNMENT, UNSET)
"""Those that the repeats before an accept vary."""
IN_A_HELD_BUILD = (HASH_SEED, CLOCK)
"""Those that can be set in a Go program only once it is built with `Language.held`."""
