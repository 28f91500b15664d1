"""What a program finds around it: seeds, the date, folders, the locale, and what ran before."""

from __future__ import annotations

import time

from isoarch.record.recording import Cure
from isoarch.record.variation import Effect
from isoarch.variation import locales
from isoarch.variation.factors.base import NO_EFFECT, Check, Context, Factor, Setting, padded, saw

_HELD_TIME = 1_750_000_000
_YEAR = 365 * 86400
_ZONES = {
    "Pacific/Kiritimati": "LINT-14",
    "Pacific/Pago_Pago": "SST11",
    "Asia/Kathmandu": "NPT-5:45",
}
"""Each is far from most others, and has its rule for where the names are not installed."""
_UTC, _C_LOCALE = {"TZ": "UTC"}, {"LC_ALL": "C"}
_OTHER_CATEGORIES = (
    "ALL CTYPE TIME MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION"
)


def _hash_seed(level: int, context: Context) -> Setting:
    seed = str(level % 2**32) if level else context.target.variables({})["PYTHONHASHSEED"]
    words = f"PYTHONHASHSEED={seed}" if context.python else f"hash seed {seed}"
    # Rust and Go get a variable of their own, so that PYTHONHASHSEED can't seem to cure them.
    compiled = {"ISOARCH_HASH_SEED": padded(level)} if context.held else {}
    return Setting(words, {"PYTHONHASHSEED": seed, **compiled})


HASH_SEED = Factor(
    "hash-seed",
    "`PYTHONHASHSEED`, and the order of Rust's `HashMap` and Go's `map`",
    "Sort the set before iterating, or use a dict, which keeps the order of insertion.",
    _hash_seed,
    (saw(Effect.HASH_SEED, NO_EFFECT),),
    cures=(Cure(env={"PYTHONHASHSEED": "0"}),),
)


def _entropy(level: int, context: Context) -> Setting:
    if not context.held:
        return Setting("fresh entropy")
    return Setting(f"entropy stream {level}", {"ISOARCH_ENTROPY": str(level)}, "entropy")


ENTROPY = Factor(
    "random",
    "Each run has fresh entropy. To isolate it, `getrandom`, `/dev/urandom` and "
    "`std::random_device` give a seeded stream.",
    "Seed the generator in the test, and keep UUIDs and temporary names out of the value.",
    _entropy,
    (Check(lambda seen: len({*seen.entropy}) == len(seen.entropy) > 0, "the entropy repeats"),),
    follows_the_machine=True,
)


def _clock(level: int, context: Context) -> Setting:
    # Always back, so that a wait which we don't see ends early rather than in years.
    back = (2 + level % 17) * _YEAR + level * 3_456_789 % _YEAR if level else 0
    if context.held:
        words = time.strftime("the date %Y-%m-%d", time.gmtime(_HELD_TIME - back))
        return Setting(words, {"ISOARCH_CLOCK_START": str(_HELD_TIME - back)}, "clock")
    if not level:
        return Setting("the true date")
    words = f"the clock {back // _YEAR} years back"
    return Setting(words, {"ISOARCH_CLOCK_SHIFT": str(-back)}, "clock")


CLOCK = Factor(
    "clock",
    "The calendar clock is set back by 2 to 19 years.",
    "Leave the timestamp out, take it from SOURCE_DATE_EPOCH, or mask it with scrub= or --scrub.",
    _clock,
    (saw(Effect.CLOCK),),
    shim="clock",
    cures=(Cure(env={"SOURCE_DATE_EPOCH": str(_HELD_TIME)}),),
)


def _listing(level: int, context: Context) -> Setting:
    if not level and not context.held:
        return Setting("the file system's order")
    words = f"directory order {level}" if level else "directories listed by name"
    return Setting(words, {"ISOARCH_LISTING": str(level)}, "listing")


LISTING = Factor(
    "directory-order",
    "`readdir`, `scandir`, `glob`, `nftw` and their like list in a seeded order, and then in its "
    "reverse.",
    "Sort what glob, listdir or readdir gives.",
    _listing,
    (saw(Effect.LISTED),),
    shim="listing",
)


def _path(level: int, context: Context) -> Setting:
    if level:
        env = {"TMPDIR": context.target.temporary(moved=True)}
        return Setting("a copy in another folder, with another TMPDIR", env, moved=True)
    # Held entropy draws the same temporary names, which another shake may have taken.
    env = {"TMPDIR": context.target.temporary(moved=False)} if context.held else {}
    return Setting("the project's own folder", env)


PATH = Factor(
    "path",
    "The work runs in a copy of the project, with another `TMPDIR`.",
    "Make paths relative to the project (in C, -ffile-prefix-map), or mask them with scrub= or "
    "--scrub.",
    _path,
    (saw(Effect.MOVED, "the tests did not run in a copy of the project"),),
)


def _locale(level: int, context: Context) -> Setting:
    if not level:
        return Setting("your locale and time zone")
    name, rule = list(_ZONES.items())[level % len(_ZONES)]
    zone = name if context.target.is_known_to_have(f"/usr/share/zoneinfo/{name}") else rule
    if level % 2 == 0:
        return Setting(f"TZ={zone} and LC_ALL=C", {"TZ": zone, "LC_ALL": "C"})
    made = locales.provide()
    folder = context.target.lend(made, "locales")
    # Python moves on from LANG=C to C.UTF-8 where there is one, for its children too.
    env = {"TZ": zone, "LANG": "C", "LC_NUMERIC": locales.NAME, "LC_COLLATE": ""}
    env |= {f"LC_{name}": "" for name in _OTHER_CATEGORIES.split()}
    env["LOCPATH"] = ":".join(f"{folder}/{order}" for order in locales.BYTE_ORDERS)
    if not locales.collates(made):
        return Setting(f"TZ={zone} and a locale with a decimal comma", env)
    words = f"TZ={zone} and a locale with a decimal comma and a dictionary's order"
    return Setting(words, env | {"LC_COLLATE": locales.NAME})


LOCALE = Factor(
    "locale",
    "Three time zones; the C locale, and one with a decimal comma that sorts as a dictionary does.",
    "Format numbers and sort in the C locale (LC_ALL=C), and give times in UTC.",
    _locale,
    (
        saw(Effect.TIME_ZONE, NO_EFFECT),
        saw(Effect.DECIMAL_COMMA, "only the time zone, as no other locale was loaded"),
        saw(Effect.COLLATION, "all but the collation, which needs glibc's localedef here"),
    ),
    cures=(Cure(env=_UTC), Cure(env=_C_LOCALE), Cure(env=_UTC | _C_LOCALE)),
)

HISTORY = Factor(
    "history",
    "The tests run reversed, shuffled, without other files' imports, and alone. Bisection names "
    "the test or the import.",
    "Restore the global state that is left behind (a counter, a cache, a seed, the floating-point "
    "mode), or set it in this test. Don't link libraries with -ffast-math.",
)
