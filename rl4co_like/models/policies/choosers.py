"""Ways to pick each step's actions: by the fused kernels, or from any function that gives logits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rl4co_like.envs.common.features import Features
from rl4co_like.kernels.fused import attach_gradients
from rl4co_like.kernels.reference import choose_from, normalize_logits
from rl4co_like.kernels.tables import Choice, FusedDecoder, Queries, Tables
from rl4co_like.models.nn.scorer import Observation
from rl4co_like.models.policies.episodes import Episodes
from rl4co_like.models.policies.options import DecodingOptions

__all__ = ["Chooser", "ObservingChooser", "TorchChooser"]


class Chooser(ABC):
    """Serves one batch of episodes, from their first free step to their end."""

    @abstractmethod
    def distribution(self, episodes: Episodes) -> Tensor:
        """The log-probabilities `[B, S, A]` of the next actions."""

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        """Score `action [B, S]`, or sample by `uniform [B, S]`, or else take the likeliest."""
        return choose_from(self.distribution(episodes), uniform, action)

    def finish(self, choices: Choice) -> Choice:
        """All steps `[T, B, S]`, made differentiable if `choose` left that for later."""
        return choices

    def score(self, steps: Observation, actions: Tensor) -> Choice | None:
        """Score `actions [T, B, S]` at recorded `steps` in one pass. None if that needs the whole state."""
        return None


class TorchChooser(Chooser):
    """Autograd follows every step. `logits(episodes)` gives `[B, S, A]`, before clipping and masking."""

    def __init__(self, logits: Callable[[Episodes], Tensor], options: DecodingOptions) -> None:
        self.logits, self.options = logits, options

    def distribution(self, episodes: Episodes) -> Tensor:
        return _normalize(self.logits(episodes), _allowed(episodes, self.options), self.options)


class ObservingChooser(Chooser):
    """For `logits(observation)` that take one step or all at once.

    With gradients on, it decodes without them and scores all steps in a second pass, which spares autograd
    hundreds of small operations.
    """

    def __init__(
        self, logits: Callable[[Observation], Any], features: Features, options: DecodingOptions
    ) -> None:
        self.logits, self.features, self.options = logits, features, options
        # Rounding in a second pass could move a taken action out of the top k.
        defers = torch.is_grad_enabled() and not options.truncates
        self.records: list[Observation] | None = [] if defers else None

    def distribution(self, episodes: Episodes) -> Tensor:
        return self._distribution(self._observe(episodes))

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        if self.records is None:
            return super().choose(episodes, uniform, action)
        self.records.append(self._observe(episodes))
        with torch.no_grad():
            return choose_from(self._distribution(self.records[-1]), uniform, action)

    def finish(self, choices: Choice) -> Choice:
        if not self.records:
            return choices
        steps = Observation(*stack_steps(self.records))
        self.records.clear()
        return self.score(steps, choices.action)

    def score(self, steps: Observation, actions: Tensor) -> Choice:
        return choose_from(self._distribution(steps), action=actions)

    def _observe(self, episodes: Episodes) -> Observation:
        return episodes.observe(self.features)._replace(mask=_allowed(episodes, self.options))

    def _distribution(self, seen: Observation) -> Tensor:
        return _normalize(self.logits(seen), seen.mask, self.options)


class FusedChooser(Chooser):
    """Decodes without autograd, and records the few numbers from which backward recomputes each step."""

    def __init__(
        self, decoder: FusedDecoder, tables: Tables, features: Features, options: DecodingOptions
    ) -> None:
        self.decoder, self.tables, self.features, self.options = decoder, tables, features, options
        self.records: list[Queries] | None = [] if needs_gradient(tables) else None

    def distribution(self, episodes: Episodes) -> Tensor:
        """As the base class's, but without gradients."""
        return self.options.truncate(self.decoder.distribution(episodes.queries(self.features)))

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        queries = episodes.queries(self.features)
        if self.records is not None:
            self.records.append(queries)
        return choose_fused(self.decoder, self.options, queries, uniform, action)

    def finish(self, choices: Choice) -> Choice:
        if not self.records:
            return choices
        queries = Queries(*stack_steps(self.records))
        self.records.clear()
        return attach_gradients(self.decoder, self.tables, queries, choices)

    def score(self, steps: Observation, actions: Tensor) -> Choice:
        queries = Queries(steps.anchors, steps.scalars, steps.mask)
        # To the kernel, the steps of an episode are just more rows of its instance.
        *rows, taken = (part.movedim(0, 2).flatten(1, 2) for part in (*queries, actions))
        scored = choose_fused(self.decoder, self.options, Queries(*rows), None, taken)
        choices = Choice(*(part.unflatten(1, (-1, len(actions))).movedim(2, 0) for part in scored))
        if not needs_gradient(self.tables):
            return choices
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


def stack_steps(steps: Sequence[tuple[Tensor | None, ...]]) -> list[Any]:
    """The fields of per-step records, each with a leading `T`. Absent fields stay None."""
    return [None if column[0] is None else torch.stack(column) for column in zip(*steps, strict=True)]


def _allowed(episodes: Episodes, options: DecodingOptions) -> Tensor:
    return episodes.mask if options.mask_logits else episodes.mask | ~episodes.done[..., None]


def _normalize(logits: Tensor, mask: Tensor, options: DecodingOptions) -> Tensor:
    return options.truncate(normalize_logits(logits, mask, options.tanh_clipping, options.temperature))
