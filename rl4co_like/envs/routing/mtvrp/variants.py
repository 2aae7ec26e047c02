"""The names of the variants, and the presets that mix them."""

from itertools import product
from typing import NamedTuple


class Variant(NamedTuple):
    """Which rules apply."""

    is_open: bool
    has_backhauls: bool
    has_limit: bool
    has_windows: bool
    mixes_hauls: bool = False
    several_depots: bool = False

    @property
    def name(self) -> str:
        """`[md][o]vrp[m][b][l][tw]`, in which plain `vrp` is `cvrp`."""
        rules = (
            "m" * self.mixes_hauls + "b" * self.has_backhauls + "l" * self.has_limit + "tw" * self.has_windows
        )
        name = f"{'o' * self.is_open}vrp{rules}"
        return "md" * self.several_depots + ("cvrp" if name == "vrp" else name)


_COMBINATIONS = (Variant(o, b, d, t, m, md) for md, m, o, b, d, t in product((False, True), repeat=6))
VARIANTS = {each.name: each for each in _COMBINATIONS if each.has_backhauls or not each.mixes_hauls}
"""The 16 with one depot and linehauls first, the 8 with mixed backhauls, and those 24 with several depots."""
_SINGLE = ["cvrp", "ovrp", "vrpb", "vrpl", "vrptw"]
PRESETS = {
    "all": list(VARIANTS)[:16],
    "all24": list(VARIANTS)[:24],
    "all48": list(VARIANTS),
    "single_feat": _SINGLE,
    "single_feat_otw": [*_SINGLE, "ovrptw"],
} | {name: [name] for name in VARIANTS}
