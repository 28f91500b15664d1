"""Walking a graph of any items without recursion, since real graphs are thousands deep."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def postorder(starts: Iterable[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they need, each after what it needs."""
    order = []
    seen = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(needs(start)))]
        while stack:
            for item in stack[-1][1]:
                if item not in seen:
                    seen.add(item)
                    stack.append((item, iter(needs(item))))
                    break
            else:
                order.append(stack.pop()[0])
    return order
