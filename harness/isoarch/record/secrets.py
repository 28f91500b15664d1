"""Keeping the environment's tokens and passwords out of recordings and reports."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping

MASK = "***"
PIECE = 8
"""pytest shortens a long string, and shows a part of it. This much of a token is masked too."""
_SHORTEST, _SHORTEST_TOKEN = 6, 16
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|COOKIE|WEBHOOK|API_?KEY|PRIVATE"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|DSN|JWT|BEARER|SIGNATURE)(_|$)|_PWD$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+=.-][\w+/=.-]{19,}", re.ASCII)
_SWITCHES = ("enabled", "disabled", "default")


class Secrets:
    """The values of the variables that are named like a secret, or that look like a token."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        found = {secret for name, value in variables.items() for secret in _secrets(name, value)}
        self._whole = sorted((s for s in found if len(s) >= _SHORTEST), key=lambda s: (-len(s), s))
        self._tokens = [s for s in self._whole if len(s) >= _SHORTEST_TOKEN]
        self._pieces = {s[i : i + PIECE] for s in self._tokens for i in range(len(s) - PIECE + 1)}

    def masked(self, text: str) -> str:
        """A message without any secret, whole or in part."""
        for secret in self._whole:
            text = text.replace(secret, MASK)
        parts: list[str] = []
        end = 0
        for at in range(len(text) - PIECE + 1) if self._pieces else ():
            if text[at : at + PIECE] in self._pieces:
                parts += [text[end:at], MASK] if at > end or not parts else []
                end = at + PIECE
        return "".join(parts) + text[end:]

    def in_id(self, test: str) -> str:
        """A test's id without the tokens among its parameters, and still its own."""
        function, bracket, given = test.partition("[")
        hidden = _URL_PASSWORD.sub("://***@", self.hashed(given.encode(errors="replace")).decode())
        if hidden == given.encode(errors="replace").decode():
            return test
        digest = hashlib.sha256(ascii(given).encode()).hexdigest()[:4]
        return f"{function}{bracket}{hidden[:-1]}-{digest}]"

    def in_output(self, data: bytes) -> bytes:
        """As `hashed`, and without short passwords either, whose digests would give them away."""
        data = self.hashed(data)
        for secret in self._whole:
            data = (
                data.replace(secret.encode(errors="surrogateescape"), MASK.encode())
                if len(secret) >= PIECE
                else data
            )
        return data

    def hashed(self, data: bytes) -> bytes:
        """A recorded text with a digest for each token, so that texts that differ still do."""
        for token in self._tokens:
            raw = token.encode(errors="surrogateescape")
            if raw in data:
                data = data.replace(raw, f"{MASK}{hashlib.sha256(raw).hexdigest()[:12]}".encode())
        return data


def _secrets(name: str, value: str) -> Iterator[str]:
    if passwords := _URL_PASSWORD.findall(value):
        yield from passwords
    elif (
        _is_a_path(value) or value.lower() in _SWITCHES or name.startswith(("PYTEST_", "ISOARCH_"))
    ):
        return
    elif _SECRET_NAME.search(name) or (_RANDOM.fullmatch(value) and _is_jumbled(value)):
        yield value.strip()
        # Printed with repr, a key of several lines is no longer one string.
        yield from (word for word in value.split() if len(word) >= _SHORTEST_TOKEN)


def _is_jumbled(value: str) -> bool:
    """False for words joined by dashes, dots or slashes, as in a branch's name."""
    return any(
        len(word) >= _SHORTEST_TOKEN and re.search(r"\d[a-zA-Z]", word)
        for word in re.split(r"[-./_]", value)
    )


def _is_a_path(value: str) -> bool:
    """As in SSH_AUTH_SOCK. A token may start with a slash too, and leads nowhere."""
    folder = os.path.dirname(os.path.expanduser(value))
    return len(folder) > 1 and os.path.isdir(folder)
