"""Time one workload on one package: for each line on stdin, print the figures of a round as JSON.

The same code drives both packages, and only the name in the imports differs. `throughput.py` calls it.
"""

import argparse
import copy
import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()

import numpy as np  # noqa: E402
import own_parts  # noqa: E402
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
        self.size, self.batch, self.bf16 = arguments.size, arguments.batch, arguments.bf16
        envs = import_module(f"{self.package}.envs")
        sizes: dict[str, Any] = {"num_loc": self.size}
        if arguments.problem == "jssp":
            sizes = {"num_jobs": self.size, "num_machines": self.size}
        elif arguments.problem == "mtvrp":
            sizes["variant_preset"] = "all"
        self.models = import_module(f"{self.package}.models")
        self.env = envs.get_env(arguments.problem, generator_params=sizes)

    def policy(self, **arguments: Any) -> torch.nn.Module:
        return self.models.AttentionModelPolicy(env_name=self.env.name, **arguments).to(self.device)

    def new_state(self) -> Any:
        return self.env.reset(self.env.generator([self.batch]).to(self.device))

    def precision(self) -> torch.autocast:
        """fp32 on a CPU, unless `--bf16` is given. On a GPU, each package's default mixed precision."""
        on_gpu = self.device.type == "cuda"
        dtype = torch.float16 if on_gpu and self.package == "rl4co" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=on_gpu or self.bf16)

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

    def multistart_training(self, policy: torch.nn.Module) -> Callable[[], None]:
        # Only a pickup can come first.
        starts = self.size // 2 if self.env.name == "pdp" else self.size
        return self.training(policy, lambda state: pomo_loss(policy, self.env, state, starts))

    def pomo_training(self, **parts: torch.nn.Module) -> Callable[[], None]:
        return self.multistart_training(self.policy(**POMO_POLICY, **parts))

    def own_context(self) -> Callable[[], None]:
        return self.pomo_training(context_embedding=own_parts.Context())

    def own_context_and_zeros(self) -> Callable[[], None]:
        return self.pomo_training(context_embedding=own_parts.Context(), dynamic_embedding=own_parts.Zeros())

    def own_env_and_encoder(self) -> Callable[[], None]:
        self.env = own_parts.make_env(self.package, self.env.generator)
        parts = {"context_embedding": own_parts.Context(), "dynamic_embedding": own_parts.Zeros()}
        return self.pomo_training(encoder=own_parts.Encoder(), **parts)

    def own_dynamic(self) -> Callable[[], None]:
        return self.pomo_training(dynamic_embedding=own_parts.Nearness())

    def own_decoder(self) -> Callable[[], None]:
        return self.pomo_training(decoder=own_parts.make_decoder(self.package))

    def matnet_training(self) -> Callable[[], None]:
        sizes = {"embed_dim": 256, "num_encoder_layers": 5, "num_heads": 16}
        return self.multistart_training(self.models.MatNetPolicy(env_name="atsp", **sizes).to(self.device))

    def l2d_training(self) -> Callable[[], None]:
        # RL4CO's defaults, which embed the machines too and call the actor at every step.
        sizes = {"embed_dim": 64, "num_encoder_layers": 2, "het_emb": True, "normalization": "batch"}
        policy = self.models.L2DPolicy(env_name="jssp", **sizes).to(self.device)

        def loss(state: Any) -> torch.Tensor:
            out = policy(state, self.env, decode_type="sampling")
            return -((out["reward"] - out["reward"].mean()) * out["log_likelihood"]).mean()

        return self.training(policy, loss)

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
    parser.add_argument("--bf16", action="store_true", help="mixed precision on a CPU")
    parser.add_argument("--processor-time", action="store_true", help="on one thread")
    arguments = parser.parse_args()
    clock: Callable[[], float] = time.process_time if arguments.processor_time else time.perf_counter
    if arguments.processor_time:
        torch.set_num_threads(1)
    torch.manual_seed(0)
    work = getattr(Workloads(arguments), arguments.workload)()

    def timed() -> float:
        start = clock()
        work()
        if arguments.device.startswith("cuda"):
            torch.cuda.synchronize()
        return clock() - start

    timed()
    first_result = time.perf_counter() - STARTED
    for _ in sys.stdin:
        times = [timed()]
        while sum(times) < arguments.seconds:
            times.append(timed())
        peak = (
            torch.cuda.max_memory_allocated()
            if arguments.device.startswith("cuda")
            else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        )
        figures = {"seconds": statistics.median(times), "first_result": first_result, "peak_bytes": peak}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
