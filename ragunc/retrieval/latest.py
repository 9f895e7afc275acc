"""Keeps one heavy object between the cells of a sweep."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Latest(Generic[Value]):
    """Unlike `lru_cache(1)`, it lets go of the old value before it loads the new one."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Value] = {}

    def get(self, key: Hashable, load: Callable[[], Value]) -> Value:
        if key not in self._held:
            self._held.clear()
            self._held[key] = load()
        return self._held[key]
