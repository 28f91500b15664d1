"""The readers' regular expressions mean the same on every Python that we support."""

import ast
import re
from pathlib import Path

import isoarch


def test_no_group_is_repeated_possessively():
    """Python 3.11.0 to 3.11.4 keep the part of such a group that matched before it failed."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")
    found = [
        f"{path}:{node.lineno}"
        for path in Path(isoarch.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and possessive.search(str(node.value))
    ]
    assert found == []
