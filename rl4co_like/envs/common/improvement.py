"""Envs whose state is a whole tour, and whose actions change it."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.data import Categorical

from rl4co_like.envs.common.base import RL4COEnvBase, pure
from rl4co_like.envs.common.coordinates import distance_matrix, extent
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.specs import TRANSIENT
from rl4co_like.envs.common.tensors import as_coordinates, first_true, name_instance
from rl4co_like.envs.common.validation import reject_where, require_actions
from rl4co_like.errors import InputError, InvalidSolutionError, require_count

_TIE = 1e-4
"""Costs that differ by less, in units, are equal but for rounding."""


def invert(permutations: Tensor) -> Tensor:
    """Positions from tours, tours from positions, or predecessors from successors, `[*B, N]`."""
    indices = torch.arange(permutations.shape[-1], device=permutations.device).expand_as(permutations)
    return torch.empty_like(indices).scatter_(-1, permutations, indices)


def steps_after(positions: Tensor, node: Tensor) -> Tensor:
    """How many edges `[*B, N]` lead from `node`, `[*B, 1]`, to each node: from 0 to N - 1."""
    ahead = positions - positions.gather(-1, node)
    return ahead + positions.shape[-1] * (ahead < 0)


def visited_time(positions: Tensor) -> Tensor:
    """Positions `[*B, N]` counted from node 0, which itself gets N: the time of the return."""
    ahead = positions - positions[..., :1]
    return ahead + positions.shape[-1] * (ahead <= 0)


def edge_lengths(coordinates: Tensor, rec: Tensor) -> Tensor:
    """The distance `[*B, N]` from each node to its successor, over `coordinates [*B, N, 2]`."""
    # An axis at a time: torch is several times slower along a last dimension of size 2.
    x, y = (axis.take_along_dim(rec, -1) - axis for axis in coordinates.unbind(-1))
    return (x * x + y * y).sqrt()


def shared_edges(rec: Tensor, other: Tensor) -> Tensor:
    """Whether the edge that leaves each node in `rec`, `[*B, N]`, is in `other`, in either direction."""
    return (rec == other) | (other.gather(-1, rec) == torch.arange(rec.shape[-1], device=rec.device))


class MoveFeatures:
    """Numbers of about unit size that do not change with an instance's scale. Any leading shape works."""

    node_size = 7
    scalar_size = 5
    option_size = 7

    def unit(self, state: State) -> Tensor:
        """The cost `[*B, 1]` that counts as 1: the spacing of nodes that fill the instance's square."""
        return extent(state["locs"]) / state["locs"].shape[-2] ** 0.5

    def edges(self, state: State, unit: Tensor) -> Tensor:
        """The cost `[*B, N, N]` of each edge, in units."""
        return distance_matrix(state["locs"] / unit.unsqueeze(-1))

    def nodes(self, state: State, unit: Tensor) -> Tensor:
        """`[*B, N, node_size]`: each node's two edges, whether the best tour has them, and their age."""
        rec, before = state["rec_current"], invert(state["rec_current"])
        length = _squash(edge_lengths(state["locs"], rec) / unit) - 1
        is_novel = ~shared_edges(rec, state["rec_best"])
        age = state["i"] - state["changed_at"]
        edges = [length, length.gather(-1, before), is_novel, is_novel.gather(-1, before)]
        return torch.stack([*edges, age == 0, (-age / 3).exp(), (-age / 10).exp()], -1)

    def scalars(self, state: State, unit: Tensor) -> Tensor:
        """`[*B, scalar_size]`: how far the tour is from the best one, how good that is, and how old."""
        rec, excess = state["rec_current"], _excess(state, unit)
        novel_edges = (~shared_edges(rec, state["rec_best"])).sum(-1, keepdim=True)
        best_edge = state["cost_bsf"].unsqueeze(-1) / unit / rec.shape[-1]
        freshness = ((state["improved_at"] - state["i"]) / 20).exp()
        return torch.cat(
            [_squash(excess), excess < _TIE, novel_edges.log1p(), 2 * best_edge - 2, freshness], -1
        )

    def options(self, state: State, unit: Tensor, changes: Tensor, mask: Tensor) -> Tensor:
        """`[*B, A, option_size]`, from the env's `cost_changes` and the legal options, both `[*B, A]`."""
        moves = mask & changes.isfinite()
        change = (changes / unit).where(moves, 0)
        regret = (change - change.where(moves, torch.inf).amin(-1, keepdim=True)).where(moves, 0)
        over_best = change + _excess(state, unit)
        flags = [change < -_TIE, regret < _TIE, over_best < -_TIE, over_best.abs() <= _TIE]
        return torch.stack([_squash(change), _squash(regret), ~moves, *(flag & moves for flag in flags)], -1)


def _excess(state: State, unit: Tensor) -> Tensor:
    return (state["cost_current"] - state["cost_bsf"]).unsqueeze(-1) / unit


def _squash(cost: Tensor) -> Tensor:
    """Linear for the small differences near a local optimum, and logarithmic for those of a random tour."""
    return cost.sign() * (4 * cost.abs()).log1p() / 2


class ImprovementEnvBase(RL4COEnvBase):
    """Holds solutions as successor lists: `rec[i] = j` means that the edge from i to j is in the tour.

    An action is a move, made of `choice_count` masked choices. A step earns the fall of the best cost, and an
    episode ends after `max_steps`. `docs/problems/improvement.md` lists the state.

    A subclass writes the methods from `first_tours` to `cost_changes`, over any leading shape. In them,
    `chosen`, `[*B, c]`, holds the choices made so far, and the next has A options.
    """

    choice_count: int = 0
    """Choices per move. It is 0 in a subclass that writes `_reset` and `_step` itself, RL4CO's way."""
    move_features: MoveFeatures = MoveFeatures()
    """What an improvement policy reads."""
    has_routes: ClassVar[bool] = False
    """Whether a solution is several routes, so that its successors are no permutation."""
    state_only_keys: ClassVar[tuple[str, ...]] = (
        *("rec_best", "cost_current", "cost_bsf"),
        *("visited_time", "changed_at", "improved_at", "i", "step_limit"),
    )

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        *,
        max_steps: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator=generator, generator_params=generator_params, **kwargs)
        self.max_steps = require_count("max_steps", max_steps)

    # What a subclass writes.

    def first_tours(self, instances: TensorDict, greedy: bool) -> Tensor:
        """Valid tours `[*B, N]`: the greedy rule's, or drawn at random."""
        raise NotImplementedError(f"{type(self).__name__} must define first_tours(instances, greedy)")

    @classmethod
    def check_tours(cls, td: State, tours: Tensor) -> None:
        """Raise `InvalidSolutionError` unless `tours`, `[*B, T]`, solve their instances."""
        raise NotImplementedError(f"{cls.__name__} must define check_tours(td, tours)")

    @classmethod
    def coordinates(cls, td: State) -> Tensor:
        """The places `[*B, N, 2]` of all nodes, from instances or a state."""
        return as_coordinates(td["locs"])

    def choice_rules(self, state: State, chosen: Tensor) -> dict[str, Tensor]:
        """For each rule, in words, the options `[*B, A]` of the next choice that keep it."""
        raise NotImplementedError(f"{type(self).__name__} must define choice_rules(state, chosen)")

    def moved_positions(self, state: State, choices: Tensor) -> Tensor:
        """Each node's place `[*B, N]` in the tour after a legal move, counted from any node."""
        raise NotImplementedError(f"{type(self).__name__} must define moved_positions(state, choices)")

    def cost_changes(self, state: State, chosen: Tensor) -> Tensor:
        """The lowest change in cost `[*B, A]` that each legal option leads to. Policies read it.

        Moves that leave the tour as it is do not count: an option with no others has infinity.
        """
        raise NotImplementedError(f"{type(self).__name__} must define cost_changes(state, chosen)")

    def option_nodes(self, state: State, index: int) -> Tensor:
        """The node `[A]` that each option of a move's choice stands for. By default option i is node i."""
        return torch.arange(state["rec_current"].shape[-1], device=state["rec_current"].device)

    def to_action(self, state: State, choices: Tensor) -> Tensor:
        """The action of a move. It begins with the choices, and by default holds nothing else."""
        return choices

    # Solutions.

    @staticmethod
    def to_successors(tours: Tensor) -> Tensor:
        """The successor lists of `tours [*B, N]`."""
        return torch.empty_like(tours).scatter(-1, tours, tours.roll(-1, -1))

    @staticmethod
    def to_tours(rec: Tensor) -> Tensor:
        """The tours `[*B, N]`, from node 0, of successor lists."""
        tours, jump = torch.zeros_like(rec[..., :1]), rec
        # `jump` leads as many nodes ahead as are known, so each round doubles them.
        while tours.shape[-1] < rec.shape[-1]:
            tours, jump = torch.cat([tours, jump.gather(-1, tours)], -1), jump.gather(-1, jump)
        return tours[..., : rec.shape[-1]]

    _get_real_solution, _get_linked_list_solution = to_tours, to_successors  # RL4CO's names.

    @staticmethod
    def get_costs(coordinates: Tensor, rec: Tensor) -> Tensor:
        """The lengths `[*B]` of successor lists over `coordinates [*B, N, 2]`."""
        # Summing in float64 makes a tour and its mirror image cost the same.
        lengths = edge_lengths(coordinates, rec)
        return lengths.double().sum(-1).to(lengths.dtype)

    @classmethod
    def get_current_solution(cls, td: State) -> Tensor:
        return cls.to_tours(td["rec_current"])

    @classmethod
    def get_best_solution(cls, td: State) -> Tensor:
        return cls.to_tours(td["rec_best"])

    def _get_reward(self, td: TensorDict, actions: Tensor) -> Tensor:
        """Minus the lengths `[*B]` of whole tours, `[*B, N]`, such as `get_best_solution`'s. Not of moves."""
        return -self.get_costs(self.coordinates(td), self.to_successors(actions.long()))

    def check_solution_validity(self, td: TensorDict, actions: Tensor | None = None) -> None:
        """Check the tours `actions`, `[*B, N]`, or without them the state's current and best solutions."""
        if actions is not None:
            self.check_tours(td, actions)
            return
        for key in ("rec_current", "rec_best"):
            self._check_successors(td, td[key], key)

    @classmethod
    def check_start(cls, td: TensorDict) -> dict[str, Tensor]:
        """For `check_instances`: the solution to start from, if the instances hold one as `rec_current`."""
        if (given := td.get("rec_current", None)) is None:
            return {}
        try:
            cls._check_successors(td, given, "rec_current")
        except InvalidSolutionError as error:
            raise InputError(str(error)) from error
        return {"rec_current": given.long()}

    @classmethod
    def _check_successors(cls, td: State, rec: Tensor, name: str) -> None:
        *batch, count, _ = cls.coordinates(td).shape
        try:
            if rec.shape != (*batch, count):
                raise InvalidSolutionError(f"its shape is {list(rec.shape)}, not {[*batch, count]}")
            rec = require_actions(rec, batch, count)
            walk = cls.to_tours(rec)
            reached = torch.zeros_like(rec, dtype=torch.bool).scatter_(-1, rec.gather(-1, walk), True)
            reject_where(~reached, lambda index: f"the path from node 0 never leads to node {index[-1]}")
            cls.check_tours(td, walk)
        except InvalidSolutionError as error:
            raise InvalidSolutionError(f"{name!r} is no valid successor list: {error}") from error

    # Moves.

    def get_action_mask(self, td: State, chosen: Tensor | None = None) -> Tensor:
        """The legal options `[*B, A]` of the choice after `chosen`, `[*B, c]`: by default of the first."""
        if not self.choice_count:
            return td["action_mask"]
        chosen = td["i"][..., :0] if chosen is None else chosen
        if chosen.shape[-1] >= self.choice_count:
            raise InputError(f"chosen holds {chosen.shape[-1]} choices, and a move has {self.choice_count}")
        mask = reduce(torch.logical_and, self.choice_rules(td, chosen).values())
        first_legal = mask.byte().argmax(-1, keepdim=True)
        # A finished row keeps one option, and its move changes nothing.
        return (mask & ~td["done"]).scatter(-1, first_legal, mask.gather(-1, first_legal))

    def choose_move(self, state: State, choose: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Choices `[*B, choice_count]`, each of them `choose(chosen, mask)`, `[*B]`."""
        chosen = state["i"][..., :0]
        for _ in range(self.choice_count):
            option = choose(chosen, self.get_action_mask(state, chosen))
            chosen = torch.cat([chosen, option.unsqueeze(-1)], -1)
        return chosen

    def rand_action(self, tensordict: TensorDict | None = None) -> TensorDict:
        """Write a legal move into the state, in place. Each choice is uniform among its legal options."""
        if not self.choice_count:
            return super().rand_action(tensordict)
        if tensordict is None:
            raise InputError("rand_action needs a state, since that decides which moves are legal")
        generator = self.stream.generator(tensordict["i"].device)
        choices = self.choose_move(tensordict, lambda _, mask: self.stream.choose(mask, generator))
        return tensordict.set("action", self.to_action(tensordict, choices))

    def _random_action(self, td: TensorDict) -> Tensor:
        """RL4CO's form of `rand_action`, which returns the move that it writes."""
        return self.rand_action(td)["action"]

    def greedy_action(self, state: State) -> Tensor:
        """The move with the lowest of `cost_changes` at each choice, even if it lengthens the tour."""

        def cheapest(chosen: Tensor, mask: Tensor) -> Tensor:
            return self.cost_changes(state, chosen).nan_to_num().where(mask, torch.inf).argmin(-1)

        return self.to_action(state, self.choose_move(state, cheapest))

    def require_move(self, td: TensorDict, action: Tensor | None) -> Tensor:
        """The choices `[*B, choice_count]` of an action, which must have a move's shape and be legal."""
        shapes = sorted({(*td.batch_size, size) for size in (self.choice_count, self.action_size)})
        if action is None or action.shape not in shapes or action.is_floating_point():
            found = "none" if action is None else f"{list(action.shape)} of {action.dtype}"
            expected = " or ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"a move needs an integer 'action' of shape {expected}, but found {found}")
        self.check_move(dict(td.items()), action := action.long())
        return action[..., : self.choice_count]

    def check_move(self, state: State, action: Tensor) -> None:
        """Raise `InputError`, with the cause, unless every unfinished row's move is legal."""
        playing = ~state["done"].squeeze(-1)

        def refuse(faulty: Tensor, cause: str) -> None:
            if (faulty := faulty & playing).any():
                row = first_true(faulty)
                raise InputError(f"{name_instance(row)}: move {action[row].tolist()} is illegal: {cause}")

        choices = action[..., : self.choice_count]
        for index, option in enumerate(choices.unbind(-1)):
            for rule, kept in self.choice_rules(state, choices[..., :index]).items():
                count = kept.shape[-1]
                if (outside := (option < 0) | (option >= count)).any():
                    row = first_true(outside)
                    raise InputError(f"{name_instance(row)}: {int(option[row])} is outside 0..{count - 1}")
                refuse(~kept.gather(-1, option.unsqueeze(-1)).squeeze(-1), rule)
        if action.shape[-1] > self.choice_count:
            cause = f"the rest must follow from its first {self.choice_count} entries"
            refuse((action != self.to_action(state, choices)).any(-1), cause)

    # Episodes.

    def initial_state(self, instances: TensorDict) -> dict[str, Tensor]:
        """The entries to add to checked instances."""
        locs = self.coordinates(instances)
        if (rec := instances.get("rec_current", None)) is None:
            greedy = getattr(self.generator, "init_sol_type", "random") == "greedy"
            rec = self.to_successors(self.first_tours(instances, greedy))
        return self._first_entries(locs, rec, visited_time(invert(self.to_tours(rec))))

    def _first_entries(self, locs: Tensor, rec: Tensor, times: Tensor) -> dict[str, Tensor]:
        cost, zero = self.get_costs(locs, rec), torch.zeros_like(rec[..., :1])
        return {
            "locs": locs,
            "rec_current": rec,
            "rec_best": rec.clone(),
            "cost_current": cost,
            "cost_bsf": cost.clone(),
            "visited_time": times,
            "changed_at": torch.zeros_like(rec),
            "improved_at": zero.clone(),
            "i": zero,
            "step_limit": zero + self.max_steps,
            "done": zero.bool(),
        }

    def transition(self, state: State, choices: Tensor) -> dict[str, Tensor]:
        """The entries that a legal move, `[*B, choice_count]`, changes, with `reward`. It checks nothing."""
        return self._arrive(state, self.moved_positions(state, choices))

    @staticmethod
    def extend(state: State, steps: int) -> dict[str, Tensor]:
        """The entries that make an episode, finished or not, end `steps` steps from now."""
        unfinished = torch.zeros_like(state["done"])
        return {"step_limit": state["i"] + steps, "done": unfinished, "terminated": unfinished.clone()}

    def step_to_solution(self, td: TensorDict, solution: Tensor) -> TensorDict:
        """The state after a step that jumps to the successor lists `solution`, `[*B, N]`."""
        self._check_successors(td, solution, "solution")
        return td.exclude(*TRANSIENT).update(self._arrive(td, invert(self.to_tours(solution.long()))))

    def _local_operator(self, solution: Tensor, action: Tensor) -> Tensor:
        """The successor lists `[*B, N]` that legal moves make of `solution`. RL4CO's name."""
        state = {"rec_current": solution, "visited_time": visited_time(invert(self.to_tours(solution)))}
        return self.to_successors(invert(self.moved_positions(state, action[..., : self.choice_count])))

    def _arrive(self, state: State, positions: Tensor) -> dict[str, Tensor]:
        times = state["visited_time"].where(state["done"], visited_time(positions))
        rec = self.to_successors(invert(times - 1))
        is_new = ~shared_edges(rec, state["rec_current"])
        return self._next_entries(state, rec, times, is_new | is_new.gather(-1, invert(rec)))

    def _next_entries(
        self, state: State, rec: Tensor, times: Tensor, has_changed: Tensor
    ) -> dict[str, Tensor]:
        cost, best = self.get_costs(state["locs"], rec), state["cost_bsf"]
        steps, is_better = state["i"] + ~state["done"], (cost < best).unsqueeze(-1)
        done = steps >= state["step_limit"]
        return {
            "rec_current": rec,
            "rec_best": rec.where(is_better, state["rec_best"]),
            "cost_current": cost,
            "cost_bsf": cost.minimum(best),
            "visited_time": times,
            "changed_at": steps.where(has_changed, state["changed_at"]),
            "improved_at": steps.where(is_better, state["improved_at"]),
            "i": steps,
            "done": done,
            "terminated": done.clone(),
            "reward": (best - cost).clamp(min=0).unsqueeze(-1),
        }

    def _reset(self, td: TensorDict, batch_size: Sequence[int] | None = None) -> TensorDict:
        td = self._require_instances(td)
        return td.copy().update(self.initial_state(td))

    @pure
    def _step(self, td: TensorDict) -> TensorDict:
        choices = self.require_move(td, td.get("action", None))
        return td.exclude(*TRANSIENT).update(self.transition(dict(td.items()), choices))

    @property
    def action_size(self) -> int:
        """The length of what `to_action` gives."""
        return self.choice_count

    def _make_spec(self, generator: Any = None) -> None:
        super()._make_spec(generator)
        if self.choice_count:
            count = self.observation_spec["rec_current"].shape[-1]
            shape = (*self.batch_size, self.action_size)
            self.action_spec = Categorical(count, shape=shape, device=self.device)
