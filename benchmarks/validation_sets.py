"""Write the validation sets on which recipes are chosen, with costs from the classical solvers."""

import argparse
from pathlib import Path

from rl4co_like.envs import get_env

CLUSTERED = {"num_loc": 200, "loc_distribution": "mixed", "n_cluster_mix": 5}
# Problem, generator arguments, instances, and the solver's seconds for each.
SETS = {
    "tsp_uniform50": ("tsp", {"num_loc": 50}, 512, 0.01),
    "tsp_clustered200": ("tsp", CLUSTERED, 32, 0.1),
    "cvrp_uniform50": ("cvrp", {"num_loc": 50}, 128, 0.4),
    "cvrp_clustered200": ("cvrp", CLUSTERED | {"capacity": [25, 150]}, 24, 2.0),
}


def validation_set(name: str, folder: Path) -> Path:
    """The file of a set, written first if it is not there."""
    path = folder / f"{name}.npz"
    if not path.exists():
        problem, generator_params, count, seconds = SETS[name]
        env = get_env(problem, generator_params=generator_params)
        instances = env.generate(count, seed=20_000 + list(SETS).index(name))
        instances["reference_cost"] = env.solve(instances, seconds, num_procs=2)[1]
        env.save_data(instances, path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    for set_name in SETS:
        print(validation_set(set_name, parser.parse_args().out))
