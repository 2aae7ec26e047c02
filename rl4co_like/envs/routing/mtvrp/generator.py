"""Random instances of the 48 variants."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.generator import CountRange
from rl4co_like.envs.common.validation import require_chance
from rl4co_like.envs.routing.common.generator import LocationGenerator
from rl4co_like.envs.routing.common.loads import fraction_dtype
from rl4co_like.envs.routing.cvrp.generator import demand_bounds
from rl4co_like.envs.routing.mtvrp.instances import MIXED
from rl4co_like.envs.routing.mtvrp.variants import PRESETS, VARIANTS
from rl4co_like.errors import InputError, require_flag, require_known, require_number

STANDARD_DEPOTS = 3
SERVICE_TIMES, WINDOW_WIDTHS = (0.15, 0.18), (0.18, 0.2)


def get_vehicle_capacity(num_loc: int) -> int:
    """The capacity that the literature on these variants uses for this number of customers."""
    return 30 if num_loc <= 20 else 30 + min(num_loc, 1000) // 5 + int(max(num_loc - 1000, 0) / 33.3)


class MTVRPGenerator(LocationGenerator):
    """Draws a variant for each instance: equally from `variant_preset`, or else by the four chances.

    `variant_preset` may give weights to several, as in `{"all": 1, "vrpb": 0.5}`.
    `use_combinations=False` allows one feature at most, and `subsample=False` gives every instance all four.
    Demands are whole and stay below their maximum. Where a distribution puts customers too far outside the
    square for `max_time` or `distance_limit`, these are raised for that instance.

    A batch has one number of depots, so a preset with both kinds of variant draws one kind for each call.
    `num_depots` is that of the `md` variants, by default 3, or of all if the preset has none. With
    `max_distance_limit`, each limit is uniform from the longest round trip up to that.
    """

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        loc_distribution: Any = "uniform",
        capacity: float | None = None,
        min_demand: int = 1,
        max_demand: int = 10,
        min_backhaul: int = 1,
        max_backhaul: int = 10,
        scale_demand: bool = True,
        max_time: float = 4.6,
        backhaul_ratio: float = 0.2,
        distance_limit: float = 3.0,
        speed: float = 1.0,
        prob_open: float = 0.5,
        prob_time_window: float = 0.5,
        prob_limit: float = 0.5,
        prob_backhaul: float = 0.5,
        variant_preset: str | Mapping[str, float] | None = None,
        use_combinations: bool = True,
        subsample: bool = True,
        num_depots: int | Sequence[int] | None = None,
        max_distance_limit: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_loc, min_loc, max_loc, loc_distribution, **kwargs)
        self.refuse_unused()
        require_flag("use_combinations", use_combinations)
        require_flag("subsample", subsample)
        self.scale_demand, self.variant_preset = require_flag("scale_demand", scale_demand), variant_preset
        self.capacity = None if capacity is None else require_number("capacity", capacity, positive=True)
        self.backhaul_ratio = require_chance("backhaul_ratio", backhaul_ratio)
        self.max_time = require_number("max_time", max_time, positive=True)
        self.distance_limit = require_number("distance_limit", distance_limit, positive=True)
        self.speed = require_number("speed", speed, positive=True)

        chances = {
            "prob_open": prob_open,
            "prob_backhaul": prob_backhaul,
            "prob_limit": prob_limit,
            "prob_time_window": prob_time_window,
        }
        self.variant_weights = _weigh_variants(variant_preset, chances, use_combinations, subsample)
        variants = [VARIANTS[name] for name in self.variant_weights]
        _, backhauls, limits, windows, self._mixes, _ = map(any, zip(*variants, strict=True))
        self.depot_counts = CountRange("num_depots", STANDARD_DEPOTS if num_depots is None else num_depots)
        weights = self.variant_weights
        share = sum(weights[name] for name in weights if VARIANTS[name].several_depots) / sum(
            weights.values()
        )
        self._depots_chance = share or float(num_depots is not None)
        self.max_distance_limit = max_distance_limit
        if max_distance_limit is not None:
            require_number("max_distance_limit", max_distance_limit, positive=True)
        room = self.capacity or get_vehicle_capacity(self.sizes.lowest)
        self._demands = (
            demand_bounds("demand", min_demand, max_demand, room),
            demand_bounds("backhaul", min_backhaul, max_backhaul, room if backhauls else math.inf),
        )
        round_trip = 2 * math.sqrt(2) * (self.max_loc - self.min_loc)
        if limits and max_distance_limit is None and distance_limit < round_trip:
            raise InputError(f"distance_limit is {distance_limit}, but a customer can need {round_trip:.4g}")
        if windows and max_time < (longest := round_trip / speed + SERVICE_TIMES[1] + WINDOW_WIDTHS[1]):
            raise InputError(f"max_time is {max_time}, but a customer can need {longest:.4g}")

    @staticmethod
    def available_variants() -> list[str]:
        """The 48 names that `variant_preset` takes beside those of mixtures."""
        return list(VARIANTS)

    @staticmethod
    def print_presets() -> None:
        """Print the variants among which each preset draws."""
        for preset, variants in PRESETS.items():
            print(f"{preset}: {', '.join(variants)}")

    def generate_locations(self, batch_size: list[int], num_loc: int) -> Tensor:
        """The depot and the customers, `[*B, N + 1, 2]`."""
        return self._draw_points(batch_size, num_loc + 1)

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        chance = self._depots_chance
        has_depots = chance == 1 or (chance > 0 and torch.rand((), device="cpu") < chance)
        depots = self.depot_counts.draw() if has_depots else 1
        locs = self.generate_locations(batch_size, size + depots - 1)
        # As in the standard sets, limits and windows let the first depot serve every customer.
        distance = (locs[..., depots:, :] - locs[..., :1, :]).double().norm(dim=-1)
        weights = torch.tensor(list(self.variant_weights.values()), dtype=torch.float32)
        features = torch.tensor([VARIANTS[name] for name in self.variant_weights])
        if 0 < chance < 1:
            weights *= features[:, -1] == has_depots
        variant = weights.multinomial(math.prod(batch_size), replacement=True).reshape(batch_size)
        is_open, has_backhauls, has_limit, has_windows, mixes, _ = (
            flag.contiguous() for flag in features[variant].split(1, -1)
        )
        round_trip = 2 * distance.amax(-1, keepdim=True)
        if self.max_distance_limit is None:
            limit = round_trip.clamp(min=self.distance_limit)
        else:
            shortest = round_trip * (1 + 1e-6)  # Or float32 would round it to below the trip.
            limit = shortest.lerp(shortest.clamp(min=self.max_distance_limit), torch.rand_like(shortest))
        entries = {
            "locs": locs,
            "open_route": is_open,
            "distance_limit": limit.where(has_limit, torch.inf).float(),
            "speed": torch.full_like(limit, self.speed).float(),
            **self._draw_demands(distance.shape, has_backhauls, depots),
            **self._draw_windows(distance / self.speed, has_windows, depots),
        }
        if self._mixes:
            entries["backhaul_class"] = torch.where(mixes, MIXED, 1).float()
        if depots > 1:
            entries["num_depots"] = torch.full(limit.shape, depots)
        return entries

    def _draw_demands(self, shape: torch.Size, has_backhauls: Tensor, depots: int) -> dict[str, Tensor]:
        is_backhaul = has_backhauls & (torch.rand(shape, dtype=torch.float32) < self.backhaul_ratio)
        capacity = self.capacity or get_vehicle_capacity(shape[-1])
        original = torch.full(has_backhauls.shape, capacity, dtype=torch.float64)
        unit = original if self.scale_demand else torch.ones_like(original)
        linehaul, backhaul = (torch.randint(low, high + 1, shape) for low, high in self._demands)
        entries = {
            "demand_linehaul": pad(linehaul * ~is_backhaul, (depots, 0)) / unit,
            "demand_backhaul": pad(backhaul * is_backhaul, (depots, 0)) / unit,
            "vehicle_capacity": original / unit,
            "capacity_original": original,
        }
        return {key: value.to(fraction_dtype(capacity)) for key, value in entries.items()}

    def _draw_windows(self, travel: Tensor, has_windows: Tensor, depots: int) -> dict[str, Tensor]:
        service = torch.empty_like(travel).uniform_(*SERVICE_TIMES)
        width = torch.empty_like(travel).uniform_(*WINDOW_WIDTHS)
        needed = 2 * travel + service + width
        horizon = needed.amax(-1, keepdim=True).clamp(min=self.max_time)
        opens = travel + torch.rand_like(travel) * (horizon - needed)
        closes = torch.cat([*[horizon] * depots, opens + width], -1).where(has_windows, torch.inf)
        return {
            "service_time": pad(service * has_windows, (depots, 0)).float(),
            "time_windows": torch.stack([pad(opens * has_windows, (depots, 0)), closes], -1).float(),
        }


def _weigh_variants(
    preset: str | Mapping[str, float] | None,
    chances: dict[str, float],
    use_combinations: bool,
    subsample: bool,
) -> dict[str, float]:
    """The variants that can occur, with weights above 0."""
    if isinstance(preset, Mapping):
        mixture: dict[str, float] = {}
        for name, share in preset.items():
            require_number(f"variant_preset's weight of {name}", share, positive=True)
            part = _weigh_variants(name, chances, use_combinations, subsample)
            for variant, weight in part.items():
                mixture[variant] = mixture.get(variant, 0) + share * weight / sum(part.values())
        if not mixture:
            raise InputError("variant_preset names no variant")
        return mixture
    odds = [require_chance(name, chance) for name, chance in chances.items()]
    if preset is not None:
        require_known("variant_preset", preset, PRESETS)
    changed = [name for name, chance in chances.items() if chance != 0.5]
    if changed and (preset is not None or not subsample):
        other = "variant_preset" if preset else "subsample=False"
        raise InputError(f"{changed[0]} cannot be used with {other}")
    names = PRESETS[preset or "all"]
    if not subsample:
        if "ovrpbltw" not in names:
            raise InputError(f"subsample=False gives every feature, which variant_preset={preset!r} does not")
        return {"ovrpbltw": 1.0}
    if preset not in (None, "all"):
        return dict.fromkeys(names, 1.0)
    if use_combinations:
        weights = [
            math.prod(
                chance if has else 1 - chance for has, chance in zip(VARIANTS[name][:4], odds, strict=True)
            )
            for name in names
        ]
    else:
        names, weights = PRESETS["single_feat"], [0.5, *odds]
    return {name: weight for name, weight in zip(names, weights, strict=True) if weight > 0}
