"""`-k` for a test runner's tests: pytest's expressions, on a target that may have no pytest."""

from __future__ import annotations

import re
from collections.abc import Callable

_OPERATORS = ("and", "or", "not", "(", ")")


def matcher(expression: str) -> Callable[[str], bool]:
    """Raises ValueError if it is no expression."""
    words = re.findall(r"[()]|[^\s()]+", expression)
    # The user's words are only ever looked up by their number, and never compiled.
    parts = (
        word if word in _OPERATORS else f"(words[{n}] in name)" for n, word in enumerate(words)
    )
    shape = "".join(word[0] if word in _OPERATORS else "w" for word in words)
    try:
        if re.search(r"[w)][w(n]|\(\)", shape):
            raise SyntaxError
        code = compile(" ".join(parts) or "True", "-k", "eval")
    except SyntaxError:
        raise ValueError("give parts of names, joined by and, or and not") from None
    lowered = [word.lower() for word in words]
    return lambda name: bool(eval(code, {"words": lowered, "name": name.lower()}))
