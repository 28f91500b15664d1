"""Taking out of a text what no two runs share, such as addresses and paths, and any password."""

from __future__ import annotations

import functools
import os
import re
import sys

from isoarch.record.secrets import Secrets

SECRETS = Secrets(os.environ)
_TEMPORARY = {"/tmp", os.environ.get("TMPDIR", "/tmp").rstrip("/") or "/tmp"}
_NAME = r"[\w.-]+"
_RANDOM = (
    r" at 0x[0-9a-f]{6,}|(?<= id=')\d{6,}(?='>)|\btmp[a-z0-9_]{8}\b"
    r"|\b[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}\b"
)
_SIGNS = ("/", "0x", "tmp", "-4", "id=")


def scrubbed(text: str, root: str) -> str:
    text = SECRETS.without_passwords(text)
    return _pattern(root).sub("…", text) if any(map(text.__contains__, _SIGNS)) else text


@functools.cache
def _pattern(root: str) -> re.Pattern[str]:
    folders = sorted({root, sys.executable, sys.prefix} - {"", "/", "/usr"}, key=len, reverse=True)
    temporary = "|".join(map(re.escape, sorted(_TEMPORARY, key=len, reverse=True)))
    of_pytest = rf"(?:/{_NAME})*/pytest-of-{_NAME}/pytest-\d+(?:/popen-gw\d+)?(?:/{_NAME})?"
    paths = "|".join([of_pytest, *map(re.escape, folders), rf"(?:{temporary})(?:/{_NAME}|\b)"])
    return re.compile(rf"(?<![\w.-])(?:{paths})|{_RANDOM}")
