"""Ways to pick each step's actions: by the fused kernels, or from any function that gives logits."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from rl4co_like.envs.common.features import Features
from rl4co_like.kernels.fused import attach_gradients
from rl4co_like.kernels.reference import choose_from, normalize_logits
from rl4co_like.kernels.tables import Choice, FusedDecoder, Queries, Tables
from rl4co_like.models.policies.episodes import Episodes
from rl4co_like.models.policies.options import DecodingOptions


class Chooser(ABC):
    """Serves one batch of episodes, from their first free step to their end."""

    @abstractmethod
    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        """Score `action [B, S]`, or sample by `uniform [B, S]`, or else take the likeliest."""

    def finish(self, choices: Choice) -> Choice:
        """All steps `[T, B, S]`, made differentiable if `choose` left that for later."""
        return choices


class TorchChooser(Chooser):
    """Autograd follows every step. `logits(episodes)` gives `[B, S, N]`, before clipping and masking."""

    def __init__(self, logits: Callable[[Episodes], Tensor], options: DecodingOptions) -> None:
        self.logits, self.options = logits, options

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        options = self.options
        mask = episodes.mask if options.mask_logits else episodes.mask | ~episodes.done[..., None]
        distribution = normalize_logits(
            self.logits(episodes), mask, options.tanh_clipping, options.temperature
        )
        return choose_from(options.truncate(distribution), uniform, action)


class FusedChooser(Chooser):
    """Decodes without autograd, and records the few numbers from which backward recomputes each step."""

    def __init__(
        self, decoder: FusedDecoder, tables: Tables, features: Features, options: DecodingOptions
    ) -> None:
        self.decoder, self.tables, self.features, self.options = decoder, tables, features, options
        self.records: list[Queries] | None = [] if needs_gradient(tables) else None

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        queries = episodes.queries(self.features)
        if self.records is not None:
            self.records.append(queries)
        return choose_fused(self.decoder, self.options, queries, uniform, action)

    def finish(self, choices: Choice) -> Choice:
        if not self.records:
            return choices
        queries = Queries(*(torch.stack(column) for column in zip(*self.records, strict=True)))
        self.records.clear()
        return attach_gradients(self.decoder, self.tables, queries, choices)


def choose_fused(
    decoder: FusedDecoder,
    options: DecodingOptions,
    queries: Queries,
    uniform: Tensor | None,
    action: Tensor | None,
) -> Choice:
    """`FusedDecoder.choose`, with top-k and top-p."""
    if options.truncates:
        return choose_from(options.truncate(decoder.distribution(queries)), uniform, action)
    return decoder.choose(queries, uniform, action)


def needs_gradient(tables: Tables) -> bool:
    return torch.is_grad_enabled() and any(table.requires_grad for table in tables.tensors().values())
