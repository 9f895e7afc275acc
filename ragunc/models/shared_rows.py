"""Rows that compute and store what they have in common once, for networks with plain causal attention.

The prompts are packed end to end, without padding and without the beginnings that are known already. Later tokens
attend to three stores in turn: what all prompts begin with, the rest of their own prompt, and their own row. The
network is transformers' own; only its attention function is replaced, through the interface meant for that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from ragunc.models.prefixes import Past, Prefixes
from ragunc.models.rows import Tokens, padded

# Only architectures that the tests compare with a plain forward pass: others may bias or cap their attention scores.
ARCHITECTURES = frozenset({"llama", "mistral", "qwen2", "qwen3", "gpt2"})
_GROWTH = 16
Attend = Callable[[int, torch.Tensor, torch.Tensor], torch.Tensor]
"""From a layer's number, its scaled queries and its stacked keys and values to (rows, heads, tokens, width)."""


def _attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, _: Any, *, attend: Attend, **options: Any
) -> tuple[torch.Tensor, None]:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return attend(module.layer_idx, query * scale, torch.stack([key, value])).transpose(1, 2).contiguous(), None


AttentionInterface.register("ragunc", _attention)


def supports(config: Any) -> bool:
    return config.model_type in ARCHITECTURES and not getattr(config, "sliding_window", None)


@dataclass
class _Layer:
    """Each is keys and values, stacked."""

    common: torch.Tensor
    """(2, heads, tokens, width)"""
    prompts: torch.Tensor
    """(2, prompts, heads, tokens, width), padded on the right"""
    own: torch.Tensor
    """(2, rows, heads, room for tokens, width)"""


class SharedRows:
    def __init__(self, network: Any, prompts: Sequence[Tokens], prefixes: Prefixes, *, extendable: bool) -> None:
        self._network = network
        pasts = [Past.of(prompt) for prompt in prompts]
        self.logits = self._read(pasts, prefixes)
        for past in pasts:
            prefixes.keep(past)
        if not extendable:
            return
        common = min(pasts[0].shared_with(past) for past in pasts)
        self._lengths = torch.tensor([len(prompt) for prompt in prompts], device=network.device)
        self._rest = self._lengths - common
        self._owners, self._written = list(range(len(prompts))), 0
        width = max(map(len, prompts))
        self._layers = []
        for stores in zip(*(past.layers for past in pasts), strict=True):
            rests = torch.stack([pad(each[:, :, common:], (0, 0, 0, width - each.shape[2])) for each in stores], dim=1)
            self._layers.append(_Layer(stores[0][:, :, :common], rests, rests[:, :, :, :0]))

    def _read(self, pasts: list[Past], prefixes: Prefixes) -> torch.Tensor:
        sources = []
        for number, past in enumerate(pasts):
            source, shared = prefixes.longest(past, pasts[:number])
            sources.append((source, min(shared, len(past.tokens) - 1)))  # The last token must run, for its logits.
        spans = [range(known, len(past.tokens)) for past, (_, known) in zip(pasts, sources, strict=True)]
        ends = list(accumulate(map(len, spans)))

        def attend(layer: int, queries: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
            outputs = []
            for past, (source, known), span, end in zip(pasts, sources, spans, ends, strict=True):
                earlier = [source.layers[layer][:, :, :known]] if source else []
                past.layers.append(torch.cat([*earlier, fresh[:, 0, :, end - len(span) : end]], dim=2))
                keys, values = past.layers[layer][:, None]
                mask = causal_lower_right(len(span), span.stop)
                own = queries[:, :, end - len(span) : end]
                outputs.append(scaled_dot_product_attention(own, keys, values, mask, scale=1.0, enable_gqa=True))
            return torch.cat(outputs, dim=2)

        device = self._network.device
        ids = [int(token) for past, span in zip(pasts, spans, strict=True) for token in past.tokens[span.start :]]
        positions = [position for span in spans for position in span]
        last = [
            end - 1 for end in ends
        ]  # Not a tensor, which would be on the first card while the states are on the last.
        return self._forward(
            torch.tensor([ids], device=device), torch.tensor([positions], device=device), attend, last
        )[0]

    def extend(self, parents: Sequence[int], tokens: Sequence[Tokens]) -> torch.Tensor:
        device = self._network.device
        ids, real = padded(tokens, device, left=False)
        self._follow(parents, room=self._written + ids.shape[1])
        start, self._written = self._written, self._written + ids.shape[1]
        owners = torch.tensor(self._owners, device=device)
        # Rows of one prompt sit side by side in a grid, so that the prompt's keys are read once for all of them.
        seats = [self._owners[:row].count(owner) for row, owner in enumerate(self._owners)]
        grid = _Grid(owners, torch.tensor(seats, device=device), len(self._lengths), max(seats) + 1)
        beyond = torch.arange(self._layers[0].prompts.shape[3], device=device) >= self._rest[owners, None]
        steps = torch.arange(self._written, device=device)
        future = steps > steps[start:, None]

        def attend(number: int, queries: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
            layer, here = self._layers[number], queries.device
            layer.own[:, :, :, start : self._written] = fresh
            return _attend_in_three(queries, layer, grid.to(here), beyond.to(here), future.to(here))

        positions = self._lengths[owners, None] + start + real.cumsum(dim=1) - 1
        return self._forward(ids, positions, attend, keep=0)

    def _follow(self, parents: Sequence[int], room: int) -> None:
        """Gives each new row its parent's past, and lets go of prompts once half of them have no row left."""
        moved = list(parents) != list(range(len(self._owners)))
        self._owners = [self._owners[parent] for parent in parents]
        living = sorted(set(self._owners))
        thinned = 2 * len(living) <= len(self._lengths)
        for layer in self._layers:
            if moved:
                layer.own = layer.own[:, list(parents)]
            if room > layer.own.shape[3]:
                layer.own = pad(layer.own, (0, 0, 0, max(room - layer.own.shape[3], _GROWTH)))
            if thinned:
                layer.prompts = layer.prompts[:, living]
        if thinned:
            self._lengths, self._rest = self._lengths[living], self._rest[living]
            self._owners = [living.index(owner) for owner in self._owners]

    def _forward(self, ids: torch.Tensor, positions: torch.Tensor, attend: Attend, keep: Any) -> torch.Tensor:
        config = self._network.config
        usual, config._attn_implementation = config._attn_implementation, "ragunc"
        try:
            return self._network(
                ids, position_ids=positions, use_cache=False, logits_to_keep=keep, attend=attend
            ).logits
        finally:
            config._attn_implementation = usual


@dataclass(frozen=True)
class _Grid:
    """Each row's place in a grid of prompts by seats."""

    owners: torch.Tensor
    seats: torch.Tensor
    height: int
    width: int

    def to(self, device: torch.device) -> "_Grid":
        return _Grid(self.owners.to(device), self.seats.to(device), self.height, self.width)

    def times(self, rows: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
        """(rows, heads, m, n) times each row's own prompt's matrices, (prompts, heads, n, p)."""
        _, heads, m, n = rows.shape
        seated = rows.new_zeros(self.height, heads, self.width, m, n)
        seated[self.owners, :, self.seats] = rows
        products = seated.flatten(2, 3) @ matrices
        return products.unflatten(2, (self.width, m))[self.owners, :, self.seats]


def _attend_in_three(
    queries: torch.Tensor, layer: _Layer, grid: _Grid, beyond: torch.Tensor, future: torch.Tensor
) -> torch.Tensor:
    own = layer.own[:, :, :, : future.shape[1]]
    # The query heads that share a key head are stacked as further queries of it.
    grouped = queries.reshape(len(queries), own.shape[2], -1, queries.shape[-1])
    scores = [
        torch.einsum("rhqw,htw->rhqt", grouped, layer.common[0]),
        grid.times(grouped, layer.prompts[0].mT).masked_fill(beyond[:, None, None], -torch.inf),
        (grouped @ own[0].mT).masked_fill(future.repeat(grouped.shape[2] // len(future), 1), -torch.inf),
    ]
    weights = torch.cat(scores, dim=-1).softmax(dim=-1, dtype=torch.float32).to(queries.dtype)
    on_common, on_prompt, on_own = weights.split([each.shape[-1] for each in scores], dim=-1)
    mixed = torch.einsum("rhqt,htw->rhqw", on_common, layer.common[1])
    return (mixed + grid.times(on_prompt, layer.prompts[1]) + on_own @ own[1]).reshape(queries.shape)
