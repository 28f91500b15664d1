"""Keeping the environment's tokens and passwords out of recordings and reports."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

MASK = "***"
PIECE = 8
"""pytest shortens a long string, and shows a part of it. This much of a token is masked too."""
SECRET_FILE = re.compile(
    r".*\.(env|pem|key|p12|pfx|kdbx|tfvars|tfstate)|id_[a-z0-9]+|.*(secret|credential|password).*"
    r"|token(\.txt)?|\.env.*|\.(netrc|npmrc|pypirc|pgpass)",
    re.IGNORECASE,
)
"""The names of files that may hold some."""
_SHORTEST, _SHORTEST_TOKEN = 6, 16
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|COOKIE|WEBHOOK|API_?KEY|PRIVATE"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|DSN|JWT|BEARER|SIGNATURE)(_|$)|_PWD$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+=.-][\w+/=.-]{19,}", re.ASCII)
_NUMBER = re.compile(r"-?[\d_.]{1,15}")
_COUNTING_NAME = re.compile(
    r"TOKENS|KEYS|(^|_)(MAX|MIN|NUM|N|COUNT|LIMIT|SIZE|LEN|LENGTH|BUDGET|TTL|TIMEOUT|ID)(_|$)", re.I
)
_MARKER_NAME = re.compile(r"(^|_)(PAD|EOS|BOS|UNK|SEP|CLS|MASK|STOP|EOT)_TOKENS?(_IDS?)?$", re.I)
_SWITCHES = ("enabled", "disabled", "default")


class Secrets:
    """The values of the variables that are named like a secret, or that look like a token."""

    def __init__(
        self, variables: Mapping[str, str], profiles: Iterable[tuple[str, Mapping[str, str]]] = ()
    ) -> None:
        self._labels: dict[str, str] = {}
        """The variable that each secret is the value of."""
        for suffix, table in (("", variables), *((f"@{name}", env) for name, env in profiles)):
            for name, value in sorted(table.items()):
                for number, secret in enumerate(_secrets(name, value)):
                    self._labels.setdefault(secret, f"{name}{suffix}{number or ''}")
        found = (secret for secret in self._labels if len(secret) >= _SHORTEST)
        self._whole = sorted(found, key=lambda secret: (-len(secret), secret))
        self._tokens = [s for s in self._whole if len(s) >= _SHORTEST_TOKEN]
        short = self._whole[len(self._tokens) :]
        self._passwords = [s for s in short if not (s.isalpha() and s.islower())]
        """The short ones, but for plain words such as "postgres", which any text may hold."""
        self._pieces = {s[i : i + PIECE] for s in self._tokens for i in range(len(s) - PIECE + 1)}

    def __bool__(self) -> bool:
        return bool(self._whole)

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
        hidden = _URL_PASSWORD.sub("://***@", self.in_name(given))
        if hidden == given:
            return self.in_name(test)
        digest = hashlib.sha256(ascii(self.without_passwords(given)).encode()).hexdigest()[:4]
        return f"{function}{bracket}{hidden[:-1]}-{digest}]"

    def in_name(self, name: str) -> str:
        found = any(secret in name for secret in self._whole)
        return self.in_output(_raw(name)).decode(errors="surrogateescape") if found else name

    def in_output(self, data: bytes) -> bytes:
        """As `hashed`. A short password's digest would give it away, so its variable stands in."""
        data = self.hashed(data)
        for secret in self._whole[len(self._tokens) :]:
            data = data.replace(_raw(secret), _raw(MASK + self._labels[secret]))
        return data

    def without_passwords(self, text: str) -> str:
        """For a text whose digest is stored, since that could confirm a guess at a short one."""
        for password in self._passwords:
            text = text.replace(password, MASK + self._labels[password])
        return text

    def in_place(self, data: bytes) -> bytes:
        """As `hashed`, with stars for a short password. Every byte keeps its place."""
        for token in self._tokens:
            if (raw := _raw(token)) in data:
                data = data.replace(raw, self.hashed(raw).ljust(len(raw), b"*"))
        for raw in map(_raw, self._passwords):
            data = data.replace(raw, b"*" * len(raw))
        return data

    def hashed(self, data: bytes) -> bytes:
        """A recorded text with a digest for each token, so that texts that differ still do."""
        for token in self._tokens:
            if (raw := _raw(token)) in data:
                data = data.replace(raw, f"{MASK}{hashlib.sha256(raw).hexdigest()[:12]}".encode())
        return data


_PROFILES: dict[str, Mapping[str, str]] = {}


def note_profile(name: str, variables: Mapping[str, str]) -> None:
    _PROFILES[name] = variables


def known_secrets() -> Secrets:
    """This machine's, and those of each profile that was loaded. One masks all targets alike."""
    return Secrets(os.environ, list(_PROFILES.items()))


def _raw(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _secrets(name: str, value: str) -> Iterator[str]:
    if passwords := _URL_PASSWORD.findall(value):
        yield from passwords
    elif _is_a_path(value) or _is_ordinary(name, value):
        return
    elif _SECRET_NAME.search(name) or (_RANDOM.fullmatch(value) and _is_jumbled(value)):
        yield value.strip()
        yield json.dumps(value.strip())[1:-1]
        # Printed with repr, a key of several lines is no longer one string.
        yield from (word for word in value.split() if len(word) >= _SHORTEST_TOKEN)


def _is_ordinary(name: str, value: str) -> bool:
    """A setting, though it may be named like a secret: MAX_TOKENS=131072, or PAD_TOKEN=<pad>."""
    counts = _NUMBER.fullmatch(value) is not None and _COUNTING_NAME.search(name) is not None
    ours = name.startswith(("PYTEST_", "ISOARCH_"))
    return counts or ours or value.lower() in _SWITCHES or bool(_MARKER_NAME.search(name))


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
