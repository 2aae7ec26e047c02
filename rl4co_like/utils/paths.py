"""RL4CO's deeper import paths. Each gives the names of the modules that hold them here."""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_METHODS = (
    "am amppo pomo symnco polynet matnet l2d deepaco gfacs glop nargnn eas active_search "
    "ptrnet ham mdam mvmoe dact n2s neuopt"
)
_ROUTING = "tsp atsp shpp cvrp sdvrp cvrpmvc cvrptw op pctsp spctsp pdp mpdp mtsp svrp mdcpdp"
PATHS = {
    "data.npz": ("data.utils",),
    "data.ops": ("utils.ops",),
    "envs.standard_sets": ("data.generate_data",),
    "models.decoding.augmentation": ("data.transforms",),
    "envs.common": ("envs.common.utils",),
    "envs.common.samplers": ("envs.common.distribution_utils",),
    **{
        f"envs.{family}": [
            f"envs.{family}.{name}.{part}" for name in names.split() for part in ("env", "generator")
        ]
        for family, names in {"routing": _ROUTING, "graph": "flp mcp"}.items()
    },
    "envs.scheduling": [
        f"envs.scheduling.{name}.{part}"
        for name in ("fjsp", "jssp", "smtwtp")
        for part in ("env", "generator")
    ],
    "envs.scheduling.job_shop.files": ("envs.scheduling.fjsp.parser", "envs.scheduling.jssp.parser"),
    "models.algorithms.stepwise_ppo": ("models.rl.ppo.stepwise_ppo",),
    "models.nn.matrix": ("models.zoo.matnet.encoder",),
    "models.nn.shops": ("models.nn.graph.hgnn", "models.zoo.l2d.decoder", "models.zoo.l2d.encoder"),
    "models.nn.shops.stages": ("models.zoo.matnet.decoder",),
    "models": (
        "models.zoo",
        *(f"models.zoo.{method}{part}" for method in _METHODS.split() for part in ("", ".model", ".policy")),
        *("models.rl", "models.rl.reinforce.reinforce", "models.rl.a2c.a2c", "models.rl.ppo.ppo"),
        *("models.rl.common.base", "models.rl.common.critic"),
        *("models.common", "models.common.constructive", "models.common.constructive.base"),
        *(
            f"models.common.constructive.{kind}{part}"
            for kind in ("autoregressive", "nonautoregressive")
            for part in ("", ".encoder", ".decoder", ".policy")
        ),
    ),
    "models.nn.graph.heatmap": ("models.zoo.nargnn.encoder", "models.zoo.gfacs.encoder"),
    "models.policies.heatmap.colony": ("models.zoo.deepaco.antsystem",),
    "models.policies.heatmap.subproblems": tuple(
        f"models.zoo.glop.adapter{part}" for part in ("", ".vrp_adapter", ".tsp_adapter")
    ),
    "models.nn": (
        *("models.zoo.am.encoder", "models.zoo.am.decoder"),
        *("models.nn.mlp", "models.nn.graph.attnnet"),
    ),
    **{
        f"models.policies.routing.{method}": [f"models.zoo.{method}.{part}" for part in ("encoder", last)]
        for method, last in (("ptrnet", "decoder"), ("ham", "attention"), ("mdam", "decoder"))
    },
    "models.nn.improvement.positions": ("models.nn.pos_embeddings",),
    "models.nn.improvement.dact": ("models.zoo.dact.encoder", "models.zoo.dact.decoder"),
    "models.nn.improvement.n2s": ("models.zoo.n2s.encoder", "models.zoo.n2s.decoder"),
    "models.nn.improvement.neuopt": ("models.zoo.neuopt.decoder",),
    "models.policies.improvement.base": ("models.common.improvement.base",),
    "models.algorithms.improve": ("models.rl.ppo.n_step_ppo",),
    "utils.evaluators": ("tasks.eval",),
    "cli.train.entry": ("tasks.train",),
    "cli.train.scripts": ("utils.utils", "utils.instantiators", "utils.rich_utils"),
    "models.algorithms.baselines": ("models.rl.reinforce.baselines", "models.rl.common.utils"),
    "models.algorithms.active_search": ("models.zoo.eas.search", "models.zoo.active_search.search"),
    "models.algorithms.symnco": ("models.zoo.symnco.losses",),
    "models.training.callbacks": ("utils.meta_trainer", "utils.callbacks.speed_monitor"),
    "models.training.trainer": ("utils.trainer",),
}
"""For a module of this package, the paths that lead to it too."""


class _PathImporter(Loader):
    """A module on disk always wins."""

    def __init__(self) -> None:
        self.targets = {
            f"rl4co_like.{path}": f"rl4co_like.{to}" for to, paths in PATHS.items() for path in paths
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("rl4co_like."):
            return None
        leads_on = any(known.startswith(f"{name}.") for known in self.targets)
        if not leads_on and name not in self.targets:
            return None
        if (spec := PathFinder.find_spec(name, path)) is None or spec.origin is None:
            return ModuleSpec(name, self, is_package=True)
        if leads_on and spec.submodule_search_locations is None:
            spec.submodule_search_locations = []  # Python looks for a path below a package only.
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """A package that only leads to other paths stays empty."""
        if module.__name__ in self.targets:
            target = import_module(self.targets[module.__name__])
            vars(module).update(__dir__=partial(dir, target), __getattr__=partial(_forward, target))


def _forward(target: ModuleType, name: str) -> Any:
    # The target's `__file__` and the like would describe the wrong module.
    if name.startswith("_") and name != "__all__":
        raise AttributeError(name)
    return getattr(target, name)


def install_paths() -> None:
    """Make the paths importable. Nothing is imported before it is asked for."""
    sys.meta_path.insert(0, _PathImporter())
