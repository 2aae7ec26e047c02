"""A search for any constructive env, which knows only its mask, its step, its reward and its checker.

A plan is a list of actions. To follow it is to take, at each step, its first unused action that is legal. So
any change to a solution's actions gives a solution again, and a batch of changes is one batch of episodes.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.seeding import RandomStream
from rl4co_like.envs.common.validation import require_actions
from rl4co_like.errors import InvalidSolutionError
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted

ANY, NOTHING = -1, -2
"""In a plan: any legal action, and an entry that is passed over."""
MAX_EPISODES, MIN_CANDIDATES = 256, 16
"""Episodes in a batch, and candidates for each instance."""
MAX_BATCH_BYTES = 2**26
MAX_STEPS = 100_000
# Temperatures are in mean losses of a candidate.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.2, 0.02
FURTHER_CHANGE_CHANCES = (0.4, 0.15)
MAX_DESCENT_STEPS, PATIENCE = 200, 5


class _Episodes(NamedTuple):
    actions: Tensor  # [B, K, T], padded as the env pads
    plans: Tensor  # [B, K, T], the same with `NOTHING` for padding
    rewards: Tensor  # [B, K] float64, -inf for an episode that did not end
    states: TensorDict  # the last, [B, K], or [B * K] without pure rules


def search(
    env: Any, start: TensorDict, seconds: float, seed: int, actions: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Checked actions `[B, T]` and their rewards `[B]` for a reset state `[B]`, after `seconds` for each row.

    It begins with `actions` `[B, T]`, or else the greedy rule. A stochastic env is searched as it is known
    beforehand, and the best plan is then followed once.
    """
    searcher = _Searcher(env, seed)
    known = searcher.env.reset(env.expected_instances(start)) if env.is_stochastic else start
    if actions is None and getattr(env, "greedy_rule", None):
        greedy = env.greedy_solution(known)
        actions = greedy.where(searcher.replay(known, greedy)[1], NOTHING)
    first = torch.full_like(start["done"], NOTHING, dtype=torch.int64) if actions is None else actions
    groups = _groups(known, first)
    plans = [searcher.anneal(group, plans, Deadline(seconds * len(group))) for group, plans in groups]
    return searcher.finish(start, _join(plans))


def descend(env: Any, start: TensorDict, actions: Tensor, max_iterations: int | None) -> Tensor:
    """Checked actions `[B, T]` that are no worse than `actions`, which are checked first.

    In a stochastic env they are only reordered, so that nothing is used which they did not reveal.
    """
    searcher = _Searcher(env, 0)
    if env.has_pure_rewards:  # Other checkers may read the last state.
        searcher.check(start, actions)
    states, playing = searcher.replay(start, actions)
    searcher.check(states, actions)
    before, plans = searcher.env.get_reward(states, actions).double(), actions.where(playing, NOTHING)
    steps = MAX_DESCENT_STEPS if max_iterations is None else max_iterations
    results = (searcher.descend(steps, *group) for group in _groups(start, plans, before))
    found, rewards = zip(*results, strict=True)
    if not (is_better := torch.cat(rewards) > before).any():
        return actions
    improved, _ = searcher.finish(start[is_better], _join(found)[is_better])
    return env.replace_selected_actions(actions, improved, is_better)


class _Searcher:
    def __init__(self, env: Any, seed: int) -> None:
        # A copy, so that candidates go unchecked and the env's own random stream stays where it is.
        self.must_check, self.env = env.check_solution, copy.copy(env)
        self.env.check_solution, self.env.stream = False, RandomStream(seed)
        self.random = RandomStream(seed).generator(torch.device("cpu"))

    def anneal(self, start: TensorDict, plans: Tensor, deadline: Deadline) -> Tensor:
        """The best plans `[B, T]`. Each step moves to the best candidate under noise, unless it is worse."""
        count, most, spent = 2, _candidate_count(start), 0.0
        first = self.follow(start, plans[:, None].expand(-1, count, -1), MAX_STEPS)
        rewards = torch.full_like(first.rewards[:, 0], -math.inf)
        best, best_rewards = plans, rewards = self._accept(first, first.rewards, plans, rewards)
        max_steps = 4 * first.plans.shape[-1] + 100
        with until_interrupted():
            # There must be time for another batch, which grows as that allows, and for following the result.
            while (batches := (1 - (progress := deadline.progress())) / max(progress - spent, 1e-9)) > 2:
                count, spent = min(int(count * max(batches / 3, 1)), most), progress
                episodes = self.follow(start, self._change(plans, count), max_steps)
                temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress
                scores = self._with_noise(episodes.rewards, rewards[:, None], temperature)
                has_record = episodes.rewards.amax(-1) > best_rewards
                scores = episodes.rewards.where(has_record[:, None], scores)
                plans, rewards = self._accept(episodes, scores, plans, rewards)
                best = _where(rewards > best_rewards, plans, best)
                best_rewards = rewards.maximum(best_rewards)
        return best

    def _with_noise(self, rewards: Tensor, current: Tensor, temperature: float) -> Tensor:
        """`rewards` `[B, K]` plus Gumbel noise, or -inf where that is below the `current` ones `[B, 1]`."""
        losses = (current - rewards).abs().nan_to_num(0, 0, 0)
        scale = losses.sum(-1, keepdim=True) / (losses > 0).sum(-1, keepdim=True).clamp(min=1)
        scores = rewards - temperature * scale * (-self._uniform(losses).log()).log()
        return scores.where(scores >= current, -math.inf)

    def descend(self, steps: int, start: TensorDict, plans: Tensor, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Move to the best candidate, at most `steps` times, until some batches in a row have none better."""
        count, failures = _candidate_count(start), 0
        while steps and failures < PATIENCE:
            episodes = self.follow(start, self._change(plans, count), 4 * plans.shape[-1] + 100)
            is_better = episodes.rewards > rewards[:, None]
            if self.env.is_stochastic:
                length = max(plans.shape[-1], episodes.plans.shape[-1])
                given, taken = (
                    _pad(each, length).sort(-1).values for each in (plans[:, None], episodes.plans)
                )
                is_better &= (given == taken).all(-1)
            before = rewards
            plans, rewards = self._accept(
                episodes, episodes.rewards.where(is_better, -math.inf), plans, rewards
            )
            steps, failures = (steps - 1, 0) if (rewards > before).any() else (steps, failures + 1)
        return plans, rewards

    def finish(self, start: TensorDict, plans: Tensor) -> tuple[Tensor, Tensor]:
        """The checked actions `[B, T]` of plans `[B, T]`, and their rewards in the env's own dtype."""
        episodes = self.follow(start, plans[:, None], MAX_STEPS)
        states, actions = episodes.states.reshape(-1), episodes.actions[:, 0]
        for row in episodes.rewards[:, 0].isneginf().nonzero()[:1, 0].tolist():
            raise InvalidSolutionError(f"instance {row}: the search found no episode that ends with a reward")
        self.check(states, actions)
        return actions, self.env.get_reward(states, actions)

    def check(self, states: TensorDict, actions: Tensor) -> None:
        try:
            self.env.check_solution_validity(states, actions)
        except NotImplementedError:
            if self.must_check:
                raise

    def replay(self, start: TensorDict, actions: Tensor) -> tuple[TensorDict, Tensor]:
        """The state after `actions` `[B, T]`, which the mask need not allow, and which are no padding."""
        require_actions(actions, start.batch_size, start["action_mask"].shape[-1])
        states, playing = start, []
        for action in actions.unbind(-1):
            playing.append(~states["done"].squeeze(-1))
            states = self.env.step(states.copy().set("action", action))["next"]
        return states, torch.stack(playing, -1)

    def follow(self, start: TensorDict, plans: Tensor, max_steps: int) -> _Episodes:
        """An episode for each of `plans` `[B, K, T]`.

        Where a plan has no legal action or says `ANY`, even candidates follow the env's greedy rule, if it
        has one, and the others draw an action.
        """
        env, batch, device = self.env, plans.shape[:2], plans.device
        is_greedy = (torch.arange(batch[1], device=device) % 2 == 0).expand(batch)
        state: Any
        if env.has_pure_rules:
            state = dict(start.unsqueeze(1).expand(batch).items())
        else:
            state = start[torch.arange(batch[0], device=device).repeat_interleave(batch[1])]
            plans, is_greedy = plans.flatten(0, 1), is_greedy.flatten()
        is_any, unused, entries = plans == ANY, plans != NOTHING, plans.clamp(min=0)
        ended, stuck = state["done"].squeeze(-1), torch.zeros_like(is_greedy)
        actions: list[Tensor] = []
        playing = []
        while len(actions) < max_steps:
            mask = state["action_mask"].bool()
            found, place = ((mask.gather(-1, entries) | is_any) & unused).max(-1, keepdim=True)
            unused.scatter_(-1, place, unused.gather(-1, place) > found)
            action = entries.gather(-1, place).squeeze(-1)
            is_free = (~found | is_any.gather(-1, place)).squeeze(-1) | ended
            if is_free.any():
                action = action.where(~is_free, self._choose(state, mask, is_greedy, is_free & ~ended, ended))
                stuck = stuck | (~ended & ~mask.any(-1))
            actions.append(action)
            playing.append(~ended)
            if env.has_pure_rules:
                state = state | env.transition(state, action)
            else:
                state = env.step(state.set("action", action))["next"]
            if (ended := ended | stuck | state["done"].squeeze(-1)).all():
                break
        taken, states = torch.stack(actions, -1), TensorDict(state, batch) if env.has_pure_rules else state
        rewards = env.get_reward(states, taken).double().reshape(ended.shape)
        rewards = rewards.where(ended & ~stuck & rewards.isfinite(), -math.inf)
        plans = taken.where(torch.stack(playing, -1), NOTHING)
        return _Episodes(taken.reshape(*batch, -1), plans.reshape(*batch, -1), rewards.reshape(batch), states)

    def _choose(self, state: Any, mask: Tensor, is_greedy: Tensor, is_open: Tensor, ended: Tensor) -> Tensor:
        """A legal action for the rows that are open, and the first legal one for those that have ended."""
        first = mask.byte().max(-1).indices
        if not is_open.any():
            return first
        priorities = self._uniform(mask)
        if getattr(self.env, "greedy_rule", None) and (is_open & is_greedy).any():
            priorities = self.env.greedy_priorities(state).double().where(is_greedy[..., None], priorities)
        return first.where(ended, priorities.where(mask, -math.inf).max(-1).indices)

    def _accept(
        self, episodes: _Episodes, scores: Tensor, plans: Tensor, rewards: Tensor
    ) -> tuple[Tensor, Tensor]:
        """In place of each instance's plan and reward, those of its valid candidate with the top score.

        A mask may allow what the checker does not.
        """
        top, picks = scores.max(-1)
        rows, moves = torch.arange(len(picks), device=picks.device), top > -math.inf

        def are_valid(rows: Tensor, picks: Tensor) -> bool:
            index = (rows, picks) if episodes.states.batch_dims == 2 else rows * scores.shape[1] + picks
            try:
                self.check(episodes.states[index], episodes.actions[rows, picks])
            except AssertionError:
                return False
            return True

        if moves.any() and not are_valid(rows[moves], picks[moves]):
            for row in rows[moves].split(1):
                ranked, order = scores[row][0].sort(descending=True)
                valid = (pick for pick in order[ranked > -math.inf].split(1) if are_valid(row, pick))
                pick = next(valid, None)
                moves[row], picks[row] = pick is not None, 0 if pick is None else pick
        chosen = episodes.plans[rows, picks]
        return _where(moves, chosen, plans), episodes.rewards[rows, picks].where(moves, rewards)

    def _change(self, plans: Tensor, count: int) -> Tensor:
        """Candidates `[B, count, T + 3]` that are one to three changes away. The last starts afresh."""
        lengths = (plans != NOTHING).sum(-1)[:, None, None]
        changed = self._change_once(_pad(plans, plans.shape[-1] + 3)[:, None].expand(-1, count, -1), lengths)
        for chance in FURTHER_CHANGE_CHANCES:
            changed = self._change_once(changed, lengths).where(
                self._uniform(changed[..., :1]) < chance, changed
            )
        changed[:, -1] = NOTHING
        return changed

    def _change_once(self, plans: Tensor, lengths: Tensor) -> Tensor:
        """Reverse or rotate a stretch, swap its ends, or insert, replace or drop one action."""
        first, second, shift, kind, side = self._uniform(plans[..., :1].expand(-1, -1, 5)).split(1, -1)
        one, other, kind = (first * lengths).long(), (second * lengths).long(), (kind * 7).long()
        low, high, places = one.minimum(other), one.maximum(other), torch.arange(plans.shape[-1]).to(one)
        span = high - low + 1
        # Most rotations move a few actions from one end of the stretch to the other.
        shift = (1 + shift**4 * (span - 1)).long() * torch.where(side < 0.5, 1, -1)
        is_inside, is_end = (low <= places) & (places <= high), (places == low) | (places == high)
        sources = torch.where(((kind == 0) & is_inside) | ((kind == 1) & is_end), low + high - places, places)
        sources = sources.where(
            ~(((kind == 2) | (kind == 3)) & is_inside), low + (places - low + shift) % span
        )
        sources = sources - ((kind == 4) & (places > one)).long()
        return plans.gather(-1, sources).where(
            (kind < 4) | (places != one), torch.where(kind == 6, NOTHING, ANY)
        )

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.random, dtype=torch.float64, device="cpu").to(
            like.device
        )


def _groups(start: TensorDict, *rows: Tensor) -> Iterator[Any]:
    """The instances that are searched together, each time with their part of all `rows` `[B, ...]`."""
    size = max(_episode_count(start) // MIN_CANDIDATES, 1)
    return zip(*(each.split(size) for each in (start, *rows)), strict=True)


def _episode_count(start: TensorDict) -> int:
    size = sum(each.nbytes for each in start.values(True, True) if isinstance(each, Tensor)) // len(start)
    return max(min(MAX_BATCH_BYTES // size, MAX_EPISODES), 2)


def _candidate_count(start: TensorDict) -> int:
    return max(_episode_count(start) // len(start), 2)


def _pad(plans: Tensor, length: int) -> Tensor:
    return pad(plans, (0, length - plans.shape[-1]), value=NOTHING)


def _join(plans: Sequence[Tensor]) -> Tensor:
    length = max(each.shape[-1] for each in plans)
    return torch.cat([_pad(each, length) for each in plans])


def _where(rows: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """Plans `[B, T]` from `new` in the `rows` `[B]`, and else from `old`, without needless padding."""
    new, old = _join([new, old]).chunk(2)
    plans = new.where(rows[:, None], old)
    return plans[:, : max(int((plans != NOTHING).sum(-1).max()), 1)]
