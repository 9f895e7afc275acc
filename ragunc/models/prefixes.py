"""The keys and values of recent prompts, so that a beginning that prompts share is computed once."""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
import torch

from ragunc.models.rows import Tokens


@dataclass(eq=False)
class Past:
    """A prompt with, for each layer computed so far, its keys and values as (2, heads, tokens, width)."""

    tokens: np.ndarray
    layers: list[torch.Tensor] = field(default_factory=list)

    @classmethod
    def of(cls, tokens: Tokens) -> "Past":
        return cls(np.array(tokens, dtype=np.int32))

    def shared_with(self, other: "Past") -> int:
        length = min(len(self.tokens), len(other.tokens))
        differences = np.flatnonzero(self.tokens[:length] != other.tokens[:length])
        return int(differences[0]) if len(differences) else length


class Prefixes:
    """Bounded by size in bytes; the prompt least recently used goes first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._sizes: OrderedDict[Past, int] = OrderedDict()

    def longest(self, prompt: Past, others: list[Past]) -> tuple[Past | None, int]:
        """The kept prompt, or the one of `others`, that shares most with this one, and how many tokens."""
        shares = ((past, prompt.shared_with(past)) for past in (*self._sizes, *others))
        source, length = max(shares, key=lambda pair: pair[1], default=(None, 0))
        if source is not None and source in self._sizes:
            self._sizes.move_to_end(source)
        return source, length

    def keep(self, prompt: Past) -> None:
        for past in [past for past in self._sizes if past.shared_with(prompt) == len(past.tokens)]:
            del self._sizes[past]
        self._sizes[prompt] = sum(layer.nbytes for layer in prompt.layers)
        while sum(self._sizes.values()) > self.capacity:
            self._sizes.popitem(last=False)

    def shrink(self) -> bool:
        """For when memory runs out. Returns whether anything was held."""
        held, self.capacity = bool(self._sizes), self.capacity // 2
        self._sizes.clear()
        return held
