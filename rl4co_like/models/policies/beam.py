"""Beam search: the likeliest partial solutions of each instance, extended together."""

import torch
from torch import Tensor

from rl4co_like.models.policies.checks import refuse_nan, require_step_left
from rl4co_like.models.policies.choosers import Chooser
from rl4co_like.models.policies.decoding import legal_action
from rl4co_like.models.policies.episodes import Episodes


@torch.no_grad()
def beam_search(
    chooser: Chooser,
    episodes: Episodes,
    *,
    max_steps: int,
    first_action: Tensor | None = None,
    one_start: bool = False,
) -> Tensor:
    """The actions `[B, W, T]` of the W `episodes`, likeliest first. A spare beam repeats the first.

    The search begins from the distinct ones of `first_action [B, W]`. Without them it takes any first action,
    or with `one_start` only the likeliest.
    """
    width, device = episodes.starts, episodes.done.device
    # A score of -inf marks a beam that copies another, so that no solution takes two places.
    score = torch.zeros(episodes.instances, width, dtype=torch.float64, device=device)
    rank = torch.arange(width, device=device)
    if first_action is None:
        score[:, 1:] = -torch.inf
        history = []
    else:
        ordered, order = first_action.sort(stable=True)
        score.scatter_(
            1, order[:, 1:], torch.where(ordered[:, 1:] == ordered[:, :-1], -torch.inf, score[:, 1:])
        )
        history = [(rank.expand_as(first_action), first_action)]
        episodes.step(legal_action(episodes, first_action, 0))

    while not episodes.all_done():
        require_step_left(len(history), max_steps)
        extended = score[..., None] + chooser.distribution(episodes)
        refuse_nan(extended)
        score, place = extended.flatten(1).topk(width)
        # Among equals topk may take any, where greedy decoding takes the first.
        place = extended.flatten(1).argmax(1, keepdim=True) if width == 1 else place
        if one_start and not history:
            score[:, 1:] = -torch.inf
        place = torch.where(score.isfinite(), place, place[:, :1])
        parent, action = place // extended.shape[-1], place % extended.shape[-1]
        episodes.reorder(parent)
        episodes.step(action)
        history.append((parent, action))

    beam, actions = rank.expand_as(score), []
    for parent, action in reversed(history):
        actions.append(action.gather(1, beam))
        beam = parent.gather(1, beam)
    return torch.stack(actions[::-1], -1)
