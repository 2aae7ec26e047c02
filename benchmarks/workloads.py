"""Time one workload on one package, and print the figures as JSON.

The same code drives both packages, and only the name in the imports differs. `throughput.py` calls it.
"""

import argparse
import copy
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()

import numpy as np  # noqa: E402
import torch  # noqa: E402

POMO_POLICY = {"num_encoder_layers": 6, "normalization": "instance", "use_graph_context": False}


def pomo_loss(policy: torch.nn.Module, env: Any, state: Any, starts: int) -> torch.Tensor:
    out = policy(state, env, decode_type="multistart_sampling", num_starts=starts)
    reward = out["reward"].view(starts, -1)
    return -((reward - reward.mean(0)).flatten() * out["log_likelihood"]).mean()


class Workloads:
    """Each method sets one workload up, and returns the function to time."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.package, self.device = arguments.package, torch.device(arguments.device)
        self.size, self.batch = arguments.size, arguments.batch
        envs = import_module(f"{self.package}.envs")
        self.env = envs.get_env(arguments.problem, generator_params={"num_loc": self.size})

    def policy(self, **arguments: Any) -> torch.nn.Module:
        models = import_module(f"{self.package}.models")
        return models.AttentionModelPolicy(env_name=self.env.name, **arguments).to(self.device)

    def new_state(self) -> Any:
        return self.env.reset(self.env.generator([self.batch]).to(self.device))

    def precision(self) -> torch.autocast:
        """fp32 on a CPU. On a GPU, each package's default mixed precision."""
        dtype = torch.float16 if self.package == "rl4co" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.device.type == "cuda")

    def training(self, policy: torch.nn.Module, loss: Callable[[Any], torch.Tensor]) -> Callable[[], None]:
        optimizer = torch.optim.Adam(policy.parameters(), lr=1e-4)

        def step() -> None:
            optimizer.zero_grad()
            with self.precision():
                value = loss(self.new_state())
            value.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
            optimizer.step()

        return step

    def pomo_training(self) -> Callable[[], None]:
        policy = self.policy(**POMO_POLICY)
        return self.training(policy, lambda state: pomo_loss(policy, self.env, state, self.size))

    def am_training(self) -> Callable[[], None]:
        policy = self.policy()
        baseline = copy.deepcopy(policy).eval()

        def loss(state: Any) -> torch.Tensor:
            with torch.inference_mode():
                greedy = baseline(state.clone(), self.env, decode_type="greedy")["reward"]
            out = policy(state, self.env, decode_type="sampling")
            return -((out["reward"] - greedy) * out["log_likelihood"]).mean()

        return self.training(policy, loss)

    def inference(self, **decoding: Any) -> Callable[[], None]:
        policy = self.policy(**POMO_POLICY).eval()

        def solve() -> None:
            with torch.inference_mode(), self.precision():
                policy(self.new_state(), self.env, **decoding)

        return solve

    def multistart_inference(self) -> Callable[[], None]:
        return self.inference(decode_type="multistart_greedy", num_starts=self.size)

    def greedy_inference(self) -> Callable[[], None]:
        return self.inference(decode_type="greedy")

    def data_loading(self) -> Callable[[], None]:
        folder = tempfile.TemporaryDirectory()
        np.savez(Path(folder.name) / "data.npz", locs=np.random.rand(100_000, self.size, 2).astype("float32"))

        def read() -> None:
            dataset = self.env.dataset(phase="test", filename=str(Path(folder.name) / "data.npz"))
            loader = torch.utils.data.DataLoader(dataset, self.batch, collate_fn=dataset.collate_fn)
            assert sum(len(batch) for batch in loader) == 100_000

        return read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", choices=["rl4co_like", "rl4co"])
    parser.add_argument("workload")
    parser.add_argument("problem")
    parser.add_argument("size", type=int)
    parser.add_argument("batch", type=int)
    parser.add_argument("--seconds", type=float, default=3.0, help="repeat for at least this long")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    work = getattr(Workloads(arguments), arguments.workload)()

    def timed() -> float:
        start = time.perf_counter()
        work()
        if arguments.device.startswith("cuda"):
            torch.cuda.synchronize()
        return time.perf_counter() - start

    timed()
    first_result = time.perf_counter() - STARTED
    times = [timed()]
    while sum(times) < arguments.seconds:
        times.append(timed())
    on_gpu = arguments.device.startswith("cuda")
    peak = (
        torch.cuda.max_memory_allocated()
        if on_gpu
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    print(json.dumps({"seconds": statistics.median(times), "first_result": first_result, "peak_bytes": peak}))


if __name__ == "__main__":
    main()
