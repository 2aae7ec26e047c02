"""Ways to pick each step's actions from any function that gives logits."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs.common.features import Features
from rl4co_like.kernels.cache import Choice, Queries
from rl4co_like.kernels.decoder import FusedDecoder
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.kernels.reference import choose_from, normalize_logits
from rl4co_like.models.decoding.choosers import Chooser, FusedChooser, stack_steps
from rl4co_like.models.decoding.episodes import Episodes, from_flat, to_flat
from rl4co_like.models.decoding.options import DecodingOptions
from rl4co_like.models.nn.decoder import AttentionModelDecoder, PrecomputedCache, add_graph_context
from rl4co_like.models.nn.ops import is_fusable
from rl4co_like.models.nn.scorer import Observation
from rl4co_like.models.nn.tracing import DenseLayers, QueryTracer

__all__ = ["Chooser", "ObservingChooser", "TorchChooser"]

_MIN_DENSE_ROWS = 512
"""With fewer episodes, watching a user's calls for linear layers costs more than the dense kernel saves."""


class TorchChooser(Chooser):
    """Autograd follows every step. `logits(episodes)` gives `[B, S, A]`, before clipping and masking.

    It may give a pair of logits and a mask, which an action must pass as well as the env's.
    """

    def __init__(
        self,
        logits: Callable[[Episodes], Any],
        options: DecodingOptions,
        cause: str = "the policy has its own decoder",
    ) -> None:
        self.logits, self.options, self.path = logits, options, _torch_path(cause)

    def distribution(self, episodes: Episodes) -> Tensor:
        logits, allowed = self.logits(episodes), _allowed(episodes, self.options)
        if not isinstance(logits, Tensor):
            logits, mask = logits
            allowed = allowed & (mask | episodes.done[..., None]) if self.options.mask_logits else allowed
        return _normalize(logits, allowed, self.options)


class DecoderCalls:
    """A `TorchChooser`'s `logits`, which calls `decoder(td [S * B], hidden, num_starts)` as RL4CO does.

    `prepare(td)` runs once, on the state after any forced first action, and gives those three arguments.
    Entries that either adds to the state are there at the next step, and follow their beam.
    """

    def __init__(self, decoder: nn.Module, prepare: Callable[[TensorDict], Any], fused: bool) -> None:
        self.decoder, self.prepare, self.fused = decoder, prepare, fused
        self.states = _States(decoder)
        self.arguments: list[Any] = []

    def __call__(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        td = self.states.flat(episodes)
        with use_kernels(self.fused), _dense_layers(episodes):
            if not self.arguments:
                td, *self.arguments = self.prepare(td)
            logits, mask = self.decoder(td, *self.arguments)
        self.states.keep_own_entries(episodes, td)
        return from_flat(logits, episodes.instances), from_flat(mask.bool(), episodes.instances)


def _dense_layers(episodes: Episodes) -> AbstractContextManager[Any]:
    is_worthwhile = episodes.done.is_cpu and episodes.done.numel() >= _MIN_DENSE_ROWS
    return DenseLayers() if is_worthwhile else nullcontext()


class _States:
    """The states that a user's `module` is shown."""

    def __init__(self, module: nn.Module) -> None:
        self.is_double = any(each.dtype == torch.float64 for each in module.parameters())
        self.env_keys: set[str] = set()

    def flat(self, episodes: Episodes) -> TensorDict:
        td = self.in_precision(episodes.flat_state())
        self.given = dict(td.items())
        self.env_keys = self.env_keys or set(self.given)
        return td

    def in_precision(self, td: TensorDict) -> TensorDict:
        """Rules keep some sums in double precision, which a single-precision layer would refuse."""
        doubles = [
            key for key, each in td.items() if isinstance(each, Tensor) and each.dtype == torch.float64
        ]
        if self.is_double or not doubles:
            return td
        return td.copy().update({key: td[key].float() for key in doubles})

    def keep_own_entries(self, episodes: Episodes, td: TensorDict) -> None:
        """Carry what the module wrote into the last flat state over to the next step."""
        own = {key: each for key, each in td.items() if key not in self.env_keys}
        episodes.keep({key: each for key, each in own.items() if each is not self.given.get(key)})


class ContextChooser(FusedChooser):
    """Calls a decoder's context and dynamic embedding at each step, and gives the queries to the kernels.

    A step at which the dynamic embedding changes anything takes plain torch. Where many rows need gradients,
    the kernels get a query's anchors and scalars instead, for as long as a `QueryTracer` finds them.
    """

    path = "the fused kernels, with queries from the context embedding"
    # A span's gradients are used and freed before the next span's are made.
    span_bytes = 2**24

    def __init__(
        self,
        kernels: FusedDecoder,
        module: AttentionModelDecoder,
        embeddings: Tensor,
        options: DecodingOptions,
    ) -> None:
        super().__init__(kernels, None, options)
        self.module, self.states, self.context = module, _States(module), module.context_calls(embeddings)
        self.query_kernels, self.embeddings_version = kernels, None
        self.form: tuple[Any, ...] | None = None
        if self.records is not None and type(embeddings) is Tensor and embeddings.dtype == torch.float32:
            self.embeddings_version = None if embeddings.is_inference() else embeddings._version

    def distribution(self, episodes: Episodes) -> Tensor:
        step = self._evaluate(episodes)
        return step if isinstance(step, Tensor) else self.options.truncate(self.decoder.distribution(step))

    def choose(self, episodes: Episodes, uniform: Tensor | None, action: Tensor | None) -> Choice:
        step = self._evaluate(episodes)
        if not isinstance(step, Tensor):
            return self.record(step, self.choose_at(step, uniform, action))
        choice = choose_from(step, uniform, action)
        if self.records is not None:
            self.end_span()
            self.spans.append(Choice(*(part[None] for part in choice)))
        return choice

    def score(self, steps: Observation, actions: Tensor) -> None:
        return None

    @cached_property
    def _cached(self) -> PrecomputedCache:
        return self.module._precompute_cache(self.context.embeddings)

    def _evaluate(self, episodes: Episodes) -> Queries | Tensor:
        """What the kernels need for this step, or else its distribution `[B, S, N]`."""
        states, module, mask = self.states, self.module, episodes.mask
        flat = cache(lambda: states.flat(episodes))
        watcher, embeddings = _dense_layers(episodes), self.context.embeddings
        if isinstance(watcher, DenseLayers) and mask.shape[1] > 1 and self.embeddings_version is not None:
            watcher = QueryTracer(embeddings)
        with watcher:
            query = self.context(mask.shape[1], lambda: states.in_precision(episodes.state_by_start()), flat)
        is_static = not module.has_dynamics and is_fusable(module.dynamic_embedding)
        changes = (0, 0, 0) if is_static else module.dynamic_embedding(flat())
        if flat.cache_info().currsize:
            states.keep_own_entries(episodes, flat())
        if self.context.repeated is not None:
            self.path = (
                "the fused kernels, slowly: the context embedding takes flat rows only, and not [B, S]"
            )
        if all(map(_is_zero, changes)) and query.shape[-1] == self.decoder.width:
            return self._queries(query, mask, watcher)
        self.path = _torch_path("the dynamic embedding changes the keys")
        logits = module.point(self._cached, add_graph_context(self._cached, query), changes, to_flat(mask))
        return _normalize(from_flat(logits, len(mask)), mask, self.options)

    def _queries(self, query: Tensor, mask: Tensor, watcher: Any) -> Queries:
        """Sets `decoder` to the kernels that take the result. Those for anchors serve one run of steps."""
        found = None
        if isinstance(watcher, QueryTracer) and watcher.embeddings._version == self.embeddings_version:
            found = watcher.explain(query)
        if found is not None and self.form is None:
            self.end_span()
            self.form, cache, options = found[0].form, self.query_kernels.cache, self.options
            anchors, scalars = watcher.tables(found[0])
            if self.module.use_graph_context:
                anchors = torch.cat([anchors[:, :1] + cache.anchor_queries, anchors[:, 1:]], 1)
            cache = replace(
                cache, anchor_queries=anchors.float(), scalar_queries=scalars, takes_queries=False
            )
            self.decoder = type(self.query_kernels)(cache, options.tanh_clipping, options.temperature)
        if found is not None and found[0].form == self.form:
            return Queries(*found[1:], mask)
        if self.decoder is not self.query_kernels:
            self.end_span()
            self.decoder, self.embeddings_version = self.query_kernels, None
        return Queries(mask.new_zeros(*mask.shape[:2], 1, dtype=torch.int64), query.float(), mask)


class ObservingChooser(Chooser):
    """For `logits(observation)` that take one step or all at once.

    With gradients on, it decodes without them and scores all steps in a second pass, which spares autograd
    hundreds of small operations.
    """

    path = "a scorer in plain torch, as the env's features change with the state"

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


def _is_zero(change: Tensor | float) -> bool:
    """Whether a result of a dynamic embedding changes neither values nor gradients."""
    return not (change.requires_grad or change.any()) if isinstance(change, Tensor) else not change


def _torch_path(cause: str) -> str:
    return f"plain torch, which is slower than the fused kernels, as {cause}"


def _allowed(episodes: Episodes, options: DecodingOptions) -> Tensor:
    return episodes.mask if options.mask_logits else episodes.mask | ~episodes.done[..., None]


def _normalize(logits: Tensor, mask: Tensor, options: DecodingOptions) -> Tensor:
    return options.truncate(normalize_logits(logits, mask, options.tanh_clipping, options.temperature))
